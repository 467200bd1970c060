"""Kernels fitted to training rows: their scalers, their resolved widths, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix, among, dense, part_of
from mklserve.learn.gram.lookup import Grid
from mklserve.learn.kernels.kernel import Kernel, families
from mklserve.learn.kernels.measures import Measure, measure_against
from mklserve.learn.kernels.metric import WEIGHTINGS
from mklserve.learn.kernels.panel import pick_panel
from mklserve.learn.kernels.precomputed import negative_directions
from mklserve.learn.kernels.scaling import Scaler, fit_scaler, fit_to_signal, with_metric
from mklserve.learn.kernels.screening import rows_of, screen
from mklserve.learn.samples import Samples

_WIDTH_SAMPLE = 256


@dataclass(frozen=True)
class Family:
    """Kernels that share a scaler and a measure, compared against the same reference rows."""

    positions: list[int]  # Of these kernels, in the model's list.
    kernels: list[Kernel]
    scaler: Scaler
    reference: Matrix  # Unscaled rows; a precomputed kernel needs none.
    typical_distance: float
    lacking: Array | None = None  # The reference rows that lack the view, if any do.
    rows: Array | None = None  # Which samples the reference rows are.

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which holds closures."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def view(self) -> str:
        return self.kernels[0].group

    @property
    def precomputed(self) -> bool:
        return self.kernels[0].type == "precomputed"

    @property
    def tabulated(self) -> bool:
        return self.kernels[0].tabulated

    @cached_property
    def grid(self) -> Grid:
        return Grid.covering(self.kernels, self.typical_distance)

    @property
    def scaled_reference(self) -> Matrix:
        if self.scaler.transform:
            return self._transformed
        return None if self.precomputed else self.scaled(self.reference)

    @cached_property
    def _transformed(self) -> Array:
        """A signal's scaled rows are cached, since the transform is slow."""
        return np.asarray(self.scaled(self.reference))

    def knowing(self, **cached: Any) -> "Family":
        """Itself, with those of its cached properties that fitting has computed anyway."""
        vars(self).update(cached)
        return self

    def scaled_own(self, rows: Array | slice) -> Matrix:
        return (
            self._transformed[rows] if self.scaler.transform else self.scaled(self.reference[rows])
        )

    @cached_property
    def _measure(self) -> Measure:
        return measure_against(self.kernels[0].kind.measure, self.scaled_reference)

    def scaled(self, rows: Matrix) -> Matrix:
        values, kernel = self.scaler(rows), self.kernels[0]
        if kernel.kind.needs_non_negative and values.min() < 0:
            raise InvalidInputError(
                f"Kernel '{kernel.name}' needs counts or bits, but its columns hold the negative "
                f"value {values.min():g}. Give it other columns, and leave its scale at 'none'."
            )
        return values

    def measure(self, rows: Matrix, absent: Absences = NONE_ABSENT) -> Array:
        """The measure of unscaled `rows` against the reference rows. A row that lacks the view is
        zero in feature space, which for a distance means infinitely far."""
        measured = self._measure(self.scaled(rows))
        return self.blanked(measured, absent, np.inf) if self.kernels[0].kind.decays else measured

    def own_distances(self, rows: slice) -> Array:
        """The distances of some reference rows from all of them."""
        if self._own_distances is not None:
            return self._own_distances[rows]
        return self.blanked(self._measure(self.scaled_own(rows)), self.own_absences(rows), np.inf)

    @cached_property
    def _own_distances(self) -> Array | None:
        """Known only if the rows were so few that the widths came from all of them."""
        return None

    def values(self, rows: Matrix, absent: Absences = NONE_ABSENT) -> Array:
        """The values of the family's one kernel."""
        return self.blanked(self.kernels[0].profile(self.measure(rows)), absent, 0)

    def blanked(self, pairs: Array, absent: Absences, blank: float) -> Array:
        """Overwrite the pairs in which either row lacks the view."""
        if self.view in absent:
            pairs[absent[self.view]] = blank
        if self.lacking is not None:
            pairs[:, self.lacking] = blank
        return pairs

    def own_absences(self, rows: slice) -> Absences:
        return NONE_ABSENT if self.lacking is None else {self.view: self.lacking[rows]}

    def keeping(self, kept: Array, reference: Matrix) -> "Family":
        """The same kernels against `reference`, which is the reference rows numbered `kept`."""
        return replace(
            self,
            scaler=_with_columns(self.scaler, kept) if self.precomputed else self.scaler,
            rows=part_of(self.rows, kept),
            reference=reference,
            lacking=None if self.lacking is None else self.lacking[kept],
        )


