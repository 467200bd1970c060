"""Data sets, splits and the result journal that the benchmarks share."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from mklserve import Model
from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.data.study.labels import read_labels
from mklserve.data.study.roles import find_roles
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.learn.arrays import dense
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.learn.samples import Samples
from mklserve.learn.splits import stratified_order
from mklserve.model.model import fit
from mklserve.model.predicting.reading import read_rows
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, PredictOptions, ReadOptions

PAPER_SETS = (
    "iris",
    "wine",
    "glass",
    "svmguide2",
    "vowel",
    "vehicle",
    "dna",
    "segment",
    "satimage",
)
_FOLDERS = ("paper", "tabular", "multiview", "scale", "wild")
SVC_COSTS = 4.0 ** np.arange(-1, 7)
SVC_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    arguments.add_argument("--results", type=Path, default=Path("benchmarks/results"))
    return arguments


def run_parts(description: str | None, parts: Mapping[str, Callable[[Path], None]]) -> None:
    arguments = parser(description)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = arguments.parse_args()
    for name in given.only:
        parts[name](given.data)


class DataSet:
    def __init__(self, folder: Path, name: str, **options: Any) -> None:
        found = (path for part in _FOLDERS for path in sorted((folder / part).glob(f"{name}.*")))
        self.name, self.path = name, next(found, folder / name)
        with self.path.open("rb") as file:
            self.table: Table = read_table(file, ReadOptions(), Limits())
        if self.path.parent.name == "tabular":
            options = {"target": self.table.names[-1], **options}
        target = find_roles(Cells(self.table), FitOptions(**options), []).target
        self.options, self.y = (
            {**options, "target": target},
            read_labels(Cells(self.table), target).codes,
        )

    def split(self, seed: int, most_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A stratified 80/20 split. Rows beyond `most_rows` of training go to the test side."""
        order = stratified_order(self.y, np.random.default_rng(seed))
        cut = min(int(0.8 * len(order)), most_rows or len(order))
        return np.sort(order[:cut]), np.sort(order[cut:])

    def _study(self, train: np.ndarray) -> Study:
        """A row of weight zero takes no part in anything that is learned."""
        weights = np.isin(np.arange(len(self.y)), train).astype(int).tolist()
        return Study(self.table.with_role("weight", "sample_weight", weights))

    def fit(self, train: np.ndarray, **options: Any) -> Model:
        return fit(self._study(train), FitOptions(**self.options, **options))

    def samples(self, train: np.ndarray) -> tuple[Samples, Layout]:
        """Every row, encoded as the rows of `train` decide. Splits are random, so no tie counts."""
        options = FitOptions(**self.options, split="random")
        prepared = prepare(self._study(train), options, Limits())
        features = read_rows(prepared.schema, self.table, PredictOptions(on_error="skip")).features
        every = replace(prepared.samples, features=features, labels=self.y, row_weights=None)
        return every, prepared.plan.layout

    def scaled(self, train: np.ndarray, scale: str = "standard") -> np.ndarray:
        """Every row as mklserve encodes, fills and scales it, fitted on `train`."""
        samples, _ = self.samples(train)
        features = dense(samples.features)
        columns = np.arange(features.shape[1])
        return fit_scaler(features[train], columns, scale, samples.indicators)(features)


def svc_gammas(X: np.ndarray) -> np.ndarray:
    return 2.0 ** np.arange(-5, 6) / (X.shape[1] * X.var())


def svc_grid(X: np.ndarray, y: np.ndarray) -> GridSearchCV:
    """The peer: 5-fold search over 8 values of C and 11 of gamma, on every core."""
    grid = {"C": SVC_COSTS, "gamma": svc_gammas(X)}
    return GridSearchCV(SVC(), grid, cv=SVC_FOLDS, n_jobs=-1).fit(X, y)


class Journal:
    """Results kept one a line as they come, so that a stopped benchmark resumes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.results = {tuple(key): result for key, result in map(json.loads, lines)}

    def get(self, key: tuple[Any, ...], measure: Callable[..., Any], *arguments: Any) -> Any:
        if key not in self.results:
            self.results[key] = measure(*arguments)
            with self.path.open("a") as file:
                print(json.dumps([key, self.results[key]]), file=file)
        return self.results[key]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def peer_python(name: str, *requirements: str) -> str:
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = Path(".peers", name).resolve()
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-qq", *requirements], check=True)
    return str(folder / "bin/python")
