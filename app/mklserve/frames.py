"""Data frames of any library, as Arrow tables."""

from typing import Any

import pyarrow as pa

from mklserve.errors import InvalidInputError


def frame_to_arrow(frame: Any) -> pa.Table:
    try:
        if not hasattr(frame, "iloc"):
            return pa.table(frame)
        columns = [_pandas_column(frame.iloc[:, position]) for position in range(frame.shape[1])]
        return pa.table(columns, names=[str(name) for name in frame.columns])
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(f"The data frame cannot be read: {error}") from None


def _pandas_column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # Mixed types are read as a file's text would be.
        return pa.array(series.astype(str).where(series.notna(), None), from_pandas=True)
