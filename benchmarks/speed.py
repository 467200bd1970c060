"""Time and memory, as ratios to peers in the same run. Linux only; serving needs wrk."""

import json
import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_wine, make_classification
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import PAPER_SETS, DataSet, peer_python, print_table, run_parts
from benchmarks.serving import serving
from mklserve import ConvMKL, MKLClassifier


class Problem:
    """Rows on disk, the first `n_train` of them for training."""

    def __init__(self, X: Any, y: np.ndarray, n_train: int) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.path, self.n_train = f"{self._folder.name}/problem.npz", n_train
        if sparse.issparse(X):
            sparse.save_npz(f"{self._folder.name}/problem-sparse.npz", X)
        np.savez(self.path, y=y, n_train=n_train, **({} if sparse.issparse(X) else {"X": X}))

    @classmethod
    def named(cls, folder: Path, name: str, scale: str = "standard") -> "Problem":
        data = DataSet(folder, name)
        train, test = data.split(0)
        order = np.concatenate([train, test])
        return cls(data.scaled(train, scale)[order], data.y[order], len(train))

    def run(
        self, job: str = "mklserve", python: str = sys.executable, **options: Any
    ) -> dict[str, Any]:
        command = [
            python,
            "-W",
            "ignore",
            "-m",
            "benchmarks.one_fit",
            self.path,
            job,
            json.dumps(options),
        ]
        return json.loads(subprocess.check_output(command).splitlines()[-1])

    def fixed(self, algorithm: str = "conv-mkl", **options: Any) -> dict[str, Any]:
        beta = {"beta": 1e-3} if algorithm == "smsd-mkl" else {}
        return self.run(
            **{
                "algorithm": algorithm,
                "kernels": "paper",
                "alpha": 1 / self.n_train,
                **beta,
                **options,
            }
        )


def cells(found: dict[str, Any]) -> list[str]:
    shares = (
        "" if found[name] is None else f"{100 * found[name]:.2f}" for name in ("gap", "accuracy")
    )
    return [f"{found['seconds']:.2f}", f"{found['mb']:,.0f}", *shares]


COLUMNS = ("seconds", "peak MB", "gap (%)", "accuracy (%)")


def one_fit(folder: Path) -> None:
    problem = Problem.named(folder, "satimage", "minmax")
    many = [
        {"type": "rbf", "gamma": np.geomspace(2.0**-11, 2.0**9, 84).tolist(), "scale": "minmax"}
    ]
    runs = {
        "Conv-MKL": problem.fixed(),
        "Conv-MKL, 84 kernels": problem.fixed(kernels=many),
        "SMSD-MKL, dual": problem.fixed("smsd-mkl", solver="dual"),
        "SMSD-MKL, mirror": problem.fixed("smsd-mkl", solver="mirror"),
        "one SVC(C=10)": (svc := problem.run("svc")),
        "EasyMKL": (
            easy := problem.run("easymkl", peer_python("mklpy", "torch==2.13.0", "MKLpy==0.6"))
        ),
    }
    print_table(
        ("satimage", *COLUMNS, "times faster than EasyMKL", "times one SVC"),
        (
            (
                name,
                *cells(r),
                f"{easy['seconds'] / r['seconds']:.0f}",
                f"{r['seconds'] / svc['seconds']:.1f}",
            )
            for name, r in runs.items()
        ),
    )


def search(folder: Path) -> None:
    rows = []
    for name in ("vehicle", "dna", "satimage"):
        problem = Problem.named(folder, name)
        ours, grid = problem.run(), problem.run("svc_grid")
        rows.append(
            (
                name,
                *cells(ours)[:2],
                f"{grid['seconds']:.1f}",
                f"{grid['seconds'] / ours['seconds']:.1f}",
            )
        )
    print_table(
        ("default search", "seconds", "peak MB", "SVC grid's seconds", "times faster"), rows
    )


def paper(folder: Path) -> None:
    rows = []
    for name in PAPER_SETS:
        problem = Problem.named(folder, name, "minmax")
        rows += [
            (name, a, *cells(problem.run(algorithm=a, kernels="paper")))
            for a in ("conv-mkl", "smsd-mkl")
        ]
    print_table(("tuned, paper kernels", "algorithm", *COLUMNS), rows)


