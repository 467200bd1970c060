"""Data frames of any library, as Arrow tables."""

from typing import Any

import pyarrow as pa

from mklserve.errors import InvalidInputError


def frame_to_arrow(frame: Any) -> pa.Table:
    try:
        if not hasattr(frame, "iloc"):
            return pa.table(frame)
        columns = [_pandas_column(series) for _, series in frame.items()]
        return pa.table(columns, names=[str(name) for name in frame.columns])
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(f"The data frame cannot be read: {error}") from None


def has_ids(data: Any) -> bool:
    """Whether a pandas frame or series has an index that names its rows, and not just counts
    them."""
    if not hasattr(data, "iloc"):
        return False
    return bool(data.index.is_unique) and data.index.tolist() != list(range(len(data)))


def is_labelled_kernel(data: Any, is_square: bool) -> bool:
    """Whether both axes of a frame hold ids: the same ones, if it is to be trained on."""
    if not (hasattr(data, "columns") and has_ids(data) and data.columns.is_unique):
        return False
    if is_square:
        return {*map(str, data.index)} == {*map(str, data.columns)}
    return bool(data.columns.tolist() != list(range(data.shape[1])))


def _pandas_column(series: Any) -> pa.Array:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # Mixed types are read as a file's text would be.
        return pa.array(series.astype(str).where(series.notna(), None), from_pandas=True)
