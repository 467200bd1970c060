"""Does one column alone do about as well as the whole model? Then it may give the answer away.

A column answers by the commonest class among the training rows that are nearest in its values. That
finds a threshold, a band and a telling code alike.
"""

import math
from collections import Counter

import numpy as np

from mklserve.learn.arrays import Array, dense
from mklserve.learn.held_out import HeldOut
from mklserve.learn.kernels.metric import correlation
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.parallel import spans
from mklserve.learn.samples import Samples

_AS_GOOD = 0.9  # Of what the model gains over always answering the commonest class.
_LEAST_GAIN = 0.2  # Of the errors of that baseline. A model that gains less has nothing to explain.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES = 3000, 60, 50
_COLUMNS_AT_ONCE = 20_000  # So that a wide table is never copied whole.


def best_column_alone(
    samples: Samples, held_out: HeldOut, owners: Array, n_scalars: int
) -> tuple[int, float] | None:
    """That column, and its accuracy in the same folds. Each fold picks its own on the others."""
    some = np.random.default_rng(0).permutation(len(held_out.rows))[:_MOST_ROWS]
    labels, folds = held_out.labels[some], held_out.folds[0, some]
    baseline = np.bincount(labels).max() / len(labels)
    gain = np.mean(held_out.scores[:, some].argmax(axis=2) == labels) - baseline
    if gain <= _LEAST_GAIN * (1 - baseline) or samples.n_classes > _MOST_CLASSES:
        return None
    columns = _columns(samples, held_out.rows[some], owners, n_scalars)
    goal = baseline + _AS_GOOD * gain
    # Most models end here: no column comes close, even when it is picked in hindsight.
    if not any(_accuracy_on_itself(values, labels) >= goal - 0.02 for values in columns.values()):
        return None
    if not np.ptp(folds):  # One large split is halved.
        folds = np.arange(len(labels)) % 2
    picks, right = Counter[int](), 0
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        best = max(columns, key=lambda c: _accuracy_on_itself(columns[c][train], labels[train]))
        votes = _votes(columns[best][train], labels[train], columns[best][test])
        picks[best] += 1
        right += np.sum(votes.argmax(axis=1) == labels[test])
    ((column, count),) = picks.most_common(1)
    is_as_good = right / len(labels) >= goal and 2 * count > picks.total()
    return (column, right / len(labels)) if is_as_good else None


def _columns(samples: Samples, rows: Array, owners: Array, n_scalars: int) -> dict[int, Array]:
    """A number for each row, by column. A missing value sorts last, and a category is its code."""
    features, numbers = rows_of(samples.features, rows), np.arange(n_scalars)
    if n_scalars > _MOST_COLUMNS:
        blocks = (features[:, some] for some in spans(n_scalars, _COLUMNS_AT_ONCE))
        known = (np.nan_to_num(b) if isinstance(b, np.ndarray) else b for b in blocks)
        strengths = np.concatenate([correlation(block, samples.labels[rows]) for block in known])
        numbers = np.argsort(-strengths)[:_MOST_COLUMNS]
    scalars = np.nan_to_num(dense(features[:, numbers]), nan=np.inf).T
    columns = dict(zip(owners[numbers].tolist(), scalars, strict=True))
    categorical = np.setdiff1d(owners[samples.indicators], owners[:n_scalars])
    for column in categorical[:_MOST_COLUMNS].tolist():
        one_hot = dense(features[:, np.flatnonzero((owners == column) & samples.indicators)])
        columns[column] = one_hot @ np.arange(1, 1 + one_hot.shape[1])
    return columns


def _votes(known: Array, labels: Array, values: Array) -> Array:
    """Values x classes: the rows that equal each value, widened to a few on either side."""
    order, reach = np.argsort(known), math.isqrt(len(known)) // 4 + 1
    totals = np.zeros((len(known) + 1, labels.max() + 1), dtype=np.int64)
    np.cumsum(labels[order, None] == np.arange(totals.shape[1]), axis=0, out=totals[1:])
    first, last = (np.searchsorted(known[order], values, side) for side in ("left", "right"))
    extra = np.maximum(reach - (last - first) // 2, 0)
    return np.asarray(
        totals[np.minimum(last + extra, len(known))] - totals[np.maximum(first - extra, 0)]
    )


def _accuracy_on_itself(values: Array, labels: Array) -> float:
    """With each row left out of its own vote."""
    votes = _votes(values, labels, values)
    votes[np.arange(len(labels)), labels] -= 1
    return float(np.mean(votes.argmax(axis=1) == labels))
