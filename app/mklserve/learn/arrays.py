"""Names for the array types of the learning core."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, TypeAlias

import numpy.typing as npt
from scipy import sparse

Array: TypeAlias = npt.NDArray[Any]

# A dense array or a SciPy CSR array, one row per sample. SciPy ships no type information.
Matrix: TypeAlias = Annotated[Any, "dense or sparse"]

# For each view that some row lacks, which rows lack it.
Absences: TypeAlias = Mapping[str, Array]

NONE_ABSENT: Absences = MappingProxyType({})


def among(absent: Absences, rows: Array | slice) -> Absences:
    return {view: lacking[rows] for view, lacking in absent.items() if lacking[rows].any()}


def dense(matrix: Matrix) -> Array:
    values: Array = matrix.toarray() if sparse.issparse(matrix) else matrix
    return values


def part_of(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
