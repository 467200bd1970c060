"""How often a broken retrain is held back, and how often a sound one is promoted.

Each table is cut into thirds. The serving model trains on the first, retrains use the first or the
second, and the last shows how much a retrain really loses.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import print_table, run_parts
from benchmarks.refusals import shared_tables
from mklserve import MKLClassifier, Model
from mklserve.errors import InvalidInputError
from mklserve.model.evaluating.replay import challenge

_BROKEN = 10  # Points of accuracy.
_WIDEST = 100
_SEED = 2  # The rule was developed on the splits of seeds 0 and 1.


def _fitted(X: pd.DataFrame, y: np.ndarray) -> Model:
    return MKLClassifier().fit(X, y).model_


def _accuracy(model: Model, X: pd.DataFrame, y: np.ndarray) -> float:
    answers = model.answer(X, out_of_range="answer", on_error="skip").predictions
    return 100 * float(np.mean(np.array(answers, dtype=object) == y))


def _of_table(name: str, X: pd.DataFrame, y: np.ndarray) -> list[tuple[str, str, bool]]:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(_SEED)
    old, fresh, test = (np.sort(rows) for rows in np.array_split(rng.permutation(len(y)), 3))
    serving, both = _fitted(X.iloc[old], y[old]), np.union1d(old, fresh)
    names = {str(name).strip(): name for name in X.columns}
    best = [names[column.name] for column in serving.columns(limit=3).columns]

    def scrambled(rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        own = X.iloc[rows]
        return own.assign(**{c: rng.permutation(own[c].to_numpy()) for c in best}), y[rows]

    retrains = {
        "sound: fresh rows": (X.iloc[fresh], y[fresh]),
        "sound: added rows": (X.iloc[both], y[both]),
        "shuffled labels": (X.iloc[old], rng.permutation(y[old])),
        "scrambled columns": scrambled(old),
        "scrambled columns, fresh rows": scrambled(fresh),
        "half the labels shuffled": (
            X.iloc[fresh],
            np.where(rng.random(len(fresh)) < 0.5, rng.permutation(y[fresh]), y[fresh]),
        ),
    }
    results, before = [], _accuracy(serving, X.iloc[test], y[test])
    for kind, data in retrains.items():
        try:
            model = _fitted(*data)
        except InvalidInputError:
            continue
        loss = before - _accuracy(model, X.iloc[test], y[test])
        if (is_sound := kind.startswith("sound")) or loss >= _BROKEN:
            verdict = challenge(model.state, serving.state)
            results.append((kind, name, verdict.is_sound == is_sound))
            if verdict.is_sound != is_sound:
                print(f"{name}, {kind}, {-loss:+.1f} points: {verdict.reason}", flush=True)
    return results


def retrains(folder: Path) -> None:
    tables = (each for each in shared_tables(folder) if each[1].shape[1] <= _WIDEST)
    found = Parallel(2)(delayed(_of_table)(*each) for each in tables)
    frame = pd.DataFrame(
        [each for some in found for each in some], columns=["kind", "set", "right"]
    )
    counts = frame.groupby("kind", sort=False)["right"].agg(["count", "sum"])
    print_table(("retrain", "cases", "decided rightly"), counts.reset_index().to_numpy())


if __name__ == "__main__":
    run_parts(__doc__, {"retrains": retrains})
