"""Kernel PCA: where some rows lie under a model's learned kernel."""

from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Absences, Array, Matrix
from mklserve.learn.gram.bank import centered
from mklserve.learn.gram.expansion import Expansion


def kernel_pca(expansion: Expansion, rows: Matrix, absent: Absences) -> tuple[Array, Array]:
    """Rows x 2, and the share of the variance along each of the two axes.

    A row that lacks a view is put at that view's mean, or the map would only show who lacks what.
    """
    gram = np.zeros((rows.shape[0], rows.shape[0]))
    for family in expansion.families:
        having = np.flatnonzero(~absent.get(family.view, np.zeros(len(gram), dtype=bool)))
        if len(having):
            alone = [replace(family, reference=rows[having], lacking=None)]
            among = Expansion(alone, expansion.weights, np.zeros((len(having), 1)), {})
            values = among.kernel_values(rows[having])
            gram[np.ix_(having, having)] += centered(values, values.mean(axis=0))
    values, vectors = np.linalg.eigh(gram)
    leading = np.maximum(values[:-3:-1], 0)
    return vectors[:, :-3:-1] * np.sqrt(leading), leading / (np.maximum(values, 0).sum() or 1)
