"""The ids of samples, and finding one file's among another's."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mklserve.data.cells import Cells, is_number
from mklserve.data.spelling import loose_key
from mklserve.data.table import Array, Table


def ids_of(table: Table, position: int) -> list[str | None]:
    """As text. NA is an id like any other."""
    ids: list[str | None] = Cells(table, missing=()).texts(position).to_pylist()
    return ids


def sample_ids(table: Table, position: int | None, rows: Array) -> Sequence[Any] | Array:
    """Numbers stay numbers where the format has types. Without ids, the rows' own numbers serve."""
    if position is None:
        return rows + 1 if table.file_rows is None else table.file_rows[rows]
    is_typed = not table.origin.textual and is_number(table.column(position))
    ids = table.values(position) if is_typed else ids_of(table, position)
    return [_whole(ids[row]) for row in rows.tolist()]


def _whole(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        else value
    )


def repeated(ids: Iterable[str | None]) -> list[str]:
    return [name for name, count in Counter(ids).items() if name is not None and count > 1]


class IdIndex:
    def __init__(self, ids: Sequence[str | None]) -> None:
        self._exact = {name: position for position, name in enumerate(ids) if name is not None}

    @cached_property
    def _loose(self) -> dict[str, int]:
        keys = {name: _key(name) for name in self._exact}
        alike = Counter(keys.values())
        return {key: self._exact[name] for name, key in keys.items() if alike[key] == 1}

    def find(self, ids: Sequence[str | None]) -> Array:
        """Each id's position, or -1. One that is spelt a little otherwise matches, unless another
        has that position."""
        found = np.array([self._exact.get(name or "", -1) for name in ids], dtype=np.int64)
        taken = set(found.tolist())
        if len(taken - {-1}) < len(self._exact):
            for i in np.flatnonzero(found < 0).tolist():
                at = self._loose.get(_key(name), -1) if (name := ids[i]) else -1
                found[i] = -1 if at in taken else at
                taken.add(at)
        return found


def _key(name: str) -> str:
    """R turns the dashes in a header into dots."""
    return re.sub(r"(?<=\w)[-.](?=\w)", "-", loose_key(name))
