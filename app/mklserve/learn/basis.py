"""Kernels fitted to training rows: their scalers, their resolved widths, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.kernels import Kernel, families
from mklserve.learn.measures import Measure, measure_against
from mklserve.learn.samples import Samples
from mklserve.learn.scaling import Scaler, fit_scaler, with_metric
from mklserve.learn.tables import Grid

_WIDTH_SAMPLE = 256


@dataclass(frozen=True)
class Family:
    """Kernels that share a scaler and a measure, compared against the same reference rows."""

    positions: list[int]  # Of these kernels, in the model's list.
    kernels: list[Kernel]
    scaler: Scaler
    reference: Matrix  # Unscaled rows; a precomputed kernel needs none.
    typical_distance: float

    @property
    def tabulated(self) -> bool:
        return self.kernels[0].tabulated

    @cached_property
    def grid(self) -> Grid:
        return Grid.covering(self.kernels, self.typical_distance)

    @cached_property
    def _measure(self) -> Measure:
        name = self.kernels[0].kind.measure
        return measure_against(name, None if name == "precomputed" else self.scaled(self.reference))

    def scaled(self, rows: Matrix) -> Matrix:
        values, kernel = self.scaler(rows), self.kernels[0]
        if kernel.kind.needs_non_negative and values.min() < 0:
            raise InvalidInputError(
                f"Kernel '{kernel.name}' needs counts or bits, but its columns hold the negative "
                f"value {values.min():g}. Give it other columns, and leave its scale at 'none'."
            )
        return values

    def measure(self, rows: Matrix) -> Array:
        """The measure of unscaled `rows` against the reference rows."""
        return self._measure(self.scaled(rows))

    def keeping(self, kept: Array, reference: Matrix) -> "Family":
        """The same kernels against `reference`, which is the reference rows numbered `kept`."""
        scaler = self.scaler
        if self.kernels[0].type == "precomputed":
            scaler = _pass_through(scaler.features[kept])
        return replace(self, scaler=scaler, reference=reference)


def fit_families(kernels: Sequence[Kernel], samples: Samples, rows: Array) -> list[Family]:
    """Fit the kernels' scalers and widths on `rows`, which become the reference rows."""
    everything = len(rows) == len(samples) and bool(np.all(np.diff(rows) > 0))
    training = samples.features if everything else samples.features[rows]  # Saves a large copy.
    labels = samples.labels[rows]
    scalers: dict[object, Scaler] = {}

    def scaler_for(kernel: Kernel, metric: str | None) -> Scaler:
        key = (kernel.features, kernel.scale, metric)
        if key not in scalers:
            features = np.array(kernel.features)
            if kernel.type == "precomputed":
                scalers[key] = _pass_through(features[rows])
            elif metric is None:
                scalers[key] = fit_scaler(training, features, kernel.scale, samples.indicators)
            else:
                scalers[key] = with_metric(scaler_for(kernel, None), metric, training, labels)
        return scalers[key]

    fitted = []
    for positions in families(kernels):
        members = [kernels[position] for position in positions]
        family = Family(positions, members, scaler_for(members[0], members[0].metric), training, 0)
        fitted.append(_with_widths(family) if members[0].kind.decays else family)
    return fitted


def _pass_through(features: Array) -> Scaler:
    zeros = np.zeros(len(features))
    return Scaler(features, zeros, zeros, zeros + 1)


def _with_widths(family: Family) -> Family:
    n_rows = family.reference.shape[0]
    picked = np.random.default_rng(0).permutation(n_rows)[:_WIDTH_SAMPLE]
    sample = family.reference[picked]
    distances = replace(family, reference=sample).measure(sample)
    np.fill_diagonal(distances, 0)
    pairs = max(1, len(picked) * (len(picked) - 1))
    typical = float(distances.sum() / pairs)

    def resolved(kernel: Kernel) -> Kernel:
        if kernel.width is None:
            return kernel
        mean = np.sqrt(distances).sum() / pairs if kernel.type == "exponential" else typical
        return replace(kernel, gamma=float(1 / (kernel.width * (mean or 1))))

    return replace(family, kernels=[resolved(k) for k in family.kernels], typical_distance=typical)
