"""Rows that are copies of each other, exactly or nearly, with nothing else to say so.

Among independent rows, the distance to the k-th neighbour grows as k^(1/m), where m is the
dimension of the data. Two rows are twins if they are far closer than the law of their further
neighbours allows. Few distinct values make twins too, so the same is counted with shuffled columns.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evidence.ties import Neighbours
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.parallel import spans

_CELLS_AT_ONCE = 10**6
_MANY_COPIES = 0.2  # Of the rows of some class.
_MANY_TWINS = 0.65
_PROBES, _MOST_ROWS = 100, 20_000
_NEIGHBOURS = 60
_CHANCE_OF_A_TWIN = 0.1
_LARGEST_TWIN_RATIO = 0.8  # In many dimensions all distances are alike, and the law is too tight.


def fingerprints(rows: Matrix, features: Array) -> Array:
    """Equal for equal rows, whether dense or sparse: sums of integers have no rounding."""
    odd = np.random.default_rng(0).integers(2**63, size=len(features), dtype=np.uint64) | 1

    def mixed(values: Array) -> Array:
        bits = np.where(np.isnan(values), np.pi, values + 0.0).astype(np.float64).view(np.uint64)
        return np.asarray(bits ^ (bits >> np.uint64(31)))

    def of_block(block: Matrix) -> Array:
        if not sparse.issparse(block):
            return np.asarray(mixed(block) @ odd)
        terms = mixed(block.data) * odd[block.indices]
        return np.asarray(np.diff(np.append(np.uint64(0), np.cumsum(terms))[block.indptr]))

    blocks = spans(rows.shape[0], _CELLS_AT_ONCE * rows.shape[0] // max(rows.size, 1))
    parts = [of_block(rows[block][:, features]) for block in blocks]
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def first_copies(features: Matrix, labels: Array) -> Array:
    """For each row, the first row that equals it and has its class."""
    keys = fingerprints(features, np.arange(features.shape[1])) + labels.astype(np.uint64)
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[which])


def were_copied(copies: Array, neighbours: Neighbours) -> bool:
    """Whether equal rows are duplicates. In a table of few distinct values rows are also equal by
    chance, but then other rows differ from them in only a value or two."""
    labels, values = neighbours.labels, neighbours.values
    has_copy = np.bincount(copies)[copies] > 1
    counts, copied = np.bincount(labels), np.bincount(labels, has_copy)
    if not np.any(copied >= np.maximum(_MANY_COPIES * counts, 10)):
        return False
    originals = np.unique(copies[has_copy])[:_PROBES]
    distances = measure_against("sqeuclidean", values[neighbours.rows[:_MOST_ROWS]])(
        values[originals]
    )
    distances[originals[:, None] == neighbours.rows[:_MOST_ROWS]] = np.inf
    differing = np.sum(
        values[originals] != values[neighbours.rows[distances.argmin(axis=1)]], axis=1
    )
    return bool(np.median(differing) > min(4, values.shape[1] - 1))


def near_copies(neighbours: Neighbours, rng: np.random.Generator) -> Array | None:
    """A group for each row, if most rows have a twin of their class, beyond what chance gives."""
    values, labels = neighbours.values, neighbours.labels
    rows = rng.permutation(neighbours.rows)[:_MOST_ROWS]
    if len(rows) < 24 or (twinned := _twinned(values[rows], labels[rows]))[0] < _MANY_TWINS:
        return None
    by_chance = _twinned(rng.permuted(values[rows], axis=0), np.zeros_like(rows))[0]
    if (twinned[0] - by_chance) / max(1 - by_chance, 0.5) < _MANY_TWINS:
        return None
    measure, links = measure_against("sqeuclidean", values), []
    near = min(_NEIGHBOURS, len(rows) // 3) // 2 * len(values) // len(rows)
    for block in spans(len(values), 10 * _CELLS_AT_ONCE // len(values)):
        squared = measure(values[block])
        reach = twinned[1] ** 2 * np.partition(squared, near, axis=1)[:, near, None]
        links.append(sparse.csr_array((squared <= reach) & (labels[block, None] == labels)))
    linked = sparse.vstack(links)
    return np.asarray(connected_components(linked.multiply(linked.T), directed=False)[1])


def _twinned(values: Array, labels: Array) -> tuple[float, float]:
    """The share of rows that have a twin, and a twin's largest distance over a neighbour's."""
    squared = measure_against("sqeuclidean", values)(values[:_PROBES])
    np.fill_diagonal(squared, np.inf)
    far = min(_NEIGHBOURS, len(values) // 3)
    near = far // 2
    ordered = np.sqrt(np.partition(squared, [0, 1, near - 1, far - 1], axis=1) + 1e-12)
    nearest, middle, outer = ordered[:, 0], ordered[:, near - 1], ordered[:, far - 1]
    per_dimension = np.median(np.log(outer / middle)) / np.log(far / near)
    ratio = min((_CHANCE_OF_A_TWIN / near) ** per_dimension, _LARGEST_TWIN_RATIO)
    own = labels[: len(squared)]
    # A small, tight class would look like one subject.
    alike = (labels[squared.argmin(axis=1)] == own) & (np.bincount(labels)[own] > near / 2)
    on_a_lattice = (nearest > 1e-4) & np.isclose(nearest, ordered[:, 1])  # As designed data is.
    return float(np.mean((nearest < ratio * middle) & alike & ~on_a_lattice)), float(ratio)
