"""The multi-class SVM on one fixed, combined kernel, for more rows than its matrix has room for.

The kernel is replaced by its Nyström approximation on a few landmark rows, K ≈ Φ Φᵀ, which makes
the problem of ascent.py linear. It is solved by the same row steps, to the same relative gap. The
model is an expansion over the landmarks alone, so its norms ‖w_m‖, and so its objective, are exact.
Its gap is that of the approximate problem. Source: Williams and Seeger, "Using the Nyström Method
to Speed Up Kernel Machines", NIPS 2000.
"""

import numpy as np

from mklserve.learn.arrays import Array, among
from mklserve.learn.compiled import compiled
from mklserve.learn.gram.bank import KernelBank, add_outer
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.parallel import map_threads, spans, split_work
from mklserve.learn.samples import Samples
from mklserve.learn.solvers.row_step import inspect_row, optimise_row

_BLOCK_ROWS = 512
_SMALLEST_EIGENVALUE = 1e-6  # Of the second largest; the bank's float32 is noise below that.
_SWEEPS_PER_SURVEY = 8


def pick_landmarks(labels: Array, count: int, rng: np.random.Generator) -> Array:
    """A random sample, but for a quarter shared evenly among the classes so that none is missed."""
    shuffled = rng.permutation(len(labels))
    classes = np.unique(labels)
    quota = max(1, count // (4 * len(classes)))
    reserved = np.concatenate([shuffled[labels[shuffled] == label][:quota] for label in classes])
    others = shuffled[~np.isin(shuffled, reserved)][: max(0, count - len(reserved))]
    return rng.permutation(np.concatenate([reserved, others]))


class LowRankProblem:
    def __init__(
        self,
        bank: KernelBank,
        samples: Samples,
        seed: int,
    ) -> None:
        """`bank` holds the kernels among the landmarks."""
        labels, n_classes = samples.labels, samples.n_classes
        self.bank, self.labels, self._samples = bank, labels, samples
        self.bounds = samples.bounds(np.arange(len(labels)))
        self.coefficients = np.zeros((len(labels), n_classes))
        self.scores = np.zeros((len(labels), n_classes))
        self.model_coefficients = np.zeros((bank.n_rows, n_classes))
        self._features = np.empty((len(labels), bank.n_rows), dtype=np.float32)
        self._weights = self._whitener = np.zeros(0)
        self._rng = np.random.default_rng(seed)

    def quadratic_forms(self, wanted: Array) -> Array:
        return self.bank.quadratic_forms(self.model_coefficients, wanted)

    def solve(self, weights: Array, target: float, most_updates: int) -> int:
        if not np.array_equal(weights, self._weights):
            self._embed(weights)
        state = (self._features, self.labels, self.bounds, self.coefficients)
        tasks = split_work(len(self.labels), self.bank.n_rows)
        planes = np.sum(
            map_threads(lambda s: _planes(self._features[s], self.coefficients[s]), tasks), 0
        )
        moving, updates = np.empty(len(self.labels), dtype=bool), 0

        def survey(some: slice) -> float:
            features, labels, bounds, coefficients = (part[some] for part in state)
            return _survey(
                features, labels, bounds, coefficients, planes, self.scores[some], moving[some]
            )

        while True:
            gap = sum(map_threads(survey, tasks))
            reward = self.coefficients[np.arange(len(self.labels)), self.labels].sum()
            objective = reward - np.sum(planes**2) / 2 + gap
            if gap <= target * objective or updates >= most_updates:
                break
            kept = np.flatnonzero(moving)
            for _ in range(min(_SWEEPS_PER_SURVEY, 2 * len(moving) // max(1, len(kept)))):
                updates += max(1, _sweep(*state, planes, self._rng.permutation(kept)))
        self.model_coefficients = self._whitener @ planes.T
        return updates

    def _embed(self, weights: Array) -> None:
        values, vectors = np.linalg.eigh(self.bank.gram(weights, self.bank.n_rows))
        usable = values > max(_SMALLEST_EIGENVALUE * values[-2], 1e-12 * values[-1], 0)
        factors = usable / np.sqrt(np.where(usable, values, 1))
        # The first direction of wide kernels is a huge constant, which would stall the ascent. It
        # acts as a bias, and shrinking it to the size of the rest only regularises that bias a bit.
        rest = values[:-1][usable[:-1]].sum()
        is_constant = self.bank.tabulated.all() and vectors[:, -1].sum() ** 2 > 0.9 * len(values)
        if is_constant and 0 < rest < values[-1]:
            factors[-1] *= np.sqrt(rest / values[-1])
        self._weights, self._whitener = weights, vectors * factors
        kernel = Expansion(
            self.bank.families, weights, self.model_coefficients, self.bank.column_means
        )

        def embed(block: slice) -> None:
            rows, absent = self._samples.features[block], among(self._samples.absent, block)
            self._features[block] = kernel.kernel_values(rows, absent) @ self._whitener

        map_threads(embed, spans(len(self.labels), _BLOCK_ROWS))


@compiled
def _planes(features: Array, coefficients: Array) -> Array:
    planes = np.zeros((coefficients.shape[1], features.shape[1]))
    for i in range(len(features)):
        add_outer(features[i], coefficients[i], planes)
    return planes


@compiled
def _score(planes: Array, features: Array, out: Array) -> None:
    for c in range(len(planes)):
        plane, total = planes[c], 0.0
        for j in range(len(features)):
            total += plane[j] * features[j]
        out[c] = total


@compiled
def _survey(
    features: Array,
    labels: Array,
    bounds: Array,
    coefficients: Array,
    planes: Array,
    scores: Array,
    moving: Array,
) -> float:
    """Score these rows, mark those that may still move, and return their share of the gap."""
    gradient, gap = np.empty(len(planes)), 0.0
    for i in range(len(labels)):
        _score(planes, features[i], gradient)
        for c in range(len(gradient)):
            scores[i, c] = gradient[c]
        gradient[labels[i]] -= 1
        violation, row_gap, held = inspect_row(gradient, coefficients[i], labels[i], bounds[i])
        moving[i] = violation > 0 or held > 1
        gap += row_gap
    return gap


@compiled
def _sweep(
    features: Array, labels: Array, bounds: Array, coefficients: Array, planes: Array, order: Array
) -> int:
    gradient, change, updates = np.empty(len(planes)), np.empty(len(planes)), 0
    for i in order:
        _score(planes, features[i], gradient)
        gradient[labels[i]] -= 1
        if inspect_row(gradient, coefficients[i], labels[i], bounds[i])[0] > 0:
            curvature = 0.0
            for value in features[i]:
                curvature += value * value
            optimise_row(gradient, coefficients[i], labels[i], bounds[i], curvature, change)
            add_outer(features[i], change, planes)
            updates += 1
    return updates
