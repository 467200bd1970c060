"""JSON rows of the wrong shape. With on_error set to skip, they must not fail the other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits
from mklserve.data.tables.inline import from_grams, from_records, from_rows
from mklserve.data.tables.table import Table

_NESTED = (list, tuple, dict)


def without_broken_rows(
    schema: Schema,
    rows: Sequence[Any],
    are_records: bool,
    columns: Sequence[str] | None,
    limits: Limits,
) -> Table:
    """Each broken row becomes an empty one, and the table says why."""
    broken: dict[int, str] = {}
    if are_records:
        lengths = _ListLengths(schema)
        table = from_records(
            [_record(lengths, n, row, broken) for n, row in enumerate(rows)], limits
        )
    else:
        width = len(schema.columns if columns is None else columns)
        table = from_rows(
            [_row(width, n, row, broken) for n, row in enumerate(rows)], columns, limits
        )
    return replace(table, broken=broken)


def without_broken_grams(schema: Schema, grams: Mapping[str, Any], limits: Limits) -> Table:
    """Each broken row becomes zeros. A kernel without any sound row is left as it is, to be
    refused as a whole."""
    broken: dict[int, str] = {}
    mended = dict(grams)
    for name in (name for name in grams if name in schema.grams):
        width, rows = schema.grams[name].size, grams[name]
        if not isinstance(rows, list | np.ndarray):
            continue
        are_sound = [_are_finite(row, width) for row in rows]
        if any(are_sound) and not all(are_sound):
            why = f"The row of kernel {name!r:.60} must hold {width} finite numbers."
            broken |= {number: why for number, sound in enumerate(are_sound) if not sound}
            pairs = zip(rows, are_sound, strict=True)
            mended[name] = np.array([row if sound else np.zeros(width) for row, sound in pairs])
    return replace(from_grams(mended, limits), broken=broken)


def _are_finite(row: Any, length: int) -> bool:
    row = row.tolist() if isinstance(row, np.ndarray) else row
    return _are_numbers(row, length) and bool(np.isfinite(np.array(row, dtype=float)).all())


def _row(width: int, number: int, row: Any, broken: dict[int, str]) -> Any:
    if not isinstance(row, list | tuple):
        broken[number] = "The row is not a list of cells."
    elif len(row) != width:
        broken[number] = f"The row has {len(row)} cells, and needs {width}."
    elif any(isinstance(cell, _NESTED) for cell in row):
        broken[number] = "A cell of the row holds a list or an object."
    return [None] * width if number in broken else row


class _ListLengths(dict[str, int | None]):
    """For each key of a record: 0 if it is one column, how many it stands for if it holds a list,
    and None if the model does not have it."""

    def __init__(self, schema: Schema) -> None:
        self.index = ColumnIndex(schema.names)
        self.ragged = {signal.name for signal in schema.signals if signal.is_ragged}

    def __missing__(self, key: str) -> int | None:
        length = next(n for n in count() if self.index.find(f"{key}_{n}") is None)
        self[key] = 0 if self.index.find(str(key)) is not None else length or None
        return self[key]


def _record(lengths: _ListLengths, number: int, record: Any, broken: dict[int, str]) -> Any:
    if not isinstance(record, Mapping):
        broken[number] = "The record is not an object of column names and values."
        return {}
    kept = {}
    for key, cell in record.items():
        length, is_nested = lengths[key], isinstance(cell, _NESTED)
        if length == 0 and is_nested:
            broken[number] = f"Column {key!r:.60} holds a list or an object."
        elif (
            length
            and cell is not None
            and not _are_numbers(cell, None if key in lengths.ragged else length)
        ):
            broken[number] = f"Column {key!r:.60} must hold a list of {length} numbers."
        kept[key] = None if is_nested and length is None else cell
    return dict.fromkeys(record) if number in broken else kept


def _are_numbers(cell: Any, length: int | None) -> bool:
    is_list = isinstance(cell, list) and length in (None, len(cell))
    return is_list and all(each is None or isinstance(each, int | float) for each in cell)
