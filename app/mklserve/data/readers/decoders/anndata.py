"""The matrix X and the annotations of an AnnData file, in any layout that anndata has written."""

from typing import IO, Any

import h5py
import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.readers.decoders.hdf5 import open_closed, values_of
from mklserve.errors import InvalidInputError
from mklserve.notices import listing

Columns = dict[str, list[Any]]


def decode(file: IO[bytes], limits: Limits) -> tuple[Any, list[Any], list[Any], Columns]:
    """X, the names of its columns, the ids of its rows, and the columns of `obs`."""
    root = open_closed(file)
    if not {"X", "obs", "var"} <= root.keys():
        raise InvalidInputError(
            f"The file is HDF5, but not AnnData with X, obs and var: it has {listing(root)}."
        )
    matrix = _matrix(root["X"], limits)
    (ids, obs), (names, _) = (_frame(root, name, limits) for name in ("obs", "var"))
    if matrix.shape != (len(ids), len(names)) or any(len(c) != len(ids) for c in obs.values()):
        raise ValueError("X, obs and var differ in size")
    return matrix, names, ids, obs


def _matrix(node: Any, limits: Limits) -> Any:
    if isinstance(node, h5py.Dataset):
        limits.check_shape(*node.shape)
        return values_of(node, limits).astype(np.float64)
    n_rows, n_columns = map(int, node.attrs.get("shape", node.attrs.get("h5sparse_shape")))
    limits.check_shape(n_rows, n_columns, node["data"].size)
    form = _text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format")))
    parts = tuple(values_of(node[part], limits) for part in ("data", "indices", "indptr"))
    make = sparse.csc_array if form.startswith("csc") else sparse.csr_array
    matrix = make(parts, (n_rows, n_columns))
    matrix.check_format()
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    matrix.sum_duplicates()
    return matrix


def _frame(root: h5py.File, name: str, limits: Limits) -> tuple[list[Any], Columns]:
    node = root[name]
    if isinstance(node, h5py.Dataset):  # Before 0.7: one array of records, with categories apart.
        records, columns = values_of(node, limits), {}
        for field in records.dtype.names:
            kinds = root.get(f"uns/{field}_categories")
            cells = _cells(records[field])
            columns[field] = cells if kinds is None else _named(cells, _column(kinds, limits))
        return columns.pop(records.dtype.names[0]), columns
    order = [_text(column) for column in node.attrs["column-order"]] if name == "obs" else []
    index = _column(node[_text(node.attrs["_index"])], limits)
    limits.check_shape(1, len(order), len(index) * len(order))
    return index, {column: _column(node[column], limits) for column in order}


def _column(node: Any, limits: Limits) -> list[Any]:
    if isinstance(node, h5py.Dataset):
        limits.check_shape(min(node.size, 1), 1, node.size)
        cells = _cells(values_of(node, limits).ravel())
        kinds = node.attrs.get("categories")  # In 0.7.
        return cells if kinds is None else _named(cells, _column(node.file[kinds], limits))
    if "codes" in node:
        return _named(_column(node["codes"], limits), _column(node["categories"], limits))
    pairs = zip(_column(node["values"], limits), _column(node["mask"], limits), strict=True)
    return [None if is_missing else value for value, is_missing in pairs]


def _cells(values: Any) -> list[Any]:
    return [_text(v) for v in values] if values.dtype.kind in "OSU" else list(values.tolist())


def _named(codes: list[int], categories: list[Any]) -> list[Any]:
    return [None if code < 0 else categories[code] for code in codes]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
