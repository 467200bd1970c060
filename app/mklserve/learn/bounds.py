"""Generalisation bounds, and exact intervals for an accuracy.

The margin bound is from Mohri, Rostamizadeh and Talwalkar, "Foundations of Machine Learning"; the
rates are from Li et al., NeurIPS 2018.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv

from mklserve.learn.arrays import Array


def accuracy_interval(right: int, total: int, delta: float) -> tuple[float, float]:
    """Clopper and Pearson's exact interval, with probability delta / 2 beyond each end."""
    return accuracy_floor(right, total, delta / 2), 1 - accuracy_floor(
        total - right, total, delta / 2
    )


def accuracy_floor(right: int, total: int, delta: float) -> float:
    """The exact one-sided bound: true accuracy is above it with probability 1 - delta."""
    return float(betaincinv(right, total - right + 1, delta)) if right else 0.0


def margin_bound(
    margins: Array,
    n_classes: int,
    radius_squared: float,
    norm_squared: float,
    rho: float,
    delta: float,
) -> dict[str, Any]:
    """error ≤ the ramp loss at rho + (4K / rho) √(r² Λ² / n) + √(ln(1/delta) / 2n)."""
    n_rows = len(margins)
    ramp_loss = float(np.clip(1 - margins.astype(np.float64) / rho, 0, 1).mean())
    rademacher = math.sqrt(radius_squared * norm_squared / n_rows)
    complexity = 4 * n_classes / rho * rademacher
    confidence = math.sqrt(math.log(1 / delta) / (2 * n_rows))
    bound = ramp_loss + complexity + confidence
    return {
        "rho": rho,
        "delta": delta,
        "radius_squared": radius_squared,
        "norm_squared": norm_squared,
        "rademacher_complexity": rademacher,
        "empirical_margin_loss": ramp_loss,
        "complexity_term": complexity,
        "confidence_term": confidence,
        "bound": bound,
        "vacuous": bound >= 1,
    }


def xi(n_classes: int, q: float) -> float:
    """How the paper's bounds grow with the number of classes."""
    log = math.log(n_classes)
    if q >= 2 * log * (1 - 1e-12):  # q comes back from p with a rounding error.
        return float(math.sqrt(math.e) * (4 * log) ** (1 + 1 / (2 * log)))
    return float((2 * q) ** (1 + 1 / q) * n_classes ** (1 / q))


def rates(n_rows: int, n_classes: int, q: float, delta: float) -> dict[str, float]:
    """The paper's rates with each unknown constant, the radius and the smoothness set to 1."""
    factor, log = xi(n_classes, q), math.log(n_rows)
    return {
        "xi": factor,
        "local_rademacher_rate": factor * log**1.5 / math.sqrt(n_rows)
        + 4 * math.log(1 / delta) / n_rows,
        "fast_rate": factor**2 * log**3 / n_rows,
    }
