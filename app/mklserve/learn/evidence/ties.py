"""Whether something makes rows alike beyond their class, as the visits of one patient are.

Each row is paired with its nearest neighbour of the same class. A candidate's *excess* is the share
of those pairs that it ties, less what chance gives, as a part of what chance leaves. A key ties two
rows that have the same value, and an order two rows that stand close in it.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.parallel import spans

_PROBES, _MOST_FEATURES, _MOST_CELLS = 200, 500, 5_000_000
_FARTHEST = 4  # In deviations, so that a few outliers do not decide every distance.
_STANDARD_ERRORS = 4  # Many candidates are tried, and two rows are often each other's neighbour.
_CLOSE_PLACES, _CLOSE_SHARE = 5, 0.02
_SCREENED_COLUMNS = 20


class Neighbours:
    """`copies` numbers each row by its first copy. A copy is nobody's neighbour."""

    def __init__(
        self, features: Matrix, indicators: Array, labels: Array, copies: Array, seed: int
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self.labels, self.rows = labels, np.flatnonzero(copies == np.arange(len(copies)))
        count = int(np.clip(_MOST_CELLS // len(labels), 20, _MOST_FEATURES))
        self.features = np.sort(_telling_features(features, count, self._rng))
        one_hot = np.append(indicators, np.zeros(features.shape[1] - len(indicators), dtype=bool))
        sample = rows_of(features, self._rng.permutation(len(labels))[:2000])
        scaler = fit_scaler(sample, self.features, "standard", one_hot)
        self.values = np.clip(scaler(features), -_FARTHEST, _FARTHEST)
        has_peer = np.bincount(labels[self.rows])[labels[self.rows]] > 1
        self.probes = self._rng.permutation(self.rows[has_peer])[:_PROBES]
        self.nearest = self._nearest(self.values)

    def _nearest(self, values: Array) -> Array:
        nearest, labels = np.empty(len(self.probes), dtype=np.int64), self.labels
        for label in np.unique(labels[self.probes]):
            own = np.flatnonzero(labels[self.probes] == label)
            # In random order, so that among rows at one distance none is favoured by its place.
            peers = self._rng.permutation(self.rows[labels[self.rows] == label])
            measure = measure_against("sqeuclidean", values[peers])
            for some in np.array_split(own, 1 + len(own) * len(peers) // _MOST_CELLS):
                distances = measure(values[self.probes[some]]).round(9)
                distances[self.probes[some, None] == peers] = np.inf
                nearest[some] = peers[distances.argmin(axis=1)]
        return nearest

    def without(self, features: Array) -> Array:
        """The nearest neighbours by the other features. Rows that share a column's value would be
        neighbours because of that column alone."""
        kept = ~np.isin(self.features, features)
        return self.nearest if kept.all() else self._nearest(self.values[:, kept])

    def often_shared(self, values: Matrix) -> list[int]:
        """The few columns whose values neighbours share most, beyond what other pairs do."""

        def lead_in(block: Matrix) -> Array:
            own, theirs = dense(block[self.probes]), dense(block[self.nearest])
            by_chance = np.mean(own == np.roll(theirs, 1, axis=0), axis=0)
            return np.asarray(np.mean(own == theirs, axis=0) - by_chance)

        blocks = spans(values.shape[1], _MOST_CELLS // len(self.probes))
        lead = np.concatenate([np.zeros(0), *(lead_in(values[:, some]) for some in blocks)])
        likeliest = np.argsort(-lead, kind="stable")[:_SCREENED_COLUMNS]
        return list(likeliest[lead[likeliest] > 0].tolist())

    def excess_of_key(self, codes: Array, nearest: Array | None = None) -> float:
        nearest = self.nearest if nearest is None else nearest
        labels, pairs = self.labels, codes * (self.labels.max() + 1) + self.labels
        which = np.unique(pairs, return_inverse=True)[1]
        alike = np.bincount(which[self.rows], minlength=which.max() + 1)[which[self.probes]] - 1
        by_chance = alike / (np.bincount(labels[self.rows])[labels[self.probes]] - 1)
        return _excess(codes[self.probes] == codes[nearest], by_chance)

    def excess_of_order(self, places: Array, trends: Sequence[Array] = ()) -> float:
        """`trends` are columns by which the file is sorted. They are regressed out first, since
        sorting by a measurement makes adjacent rows alike without any tie."""
        nearest, labels = self.nearest, self.labels
        if len(trends):
            basis = np.column_stack([labels[:, None] == np.unique(labels), *trends]).astype(float)
            nearest = self._nearest(self.values - basis @ np.linalg.lstsq(basis, self.values)[0])
        is_close, by_chance = np.empty((2, len(self.probes)))
        for label in np.unique(labels[self.probes]):
            own = labels[self.probes] == label
            ordered = np.sort(places[self.rows[labels[self.rows] == label]])
            reach = max(_CLOSE_PLACES, int(_CLOSE_SHARE * len(ordered)))
            here, there = places[self.probes[own]], places[nearest[own]]
            first, last = (
                np.searchsorted(ordered, here),
                np.searchsorted(ordered, here, "right") - 1,
            )
            low = ordered[np.maximum(first - reach, 0)]
            high = ordered[np.minimum(last + reach, len(ordered) - 1)]
            is_close[own] = (low <= there) & (there <= high)
            count = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low)
            by_chance[own] = (count - 1) / (len(ordered) - 1)
        return _excess(is_close, by_chance)

    def sorted_columns(self) -> list[Array]:
        """Those that rise or fall through the rows of each class, with their squares and cubes."""
        order = np.argsort(self.labels, kind="stable")
        steps = np.diff(self.values[order], axis=0)[np.diff(self.labels[order]) == 0]
        rises, falls = np.sum(steps > 0, axis=0), np.sum(steps < 0, axis=0)
        is_sorted = (rises == 0) != (falls == 0)
        return [column**power for column in self.values.T[is_sorted][:5] for power in (1, 2, 3)]

    def stretches(self, count: int) -> Array:
        """Cuts the order of the file, where rows that follow each other differ most. If some class
        would then lie in too few stretches, each class is cut by itself."""
        codes = _cut(self.values, 2 * count)
        spread = np.bincount(np.unique(np.c_[self.labels, codes], axis=0)[:, 0])
        if np.all(spread >= np.minimum(count, np.bincount(self.labels) // 4)):
            return codes
        for label in np.unique(self.labels):
            own = self.labels == label
            codes[own] = label * count + _cut(self.values[own], count)
        return np.asarray(np.unique(codes, return_inverse=True)[1])


def shares_class(codes: Array, labels: Array) -> bool:
    """Whether rows with one value have one class more often than rows with adjacent values do. If
    not, the value says no more of the class than any measurement would."""
    counts = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    sizes = counts.sum(axis=1)
    shares, repeats = counts / sizes[:, None], sizes > 1
    equal = np.sum(counts * (counts - 1), axis=1)[repeats] / (sizes * (sizes - 1))[repeats]
    adjacent = np.sum(shares[1:] * shares[:-1], axis=1)
    error = math.sqrt(equal.var() / len(equal) + adjacent.var() / len(adjacent))
    return bool(equal.mean() - adjacent.mean() > 3 * error)


def _telling_features(features: Matrix, count: int, rng: np.random.Generator) -> Array:
    if sparse.issparse(features):
        return np.argsort(-np.bincount(features.indices, minlength=features.shape[1]))[:count]
    return rng.permutation(features.shape[1])[:count]


def _excess(is_tied: Array, by_chance: Array) -> float:
    """0 unless it is beyond doubt."""
    expected, variance = by_chance.sum(), np.sum(by_chance * (1 - by_chance))
    surplus = is_tied.sum() - expected
    if surplus <= _STANDARD_ERRORS * math.sqrt(variance + 1):
        return 0.0
    return float(surplus / (len(is_tied) - expected))


def _cut(values: Array, count: int) -> Array:
    """Each row's stretch, of about `count` even ones."""
    count, starts = min(count, len(values)), np.zeros(len(values), dtype=np.int64)
    length = len(values) / max(count, 1)
    for number in range(1, count):
        low, high = (math.ceil((number + side) * length) for side in (-0.4, 0.4))
        places = np.arange(low, max(high, low + 1))
        starts[places[np.argmax(_jumps(values, places))]] = 1
    return np.cumsum(starts)


def _jumps(values: Array, places: Array) -> Array:
    """How far the rows just before each place are from those just after, at their nearest."""
    last, pairs = len(values) - 1, [(a, b) for a in range(1, 4) for b in range(3)]
    gaps = [
        values[np.maximum(places - a, 0)] - values[np.minimum(places + b, last)] for a, b in pairs
    ]
    return np.asarray(np.min([np.sum(gap**2, axis=1) for gap in gaps], axis=0))
