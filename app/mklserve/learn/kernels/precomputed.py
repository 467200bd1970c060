"""Checks that a matrix given as a kernel is one, or nearly so.

Alignment scores and edit distances give kernels with a few negative eigenvalues. Those are clipped
to zero, and new rows lose the same directions (Chen et al., JMLR 2009).
"""

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array

_ROUNDING = 1e-3  # Of the largest entry: a kernel saved with three decimals passes.
_MOST_NEGATIVE = 1 / 3  # A matrix of distances has a half.
_MOST_CHECKED_ROWS = 3000  # Definiteness costs n³; beyond this an even sample of rows is checked.


def negative_directions(gram: Array) -> Array:
    values, directions = np.linalg.eigh((gram + gram.T) / 2)
    return np.asarray(directions[:, values < 0])


def negative_share(name: str, gram: Array) -> float:
    """Of the eigenvalues' sizes; 0 if rounding explains them. Raises if it is no kernel at all."""
    noise = _ROUNDING * float(np.abs(gram).max())
    asymmetry = np.abs(gram - gram.T)
    if asymmetry.max() > 1.5 * noise:
        i, j = np.unravel_index(asymmetry.argmax(), gram.shape)
        raise InvalidInputError(
            f"Kernel {name!r} is not symmetric: entry [{i}][{j}] is {gram[i, j]:g} but [{j}][{i}] "
            f"is {gram[j, i]:g}. If it is a feature table, send it as X."
        )
    step = -(-len(gram) // _MOST_CHECKED_ROWS)
    sample = gram[::step, ::step]
    sample = (sample + sample.T) / 2
    try:  # Rounding each entry moves an eigenvalue by about the noise times √n.
        np.linalg.cholesky(sample + (noise * np.sqrt(len(sample)) or 1) * np.eye(len(sample)))
    except np.linalg.LinAlgError:
        values = np.linalg.eigvalsh(sample)
        share = float(-values[values < 0].sum() / np.abs(values).sum())
        if share < _MOST_NEGATIVE and np.diag(sample).mean() > sample.mean():
            return share
        raise InvalidInputError(
            f"Kernel {name!r} is far from positive semi-definite: it has the eigenvalue "
            f"{values[0]:.4g} (the largest is {values[-1]:.4g}). If it holds distances, send "
            "exp(-gamma * distance)."
        ) from None
    return 0.0
