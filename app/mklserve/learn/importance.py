"""What each view is worth on rows that the fit did not see.

A view of noise can memorise training rows and so earn weight. Importance is instead the view's
Shapley value for out-of-fold accuracy: the accuracy it adds, averaged over the orders in which
views can join. A view that has not joined yet lends the scores of some other row, so noise adds
nothing, and views that say the same share the credit. Together they add up to the accuracy above
chance.
"""

from collections.abc import Mapping

import numpy as np

from mklserve.learn.arrays import Array

_ORDERS = 32


def view_importance(
    view_scores: Mapping[str, Array], labels: Array, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """Each view's importance and its standard error over rows."""
    parts = list(view_scores.values())
    gains = np.zeros((len(parts), len(labels)))
    for _ in range(_ORDERS // 2):
        order, strangers = rng.permutation(len(parts)), rng.permutation(len(labels))
        for views in (order, order[::-1]):  # An order and its reverse cancel each other's luck.
            scores = np.sum(parts, axis=0)[strangers]
            right = scores.argmax(axis=1) == labels
            for view in views:
                scores += parts[view] - parts[view][strangers]
                before, right = right, scores.argmax(axis=1) == labels
                gains[view] += (right.astype(float) - before) / _ORDERS
    errors = gains.std(axis=1) / np.sqrt(len(labels))
    return {
        view: (float(gain), float(error))
        for view, gain, error in zip(view_scores, gains.mean(axis=1), errors, strict=True)
    }
