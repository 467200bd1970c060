"""The one form that every reader produces."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from mklserve.errors import InvalidInputError
from mklserve.names import fold, listing
from mklserve.options import ReadOptions

Array = npt.NDArray[Any]


@dataclass
class Table:
    """Columns that arrived as one numeric matrix stay in `block`; the rest follow in `arrays`."""

    names: list[str]
    n_rows: int
    block: Any = None  # A float64 array or a SciPy CSR array.
    arrays: list[pa.Array] = field(default_factory=list)
    grams: dict[str, Array] = field(default_factory=dict)
    named: bool = True  # False if the names are made up, so that position is what counts.
    target: int | None = None  # The label column, in formats that mark it.
    textual: bool = False  # Whether numbers and booleans can only be written as text.
    open_ended: bool = False  # LIBSVM: columns that are never mentioned are zero.
    exact: dict[int, list[Any]] = field(default_factory=dict)  # Columns of mixed JSON types.
    declared: dict[int, str] = field(default_factory=dict)  # Types that the file states.
    options: ReadOptions = field(default_factory=ReadOptions)  # As given or detected.
    warnings: list[str] = field(default_factory=list)

    @property
    def block_width(self) -> int:
        return 0 if self.block is None else int(self.block.shape[1])

    def column(self, position: int) -> pa.Array:
        if position >= self.block_width:
            return self.arrays[position - self.block_width]
        values = self.block[:, [position]]
        return pa.array(
            values.ravel() if isinstance(values, np.ndarray) else values.toarray()[:, 0]
        )

    def append(self, name: str, values: Sequence[Any]) -> None:
        """Add a column of Python values. Mixed types become text, with the originals kept."""
        kinds = set(map(type, values)) - {type(None)}
        for kind in kinds:
            if not issubclass(kind, _CELL_TYPES):
                row = next(i for i, value in enumerate(values) if type(value) is kind)
                raise InvalidInputError(
                    f"Row {row + 1} of column {listing([name])} holds a {kind.__name__}; "
                    "a cell must be a number, text, a boolean or null. Flatten it into columns."
                )
        try:
            array = pa.array(values, from_pandas=True) if len(kinds) <= 1 else None
        except (OverflowError, pa.ArrowException, UnicodeError):
            array = None
        if array is None:
            self.exact[len(self.names)] = list(values)
            array = _numbers_or_text(values, kinds)
        self.names.append(name)
        self.arrays.append(array)

    def append_labels(self, labels: Sequence[Any], source: str, name: str = "y") -> None:
        if len(labels) != self.n_rows:
            raise InvalidInputError(
                f"{source} has {self.n_rows} rows but y has {len(labels)} labels; they must match."
            )
        self.target = len(self.names)
        self.append(unique_names([*self.names, name])[-1], labels)


_USUAL_NAMES = [f"x{position}" for position in range(1000)]  # Made once, not for every request.
_CELL_TYPES = (str, int, float, datetime.date, datetime.time, datetime.timedelta)


def _numbers_or_text(values: Sequence[Any], kinds: set[type]) -> pa.Array:
    if kinds == {int, float} and all(abs(value or 0) < 1e300 for value in values):
        return pa.array(np.array(values, dtype=np.float64))
    texts = (None if value is None else cell_text(value) for value in values)
    return pa.array(
        [text and text.encode(errors="replace").decode() for text in texts], pa.string()
    )


def cell_text(value: object) -> str:
    """A value as a CSV file would hold it, so that every format spells a category the same way."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def loose_key(text: str) -> str:
    """The same for spellings that differ only in case, spaces, Unicode form, or as 1 and 1.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", fold(text)).rstrip(".")


def lookalikes(values: Iterable[object]) -> list[object]:
    """The values that differ from another only in their spelling."""
    groups: dict[str, list[object]] = {}
    for value in values:
        groups.setdefault(loose_key(cell_text(value)), []).append(value)
    return [value for group in groups.values() if len(group) > 1 for value in group]


def numbered_names(count: int) -> list[str]:
    return _USUAL_NAMES[:count] + [f"x{position}" for position in range(len(_USUAL_NAMES), count)]


def unique_names(names: Iterable[object], warnings: list[str] | None = None) -> list[str]:
    """Tidy a header: trim it, name what is unnamed, and number what repeats."""
    seen: dict[str, int] = {}
    repeated = []
    for position, raw in enumerate(names):
        name = base = " ".join(cell_text(raw).split()) or f"Unnamed: {position}"
        while name in seen:
            seen[base] += 1
            name = f"{base}.{seen[base]}"
        if name != base:
            repeated.append(name)
        seen[name] = 0
    if repeated and warnings is not None:
        warnings.append(f"Repeated column names were numbered: {listing(repeated)}.")
    return list(seen)
