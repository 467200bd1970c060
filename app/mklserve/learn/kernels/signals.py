"""What a kernel reads of a signal: a row of points along time or wavelength.

- `values` are the points, and `slopes` their first and second differences.
- `shapes` say how often, by how much and where short dilated filters exceed thresholds (Dempster,
  Schmidt and Webb, MiniRocket, 2021; Tan et al., MultiRocket, 2022).
- `quantiles` are those of the halves, quarters, eighths and so on of the values, the two
  differences and the amplitude spectrum (Dempster, Schmidt and Webb, QUANT, 2024).
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled, helper

FEWEST_POINTS = 10  # A filter spans nine slopes.

_TAPS = 9
_FILTERS = np.array([*combinations(range(_TAPS), 3)])  # These taps weigh 2, and the others -1.
N_FILTERS, _POOLS = len(_FILTERS), 3
_MOST_DILATIONS, _DRAWS = 16, 3
_DEPTH, _MOST_QUANTILES = 5, 12
_RAGGED_SHARE = 0.1
_VECTOR = 32  # Places that the compiled loop takes at once.


@dataclass(frozen=True)
class Transform:
    """Fitted on training rows alone."""

    reads: str
    is_ragged: bool = False  # Whether blanks at the end mean that a series is shorter.
    dilations: Array | None = None
    thresholds: Array | None = None  # (values, slopes) x dilations x filters x thresholds.

    def emphasis(self, n_features: int) -> Array:
        """A factor for each standardised feature. A filter's share of places is the steadiest of
        its three figures, and counts as much as the other two together."""
        return np.resize([np.sqrt(2), 1, 1] if self.reads == "shapes" else 1.0, n_features)

    def __call__(self, rows: Array) -> Array:
        points, lengths = _without_gaps(rows, self.is_ragged)
        if self.reads == "shapes":
            assert self.thresholds is not None
            assert self.dilations is not None
            pooled = [
                _pool(series, lengths - order, self.dilations, _FILTERS, self.thresholds[order])
                for order, series in enumerate(_filter_inputs(points, lengths))
            ]
            return np.concatenate(pooled, axis=1, dtype=np.float64)
        points = _stretched(points, lengths)
        if self.reads == "values":
            return points
        slopes = np.diff(points)
        bends = np.diff(slopes)
        if self.reads == "slopes":
            return np.hstack([slopes, bends])
        amplitudes = np.abs(np.fft.rfft(points))
        return np.hstack([*map(_quantiles, (points, _smoothed(slopes), bends, amplitudes))])


def end_early(rows: Array) -> bool:
    """Whether so many series lack the last point that their lengths must differ."""
    return bool(np.isnan(rows[:, -1]).mean() > _RAGGED_SHARE)


def fit_transform(reads: str, rows: Array, n_sensors: int = 1) -> Transform:
    """Many sensors share the filters that two would have."""
    is_ragged = end_early(rows)
    transform = Transform(reads, is_ragged)
    if reads != "shapes":
        return transform
    points, lengths = _without_gaps(rows, is_ragged)
    widest = max(1, (np.median(lengths) - 2) / (_TAPS - 1))
    most = int(np.clip(2 * _MOST_DILATIONS // n_sensors, 2, _MOST_DILATIONS))
    dilations = np.unique(np.geomspace(1, widest, most).astype(np.int64))
    # A short series has few dilations, and gets more thresholds for each.
    count, rng = max(1, most // 2 // len(dilations)), np.random.default_rng(0)
    thresholds = [
        _thresholds(series, lengths - order, dilations, count, rng)
        for order, series in enumerate(_filter_inputs(points, lengths))
    ]
    return replace(transform, dilations=dilations, thresholds=np.array(thresholds))


def _without_gaps(rows: Array, is_ragged: bool) -> tuple[Array, Array]:
    """Missing points are interpolated linearly. Also gives each series' length."""
    points, lengths = np.array(rows, dtype=np.float64), np.full(len(rows), rows.shape[1])
    axis = np.arange(rows.shape[1])
    for row in np.flatnonzero(np.isnan(points).any(axis=1)):
        known = np.flatnonzero(~np.isnan(points[row]))
        points[row] = np.interp(axis, known, points[row, known]) if len(known) else 0
        if is_ragged and len(known):
            lengths[row] = max(2, known[-1] + 1)
    return points, lengths


def _stretched(points: Array, lengths: Array) -> Array:
    """Every series to the full length, in place."""
    width = points.shape[1]
    for row in np.flatnonzero(lengths < width):
        at = np.linspace(0, lengths[row] - 1, width)
        points[row] = np.interp(at, np.arange(width), points[row])
    return points


def _filter_inputs(points: Array, lengths: Array) -> list[Array]:
    """The values, and the slopes of the standardised series, which no change of gain moves. Each
    has a mean of zero, which is what a filter sees beyond the ends."""
    is_own = np.arange(points.shape[1]) < lengths[:, None]
    centred = points - points.mean(axis=1, keepdims=True, where=is_own)
    spreads = centred.std(axis=1, keepdims=True, where=is_own)
    slopes = np.diff(centred) / np.where(spreads > 0, spreads, 1)
    return [np.ascontiguousarray(each, np.float32) for each in (centred, slopes)]


