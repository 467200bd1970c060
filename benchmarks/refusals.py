"""How often sound rows are refused, and how often a column in another unit is caught."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import folded
from benchmarks.common import print_table, run_parts
from mklserve import MKLClassifier, Model
from mklserve.errors import InvalidInputError

_ROWS, _SINGLES, _BATCH, _SEEDS = 600, 30, 50, range(2)


def shared_tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """The broad sets and the ordinary tables."""
    for path in sorted((folder / "broad").glob("*.csv.gz")):
        data = folded.table(path, _ROWS)
        yield path.name.removesuffix(".csv.gz"), data.X, data.y
    for name, target in pd.read_csv(folder / "ordinary/index.csv")[["name", "target"]].to_numpy():
        parts = (pd.read_csv(folder / "ordinary" / f"{name}{e}.csv.gz") for e in ("", ".new"))
        frame = pd.concat(parts, ignore_index=True).dropna(subset=target)
        yield name, frame.drop(columns=target), frame[target].astype(str).to_numpy()


def _raw_views(folder: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    for study in sorted((folder / "raw").iterdir()):
        labels = pd.read_csv(next(study.glob("labels*")), index_col=0)["label"]
        for path in (p for p in sorted(study.iterdir()) if not p.name.startswith("labels")):
            view = pd.read_csv(path, index_col=0)
            view = view if view.index.isin(labels.index).any() else view.T
            view = view[view.index.isin(labels.index)]
            yield study.name, view.reset_index(drop=True), labels[view.index].to_numpy()


def _answers(model: Model, rows: pd.DataFrame) -> Any:
    """The labels, or the message of a refusal."""
    try:
        return model.predict(rows)
    except InvalidInputError as error:
        return str(error)


def _of_split(name: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    order = np.random.default_rng(seed).permutation(len(y))
    new, train = X.iloc[order[: len(y) // 3]], np.sort(order[len(y) // 3 :])
    model = MKLClassifier(nested=False).fit(X.iloc[train], y[train]).model_

    def refused(size: int, count: int) -> float:
        starts = range(0, len(new) - min(size, len(new)) + 1, size)[:count]
        found = [_answers(model, new[start : start + size]) for start in starts]
        for message in (each for each in found if isinstance(each, str) and size > 1):
            print(f"{name}, {size} rows: {message}")
        return float(np.mean([isinstance(each, str) for each in found]))

    sound = [refused(len(new), 1), refused(_BATCH, len(new)), refused(1, _SINGLES)]
    schema = model.state.schema
    plain = {c.name for p, c in schema.scalars.items() if c.kind == "numeric"}
    plain -= {*model.doubtful, *(schema.names[p] for b in schema.counts for p in b.columns)}
    column = next((c.name for c in model.columns().columns if c.name in plain), None)
    if column is None or new[column].dtype.kind not in "if":
        return [*sound, np.nan, np.nan]

    def is_safe(rows: pd.DataFrame) -> bool:
        found = _answers(model, rows.assign(**{column: 1000 * rows[column]}))
        return repr(column) in found if isinstance(found, str) else found == _answers(model, rows)

    if not (whole := is_safe(new)):
        print(f"{name}: {column} times 1,000 changes some labels")
    return [*sound, whole, np.mean([is_safe(new[row : row + 1]) for row in range(10)])]


def units(folder: Path) -> None:
    lines = []
    for title, tables in (("tables", shared_tables(folder)), ("raw views", _raw_views(folder))):
        figures = Parallel(2)(delayed(_of_split)(*each, s) for each in tables for s in _SEEDS)
        lines.append(
            [title, len(figures), *(f"{100 * m:.2f}" for m in np.nanmean(figures, axis=0))]
        )
    refused = ("% refused: files", f"batches of {_BATCH}", "single rows")
    print_table(("data", "splits", *refused, "× 1,000, % safe: files", "single rows"), lines)


if __name__ == "__main__":
    run_parts(__doc__, {"units": units})
