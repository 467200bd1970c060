"""Whether rows come in near copies that share a label, as repeated measurements of a subject do.

Among independent rows, the distance to the k-th neighbour grows as k^(1/m), where m is the
dimension of the data. A row has a twin if its nearest neighbour is far closer than the law of its
further neighbours allows. Few distinct values make twins too, so the same is counted with shuffled
columns.
"""

import numpy as np

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.samples import Samples

MANY_TWINS = 0.65

_PROBES, _MOST_ROWS, _MOST_FEATURES = 100, 20_000, 500
_FEWEST_ROWS = 24
_NEIGHBOURS = 60
_CHANCE_OF_A_TWIN = 0.1
_LARGEST_TWIN_RATIO = 0.8  # In many dimensions all distances are alike, and the law is too tight.


def twinned_share(samples: Samples, features: Array, rng: np.random.Generator) -> float:
    """The share of rows that have a twin of the same class, beyond what chance explains."""
    if len(samples) < _FEWEST_ROWS:
        return 0.0
    rows, features = rng.permutation(len(samples))[:_MOST_ROWS], rng.permutation(features)
    known, labels = rows_of(samples.features, rows), samples.labels[rows]
    values = fit_scaler(known, features[:_MOST_FEATURES], "standard", samples.indicators)(known)
    twinned = _twinned(values, labels)
    if twinned < MANY_TWINS:
        return twinned
    by_chance = _twinned(rng.permuted(values, axis=0), np.zeros_like(labels))
    return (twinned - by_chance) / max(1 - by_chance, 0.5)


def _twinned(values: Matrix, labels: Array) -> float:
    squared = measure_against("sqeuclidean", values)(values[:_PROBES])
    np.fill_diagonal(squared, np.inf)
    far = min(_NEIGHBOURS, len(values) // 3)
    near = far // 2
    ordered = np.sqrt(np.partition(squared, [0, 1, near - 1, far - 1], axis=1) + 1e-12)
    nearest, middle, outer = ordered[:, 0], ordered[:, near - 1], ordered[:, far - 1]
    per_dimension = np.median(np.log(outer / middle)) / np.log(far / near)
    least = min((_CHANCE_OF_A_TWIN / near) ** per_dimension, _LARGEST_TWIN_RATIO)
    own = labels[: len(squared)]
    # A small, tight class would look like one subject.
    alike = (labels[squared.argmin(axis=1)] == own) & (np.bincount(labels)[own] > near / 2)
    on_a_lattice = (nearest > 1e-4) & np.isclose(nearest, ordered[:, 1])  # As designed data is.
    return float(np.mean((nearest < least * middle) & alike & ~on_a_lattice))
