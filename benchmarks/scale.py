"""Accuracy and time with no options as the rows grow, against trees. Needs the `benchmarks`
extra."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.speed import Problem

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


PARTS = {part.__name__: part for part in (covertype, rough)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = arguments.parse_args()
    for name in given.only:
        PARTS[name](given.data)


if __name__ == "__main__":
    main()
