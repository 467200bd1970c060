"""The one objective that every algorithm here minimises, and its dual.

    P(w) = (1/n) Σ_i hinge_i(w) + (α/2) (Σ_m ‖w_m‖^p)^(2/p) + Σ_m t_m ‖w_m‖
    D(A) = Σ_i A[i, y_i] - ‖ν‖_q² / (2α),   ν_m = max(0, ‖θ_m‖ - t_m),   ‖θ_m‖² = trace(Aᵀ K_m A)

with 1/p + 1/q = 1 and w_m = μ_m θ_m. The algorithms differ only in how each kernel is scaled and
in the thresholds t_m. Source: Li, Liu, Yin, Zhang, Ding and Wang, "Multi-Class Learning: From
Theory to Algorithm", NeurIPS 2018.
"""

import math
from dataclasses import dataclass

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled

_SHRINKINGS = 1 - np.append(0, np.geomspace(1e-7, 0.5, 64))


def default_p(name: str, n_classes: int, n_kernels: int) -> float:
    algorithm = ALGORITHMS[name]
    q = max(2, 2 * math.log(n_kernels if algorithm.q_counts == "kernels" else n_classes))
    return algorithm.fixed_p or q / (q - 1)


@dataclass(frozen=True)
class Certificate:
    """How good a solution is: no model has an objective below `dual`."""

    primal: float
    dual: float

    @property
    def gap(self) -> float:
        """Rounding, or an approximate kernel, can put the bound above the objective."""
        return abs(self.primal - self.dual) / self.primal


@dataclass(frozen=True)
class Objective:
    alpha: float
    p: float
    scales: Array  # What each stored kernel is multiplied by; 0 drops it.
    thresholds: Array

    @classmethod
    def of(cls, name: str, mean_tails: Array, alpha: float, beta: float, p: float) -> "Objective":
        algorithm, usable = ALGORITHMS[name], mean_tails > 0
        divisors = np.where(usable & algorithm.normalises, mean_tails, 1)
        penalties = mean_tails if algorithm.penalty == "tail" else np.ones(len(usable))
        thresholds = beta * penalties * (algorithm.penalty is not None)
        return cls(float(alpha), float(p), usable / divisors, thresholds)

    @property
    def q(self) -> float:
        return math.inf if self.p == 1 else self.p / (self.p - 1)

    def theta_norms(self, quadratic_forms: Array) -> Array:
        return np.asarray(np.sqrt(quadratic_forms * self.scales))

    def excess(self, theta_norms: Array) -> Array:
        """ν: by how much each kernel passes its threshold."""
        return np.asarray(np.maximum(theta_norms - self.thresholds, 0))

    def certify(self, loss: float, reward: float, mu: Array, theta_norms: Array) -> Certificate:
        """`loss` is the mean hinge loss and `reward` the dual's Σ_i A[i, y_i]."""
        norms = mu * theta_norms
        primal = loss + self.alpha / 2 * _norm(norms, self.p) ** 2 + self.thresholds @ norms
        # With a small α, D is very steep past the thresholds. A shrunken A is feasible too, and
        # can give a far tighter bound.
        shrinkings = _SHRINKINGS if self.thresholds.any() else _SHRINKINGS[:1]
        dual = _dual(reward, theta_norms, self.thresholds, self.alpha, self.q, shrinkings)
        return Certificate(float(primal), dual)

    def uniform_mu(self) -> Array:
        usable = self.scales > 0
        return np.asarray(usable * usable.sum() ** (1 - 2 / self.p) / self.alpha)

    def carried_over(self, mu: Array) -> Array:
        """A μ from another fit, as a start: the kernels that stay share what the others had."""
        kept = mu * (self.scales > 0)
        if np.array_equal(kept, mu):
            return mu
        size = _norm(kept, math.inf if self.p == 2 else self.p / (2 - self.p))
        return np.asarray(kept / (self.alpha * size)) if size else self.uniform_mu()

    def link(self, theta_norms: Array) -> Array:
        """The μ that belongs to a dual solution."""
        mu = np.empty(len(theta_norms))
        link(theta_norms, self.thresholds, 1.0, self.alpha, min(self.q, 1e6), mu)
        return mu

    def reweigh(self, mu: Array, theta_norms: Array) -> Array:
        """The μ whose quadratic regulariser touches the true one at w = μ θ."""
        norms = mu * theta_norms
        total = _norm(norms, self.p)
        if total == 0:
            return norms
        slopes = self.alpha * total * (norms / total) ** (self.p - 1) + self.thresholds
        return np.asarray(np.divide(norms, slopes, out=np.zeros(len(mu)), where=norms > 0))


def _norm(values: Array, order: float) -> float:
    """Without overflow for a large order."""
    largest = values.max()
    if order == math.inf or largest == 0:
        return float(largest)
    return float(largest * ((values / largest) ** order).sum() ** (1 / order))


def _dual(
    reward: float, theta_norms: Array, thresholds: Array, alpha: float, q: float, shrinkings: Array
) -> float:
    excess = np.maximum(shrinkings[:, None] * theta_norms - thresholds, 0)
    largest = excess.max(axis=1)
    shares = excess / np.maximum(largest, 1e-300)[:, None]
    norms = largest if q == math.inf else largest * (shares**q).sum(axis=1) ** (1 / q)
    return float((shrinkings * reward - norms**2 / (2 * alpha)).max())


@compiled
def link(
    theta_norms: Array, thresholds: Array, steps: float, alpha: float, q: float, mu: Array
) -> None:
    """μ_m = ν_m^(q-1) / (α t ‖θ_m‖ ‖ν‖_q^(q-2)), for a θ that is the sum of t = `steps` terms."""
    largest = total = 0.0
    for m in range(len(mu)):
        mu[m] = max(theta_norms[m] - steps * thresholds[m], 0.0)
        largest = max(largest, mu[m])
    if largest == 0:
        return
    for m in range(len(mu)):
        if mu[m] > 0:
            share = mu[m] / largest  # Keeps a large q from overflowing.
            power = share ** (q - 1)
            total += power * share
            mu[m] = power / theta_norms[m]
    factor = largest / (alpha * steps * total ** (1 - 2 / q))
    for m in range(len(mu)):
        mu[m] *= factor


def margins(scores: Array, labels: Array) -> Array:
    """Each row's score for its own class, minus its best other score."""
    rows = np.arange(len(labels))
    others = scores.copy()
    others[rows, labels] = -np.inf
    return np.asarray(scores[rows, labels] - others.max(axis=1))


@compiled
def hinge_loss(scores: Array, labels: Array, bounds: Array) -> float:
    """`bounds` holds each row's weight over the number of rows."""
    total = 0.0
    for i, label in enumerate(labels):
        worst = 0.0
        for c in range(scores.shape[1]):
            if c != label:
                worst = max(worst, 1 + scores[i, c] - scores[i, label])
        total += bounds[i] * worst
    return total
