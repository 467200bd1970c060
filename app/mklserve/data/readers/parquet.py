"""Apache Parquet."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from mklserve.data.readers.source import Source
from mklserve.data.tables.cells import is_text
from mklserve.data.tables.inline import from_arrow
from mklserve.data.tables.table import Table

IS_TEXT = False


def recognises(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15")


def read(source: Source) -> Table:
    import pyarrow.parquet

    with source.blaming_damage("parquet") as file:
        stored = pyarrow.parquet.ParquetFile(file)
        source.limits.check_shape(stored.metadata.num_rows, stored.metadata.num_columns)
        batches, size = [], 0
        for batch in stored.iter_batches(batch_size=4096, use_threads=False):
            size += batch.nbytes
            source.limits.check_unpacked(size)
            batches.append(batch)
        table = pa.Table.from_batches(batches, stored.schema_arrow)
        table.validate(full=True)
        described = table.schema.pandas_metadata or {}
        table, listed = _with_range_index(table, described.get("index_columns", ()))
        index = [name for name in listed if name in table.column_names]
        unnamed = [name for name in table.column_names if name.startswith("__index_level_")]
        table = table if source.expected.has_ids else table.drop_columns(unnamed)
        found = from_arrow(table, source.limits, _categorical(stored, described))
    named = [
        found.names.index(name) for name in index if name in found.names and name not in unnamed
    ]
    ids = [p for p in named if len(named) == 1 and _names_rows(found.column(p))]
    return replace(found, annotations=named, id_position=next(iter(ids), None))


def _with_range_index(table: pa.Table, index: Sequence[Any]) -> tuple[pa.Table, Sequence[Any]]:
    """pandas keeps consecutive ids only as a range. Unnamed and from 0, they merely count rows."""
    if not index or not isinstance(span := index[0], dict):
        return table, index
    ids, name = range(span["start"], span["stop"], span["step"]), span["name"]
    if len(ids) != table.num_rows or name in table.column_names or not (name or ids.start):
        return table, ()
    name = str(name or "__index_level_0__")
    return table.append_column(name, pa.array(ids)), [name]


def _names_rows(column: pa.Array) -> bool:
    return (is_text(column) or pa.types.is_integer(column.type)) and len(column.unique()) == len(
        column
    )


def _categorical(stored: Any, described: dict[str, Any]) -> set[str]:
    """Arrow restores only categories of text, but its writer and pandas record the others too."""
    found = {c["name"] for c in described.get("columns", ()) if c["pandas_type"] == "categorical"}
    if written := (stored.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        found |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    return found
