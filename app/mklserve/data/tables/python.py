"""Tables from whatever a Python program hands over: frames, arrays, records, views or kernels."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.tables.annotated import annotated_file, is_annotated
from mklserve.data.tables.frames import has_ids, is_labelled_kernel
from mklserve.data.tables.inline import from_frame, from_records, from_rows
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError

ID_COLUMN = "sample id"
Form = Literal["file", "table", "record", "views", "kernels"]


def table_of(data: Any) -> Table:
    if hasattr(data, "columns"):
        return from_frame(data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return from_records(data, Limits())
    if not isinstance(data, list | tuple) and not hasattr(data, "shape"):
        raise InvalidInputError(f"A {type(data).__name__} cannot be read as a table.")
    return from_rows(data, None, Limits())


def form_of(data: Any, kernels: Collection[str] = (), to_train: bool = False) -> Form:
    """Which form `data` has. `kernels` names the matrices that are known to be precomputed
    kernels; those with ids on both axes are joined as views are."""
    if isinstance(data, str | os.PathLike) or is_annotated(data):
        return "file"
    if not (matrices := matrices_of(data)):
        return "record" if isinstance(data, Mapping) else "table"
    given = (matrix for name, matrix in matrices.items() if name in kernels)
    return "views" if all(is_labelled_kernel(matrix, to_train) for matrix in given) else "kernels"


def file_of(data: Any) -> IO[bytes]:
    return annotated_file(data) if is_annotated(data) else Path(data).open("rb")


def matrices_of(data: Any) -> dict[str, Any]:
    """Those of a dict or a list of whole tables, by name; none of one record or a list of rows."""
    if not isinstance(data, Mapping | list | tuple) or sparse.issparse(data) or not data:
        return {}
    first = next(iter(data.values())) if isinstance(data, Mapping) else data[0]
    row = first[0] if isinstance(first, list | tuple) and first else None
    if not (
        isinstance(row, list | tuple | Mapping | np.ndarray)
        or len(getattr(first, "shape", ())) == 2
    ):
        return {}
    if isinstance(data, Mapping):
        return {str(name): matrix for name, matrix in data.items()}
    return {f"view{number}": matrix for number, matrix in enumerate(data)}


def view_tables(data: Any, y: Any = None) -> tuple[dict[str, Table], list[Any]]:
    """Each view with a column of ids, and the ids that the labels `y` go with. Frames that all have
    an index of ids are matched by it; anything else by position."""
    views, labelled = matrices_of(data), None
    tables = {name: table_of(view) for name, view in views.items()}
    if all(map(has_ids, views.values())):
        ids = [view.index.tolist() for view in views.values()]
        labelled = y.index.tolist() if has_ids(y) and {*y.index} & {*ids[0]} else None
    elif len(lengths := {table.n_rows for table in tables.values()}) == 1:
        ids = [list(range(1, lengths.pop() + 1))] * len(tables)
    else:
        counts = ", ".join(f"{name!r} has {table.n_rows}" for name, table in tables.items())
        raise InvalidInputError(
            f"The views differ in their number of rows: {counts}. Give each a row for every "
            "sample, with NaN where it lacks the view; or give data frames whose index has the "
            "samples' ids."
        )
    pairs = zip(tables.items(), ids, strict=True)
    return {name: table.with_ids(ID_COLUMN, own) for (name, table), own in pairs}, labelled or ids[
        0
    ]


def id_table(ids: list[Any]) -> Table:
    return Table([], len(ids)).with_ids(ID_COLUMN, ids)


def cells_of(values: Any) -> list[Any]:
    """One value for each row, from a series, an array or a list."""
    if hasattr(values, "isna"):
        values = values.astype(object).where(values.notna(), None)
    array = np.asarray(values, dtype=object)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InvalidInputError(
            f"One value for each row is needed, but the shape is {array.shape}."
        )
    return [v.item() if isinstance(v, np.generic) else v for v in array.ravel()]
