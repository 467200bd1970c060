"""What each view is worth on rows that the fit did not see.

A view of noise can memorise training rows and so earn weight. Importance is instead the view's
Shapley value for out-of-fold accuracy: the accuracy it adds, averaged over the orders in which
views can join. A view that has not joined yet lends the scores of some other row, so noise adds
nothing, and views that say the same share the credit. Together they add up to the accuracy above
chance.
"""

from collections.abc import Sequence

import numpy as np

from mklserve.learn.arrays import Array

_ORDERS = 16


def view_importance(
    view_scores: Array,
    rivals: Sequence[Array],
    labels: Array,
    fold_of: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Each view's importance, and its standard error.

    The error has two parts. The folds' figures differ by chance, with their rows and fits; and
    `rivals`, the view scores of the candidates that tuning might as well have chosen, differ too.
    """
    gains = _gains(view_scores, labels, _ORDERS, rng)
    importance, folds = gains.mean(axis=1), np.unique(fold_of)
    by_fold = np.array([gains[:, fold_of == fold].mean(axis=1) for fold in folds])
    variance = np.maximum(gains.var(axis=1) / len(labels), by_fold.var(axis=0, ddof=1) / len(folds))
    if rivals:
        others = [_gains(scores, labels, _ORDERS // 4, rng).mean(axis=1) for scores in rivals]
        variance += np.var([importance, *others], axis=0, ddof=1)
    return importance, np.sqrt(variance)


def _gains(view_scores: Array, labels: Array, n_orders: int, rng: np.random.Generator) -> Array:
    """Views x rows. Every row has orders of its own, so that their noise averages out."""
    n_views, n_rows, _ = view_scores.shape
    gains, rows, total = np.zeros((n_views, n_rows)), np.arange(n_rows), view_scores.sum(axis=0)
    for _ in range(n_orders // 2):
        orders, strangers = rng.random((n_views, n_rows)).argsort(axis=0), rng.permutation(n_rows)
        steps = view_scores[orders, rows] - view_scores[orders, strangers]
        for turns in (range(n_views), range(n_views)[::-1]):  # A reversed order cancels noise too.
            scores = total[strangers]
            right = scores.argmax(axis=1) == labels
            for turn in turns:
                scores += steps[turn]
                before, right = right, scores.argmax(axis=1) == labels
                gains[orders[turn], rows] += (right.astype(float) - before) / n_orders
    return gains
