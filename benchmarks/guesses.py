"""Both sides of every guess: how often it catches its trap, and how often it acts on an ordinary
table. Only the target is ever named."""

import io
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import print_table, run_parts
from mklserve import Model
from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.data.study.labels import class_positions, read_labels
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.model.model import fit
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, ReadOptions

SOUND = (
    *("nitric_oxide", "diagnosis_id", "continent", "houses", "seasonal", "customers"),
    *("price999", "age_07", "age_99", "zip_number"),
)
SEEDS = range(40)


def read(path: Path) -> Table:
    with path.open("rb") as file:
        return read_table(file, ReadOptions(), Limits())


def ordinary_tables(folder: Path) -> list[tuple[str, Path, Path, str]]:
    """Each one's name, its training file, its new rows and its target."""
    home = folder / "ordinary"
    return [
        (name, home / f"{name}.csv.gz", home / f"{name}.new.csv.gz", target)
        for name, target in pd.read_csv(home / "index.csv")[["name", "target"]].to_numpy()
    ]


def accuracy(model: Model, path: Path, target: str) -> float:
    """In percent; NaN if the file is refused."""
    table = read(path)
    labels = read_labels(Cells(table), table.names.index(target))
    truth = np.array(class_positions(labels.classes, model.classes))[labels.codes]
    try:
        answers = np.array(class_positions(model.predict(path), model.classes))
    except InvalidInputError:
        return np.nan
    return 100 * float(np.mean((answers == truth)[labels.codes >= 0]))


def timed_fit(path: Path, **options: Any) -> tuple[Model, float]:
    table, start = read(path), time.process_time()
    return fit(table, FitOptions(**options)), time.process_time() - start


def ordinary(folder: Path) -> None:
    """For a table that falls behind `as_given`, is a column that was left out the reason?"""
    results, behind, ratios = [], [], []
    timed_fit(folder / "sound" / "houses.csv", target="outcome")  # Loads the compiled code.
    for name, training, new, target in ordinary_tables(folder):
        model, seconds = timed_fit(training, target=target)
        as_given = timed_fit(training, target=target, as_given=True)[0]
        ours, theirs = accuracy(model, new, target), accuracy(as_given, new, target)
        results.append([ours, theirs, accuracy(model, training, target)])
        if model.doubtful:
            ratios.append(seconds / timed_fit(training, target=target, keep=model.doubtful)[1])
        if ours < theirs - 3:
            columns = [c for c in model.state.schema.columns if c.left_out]
            unread = [c.name for c in columns if c.left_out not in ("constant", "empty")]
            without = timed_fit(training, target=target, as_given=True, drop=unread)[0]
            figures = (ours, theirs, accuracy(without, new, target))
            behind.append([name, *(f"{each:.1f}" for each in figures), ", ".join(unread)])
    means = [f"{mean:.2f}" for mean in np.nanmean(results, axis=0)[:2]]
    refused = np.isnan(np.array(results)[:, [0, 2]]).sum()
    print_table(
        ("tables", "default", "as_given", "files refused"), [[len(results), *means, refused]]
    )
    print_table(("table", "default", "as_given", "as_given without them", "left out"), behind)
    print_table(
        ("tables with doubtful columns", "CPU time over `keep`, median", "most"),
        [[len(ratios), f"{np.median(ratios):.2f}", f"{max(ratios):.2f}"]],
    )


def sound(folder: Path) -> None:
    lines = []
    for name in SOUND:
        model = timed_fit(folder / "sound" / f"{name}.csv", target="outcome")[0]
        right = accuracy(model, folder / "sound" / f"{name}.new.csv", "outcome")
        lines.append([name, f"{right:.1f}", ", ".join(model.doubtful)])
    print_table(("table", "right on new rows", "doubtful"), lines)


def guesses_of(table: Table, target: str) -> set[str]:
    found = prepare(Study(table), FitOptions(target=target), Limits())
    schema, tie = found.schema, found.samples.tie
    guesses = {f"left out: {c.left_out}" for c in schema.columns if c.left_out}
    guesses |= {f"doubtful: {why}" for why in schema.doubtful.values()}
    guesses |= {block.kind for block in schema.measured} | {f"tie: {tie and tie.kind}"}
    for column in schema.worded.values():
        if column.kind == "numeric":
            guesses |= {"nines" if word else "words among numbers" for word in column.words}
        elif "value" in column.roles():
            guesses.add("numbers as codes")
    return guesses


