"""Precomputed kernels: one row for each sample, and one column for each training sample."""

import numpy as np

from mklserve.data.columns.schema import GramColumns, Schema
from mklserve.data.study.ids import ids_of
from mklserve.data.tables.pairing import Names, pair
from mklserve.data.tables.table import Array, Gram, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing


def describe_grams(table: Table, rows: Array) -> dict[str, GramColumns]:
    """A labelled kernel is put in the order of the table's rows, and needs only those that
    train."""
    described = {}
    for name, gram in table.grams.items():
        if gram.ids is None:
            if (shape := gram.values.shape)[0] != shape[1]:
                raise InvalidInputError(
                    f"Kernel {name!r} is {shape[0]} x {shape[1]}, which is not a kernel: a "
                    "precomputed kernel is square, with a row and a column for each training "
                    "sample. Send a feature table as X."
                )
            described[name] = GramColumns(gram.values.shape[1])
            continue
        assert table.id_position is not None
        needed = np.isin(np.arange(table.n_rows), rows) & table.view_files[name].has
        ids = [
            i if use else None
            for i, use in zip(ids_of(table, table.id_position), needed, strict=True)
        ]
        described[name] = GramColumns(table.n_rows, ids)
    return described


def gram_features(
    schema: Schema, table: Table, allow_absent: bool
) -> tuple[list[Array], dict[str, Array]]:
    """The kernels in the order of training, and which rows each has."""
    if table.grams and not schema.grams:
        raise InvalidInputError("This model was trained on columns; send X, records or a table.")
    grams = table.grams
    if not table.origin.named and len(grams) == len(schema.grams):
        grams = dict(zip(schema.grams, grams.values(), strict=True))
    lacking = [name for name in schema.grams if name not in grams]
    may_lack = (allow_absent or table.view_files) and schema.views and (grams or schema.used)
    if lacking and not may_lack:
        raise InvalidInputError(
            f"This model was trained on precomputed kernels, and gram lacks {listing(lacking)}."
        )
    blocks, has = [], {}
    for name, columns in schema.grams.items():
        given = name in grams
        blocks.append(
            _aligned(name, grams[name], columns)
            if given
            else np.broadcast_to(0.0, (table.n_rows, columns.size))
        )
        file = table.view_files.get(name)
        has[name] = file.has if file else np.full(table.n_rows, given)
    return blocks, has


def _aligned(name: str, gram: Gram, columns: GramColumns) -> Array:
    n_rows, width = gram.values.shape
    if gram.ids is not None and columns.ids is not None:
        found = pair(Names(columns.ids), Names(gram.ids)).at
        if any(needed and at < 0 for needed, at in zip(columns.ids, found, strict=True)):
            # Even the number of ids that are lacking would let a caller test guesses at them.
            raise InvalidInputError(
                f"Kernel {name!r} needs a column for each training sample, under that sample's id, "
                f"and lacks some. It has {listing(gram.ids)}."
            )
        return np.where(found >= 0, gram.values[:, found], 0)
    if width != columns.size:
        raise InvalidInputError(
            f"Kernel {name!r} has the shape {n_rows} x {width}, but {n_rows} x {columns.size} is "
            "expected: one row for each new sample and one column for each training sample."
        )
    return gram.values
