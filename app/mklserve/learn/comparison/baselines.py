"""The paper's four baselines, each tuned by cross-validation on its training rows.

LMC is the linear Crammer-Singer SVM. One-vs-one, one-vs-rest and GMNP each pick one of the paper's
21 Gaussian kernels: every width is tried at a middling C, then the three best at every C.
"""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.comparison.gmnp import fit_gmnp
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.learn.kernels.specs import PAPER_GAMMAS
from mklserve.learn.parallel import map_threads
from mklserve.learn.samples import Samples
from mklserve.learn.splits import Splits, stratified_order

_COSTS = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0)
_LINEAR_COSTS = _COSTS[:4]  # liblinear takes minutes beyond these.
_MIDDLING_COST = 16.0
_MOST_TUNING_ROWS = 1000

Choice = tuple[float, float]  # gamma and C


def predict_baseline(
    name: str,
    samples: Samples,
    train: Array,
    test: Array,
    folds: int,
    seed: int,
    scale: str = "minmax",
) -> Array:
    rng = np.random.default_rng(seed)
    rows = train[stratified_order(samples.labels[train], rng)[:_MOST_TUNING_ROWS]]
    drawn = Splits.draw(samples, rows, folds, rng)
    splits = [(rows[drawn.trains(fold)], rows[drawn.tests(fold)]) for fold in drawn.folds]
    predictors = [
        (_predictor(name, samples, fit, held, scale), samples.labels[held]) for fit, held in splits
    ]

    @cache
    def right(choice: Choice) -> int:
        return int(sum(map_threads(lambda fold: np.sum(fold[0](choice) == fold[1]), predictors)))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if name == "lmc":
            choices = [(0.0, cost) for cost in _LINEAR_COSTS]
        else:
            widths = sorted(sorted(PAPER_GAMMAS), key=lambda gamma: -right((gamma, _MIDDLING_COST)))
            choices = [(gamma, cost) for cost in _COSTS for gamma in widths[:3]]
        return _predictor(name, samples, train, test, scale)(max(choices, key=right))


def _predictor(
    name: str, samples: Samples, train: Array, test: Array, scale: str
) -> Callable[[Choice], Array]:
    features, labels = samples.features, samples.labels[train]
    scaler = fit_scaler(features[train], np.arange(features.shape[1]), scale, samples.indicators)
    known, unknown = scaler(features[train]), scaler(features[test])
    if len(np.unique(labels)) == 1:
        return lambda choice: np.full(len(test), labels[0])
    if name == "lmc":
        return lambda choice: _linear(known, labels, unknown, choice[1])
    measure = measure_against("sqeuclidean", known)
    among, across = measure(known), measure(unknown)

    def predict(choice: Choice) -> Array:
        gamma, cost = choice
        # The cap keeps denormal numbers, which are very slow, out of the matrices.
        gram, cross = (np.exp(-np.minimum(gamma * distances, 60)) for distances in (among, across))
        if name == "gmnp":
            return np.asarray(
                ((cross + 1) @ fit_gmnp(gram, labels, samples.n_classes, cost)).argmax(axis=1)
            )
        machine = SVC(C=cost, kernel="precomputed", max_iter=200 * len(labels))
        machine = OneVsRestClassifier(machine) if name == "one-vs-rest" else machine
        return np.asarray(machine.fit(gram, labels).predict(cross))

    return predict


def _linear(known: Matrix, labels: Array, unknown: Matrix, cost: float) -> Array:
    # 0.1 is liblinear's own tolerance for this solver.
    machine = LinearSVC(C=cost, multi_class="crammer_singer", tol=0.1, random_state=0)
    return np.asarray(machine.fit(known, labels).predict(unknown))
