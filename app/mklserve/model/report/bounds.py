"""Generalisation bounds.

The margin bound is from Mohri, Rostamizadeh and Talwalkar, "Foundations of Machine Learning"; the
rates are from Li et al., NeurIPS 2018.
"""

import math

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.schemas import MarginBound, Rates

_BOUND_NOTE = (
    "The bound holds for a kernel, a norm and a rho fixed in advance. Here the kernel weights and "
    "the norm were learned, and r² is the largest on the training rows or landmarks, so it is a "
    "guide."
)
_RATES_NOTE = (
    "Rates, not guarantees: their constants are unknown and are set to 1, and the theory takes its "
    "norm over classes where the algorithms take it over kernels."
)


def margin_bound(
    margins: Array,
    n_classes: int,
    radius_squared: float,
    norm_squared: float,
    rho: float,
    delta: float,
) -> MarginBound:
    """error ≤ the ramp loss at rho + (4K / rho) √(r² Λ² / n) + √(ln(1/delta) / 2n)."""
    n_rows = len(margins)
    ramp_loss = float(np.clip(1 - margins.astype(np.float64) / rho, 0, 1).mean())
    rademacher = math.sqrt(radius_squared * norm_squared / n_rows)
    complexity = 4 * n_classes / rho * rademacher
    confidence = math.sqrt(math.log(1 / delta) / (2 * n_rows))
    bound = ramp_loss + complexity + confidence
    return MarginBound(
        rho=rho,
        delta=delta,
        radius_squared=radius_squared,
        norm_squared=norm_squared,
        rademacher_complexity=rademacher,
        empirical_margin_loss=ramp_loss,
        complexity_term=complexity,
        confidence_term=confidence,
        bound=bound,
        vacuous=bound >= 1,
        note=_BOUND_NOTE,
    )


def xi(n_classes: int, q: float) -> float:
    """How the paper's bounds grow with the number of classes."""
    log = math.log(n_classes)
    if q >= 2 * log * (1 - 1e-12):  # q comes back from p with a rounding error.
        return float(math.sqrt(math.e) * (4 * log) ** (1 + 1 / (2 * log)))
    return float((2 * q) ** (1 + 1 / q) * n_classes ** (1 / q))


def rates(n_rows: int, n_classes: int, q: float, delta: float) -> Rates:
    """The paper's rates with each unknown constant, the radius and the smoothness set to 1."""
    factor, log = xi(n_classes, q), math.log(n_rows)
    local = factor * log**1.5 / math.sqrt(n_rows) + 4 * math.log(1 / delta) / n_rows
    return Rates(
        xi=factor,
        local_rademacher_rate=local,
        fast_rate=factor**2 * log**3 / n_rows,
        note=_RATES_NOTE,
    )
