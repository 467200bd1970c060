"""Pairwise distances and inner products against a fixed set of rows, dense or sparse."""

import weakref
from collections.abc import Callable

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.compiled import compiled, helper

Measure = Callable[[Matrix], Array]

_MANHATTAN, _CHI2, _INTERSECTION = range(3)
_COMMON_SHARE = 0.08
_MANY_FEATURES = 400  # Beyond this, copying the rows costs more than a few passes over the result.
ADDITIVE = {"manhattan": _MANHATTAN, "chi2": _CHI2, "intersection": _INTERSECTION}


def measure_against(name: str, reference: Matrix) -> Measure:
    """A function from rows to their float64 measure against every row of `reference`."""
    if name == "precomputed":
        return np.array
    if name in ADDITIVE:
        return _additive(ADDITIVE[name], reference)
    if name == "sqeuclidean" and not sparse.issparse(reference):
        return _dense_sqeuclidean(reference)
    return _from_inner_products(name, reference)


def squared_norms(rows: Matrix) -> Array:
    if sparse.issparse(rows):
        return np.asarray(rows.multiply(rows).sum(axis=1)).ravel()
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _dense_sqeuclidean(reference: Array) -> Measure:
    origin = reference.mean(axis=0)  # Centring keeps |x|² + |z|² - 2 x·z from cancelling.
    centred = reference - origin
    if reference.shape[1] > _MANY_FEATURES:
        # The reference's own rows then take the symmetric product, which is half the work.
        # A strong reference would keep a second copy of them alive.
        of_centred, own = _from_inner_products("sqeuclidean", centred), weakref.ref(reference)
        return lambda rows: of_centred(centred if rows is own() else rows - origin)
    # With the norms as two more features, one matrix product gives the distances.
    right = np.vstack([-2 * centred.T, np.ones(len(centred)), squared_norms(centred)])

    def measure(rows: Array) -> Array:
        left = np.ones((len(rows), len(right)))
        np.subtract(rows, origin, out=left[:, :-2])
        left[:, -2] = squared_norms(left[:, :-2])
        distances: Array = left @ right
        return np.abs(distances, out=distances)

    return measure


def _from_inner_products(name: str, reference: Matrix) -> Measure:
    products = (
        _sparse_products(reference)
        if sparse.issparse(reference)
        else lambda rows: rows @ reference.T
    )
    reference_norms = squared_norms(reference)

    def measure(rows: Matrix) -> Array:
        dots: Array = products(rows)
        if name == "dot":
            return dots
        norms = squared_norms(rows)[:, None]
        if name == "sqeuclidean":
            return np.asarray(np.abs(norms + reference_norms - 2 * dots))
        if name == "cosine":
            lengths = np.sqrt(norms * reference_norms)
            return np.asarray(np.divide(dots, lengths, out=np.zeros_like(dots), where=lengths > 0))
        union = norms + reference_norms - dots  # Two empty sets are the same set.
        return np.asarray(np.divide(dots, union, out=np.ones_like(dots), where=union > 0))

    return measure


def _sparse_products(reference: Matrix) -> Measure:
    """The few features that many rows have make most of the work, which BLAS does far faster."""
    having = np.bincount(reference.indices, minlength=reference.shape[1])
    common = np.flatnonzero(having > _COMMON_SHARE * reference.shape[0])
    in_common = reference[:, common].toarray().T
    rest = (
        reference @ sparse.diags_array(1.0 * (having <= _COMMON_SHARE * reference.shape[0]))
    ).T.tocsr()
    rest.eliminate_zeros()
    return lambda rows: (rows @ rest).toarray() + rows[:, common].toarray() @ in_common


def _additive(term: int, reference: Matrix) -> Measure:
    """A sum over features of a term of the two values."""
    if not sparse.issparse(reference):
        by_feature = np.ascontiguousarray(reference.T)
        return lambda rows: _sum_terms(term, np.ascontiguousarray(rows), by_feature)

    def unpack(matrix: Matrix) -> tuple[Array, Array, Array]:
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    def against_zero(rows: Matrix) -> Array:
        return np.asarray(abs(rows).sum(axis=1) * (term != _INTERSECTION)).ravel()

    columns, reference_alone = unpack(reference.tocsc()), against_zero(reference)

    def measure(rows: Matrix) -> Array:
        totals: Array = against_zero(rows)[:, None] + reference_alone
        _correct_overlaps(term, *unpack(rows), *columns, totals)
        return np.abs(totals, out=totals)

    return measure


@helper
def _term(term: int, a: float, b: float) -> float:
    if term == _MANHATTAN:
        return abs(a - b)
    if term == _CHI2:
        return (a - b) ** 2 / max(a + b, 1e-300)
    return min(a, b)


@compiled
def _sum_terms(term: int, rows: Array, by_feature: Array) -> Array:
    n_features, n_reference = by_feature.shape
    totals = np.zeros((len(rows), n_reference))
    tile = 256  # Keeps a stretch of the reference in cache while every row passes over it.
    for start in range(0, n_reference, tile):
        for i in range(len(rows)):
            total = totals[i, start : start + tile]
            for feature in range(n_features):
                value, others = rows[i, feature], by_feature[feature, start : start + tile]
                if term == _MANHATTAN:  # The usual case gets a loop without a branch.
                    for j in range(len(total)):
                        total[j] += abs(value - others[j])
                else:
                    for j in range(len(total)):
                        total[j] += _term(term, value, others[j])
    return totals


@compiled
def weighted_term_changes(
    term: int, rows: Array, other: Array, reference: Array, weights: Array
) -> Array:
    """For each row and feature, Σ_s weights[row, s] (term(other, z_s) - term(row, z_s))."""
    changes = np.zeros(rows.shape)
    for i in range(len(rows)):
        row, change = rows[i], changes[i]
        for s in range(len(reference)):
            weight, z = weights[i, s], reference[s]
            if term == _MANHATTAN:
                for j in range(len(row)):
                    change[j] += weight * (abs(other[j] - z[j]) - abs(row[j] - z[j]))
            else:
                for j in range(len(row)):
                    change[j] += weight * (_term(term, other[j], z[j]) - _term(term, row[j], z[j]))
    return changes


@compiled
def _correct_overlaps(
    term: int,
    row_starts: Array,
    row_features: Array,
    row_values: Array,
    feature_starts: Array,
    feature_rows: Array,
    feature_values: Array,
    totals: Array,
) -> None:
    """`totals` assumes that no two rows share a feature; put right the pairs that do."""
    for i in range(len(totals)):
        for entry in range(row_starts[i], row_starts[i + 1]):
            a, feature = row_values[entry], row_features[entry]
            for other in range(feature_starts[feature], feature_starts[feature + 1]):
                b = feature_values[other]
                assumed = _term(term, a, 0.0) + _term(term, 0.0, b)
                totals[i, feature_rows[other]] += _term(term, a, b) - assumed
