"""Names for the array types of the learning core."""

from typing import Any, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

# A dense array or a SciPy CSR array, one row per sample. SciPy ships no type information.
Matrix: TypeAlias = Any
