"""Checks that a matrix given as a kernel is one."""

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array

_ROUNDING = 1e-3  # Of the largest entry: a kernel saved with three decimals passes.
_MOST_CHECKED_ROWS = 3000  # Definiteness costs n³; beyond this an even sample of rows is checked.


def check_gram(name: str, gram: Array) -> None:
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
        raise InvalidInputError(
            f"Kernel {name!r} is not positive semi-definite: it has the eigenvalue {values[0]:.4g} "
            f"(the largest is {values[-1]:.4g}), so it is not a matrix of inner products. If it "
            "holds distances, send exp(-gamma * distance); if similarities, clip its negative "
            "eigenvalues."
        ) from None
