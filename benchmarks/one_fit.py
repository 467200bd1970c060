"""Times one job in a process of its own, so that the peak memory is that job's.

Usage: one_fit.py PROBLEM.npz JOB [OPTIONS as JSON]. It runs in a peer's environment too, so each
job imports only what it needs.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse


def mklserve_job(X, y, options):
    from mklserve import MKLClassifier
    from mklserve.service.warmup import warm_training

    warm_training()
    return lambda: MKLClassifier(**options).fit(X, y)


def svc_job(X, y, options):
    from sklearn.svm import SVC

    return lambda: SVC(C=10).fit(X, y)


def svc_grid_job(X, y, options):
    from benchmarks.common import svc_grid

    svc_grid(X[:: len(y) // 100], y[:: len(y) // 100])  # Starts its worker processes, untimed.
    return lambda: svc_grid(X, y)


def extra_trees_job(X, y, options):
    from sklearn.ensemble import ExtraTreesClassifier

    return lambda: ExtraTreesClassifier(300, random_state=0, n_jobs=-1).fit(X, y)


def forest_job(X, y, options):
    from sklearn.ensemble import RandomForestClassifier

    return lambda: RandomForestClassifier(500, random_state=0).fit(X, y)


def lightgbm_job(X, y, options):
    from lightgbm import LGBMClassifier

    return lambda: LGBMClassifier(random_state=0, verbose=-1).fit(X, y)


def easymkl_job(X, y, options):
    import torch
    from MKLpy.algorithms import EasyMKL

    def fit():
        distances = torch.cdist(torch.tensor(X), torch.tensor(X)) ** 2
        grams = [torch.exp(-distances / (2 * 2.0**power)) for power in range(-10, 11)]
        EasyMKL(lam=0.1, multiclass_strategy="ova").fit(grams, torch.tensor(y))

    return fit


def peak_mb() -> float:
    """Unlike ru_maxrss, this does not start from the size of the parent process."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def main() -> None:
    path, job, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    with np.load(path) as stored:
        y, n_train = stored["y"], int(stored["n_train"])
        X = stored["X"] if "X" in stored else sparse.load_npz(path.replace(".npz", "-sparse.npz"))
    fit = globals()[f"{job}_job"](X[:n_train], y[:n_train], options)
    seconds, cpu_start = [], time.process_time()
    while len(seconds) < 5 and sum(seconds) < 4:
        start = time.perf_counter()
        model = fit()
        seconds.append(time.perf_counter() - start)
    found = {
        "seconds": float(np.median(seconds)),
        "cpu_seconds": (time.process_time() - cpu_start) / len(seconds),
        "mb": peak_mb(),
        "method": model.model_.state.summary.fit.method if job == "mklserve" else None,
        "gap": getattr(model, "gap_", None),
    }
    accuracy = None if model is None else model.score(X[n_train:], y[n_train:])
    print(json.dumps({**found, "accuracy": accuracy}))


if __name__ == "__main__":
    main()