def beside_svc(folder: Path) -> None:
    rows = []
    for name, scale in (("satimage", "minmax"), ("letter", "standard"), ("shuttle", "standard")):
        problem = Problem.named(folder, name, scale)
        ours, svc = problem.fixed(), problem.run("svc")
        ratio = f"{ours['seconds'] / svc['seconds']:.1f}"
        rows.append((name, ours["method"], *cells(ours), cells(svc)[0], cells(svc)[3], ratio))
    print_table(("Conv-MKL", "method", *COLUMNS, "SVC's seconds", "its accuracy", "ratio"), rows)


def beside_forest(folder: Path) -> None:
    table = pd.read_csv(folder / "broad" / "spambase.csv.gz").sample(frac=1, random_state=0)
    y, rows = table.pop("label").factorize()[0], []
    for n_rows, options in ((500, {"nested": False}), (500, {}), (4000, {})):
        problem = Problem(table.to_numpy(), y, n_rows)
        ours = problem.run(**options, out_of_range="answer")["cpu_seconds"]
        forest = problem.run("forest")["cpu_seconds"]
        rows.append((n_rows, options or "", f"{ours:.2f}", f"{forest:.2f}", f"{ours / forest:.1f}"))
    print_table(("rows of spambase", "options", "CPU seconds", "a forest's", "ratio"), rows)


_TWICE = """
import timeit
from sklearn.datasets import load_wine
from mklserve import MKLClassifier
print(*timeit.repeat(lambda: MKLClassifier().fit(*load_wine(return_X_y=True)), number=1, repeat=2))
"""


def small(folder: Path) -> None:
    """What the first fit, the smallest fit and the nested folds cost."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "NUMBA_CACHE_DIR": cache}
        first, later = map(
            float, subprocess.check_output([sys.executable, "-c", _TWICE], env=env).split()
        )

    def seconds(model: Any, X: Any, y: Any, turns: int) -> float:
        return min(timeit.repeat(lambda: model.fit(X, y), number=1, repeat=turns))

    X, y = load_wine(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    one = seconds(ConvMKL([{"type": "rbf"}], alpha=0.01), X, y, 50)
    table = pd.read_csv(folder / "broad" / "spambase.csv.gz").sample(600, random_state=0)
    labels = table.pop("label")
    nested, quick = (seconds(MKLClassifier(nested=n), table, labels, 3) for n in (None, False))
    rows = {
        "the first fit, over a later one": (first, later),
        "one kernel on wine, over an SVC": (one, seconds(SVC(), X, y, 50)),
        "the default on 600 rows, over nested: false": (nested, quick),
    }
    cells = [(name, f"{own:.3g}", f"{own / peer:.1f}") for name, (own, peer) in rows.items()]
    print_table(("measure", "seconds", "ratio"), cells)


def generated(folder: Path) -> None:
    X, y = make_classification(1_020_000, 20, n_informative=10, n_classes=5, random_state=0)
    rows = []
    for n in (100_000, 1_000_000):
        found = Problem(X[-n - 20_000 :], y[-n - 20_000 :], n).fixed()
        rows.append((f"{n:,} x 20, 5 classes", *cells(found)))
    rng, y = np.random.default_rng(0), np.arange(7400) % 105
    words = rng.integers(55_000, size=(len(y), 165))
    words[:, :15] = 100 * y[:, None] + rng.integers(
        100, size=(len(y), 15)
    )  # Each class has its topics.
    wide = sparse.csr_array(
        (rng.random(words.size), (np.repeat(np.arange(len(y)), 165), words.ravel()))
    )
    rows.append(("6,400 x 55,000 sparse, 105 classes", *cells(Problem(wide, y, 6400).fixed())))
    print_table(("generated, Conv-MKL", *COLUMNS), rows)


PARTS = {
    part.__name__: part
    for part in (one_fit, search, paper, beside_svc, beside_forest, small, generated, serving)
}


def main() -> None:
    run_parts(__doc__, PARTS)


if __name__ == "__main__":
    main()
