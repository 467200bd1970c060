"""Accuracy, time and memory with no options as the data grows. Needs the `benchmarks` extra."""

import io
import time
import timeit
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.common import print_table, run_parts
from benchmarks.speed import Problem
from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, ReadOptions

TEST_ROWS = 10_000


def growing(name: str, X: np.ndarray, y: np.ndarray, sizes: Iterable[int], peer: str) -> None:
    """The last rows are the test at every size."""

    def row(size: int) -> Sequence[str]:
        kept = np.r_[:size, len(y) - TEST_ROWS : len(y)]
        problem = Problem(X[kept], y[kept], size)
        ours, theirs = problem.run(), problem.run(peer)
        return (
            f"{size:,}",
            ours["method"],
            f"{ours['mb']:,.0f}",
            *(f"{100 * found['accuracy']:.1f}" for found in (ours, theirs)),
            *(f"{found['cpu_seconds']:.1f}" for found in (ours, theirs)),
        )

    own = peer.replace("_", " ")
    header = (name, "method", "peak MB", "accuracy", own, "CPU seconds", own)
    print_table(header, map(row, sizes))


def covertype(folder: Path) -> None:
    frame = pd.read_csv(folder / "scale" / "covertype_50k.csv.gz").sample(frac=1, random_state=0)
    X, y = frame.iloc[:, :-1].to_numpy(float), np.unique(frame.iloc[:, -1], return_inverse=True)[1]
    growing("covertype", X, y, (5000, 10_000, 20_000, 40_000), "extra_trees")


def rough_boundary(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Five classes, each the sum of waves of many lengths in 6 of 20 columns."""
    rng = np.random.default_rng(0)
    frequencies = rng.normal(size=(6, 200)) * np.geomspace(0.2, 3, 200)
    heights = rng.normal(size=(200, 5)) / np.linalg.norm(frequencies, axis=0)[:, None] ** 0.5
    phases, X = rng.uniform(0, 2 * np.pi, 200), rng.normal(size=(n_rows, 20))
    blocks = np.array_split(X[:, :6], 20)
    return X, np.concatenate(
        [(np.cos(b @ frequencies + phases) @ heights).argmax(1) for b in blocks]
    )


def rough(folder: Path) -> None:
    sizes = (5000, 10_000, 20_000, 100_000, 1_000_000)
    growing("generated", *rough_boundary(sizes[-1] + TEST_ROWS), sizes, "lightgbm")


def _blobs(n_rows: int, n_columns: int, n_classes: int) -> Problem:
    rng, y = np.random.default_rng(0), np.arange(n_rows + 100) % n_classes
    X = rng.normal(size=(len(y), n_columns))
    X[:, :20] += rng.normal(size=(n_classes, 20))[y]
    return Problem(X, y, n_rows)


def growth(folder: Path) -> None:
    """Ten times the classes, the views and the columns."""
    runs = {f"3,000 rows in {count} classes": _blobs(3000, 20, count).run() for count in (30, 300)}
    for count in (6, 60):
        views = {f"v{view}": [*range(10 * view, 10 * view + 10)] for view in range(count)}
        runs[f"1,000 rows in {count} views"] = _blobs(1000, 10 * count, 3).run(views=views)
    runs |= {f"500 x {count:,}": _blobs(500, count, 3).run() for count in (20_000, 200_000)}
    runs["200 x 850,000"] = _blobs(200, 850_000, 3).run()
    print_table(
        ("no options", "CPU seconds", "peak MB"),
        ([name, f"{r['cpu_seconds']:.1f}", f"{r['mb']:,.0f}"] for name, r in runs.items()),
    )


def files(folder: Path) -> None:
    def ours(content: bytes) -> None:
        table = read_table(io.BytesIO(content), ReadOptions(), Limits())
        prepare(Study(table), FitOptions(), Limits())

    def arrow(content: bytes) -> None:
        pyarrow.csv.read_csv(io.BytesIO(content), pyarrow.csv.ReadOptions(block_size=len(content)))

    rows = []
    for n_rows, width in ((300_000, 20), (200, 20_000)):
        values = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, width)).round(3))
        labelled = values.add_prefix("g").assign(label=["a", "b"] * (n_rows // 2))
        content = labelled.to_csv(index=False).encode()
        seconds = [
            min(timeit.repeat(partial(read, content), timer=time.process_time, number=1, repeat=2))
            for read in (ours, arrow)
        ]
        rows.append([f"{n_rows:,} x {width:,}", *(f"{found:.2f}" for found in seconds)])
    print_table(("CPU seconds", "read, check and encode", "pyarrow.csv, in one block"), rows)


PARTS = {part.__name__: part for part in (covertype, rough, growth, files)}


def main() -> None:
    run_parts(__doc__, PARTS)


if __name__ == "__main__":
    main()
