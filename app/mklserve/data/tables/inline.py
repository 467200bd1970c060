"""Tables from what is already in memory: JSON values, arrays and data frames."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.tables.cells import is_number
from mklserve.data.tables.frames import frame_to_arrow
from mklserve.data.tables.spelling import numbered_names, tidy_names
from mklserve.data.tables.table import Array, Gram, Origin, Table, array_of
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice

_CELLS_AT_ONCE = 20_000  # Converting holds the GIL, and other requests need their turn.


def from_rows(rows: Any, columns: Sequence[object] | None, limits: Limits) -> Table:
    """`rows` is a list of lists, a sparse matrix, or an array, which may be of rows x sensors x
    times."""
    if getattr(rows, "ndim", 2) == 3 and columns is None:
        sensors, times = (range(1, size + 1) for size in rows.shape[1:])
        columns = [f"s{sensor}_{time}" for sensor in sensors for time in times]
        rows = rows.reshape(len(rows), len(columns))
    if isinstance(rows, list | tuple):
        _check_rectangular(rows, "X")
        shape = (len(rows), len(rows[0]))
    else:
        shape = rows.shape
    if len(shape) != 2 or 0 in shape:
        raise InvalidInputError(f"X must be a table of rows and columns, but its shape is {shape}.")
    limits.check_shape(shape[0], shape[1], rows.nnz if sparse.issparse(rows) else None)
    if columns is not None and len(columns) != shape[1]:
        raise InvalidInputError(f"columns has {len(columns)} names but X has {shape[1]} columns.")

    names, repeats = (numbered_names(shape[1]), ()) if columns is None else tidy_names(columns)
    origin = Origin(named=columns is not None, repeated_names=repeats)
    if (block := _numeric_block(rows)) is not None:
        return Table(names, shape[0], block, origin=origin)
    cells = rows.tolist() if isinstance(rows, np.ndarray) else rows
    return _of_columns(names, list(zip(*cells, strict=True)), origin)


def _of_columns(names: Sequence[str], columns: Sequence[Sequence[Any]], origin: Origin) -> Table:
    built = [array_of(name, values) for name, values in zip(names, columns, strict=True)]
    return Table(
        names,
        len(columns[0]),
        arrays=[array for array, _ in built],
        originals={p: columns[p] for p, (_, is_mixed) in enumerate(built) if is_mixed},
        origin=origin,
    )


def from_records(records: Sequence[Any], limits: Limits) -> Table:
    """A key that a record lacks is a missing value."""
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise InvalidInputError(f"Record {number} is not an object of column names and values.")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    limits.check_shape(len(records), len(keys))
    table = from_columns({key: [record.get(key) for record in records] for key in keys}, limits)
    if any(len(record) < len(keys) for record in records):
        patchy = [key for key in keys if not all(key in record for record in records)]
        return table.noting(notice("records_lack_keys", columns=[*map(str, patchy)]))
    return table


def from_columns(columns: Mapping[Any, Sequence[Any]], limits: Limits) -> Table:
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise InvalidInputError(f"The columns have different lengths: {listing(sorted(lengths))}.")
    if not any(lengths):
        raise InvalidInputError("The data has no rows.")
    limits.check_shape(lengths.pop(), len(columns))
    names, repeats = tidy_names(columns)
    origin, lists = Origin(repeated_names=repeats), {}
    for position, values in enumerate(columns.values()):
        if isinstance(next((value for value in values if value is not None), None), list):
            with suppress(pa.ArrowException, OverflowError):
                lists[position] = _spread(pa.array(values, pa.list_(pa.float64())), limits)
    cells = [[None] * len(c) if lists.get(p) else c for p, c in enumerate(columns.values())]
    return _with_lists(_of_columns(names, cells, origin), lists, limits)


def from_arrow(source: pa.Table, limits: Limits, categorical: Collection[str] = ()) -> Table:
    """`categorical` names columns of categories, beside those whose type says so."""
    (names, repeats), arrays, lists, unreadable = tidy_names(source.column_names), [], {}, {}
    declared = {}
    for position, (name, chunked) in enumerate(
        zip(source.column_names, source.columns, strict=True)
    ):
        column = _plain_column(chunked.combine_chunks())
        if is_number(column) and (pa.types.is_dictionary(chunked.type) or name in categorical):
            declared[position] = "categorical"
        if pa.types.is_nested(column.type) or "binary" in str(column.type):
            lists[position] = _spread(column, limits)
            if not lists[position]:
                unreadable[position] = (
                    f"Column {listing([names[position]])} holds {column.type}; a cell must be a "
                    "number, text, a boolean, a date, or a list of numbers. To leave the column "
                    "out, list it in drop."
                )
            column = pa.nulls(len(column))
        arrays.append(column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column)
    origin = Origin(repeated_names=repeats)
    table = Table(names, source.num_rows, arrays=arrays, unreadable=unreadable, origin=origin)
    return _with_lists(replace(table, declared=declared), lists, limits)


def _plain_column(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    return column.storage if isinstance(column.type, pa.BaseExtensionType) else column


class _Places(list[pa.Array]):
    is_ragged = False  # Whether the lists differ in length.


def _spread(column: pa.Array, limits: Limits) -> _Places:
    """A column for each place in lists of numbers, such as embeddings or series."""
    inner = getattr(column.type, "value_type", pa.string())
    if not (pa.types.is_floating(inner) or pa.types.is_integer(inner)):
        return _Places()
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if (longest := int(lengths.max(initial=0))) < 2:
        return _Places()
    limits.check_shape(len(column), longest)
    matrix = np.full((len(column), longest), np.nan, order="F")
    matrix[np.arange(longest) < lengths[:, None]] = column.flatten().to_numpy(zero_copy_only=False)
    places = _Places(pa.array(values, from_pandas=True) for values in matrix.T)
    places.is_ragged = pc.min(pc.list_value_length(column)).as_py() < longest
    return places


def _with_lists(table: Table, lists: Mapping[int, _Places], limits: Limits) -> Table:
    """Each spread column is a view, in the place of its lists."""
    if not any(lists.values()):
        return table
    names: list[str] = []
    arrays, views, moved = [], {}, {}
    for position, name in enumerate(table.names):
        moved[position], parts = len(names), lists.get(position)
        if parts:
            views[name] = range(len(names), len(names) + len(parts))
        names += [f"{name}_{place}" for place in range(len(parts))] if parts else [name]
        arrays += parts or [table.arrays[position]]
    limits.check_shape(table.n_rows, len(names))
    return replace(
        table,
        names=tidy_names(names)[0],
        arrays=arrays,
        views=views,
        ragged=[table.names[p] for p, parts in lists.items() if parts.is_ragged],
        originals={moved[p]: cells for p, cells in table.originals.items()},
        declared={moved[p]: kind for p, kind in table.declared.items()},
        unreadable={moved[p]: why for p, why in table.unreadable.items()},
    )


def from_frame(frame: Any) -> Table:
    """A data frame of any library. One of floats alone stays a block."""
    if 0 in frame.shape:
        raise InvalidInputError(f"The data frame has no cells: its shape is {frame.shape}.")
    if hasattr(frame, "iloc") and (frame.dtypes == np.float64).all():
        return from_rows(frame.to_numpy(), [str(name) for name in frame.columns], Limits())
    return from_arrow(frame_to_arrow(frame), Limits())


def from_grams(grams: Mapping[str, Any], limits: Limits, named: bool = True) -> Table:
    """Precomputed kernels: name to a matrix with one row a sample."""
    if not grams:
        raise InvalidInputError("gram holds no kernel; give at least one name and its matrix.")
    matrices: dict[str, Array] = {}
    for name, rows in grams.items():
        field = f"Kernel {listing([name])}"
        if isinstance(rows, list):
            _check_rectangular(rows, field)
        matrix = _numeric_block(rows if isinstance(rows, list) else np.asarray(rows))
        if matrix is None or matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise InvalidInputError(
                f"{field} must be a matrix of finite numbers, with none missing."
            )
        limits.check_shape(len(matrix), matrix.shape[1], matrix.size * len(grams))
        matrices[name] = matrix
    heights = {name: len(matrix) for name, matrix in matrices.items()}
    if len(set(heights.values())) > 1:
        raise InvalidInputError(f"The kernels differ in their number of rows: {heights}.")
    kernels = {name: Gram(matrix) for name, matrix in matrices.items()}
    return Table([], max(heights.values()), grams=kernels, origin=Origin(named=named))


def _check_rectangular(rows: Sequence[Any], field: str) -> None:
    if not rows:
        raise InvalidInputError(f"{field} has no rows.")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple):
            raise InvalidInputError(f"{field} must be a list of rows, but row {number} is no list.")
        if len(row) != len(rows[0]):
            raise InvalidInputError(
                f"{field} is ragged: row {number} has {len(row)} values but row 1 has "
                f"{len(rows[0])}."
            )


def _numeric_block(rows: Any) -> Any:
    """A float64 matrix, or None unless every cell is a number or missing."""
    if sparse.issparse(rows):
        return sparse.csr_array(rows, dtype=np.float64)
    if isinstance(rows, np.ndarray):
        return rows.astype(np.float64, copy=False) if rows.dtype.kind in "biuf" else None
    matrix, step = np.empty((len(rows), len(rows[0]))), 1 + _CELLS_AT_ONCE // (1 + len(rows[0]))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        if not set(map(type, chain.from_iterable(some))) <= {float, int, type(None)}:
            return None
        try:
            matrix[start : start + step] = some
        except OverflowError:
            return None
    return matrix
