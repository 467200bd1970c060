"""Whether new rows were measured as training's were: not logged instead, and as deeply."""

from collections.abc import Collection

import numpy as np

from mklserve.data.columns.measurements import FEWEST_COLUMNS, LEAST_DEPTH, peak_of, row_totals
from mklserve.data.columns.schema import Schema
from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.notices import Notice, notice

_CHECKED_ROWS = 50
_STRAY_NEGATIVES = 0.05  # Of the cells, as codes or a subtracted background make them.


def scale_warnings(
    schema: Schema, scalars: Matrix, places: Array | None = None, skipped: Collection[str] = ()
) -> tuple[list[Notice], dict[str, Array]]:
    """Of logarithms that were sent in place of measurements, or the reverse. Also gives each row's
    total, for the views of reads. `places` says where each scalar column is in `scalars`."""
    found, totals = [], {}
    for block in schema.measured:
        is_told = block.kind != "plain"
        if block.name in skipped or (not is_told and len(block.columns) < FEWEST_COLUMNS):
            continue
        if schema.panel is not None and block.kind != "counts":
            continue  # Its other columns were not read.
        columns = schema.features_of[block.name]
        columns = columns if places is None else places[columns]
        values = dense(scalars[:_CHECKED_ROWS][:, columns])
        has_negative = np.sum(values < 0) > is_told * _STRAY_NEGATIVES * values.size
        if not (is_told if has_negative else (values > 0).any()):
            continue
        peak = peak_of(values)
        if is_told and (has_negative or (block.peak > 4 and peak**2 < block.peak)):
            found.append(notice("looks_logged", view=block.name, kind=block.kind))
        elif not is_told and peak > block.peak * max(block.peak, 4):
            found.append(notice("looks_unlogged", view=block.name))
        elif block.kind == "counts" and block.total >= LEAST_DEPTH and not np.any(values % 1 > 0):
            totals[block.name] = row_totals(scalars, np.unique(columns))
    return found, totals