def fit_families(kernels: Sequence[Kernel], samples: Samples, rows: Array) -> list[Family]:
    """Fit the kernels' scalers and widths on `rows`, which become the reference rows."""
    everything = len(rows) == len(samples) and bool(np.all(np.diff(rows) > 0))
    reference = samples.features if everything else rows_of(samples.features, rows)
    absent = among(samples.absent, rows)

    def having(view: str) -> Array | slice:
        has_some = view in absent and not absent[view].all()
        return np.flatnonzero(~absent[view]) if has_some else slice(None)

    @cache
    def read_by(features: tuple[int, ...], panel: int | None) -> tuple[int, ...]:
        if panel is None:
            return features
        assert samples.owners is not None
        given = (reference, samples.labels[rows], np.array(features), samples.owners, panel)
        return tuple(pick_panel(*given).tolist())

    @cache
    def screened(view: str, features: tuple[int, ...]) -> list[tuple[int, ...]]:
        own = rows[having(view)]
        picks = screen(samples.features, own, samples.labels[own], np.array(features))
        return [tuple(picked.tolist()) for picked in picks]

    @cache
    def scaler_for(features: tuple[int, ...], view: str, scale: str, metric: str | None) -> Scaler:
        known = reference[having(view)] if view in absent else reference
        if metric is None:
            return fit_scaler(known, np.array(features), scale, samples.indicators)
        plain = scaler_for(features, view, scale, None)
        return with_metric(plain, metric, known, samples.labels[rows][having(view)])

    fitted, n_sensors = [], len({k.features for k in kernels if k.reads == "shapes"}) or 1
    for positions in families(kernels):
        members = [kernels[position] for position in positions]
        first, kept = members[0], dict[str, Array]()
        if first.type == "precomputed":
            scaler = _pass_through(np.array(first.features)[samples.origins_of(rows)])
            if first.clipped:
                scaler = replace(scaler, damper=negative_directions(scaler(reference)))
        elif first.reads:
            own = np.array(first.features)
            given = (dense(reference[:, own]), having(first.group), samples.labels[rows], first)
            scaler, kept["_transformed"] = fit_to_signal(*given, n_sensors)
            scaler = replace(scaler, features=own)
        else:
            features = read_by(first.features, first.panel)
            if first.screened:
                features = screened(first.group, features)[first.metric in WEIGHTINGS]
            scaler = scaler_for(features, first.group, first.scale, first.metric)
        family = Family(positions, members, scaler, reference, 0, absent.get(first.group), rows)
        family = family.knowing(**kept)
        known = np.arange(len(rows))[having(first.group)]
        fitted.append(_with_widths(family, known) if first.kind.decays else family)
    scaler_for.cache_clear()  # It refers to itself, and would keep the rows alive.
    return fitted


def _pass_through(features: Array) -> Scaler:
    zeros = np.zeros(len(features))
    return Scaler(features, zeros, zeros, zeros + 1)


def _with_columns(scaler: Scaler, kept: Array) -> Scaler:
    """Of a precomputed kernel. One that is clipped still reads them all, since it mixes them."""
    if not scaler.mixes:
        return _pass_through(scaler.features[kept])
    projection = scaler.project(np.eye(len(scaler.features)))[:, kept]
    return replace(scaler, damper=None, projection=projection)


def _with_widths(family: Family, known: Array) -> Family:
    picked = np.random.default_rng(0).permutation(known)[:_WIDTH_SAMPLE]
    is_every_row = len(picked) == family.reference.shape[0] and family.lacking is None
    sample = family.scaled_own(slice(None) if is_every_row else picked)
    measure = measure_against(family.kernels[0].kind.measure, sample)
    distances = measure(sample)
    np.fill_diagonal(distances, 0)
    pairs = max(1, len(picked) * (len(picked) - 1))
    typical = float(distances.sum() / pairs)

    def resolved(kernel: Kernel) -> Kernel:
        if kernel.width is None:
            return kernel
        mean = np.sqrt(distances).sum() / pairs if kernel.type == "exponential" else typical
        return replace(kernel, gamma=float(1 / (kernel.width * (mean or 1))))

    kept: dict[str, Any] = {"_transformed": family._transformed} if family.scaler.transform else {}
    if is_every_row:  # Then the Gram matrix need not scale and measure them again.
        kept |= {"_measure": measure, "_own_distances": distances}
    kernels = [resolved(kernel) for kernel in family.kernels]
    return replace(family, kernels=kernels, typical_distance=typical).knowing(**kept)
