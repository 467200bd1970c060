"""Tables whose samples are the columns, as omics matrices usually are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mklserve.data.cells import Cells, is_number, spelt
from mklserve.data.limits import Limits
from mklserve.data.spelling import tidy_names
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.names import listing


def turned(table: Table, names_at: int, samples: Sequence[int], limits: Limits) -> Table:
    """A row for each of the columns `samples`; the column `names_at` names the new columns."""
    if table.origin.repeated_names:
        raise InvalidInputError(
            f"The ids {listing(table.origin.repeated_names)} are repeated in the header. Each "
            "sample needs an id of its own."
        )
    limits.check_shape(len(samples), table.n_rows)
    names, repeats = tidy_names(n or "" for n in spelt(table.column(names_at)).to_pylist())
    result = Table(
        names, len(samples), origin=replace(table.origin, named=True, repeated_names=repeats)
    )
    columns = [table.column(position) for position in samples]
    if all(map(is_number, columns)):
        return replace(result, block=np.ascontiguousarray(Cells(table).numbers(samples).point.T))
    cells = pa.concat_arrays([spelt(column).cast(pa.large_string()) for column in columns])
    cells = cells.take(np.arange(len(cells)).reshape(len(samples), -1).T.ravel())
    cells = cells.cast(pa.string()) if cells.nbytes < 2**31 else cells
    return replace(
        result, arrays=[cells.slice(i * len(samples), len(samples)) for i in range(len(names))]
    )


def transposed(table: Table, limits: Limits) -> Table:
    """The header becomes the ids, in a last column; the first column becomes the header."""
    if len(table.names) < 2 or not table.origin.named:
        raise InvalidInputError(
            "read.transpose needs the samples' ids in the header, and names in the first column."
        )
    result, corner = turned(table, 0, range(1, len(table.names)), limits), table.names[0]
    result = result.with_column("id" if corner.startswith("Unnamed") else corner, table.names[1:])
    return replace(
        result, id_position=len(result.names) - 1, file_rows=np.arange(result.n_rows) + 2
    )
