"""The variables of a MATLAB file: matrices, texts, and cell arrays of them as lists."""

from typing import IO, Any

import numpy as np
import scipy.io
from scipy import sparse

from mklserve.data.limits import Limits


def decode(file: IO[bytes], limits: Limits, is_hdf5: bool) -> dict[str, Any]:
    if is_hdf5:
        from mklserve.data.readers.decoders.hdf5 import open_closed

        root = open_closed(file)
        return {name: _from_hdf5(root[name], limits) for name in root if name[0] != "#"}
    for _, shape, kind in scipy.io.whosmat(file):
        limits.check_shape(1, 1, 0 if kind == "sparse" else int(np.prod(shape, dtype=float)))
    file.seek(0)
    variables = scipy.io.loadmat(file, spmatrix=False)
    return {name: _plain(value) for name, value in variables.items() if name[0] != "_"}


def _plain(value: Any) -> Any:
    """None for what cannot be data, such as a struct or a function."""
    if sparse.issparse(value):
        value.check_format()
        return value if value.dtype.kind in "biuf" else None
    if value.dtype.kind == "O":
        return [_plain(cell) for cell in value.ravel(order="F")]
    if value.dtype.kind == "U":
        texts = [text.strip() for text in value.ravel().tolist()]
        return texts[0] if len(texts) == 1 else texts
    return np.asarray(value) if value.dtype.kind in "biuf" and value.ndim == 2 else None


def _from_hdf5(node: Any, limits: Limits, is_cell: bool = False) -> Any:
    """Version 7.3 stores each matrix transposed."""
    from mklserve.data.readers.decoders.hdf5 import values_of

    kind = node.attrs.get("MATLAB_class")
    if "MATLAB_sparse" in node.attrs:
        data, rows, starts = (values_of(node[part], limits) for part in ("data", "ir", "jc"))
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return _plain(sparse.csc_array((data, rows.astype(int), starts.astype(int)), shape))
    if not hasattr(node, "dtype") or (kind == b"cell" and is_cell):
        return None
    values = values_of(node, limits)
    if kind == b"cell":
        limits.check_shape(values.size, 1)
        return [_from_hdf5(node.file[cell], limits, is_cell=True) for cell in values.ravel()]
    if kind == b"char":
        return _plain(np.array(["".join(map(chr, row)) for row in values.T.tolist()]))
    return _plain(values.T)
