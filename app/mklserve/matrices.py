"""Dense or sparse matrices as plain values, for storing."""

from typing import Any

from scipy import sparse

_PARTS = ("data", "indices", "indptr")


def pack_matrix(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    return {"shape": list(matrix.shape), **{part: getattr(matrix, part) for part in _PARTS}}


def unpack_matrix(packed: Any) -> Any:
    if not isinstance(packed, dict):
        return packed
    matrix = sparse.csr_array(tuple(packed[part] for part in _PARTS), tuple(packed["shape"]))
    matrix.check_format()  # Compiled loops trust the indices, and an export may come from anyone.
    return matrix
