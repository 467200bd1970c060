"""The variables of a MATLAB file: matrices, texts, and cell arrays of them as lists."""

import re
from typing import IO, Any

import numpy as np
import scipy.io
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.readers.decoders import OBJECT

_PLAIN_CLASSES = re.compile(rb"double|single|u?int\d+|logical|char|cell|struct")


def decode(file: IO[bytes], limits: Limits, is_hdf5: bool) -> dict[str, Any]:
    if is_hdf5:
        from mklserve.data.readers.decoders.hdf5 import open_closed

        root = open_closed(file)
        return {name: _from_hdf5(root[name], limits) for name in root if name[0] != "#"}
    variables = {}
    for name, value in scipy.io.loadmat(file, spmatrix=False).items():
        if isinstance(value, scipy.io.matlab.MatlabOpaque):
            own = value["s0"][0].decode() if "s0" in (value.dtype.names or ()) else name
            variables[own] = OBJECT
        elif name[0] != "_":
            limits.check_shape(1, 1, value.size)
            variables[name] = _plain(value)
    return variables


def _plain(value: Any) -> Any:
    """None for what cannot be data, such as a struct or a function."""
    if sparse.issparse(value):
        value.check_format()
        return value if value.dtype.kind in "biuf" else None
    if value.dtype.kind == "O":
        return [_plain(cell) for cell in value.ravel(order="F")]
    if value.dtype.kind == "U":
        texts = [text.strip() for text in value.ravel().tolist()]
        return "".join(texts) if len(texts) < 2 else texts
    return np.asarray(value) if value.dtype.kind in "biuf" and value.ndim in (2, 3) else None


def _from_hdf5(node: Any, limits: Limits, is_cell: bool = False) -> Any:
    """Version 7.3 stores each matrix transposed."""
    from mklserve.data.readers.decoders.hdf5 import values_of

    kind = node.attrs.get("MATLAB_class")
    if "MATLAB_sparse" in node.attrs:
        parts = ("data", "ir", "jc")  # A matrix of zeros has only the last.
        data, rows, starts = (
            values_of(node[p], limits) if p in node else np.zeros(0) for p in parts
        )
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return _plain(sparse.csc_array((data, rows.astype(int), starts.astype(int)), shape))
    if "MATLAB_object_decode" in node.attrs or (kind and not _PLAIN_CLASSES.fullmatch(kind)):
        return None if is_cell else OBJECT
    if node.attrs.get("MATLAB_empty"):  # Its cells hold its shape.
        return "" if kind == b"char" else None
    if not hasattr(node, "dtype") or (kind == b"cell" and is_cell):
        return None
    values = values_of(node, limits)
    if kind == b"cell":
        limits.check_shape(values.size, 1)
        return [_from_hdf5(node.file[cell], limits, is_cell=True) for cell in values.ravel()]
    if kind == b"char":
        return _plain(np.array(["".join(map(chr, row)) for row in values.T.tolist()]))
    return _plain(values.T)
