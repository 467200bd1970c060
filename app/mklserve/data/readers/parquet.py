"""Apache Parquet."""

import pyarrow as pa

from mklserve.data.readers.source import Source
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
        # pandas stores an unnamed index under this name.
        index = [name for name in table.column_names if name.startswith("__index_level_")]
        return from_arrow(
            table if source.expected.has_ids else table.drop_columns(index), source.limits
        )