class Trap:
    """Noise of a random size, to which each method adds what one guess should catch."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.size, visits = int(rng.choice([120, 300, 600])), int(rng.choice([3, 5, 10]))
        self.subject = np.arange(self.size) // visits
        self.frame = pd.DataFrame(rng.normal(size=(self.size, rng.choice([4, 12])))).add_prefix("m")
        self.frame["label"] = rng.integers(2, size=self.size)

    def _named(self, names: list[str], values: Any) -> pd.DataFrame:
        return self.frame.assign(**{self.rng.choice(names): values})

    def _of_subjects(self, spread: float = 1.5) -> None:
        measured = self.frame.columns[:-1]
        own = self.rng.normal(scale=spread, size=(self.size, len(measured)))
        self.frame[measured] += own[self.subject]

    def record_numbers(self) -> pd.DataFrame:
        return self._named(["MRN", "Id", "order_id"], self.rng.permutation(self.size) * 37 + 900)

    def people(self) -> pd.DataFrame:
        return self._named(["patient_id", "subject", "EmployeeID", "id"], self.subject * 7)

    def target_recoded(self) -> pd.DataFrame:
        kind = np.where(self.frame["label"], self.rng.choice(["a", "b"], self.size), "none")
        return self._named(["reason"], kind)

    def split_mark(self) -> pd.DataFrame:
        return self._named(["part"], self.rng.choice(["train", "test"], self.size))

    def codes_of_subjects(self) -> pd.DataFrame:
        codes = [f"K{subject}" for subject in self.subject]
        return self._named(["who", "FamilyID"], self.rng.permutation(codes))

    def dates(self) -> pd.DataFrame:
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(
            self.rng.permutation(self.size) * 5, "D"
        )
        return self._named(["when"], days.year if self.rng.random() < 0.5 else days.date)

    def counter(self) -> pd.DataFrame:
        steps = self.rng.integers(1, self.rng.choice([9, 5000]), self.size)
        return self._named(["accession", "lab"], 50_000 + np.cumsum(steps))

    def unnamed_subjects(self) -> pd.DataFrame:
        self._of_subjects()
        words = ["".join(self.rng.choice([*"abcdefgh"], 8)) for _ in range(self.size)]
        return self._named(["who"], np.array(words)[self.subject]).sample(frac=1, random_state=0)

    def subjects_in_ids(self) -> pd.DataFrame:
        self._of_subjects()
        ids = [f"rat{subject}_{row}" for row, subject in enumerate(self.subject)]
        return self._named(["name"], ids).sample(frac=1, random_state=0)

    def subjects_in_order(self) -> pd.DataFrame:
        self._of_subjects(3)
        return self.frame.assign(label=self.frame["label"].to_numpy()[self.subject])

    def drift(self) -> pd.DataFrame:
        self.frame[self.frame.columns[:-1]] = self.frame.iloc[:, :-1].cumsum()
        dated = self._named(["when"], pd.date_range("2020-01-01", periods=self.size).date)
        return dated.sample(frac=1, random_state=0)

    def copies(self) -> pd.DataFrame:
        rare = self.frame[self.frame["label"] == 1][:20]
        parts = [self.frame[self.frame["label"] == 0], *[rare] * 4]
        return pd.concat(parts).sample(frac=1, random_state=0)

    def _positive(self) -> np.ndarray:
        width = int(self.rng.choice([30, 80, 300]))
        return np.exp(self.rng.normal(0, 2, width) + self.rng.normal(size=(self.size, width)))

    def counts(self) -> pd.DataFrame:
        shares = (values := self._positive()) / values.sum(axis=1, keepdims=True)
        depths = 2e4 * np.exp(self.rng.normal(0, self.rng.uniform(0.1, 0.8), (self.size, 1)))
        counts = pd.DataFrame(self.rng.poisson(shares * depths)).add_prefix("g")
        return counts.assign(label=self.frame["label"])

    def intensities(self) -> pd.DataFrame:
        return (
            pd.DataFrame(1e4 * self._positive()).add_prefix("p").assign(label=self.frame["label"])
        )

    def nines(self) -> pd.DataFrame:
        code = self.rng.choice([-999, -9, 999, 9999])
        return self.frame.assign(m0=(self.frame["m0"] + 20).mask(self.subject % 9 == 0, code))

    def words(self) -> pd.DataFrame:
        return self.frame.assign(m0=self.frame["m0"].astype(str).mask(self.subject % 9 == 0, "ND"))

    def coded_category(self) -> pd.DataFrame:
        return self._named(
            ["diagnosis_code", "ZipCode", "icd"], self.rng.integers(16, size=self.size)
        )


TRAPS: dict[str, Callable[[Trap], pd.DataFrame]] = {
    "left out: identifier": Trap.record_numbers,
    "left out: subject": Trap.people,
    "left out: recoded": Trap.target_recoded,
    "left out: split": Trap.split_mark,
    "doubtful: names": Trap.codes_of_subjects,
    "doubtful: time": Trap.dates,
    "doubtful: counter": Trap.counter,
    "tie: column": Trap.unnamed_subjects,
    "tie: stem": Trap.subjects_in_ids,
    "tie: order": Trap.subjects_in_order,
    "tie: time": Trap.drift,
    "tie: copies": Trap.copies,
    "counts": Trap.counts,
    "intensities": Trap.intensities,
    "nines": Trap.nines,
    "words among numbers": Trap.words,
    "numbers as codes": Trap.coded_category,
}


def both_sides(folder: Path) -> None:
    tables = ordinary_tables(folder)
    acted = Counter(g for _, path, _, target in tables for g in guesses_of(read(path), target))
    lines = []
    for guess, trap in TRAPS.items():
        files = (io.BytesIO(trap(Trap(seed)).to_csv(index=False).encode()) for seed in SEEDS)
        found = (guesses_of(read_table(file, ReadOptions(), Limits()), "label") for file in files)
        lines.append([guess, sum(guess in each for each in found), acted[guess]])
    print_table(
        ("guess", f"traps caught, of {len(SEEDS)}", f"acts, of {len(tables)} tables"), lines
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, {part.__name__: part for part in (both_sides, sound, ordinary)})
