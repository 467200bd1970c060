"""Precomputed kernels at prediction: one row a new sample, one column a training sample."""

import numpy as np

from mklserve.data.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.names import listing


def stack_grams(table: Table, sizes: dict[str, int]) -> Array:
    """The kernels side by side, in the order of training."""
    if not sizes:
        raise InvalidInputError("This model was trained on columns; send X, records or a table.")
    grams = table.grams
    if not table.named and len(grams) == len(sizes):
        grams = dict(zip(sizes, grams.values(), strict=True))
    if absent := [name for name in sizes if name not in grams]:
        raise InvalidInputError(
            f"This model was trained on precomputed kernels, and gram lacks {listing(absent)}."
        )
    for name, size in sizes.items():
        if grams[name].shape[1] != size:
            raise InvalidInputError(
                f"Kernel {name!r} has the shape {table.n_rows} x {grams[name].shape[1]}, but "
                f"{table.n_rows} x {size} is expected: one row for each new sample and one column "
                "for each training sample."
            )
    return np.hstack([grams[name] for name in sizes])
