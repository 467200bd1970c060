"""Kernel PCA: where some rows lie under a model's learned kernel."""

from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Absences, Array, Matrix
from mklserve.learn.gram.expansion import Expansion


def kernel_pca(expansion: Expansion, rows: Matrix, absent: Absences) -> tuple[Array, Array]:
    """Rows x 2, and the share of the variance along each of the two axes."""
    families = [
        replace(family, reference=rows, lacking=absent.get(family.view))
        for family in expansion.families
    ]
    among_rows = Expansion(families, expansion.weights, np.zeros((rows.shape[0], 1)), {})
    gram = among_rows.kernel_values(rows, absent)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    leading = np.maximum(values[:-3:-1], 0)
    return vectors[:, :-3:-1] * np.sqrt(leading), leading / (np.maximum(values, 0).sum() or 1)
