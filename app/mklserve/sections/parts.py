"""What a section consists of, and how its figures are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Interval = tuple[float, float]

NOT_KNOWN = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # In smaller print, such as an interval.
    bar: float | None = None  # The length of a bar beside it, from 0 to 1.
    is_badge: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.aside}".rstrip()


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]  # Each row's first cell names it.
    style: Literal["", "short", "cards"] = ""  # On a page: it scrolls; it folds on a phone.


@dataclass(frozen=True)
class Section:
    title: str
    answer: str = ""  # To the title's question, in a sentence or two.
    table: Table | None = None
    details: Sequence[str] = ()  # How to read it.
    chart: str = ""  # The name of the page's figure for it.


def label_text(label: object) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def joined(items: Sequence[str], most: int | None = None) -> str:
    """As in "a, b and c"."""
    if most is not None and len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def decimal(value: float | None, digits: int = 3) -> str:
    """With a real minus sign, and none before a zero."""
    if value is None:
        return NOT_KNOWN
    return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


def points(share: float) -> str:
    return decimal(100 * share, 1)


def percent(share: float | None) -> str:
    return NOT_KNOWN if share is None else f"{points(share)}%"


def in_points(value: float | None, interval: Interval | None) -> Cell:
    if value is None or interval is None:
        return Cell(NOT_KNOWN)
    return Cell(points(value), f"({points(interval[0])} to {points(interval[1])})")


def in_decimals(value: float | None, interval: Interval | None) -> Cell:
    aside = f"({decimal(interval[0])} to {decimal(interval[1])})" if interval else ""
    return Cell(decimal(value), aside)


def with_bar(text: str, value: float, largest: float) -> Cell:
    return Cell(text, bar=max(value, 0) / largest if largest > 0 else 0)