def _thresholds(
    series: Array, lengths: Array, dilations: Array, count: int, rng: np.random.Generator
) -> Array:
    """Random quantiles of each filter's output: its values at random places in random rows."""
    shape = (len(dilations), len(_FILTERS), count * _DRAWS)
    rows = rng.integers(len(series), size=shape)[..., None]
    centres = rng.integers(lengths[rows])
    at = centres + dilations[:, None, None, None] * (np.arange(_TAPS) - _TAPS // 2)
    taps = series[rows, at.clip(0, series.shape[1] - 1)] * ((at >= 0) & (at < lengths[rows]))
    weights = 3 * (_FILTERS[:, :, None] == np.arange(_TAPS)).sum(axis=1) - 1
    outputs = np.sort(np.einsum("dfct,ft->dfc", taps, weights), axis=2)
    return np.ascontiguousarray(outputs[:, :, _DRAWS // 2 :: _DRAWS], np.float32)


@compiled
def _pool(series: Array, lengths: Array, dilations: Array, filters: Array, limits: Array) -> Array:
    """For each threshold: the share of places above it, their mean excess and their mean place.

    A filter's output is three times the sum of its three taps, less the sum of all nine. The
    innermost loop runs over whole vectors, and its unsigned indices need no check for a negative
    one. Together that makes it up to four times as fast."""
    pooled = np.empty((len(series), _POOLS * limits.size), np.float32)
    padded = np.empty(series.shape[1] + (_TAPS - 1) * dilations.max() + _VECTOR, np.float32)
    totals = np.empty((2, series.shape[1] + _VECTOR), np.float32)
    for row in range(len(series)):
        length, place = lengths[row], 0
        for number, dilation in enumerate(dilations):
            reach = _TAPS // 2 * dilation
            for i in range(length + 2 * reach + _VECTOR):
                padded[i] = series[row, i - reach] if reach <= i < reach + length else 0
            # Every other filter stays clear of the ends.
            margins = (0, reach if length > 3 * reach else 0)
            for side in range(2):
                margin = margins[side]
                _sum_taps(padded[margin:], dilation, length - 2 * margin, totals[side])
            for f in range(len(filters)):
                side = (number + f) % 2
                margin, n_places = margins[side], length - 2 * margins[side]
                a = np.uint64(margin + filters[f, 0] * dilation)
                b = np.uint64(margin + filters[f, 1] * dilation)
                c = np.uint64(margin + filters[f, 2] * dilation)
                for k in range(limits.shape[2]):
                    limit = limits[number, f, k]
                    count, excess, places = np.float32(0), np.float32(0), np.float32(0)
                    for at in range(np.uint64(-(-n_places // _VECTOR) * _VECTOR)):
                        taps = padded[a + at] + padded[b + at] + padded[c + at]
                        output = np.float32(3) * taps - totals[side, at]
                        is_above = np.float32(output > limit)
                        count += is_above
                        excess += is_above * (output - limit)
                        places += is_above * np.float32(np.int32(at))
                    pooled[row, place] = count / n_places
                    pooled[row, place + 1] = excess / count if count else 0
                    pooled[row, place + 2] = places / count / n_places if count else 0.5
                    place += _POOLS
    return pooled


@helper
def _sum_taps(padded: Array, dilation: int, n_places: int, totals: Array) -> None:
    """Beyond the last place the sums are so large that no output passes its threshold."""
    for i in range(n_places + _VECTOR):
        totals[i] = 0 if i < n_places else 1e37
    for tap in range(_TAPS):
        shifted = padded[tap * dilation :]
        for i in range(n_places):
            totals[i] += shifted[i]


def _smoothed(values: Array) -> Array:
    sums = np.cumsum(values, axis=1)
    return np.asarray((sums[:, 5:] - sums[:, :-5]) / 5)


def _quantiles(values: Array) -> Array:
    found = []
    for intervals, ranks in _intervals(values.shape[1]):
        ordered = np.sort(values[:, intervals], axis=2)
        picked = ordered[:, :, ranks]
        picked[:, :, 1::2] -= ordered.mean(axis=2, keepdims=True)  # These tell spread from level.
        found.append(picked.reshape(len(values), -1))
    return np.hstack(found)


@lru_cache(64)
def _intervals(length: int) -> list[tuple[Array, Array]]:
    """At each depth: the points of each interval, which overlap by half, and the ranks to keep."""
    levels = []
    for depth in range(min(_DEPTH, max(1, int(np.log2(length))))):
        width = length >> depth
        starts = np.linspace(0, length - width, 2 ** (depth + 1) - 1).round().astype(int)
        count = min(1 + (width - 1) // 4, _MOST_QUANTILES * 2 ** max(0, 2 - depth))
        shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        levels.append(
            (starts[:, None] + np.arange(width), (shares * (width - 1)).round().astype(int))
        )
    return levels
