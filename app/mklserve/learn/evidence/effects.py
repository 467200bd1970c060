"""How much of a row's margin is owed to each feature.

A feature's effect is the fall in the margin when that feature alone is given its typical value. The
change in each distance or inner product is exact, and the kernel is taken as linear over it, so all
the features of a row together cost about as much as predicting it twice.
"""

from collections.abc import Iterator

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix, dense
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import Family
from mklserve.learn.kernels.measures import ADDITIVE, squared_norms, weighted_term_changes

_STRETCHES = 10


def contrasts(scores: Array, labels: Array) -> Array:
    """Rows x classes: 1 for each row's label and -1 for its best rival."""
    rows, others = np.arange(len(labels)), scores.copy()
    others[rows, labels] = -np.inf
    found = np.zeros(scores.shape)
    found[rows, labels], found[rows, others.argmax(axis=1)] = 1, -1
    return found


def feature_effects(
    expansion: Expansion,
    rows: Matrix,
    typical: Array,
    contrast: Array,
    absent: Absences = NONE_ABSENT,
) -> Iterator[tuple[Family, Array]]:
    """Each family that reads columns, with the effects through it: rows x its features."""
    pulls = contrast @ expansion.coefficients.T
    for family in expansion.families:
        weights = expansion.weights[family.positions]
        if family.precomputed or not weights.any():
            continue
        measured, least = family.measure(rows, absent), family.typical_distance / 16 or 1
        if family.scaler.transform:
            yield family, _along_signal(family, weights, rows, typical, measured, pulls, absent)
            continue
        pairs = zip(weights, family.kernels, strict=True)
        slopes = sum(weight * kernel.slope(measured, least) for weight, kernel in pairs if weight)
        centred = family.positions[0] in expansion.column_means
        slopes = slopes * (pulls - pulls.mean(axis=1, keepdims=True) if centred else pulls)
        yield family, -_changes(family, rows, typical, measured, family.blanked(slopes, absent, 0))


def _along_signal(
    family: Family,
    weights: Array,
    rows: Matrix,
    typical: Array,
    measured: Array,
    pulls: Array,
    absent: Absences,
) -> Array:
    """Neighbouring points make up for any single one, so a whole stretch is replaced by the typical
    curve, shifted to meet the row's own at both ends. Its points share the effect evenly."""

    def margins(measures: Array) -> Array:
        values = sum(w * k.profile(measures) for w, k in zip(weights, family.kernels, strict=True))
        return np.asarray(np.sum(values * pulls, axis=1))

    own, given, whole = family.scaler.features, dense(rows), margins(measured)
    effects = np.zeros((len(given), len(own)))
    for stretch in np.array_split(np.arange(len(own)), _STRETCHES):
        changed, at = given.copy(), own[stretch]
        first, last = np.nan_to_num(given[:, at[[0, -1]]] - typical[at[[0, -1]]]).T
        curve = typical[at] + np.linspace(first, last, len(at), axis=1)
        changed[:, at] = np.where(np.isnan(given[:, at]), np.nan, curve)
        effects[:, stretch] = (whole - margins(family.measure(changed, absent)))[:, None] / len(at)
    return effects


def _changes(family: Family, rows: Matrix, typical: Array, measured: Array, slopes: Array) -> Array:
    """For each row and feature, the slopes times the changes in the measure, summed."""
    scaler, name = family.scaler, family.kernels[0].kind.measure
    values, reference = dense(scaler.by_feature(rows)), family.scaled_reference
    usual = dense(scaler.by_feature(typical[None]))[0]
    if name in ADDITIVE and not scaler.mixes:
        changes, moved = np.zeros(values.shape), np.flatnonzero((values != usual).any(axis=0))
        parts = (values[:, moved], usual[moved], dense(reference[:, moved]), slopes)
        changes[:, moved] = weighted_term_changes(ADDITIVE[name], *map(np.ascontiguousarray, parts))
        return changes
    steps, projected = usual - values, scaler.project(values)
    if name in ADDITIVE:  # A projection mixes the features, so here the distance is linear too.
        signs = [s @ np.sign(row - reference) for s, row in zip(slopes, projected, strict=True)]
        return np.asarray(steps * scaler.pull_back(np.array(signs)))
    by_dot, by_norm = _partials(name, measured, squared_norms(projected), squared_norms(reference))
    dots = steps * scaler.pull_back((slopes * by_dot) @ reference)
    norms = steps * (2 * scaler.pull_back(projected) + steps * scaler.stretches)
    return np.asarray(dots + np.sum(slopes * by_norm, axis=1, keepdims=True) * norms)


def _partials(
    name: str, measured: Array, norms: Array, reference_norms: Array
) -> tuple[Array | float, Array | float]:
    """The derivatives of a measure by x·z and by |x|²."""
    norms = norms[:, None]
    if name == "cosine":
        return _inverse(np.sqrt(norms * reference_norms)), -measured * _inverse(2 * norms)
    if name == "tanimoto":
        per_union = (1 + measured) * _inverse(norms + reference_norms)
        return (1 + measured) * per_union, -measured * per_union
    return (-2.0, 1.0) if name == "sqeuclidean" else (1.0, 0.0)


def _inverse(values: Array) -> Array:
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))
