"""Labels that differ only in case or spaces are one class, unless the rows tell them apart."""

from dataclasses import replace

import numpy as np

from mklserve.data.columns.measurements import as_shares
from mklserve.data.study.labels import Labels
from mklserve.data.tables.spelling import loose_key
from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.model.training.features import Features
from mklserve.notices import Notice, notice

_JUDGED_ROWS, _NEIGHBOURS, _SHUFFLES = 500, 5, 500


def merged_spellings(labels: Labels, features: Features, warnings: list[Notice]) -> Labels:
    """Each class keeps its commonest spelling."""
    schema, counts, leaders = features.schema, labels.counts, dict[object, list[int]]()
    values, codes = as_shares(schema, features.of_rows(features.rows)), labels.codes[features.rows]
    target = np.arange(len(labels.classes))
    for own in np.argsort(-counts, kind="stable").tolist():
        label = labels.classes[own]
        alike = leaders.setdefault(loose_key(label) if isinstance(label, str) else own, [])
        for other in alike:
            rows = np.flatnonzero((codes == own) | (codes == other))
            rows = rows[:: 1 + len(rows) // _JUDGED_ROWS]
            if not _are_told_apart(values[rows], schema.roles == "indicator", codes[rows] == own):
                target[own] = other
                break
        else:
            alike.append(own)
    kept, merged = np.unique(target, return_inverse=True)
    if len(kept) < 2:  # Merging would leave one class, so the spellings must be the classes.
        kept = merged = target = np.arange(len(target))
    if changed := [labels.classes[own] for own in np.flatnonzero(target != np.arange(len(target)))]:
        warnings.append(notice("labels_merged", labels=changed))
    classes = [labels.classes[own] for own in kept]
    return replace(labels, classes=classes, codes=np.append(merged, -1)[labels.codes])


def _are_told_apart(values: Matrix, indicators: Array, is_one: Array) -> bool:
    """Whether neighbours share a spelling, or the spellings' means differ, beyond any shuffle."""
    if len(indicators) == 0 or len(is_one) < 3:
        return len(indicators) == 0
    scaled = fit_scaler(values, np.arange(len(indicators)), "standard", indicators)(values)
    products = dense(scaled @ scaled.T)
    distances = products.diagonal() - 2 * products + np.diag(np.full(len(is_one), np.inf))
    nearest = np.argsort(distances, axis=1)[:, : min(_NEIGHBOURS, len(is_one) - 1)]
    rng = np.random.default_rng(0)
    marks = np.array([is_one, *(rng.permutation(is_one) for _ in range(_SHUFFLES))])
    centred = marks - is_one.mean()
    agreement = np.sum(marks[:, nearest] == marks[:, :, None], axis=(1, 2))
    apart = np.sum(centred @ products * centred, axis=1)
    return bool(agreement[0] > agreement[1:].max() or apart[0] > apart[1:].max() * (1 + 1e-9))
