"""The defaults and the paper's nine methods, over the same random 80/20 splits."""

import time
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr

from mklserve.catalog import BASELINES
from mklserve.learn.arrays import Array, among
from mklserve.learn.comparison.baselines import predict_baseline
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import make_plan
from mklserve.learn.splits import hold_out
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
) -> tuple[Array, Array]:
    """The accuracies, methods x splits; and each method's seconds for one split."""
    accuracies, seconds = np.zeros((len(methods), splits)), np.zeros(len(methods))
    rng = np.random.default_rng(seed)
    for split in range(splits):
        rows, test = hold_out(samples.labels, samples.groups, _TEST_SHARE, rng)
        for number, method in enumerate(methods):
            progress(
                (split * len(methods) + number) / accuracies.size, f"split {split + 1}: {method}"
            )
            start = time.perf_counter()
            predicted = predict_with(method, samples, layout, rows, test, seed, budget, views)
            seconds[number] += (time.perf_counter() - start) / splits
            accuracies[number, split] = np.mean(predicted == samples.labels[test])
    return accuracies, seconds


def significantly_positive(differences: Array) -> bool:
    """A two-sided paired t-test at 95%, with Nadeau and Bengio's correction for splits that share
    rows. Without it, enough splits make any difference significant."""
    mean, count = differences.mean(), len(differences)
    variance = differences.var(ddof=1) * (1 / count + _TEST_SHARE / (1 - _TEST_SHARE))
    return bool(mean > 0 and (variance == 0 or stdtr(count - 1, mean / np.sqrt(variance)) > 0.975))
