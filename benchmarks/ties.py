"""Whether the headline is what new subjects get, with no options, and what ties cost to find."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import folded
from benchmarks.common import print_table, run_parts
from mklserve import MKLClassifier
from mklserve.data.limits import Limits
from mklserve.data.tables.inline import from_frame
from mklserve.model.training.prepare import Prepared, prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions

SETS = {  # The target, and the column of subjects.
    "tied/pbc_visits": ("status", "id"),
    "tied/staff_years": ("STATUS", "EmployeeID"),
    "grouped/mice_protein": ("label", "group"),
    "grouped/parkinsons": ("label", "group"),
}


def _forms(frame: pd.DataFrame, subject: str) -> dict[str, pd.DataFrame]:
    visits = frame.groupby(subject).cumcount().astype(str)
    without = frame.drop(columns=subject)
    hidden = without.assign(sample=frame[subject].astype(str) + "_" + visits)
    return {"as it comes": frame, "hidden in an id": hidden, "removed": without}


def _one_third(X: pd.DataFrame, y: pd.Series, is_new: pd.Series) -> tuple[str, list[float]]:
    model = MKLClassifier(out_of_range="answer").fit(X[~is_new], y[~is_new])
    report, truth = model.report(), model.score(X[is_new], y[is_new])
    figures, tie = report.cross_validation, report.cross_validation.design.tie
    low, high = figures.interval
    is_right = abs(figures.accuracy - truth) <= 0.06 or low <= truth <= high
    known = report.seen_before.accuracy if report.seen_before else np.nan
    return tie.kind if tie else "none", [figures.accuracy, truth, known, is_right]


def subjects(folder: Path) -> None:
    """Each third of the subjects is held out in turn."""
    lines = []
    for name, (target, subject) in SETS.items():
        frame = pd.read_csv(folder / f"{name}.csv.gz")
        y, names = frame.pop(target), np.random.default_rng(0).permutation(frame[subject].unique())
        thirds = [frame[subject].isin(names[third::3]) for third in range(3)]
        for form, X in _forms(frame, subject).items():
            kinds, figures = zip(*(_one_third(X, y, is_new) for is_new in thirds), strict=True)
            *means, share = np.mean(figures, axis=0)
            shown = [f"{100 * mean:.1f}" for mean in means]
            lines.append([name, form, ", ".join(set(kinds)), *shown, f"{3 * share:.0f} of 3"])
    header = ("set", "its subjects", "tie", "headline", "new subjects", "seen before", "right")
    print_table(header, lines)


def _prepared(frame: pd.DataFrame, **options: Any) -> Prepared:
    return prepare(Study(from_frame(frame)), FitOptions(target="label", **options), Limits())


def _independent(seed: int) -> pd.DataFrame:
    """Of any size and width, with columns that go together, and some that are rounded or words."""
    rng = np.random.default_rng(seed)
    rows, width = int(rng.choice([60, 150, 400, 1500])), int(rng.choice([2, 4, 10, 50, 300]))
    factors = rng.normal(size=(rows, 3))
    values = rng.uniform(0, 2) * factors @ rng.normal(size=(3, width)) + rng.normal(
        size=(rows, width)
    )
    frame = pd.DataFrame(np.exp(values / 2) if seed % 5 == 0 else values).add_prefix("x")
    frame = frame.round(int(rng.integers(4)))
    if seed % 2:
        frame["age"] = (50 + 10 * values[:, 0]).round()
        frame["town"] = rng.choice([*"abcdefghijklmno"], rows)
        frame["sample"] = [f"S{row:04}" for row in range(rows)]
    signal = factors[:, 0] + rng.normal(size=rows)
    frame["label"] = pd.qcut(signal, int(rng.integers(2, 5)), labels=False)
    return frame.sort_values(["x1", "label", "x0"][seed % 3]) if seed % 4 else frame


def false_ties(folder: Path) -> None:
    found = [_prepared(_independent(seed)).samples.tie for seed in range(200)]
    kinds = pd.Series([tie.kind for tie in found if tie], dtype=str).value_counts().to_dict()
    print_table(("tables", "with a tie", "kinds"), [[len(found), sum(kinds.values()), kinds]])


def cost(folder: Path) -> None:
    lines = []
    for name, rows in (
        ("spambase", 100),
        ("spambase", 500),
        ("phoneme_nasal", 5000),
        ("arcene", 200),
    ):
        data = folded.table(folder / "broad" / f"{name}.csv.gz", rows)
        frame, seconds = data.X.assign(label=data.y), {}
        for split in ("auto", "random") * 3:
            start = time.process_time()
            _prepared(frame, split=split)
            seconds[split] = min(seconds.get(split, np.inf), time.process_time() - start)
        start = time.process_time()
        MKLClassifier(split="random").fit(data.X, data.y)
        share = (seconds["auto"] - seconds["random"]) / (time.process_time() - start)
        lines.append([name, " × ".join(map(str, data.X.shape)), f"{share:.1%}"])
    print_table(("set", "size", "looking for ties, of the fit's CPU time"), lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, {part.__name__: part for part in (subjects, false_ties, cost)})
