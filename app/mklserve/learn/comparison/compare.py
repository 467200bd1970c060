"""The defaults and the paper's nine methods, over the same random 80/20 splits."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import stdtr

from mklserve.catalog import BASELINES
from mklserve.learn.arrays import Array, among
from mklserve.learn.comparison.baselines import predict_baseline
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import make_plan
from mklserve.learn.splits import hold_out, hold_out_latest
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training.train import train
from mklserve.learn.training.tuning import Progress
from mklserve.options import LearningOptions, Selectors

_TEST_SHARE = 0.2
_FOLDS = 5


def predict_with(
    method: str,
    samples: Samples,
    layout: Layout,
    rows: Array,
    test: Array,
    seed: int,
    budget: int,
    views: Mapping[str, Selectors] | None = None,
) -> Array:
    """Train and tune on `rows`, and predict `test`. All but "auto" use the paper's kernels."""
    if method in BASELINES:
        with single_threaded_blas():
            return predict_baseline(method, samples, rows, test, _FOLDS, seed)
    kernels = "auto" if method == "auto" else "paper"
    options = LearningOptions.model_validate(
        {
            "algorithm": method,
            "kernels": kernels,
            "views": views,
            "evaluate": False,
            "params": {"seed": seed},
        }
    )
    trained = train(samples.take(rows), make_plan(options, layout), budget)
    scores = trained.classifier.score(samples.features[test], among(samples.absent, test)).scores
    return np.asarray(scores.argmax(axis=1))


def compare(
    samples: Samples,
    layout: Layout,
    views: Mapping[str, Selectors] | None,
    methods: Sequence[str],
    splits: int,
    seed: int,
    budget: int,
    progress: Progress,
    spread: Spread = HERE,
) -> tuple[Array, Array]:
    """The accuracies, methods x splits; and each method's seconds for one split."""
    rng = np.random.default_rng(seed)
    drawn = [_split(samples, rng) for _ in range(splits)]
    parts = [(method, *split) for split in drawn for method in methods]

    def report(done: float) -> None:
        progress(done, f"split {min(int(done * splits) + 1, splits)}")

    found = spread.map(partial(_tested, samples, layout, views, seed, budget), parts, report)
    accuracies, seconds = np.reshape([*found], (splits, len(methods), 2)).T
    return accuracies, seconds.mean(axis=1)


def _split(samples: Samples, rng: np.random.Generator) -> tuple[Array, Array]:
    """Splits in time differ by how many of the latest rows they leave out altogether."""
    if (times := samples.times) is None:
        return hold_out(samples.labels, samples.groups, _TEST_SHARE, rng)
    last = max(np.quantile(times, rng.uniform(0.6, 1)), np.unique(times)[1])
    rows = np.flatnonzero(times <= last)
    train, test = hold_out_latest(times[rows], samples.groups_of(rows), _TEST_SHARE)
    return rows[train], rows[test]


def _tested(
    samples: Samples,
    layout: Layout,
    views: Mapping[str, Selectors] | None,
    seed: int,
    budget: int,
    part: tuple[str, Array, Array],
) -> tuple[float, float]:
    (method, rows, test), start = part, time.perf_counter()
    predicted = predict_with(method, samples, layout, rows, test, seed, budget, views)
    return float(np.mean(predicted == samples.labels[test])), time.perf_counter() - start


def significantly_positive(differences: Array) -> bool:
    """A two-sided paired t-test at 95%, with Nadeau and Bengio's correction for splits that share
    rows. Without it, enough splits make any difference significant."""
    mean, count = differences.mean(), len(differences)
    variance = differences.var(ddof=1) * (1 / count + _TEST_SHARE / (1 - _TEST_SHARE))
    return bool(mean > 0 and (variance == 0 or stdtr(count - 1, mean / np.sqrt(variance)) > 0.975))
