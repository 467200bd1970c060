"""Spectra and sensors' traces, beside aeon's MiniRocket and MultiRocket in the same run."""

import json
import subprocess
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import peer_python, print_table, run_parts
from mklserve import MKLClassifier

_PEER = """
import json, sys, time
import pandas as pd
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketClassifier

def read(path):
    X = pd.read_csv(path)
    y = X.pop("label").to_numpy()
    sensors = len({name.split("_")[0] for name in X}) if "_" in X.columns[0] else 1
    return X.to_numpy().reshape(len(X), sensors, -1), y

(X, y), (new, truth) = (read(f"{sys.argv[1]}/{part}.csv.gz") for part in ("train", "test"))
found = []
for kind in (MiniRocketClassifier, MultiRocketClassifier):
    kind(random_state=0, n_jobs=2).fit(X[:20, :, :20], pd.Series([0, 1] * 10))
    start = time.perf_counter()
    model = kind(random_state=0, n_jobs=2).fit(X, y)
    seconds = time.perf_counter() - start
    found.append((100 * model.score(new, truth), seconds))
print(json.dumps(found))
"""


def _timed(X: pd.DataFrame, y: pd.Series, **options: object) -> tuple[MKLClassifier, float]:
    start = time.perf_counter()
    return MKLClassifier(**options).fit(X, y), time.perf_counter() - start


def _walks(n_rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n_rows) % 2
    steps = np.random.default_rng(0).normal(size=(n_rows, length))
    return steps.cumsum(axis=1) + y[:, None] * np.sin(np.arange(length)), y


def peers(folder: Path) -> None:
    warnings.simplefilter("ignore")
    python, rows = peer_python("aeon", "aeon==1.6.0"), {}
    _timed(*_walks(40, 50))
    for path in sorted((folder / "signals").iterdir()):
        X, new = (pd.read_csv(path / f"{part}.csv.gz") for part in ("train", "test"))
        y, truth = X.pop("label"), new.pop("label")
        (model, default), (_, quick) = _timed(X, y), _timed(X, y, nested=False)
        mini, multi = json.loads(subprocess.check_output([python, "-c", _PEER, path]))
        accuracies = 100 * model.score(new, truth), mini[0], multi[0]
        rows[path.name] = (*accuracies, default / multi[1], quick / mini[1])
    table = np.array([*rows.values()])
    rows["mean; median of ratios"] = (*table[:, :3].mean(axis=0), *np.median(table[:, 3:], axis=0))
    header = ("set", "mklserve", "MiniRocket", "MultiRocket", "fit / Multi", "unnested / Mini")
    print_table(header, [[name, *(f"{value:.1f}" for value in row)] for name, row in rows.items()])


def growth(folder: Path) -> None:
    """On 100 rows."""
    warnings.simplefilter("ignore")
    _timed(*_walks(40, 50))
    rows = []
    for length in (500, 2500, 10_000):
        X, y = _walks(100, length)
        model, seconds = _timed(X, y, nested=False)
        times = []
        for row in X[:30]:
            start = time.perf_counter()
            model.predict(row[None])
            times.append(time.perf_counter() - start)
        tracemalloc.start()
        _timed(X, y, nested=False)
        megabytes = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        rows.append([length, f"{seconds:.1f}", f"{megabytes:.0f}", f"{1e3 * np.median(times):.1f}"])
    print_table(("points", "seconds to fit", "MB", "ms for one row"), rows)


if __name__ == "__main__":
    run_parts(__doc__, {"peers": peers, "growth": growth})
