"""Picks the few columns that a panel reads, from training rows alone.

It is forward selection for a ridge regression of the classes on the features' ranks. Without the
ridge it would chase noise, and with an endless one it would take ten copies of one signal.
"""

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.kernels.metric import correlation
from mklserve.learn.splits import stratified_order

_MOST_ROWS, _MOST_SPARSE_FEATURES = 3000, 2000
_RIDGE_PER_COLUMN = 1 / 6  # Of a feature's variance.


def pick_panel(rows: Matrix, labels: Array, features: Array, owners: Array, size: int) -> Array:
    """All the features of the `size` columns that were picked. `owners` gives each one's column."""
    from scipy.stats import rankdata  # Slow to import, and predictions do without.

    sample = stratified_order(labels, np.random.default_rng(0))[:_MOST_ROWS]
    values, labels, columns = rows[sample][:, features], labels[sample], owners[features]
    if sparse.issparse(values):
        values.data = np.cbrt(np.nan_to_num(values.data))
        kept = np.argsort(-correlation(values, labels), kind="stable")[:_MOST_SPARSE_FEATURES]
        values, columns = dense(values[:, kept]), columns[kept]
    gaps = np.isnan(values)
    ranks = rankdata(np.where(gaps, np.inf, values), axis=0)
    ranks = ~gaps * (ranks - (np.sum(~gaps, axis=0) + 1) / 2)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    members = labels[:, None] == np.unique(labels)
    covariances = ranks.T @ ((members - members.mean(axis=0)) / np.sqrt(members.sum(axis=0)))

    # Each step takes its feature's part out of the others, as in a Cholesky factorisation.
    left, factors = np.full(len(columns), 1 + _RIDGE_PER_COLUMN * size), np.zeros((0, len(columns)))
    is_open, picked = np.ones(len(columns), dtype=bool), list[int]()
    while len(picked) < size and is_open.any():
        best = np.argmax(np.where(is_open, np.sum(covariances**2, axis=1) / left, -1))
        factor = (ranks[:, best] @ ranks - factors[:, best] @ factors) / np.sqrt(left[best])
        covariances -= np.outer(factor, covariances[best] / np.sqrt(left[best]))
        left, factors = left - factor**2, np.vstack([factors, factor])
        is_open &= columns != columns[best]
        picked.append(columns[best])
    return np.asarray(features[np.isin(owners[features], picked)])
