"""One spelling for a cell or a name, whichever format it came in."""

import re
from collections.abc import Iterable, Sequence

from mklserve.column_names import fold

TARGET_NAMES = (
    "target",
    "label",
    "class",
    "labels",
    "classes",
    "species",
    "diagnosis",
    "outcome",
    "status",
)
_USUAL_NAMES = [f"x{position}" for position in range(1000)]  # Made once, not for every request.


def cell_text(value: object) -> str:
    """A value as a CSV file would hold it, so that every format spells a category the same way."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def is_blank(value: object) -> bool:
    return value is None or value == "" or value != value  # Only NaN differs from itself.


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


def tidy_names(names: Iterable[object]) -> tuple[list[str], tuple[str, ...]]:
    """Trim a header, name what is unnamed and number what repeats. Also gives what repeated."""
    seen: dict[str, int] = {}
    for position, raw in enumerate(names):
        name = base = " ".join(cell_text(raw).split()) or f"Unnamed: {position}"
        while name in seen:
            seen[base] += 1
            name = f"{base}.{seen[base]}"
        seen[name] = 0
    return list(seen), tuple(name for name, repeats in seen.items() if repeats)


def counts_rows(ids: Sequence[str | None]) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …"""
    start = int(ids[0] == "1")
    return all(name == str(number) for number, name in enumerate(ids, start))
