"""Tables whose samples are the columns, as omics matrices usually are."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow as pa

from mklserve.column_names import fold
from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells, is_number, spelt
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing

_SYMBOL = re.compile(r"hugo symbol|(gene ?)?symbol|gene ?name")
_ABOUT_FEATURES = re.compile(
    rf"{_SYMBOL.pattern}|entrez( ?gene)?( ?id)?|(gene|locus|ensembl( gene)?|transcript) ?id(\(s\))?"
    r"|name|description|cytoband|chr(omosome)?|start|end|strand|length|(gene )?(bio)?type"
)


def first_sample(table: Table) -> int:
    """The columns before it name and describe the features."""
    described = (_ABOUT_FEATURES.fullmatch(fold(name)) for name in table.names[1:-1])
    return 1 + sum(1 for _ in takewhile(bool, described))


def feature_names(table: Table) -> list[str]:
    """A gene's symbol if the file has one, or else whichever other name it has."""
    columns = sorted(
        range(first_sample(table)), key=lambda p: not _SYMBOL.fullmatch(fold(table.names[p]))
    )
    names = zip(*(spelt(table.column(position)).to_pylist() for position in columns), strict=True)
    return [
        next((n for n in own if n and n.strip() not in ("", "NA")), own[0] or "") for own in names
    ]


def turned(table: Table, names: Sequence[str], first: int, limits: Limits) -> Table:
    """A row for each column from `first` on. `names` are those of the new columns."""
    samples = range(first, len(table.names))
    if table.origin.repeated_names:
        raise InvalidInputError(
            f"The ids {listing(table.origin.repeated_names)} are repeated in the header. Each "
            "sample needs an id of its own."
        )
    limits.check_shape(len(samples), table.n_rows)
    names, repeats = tidy_names(names)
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
    first = first_sample(table)
    corner = "id" if first > 1 or table.names[0].startswith("Unnamed") else table.names[0]
    result = turned(table, feature_names(table), first, limits).with_ids(
        corner, table.names[first:]
    )
    return replace(result, file_rows=np.arange(result.n_rows) + first + 1)
