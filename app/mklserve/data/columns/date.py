"""Dates and times, as days since 1970."""

import datetime
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mklserve.data.columns.base import Reading, ScalarColumn, Survey
from mklserve.data.table import Array

_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_PLAIN = (
    *("%Y/%m/%d", "%Y-%m", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"),
)
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_SLASHED = re.compile(r"\d{1,2}[/-]\d{1,2}[/-]")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(frozen=True, kw_only=True)
class DateColumn(ScalarColumn):
    kind: ClassVar[str] = "date"
    stored: ClassVar[Mapping[str, str]] = {**ScalarColumn.stored, "day_first": "day_first"}

    day_first: bool | None = None  # None if training had nothing to decide.

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        read = _reader()
        return all(not all(map(math.isnan, read(word))) for word in survey.words(position)[0])

    @classmethod
    def learn_all(
        cls, survey: Survey, positions: Sequence[int], told: Collection[int]
    ) -> Mapping[int, Self]:
        """A column that does not show its order takes that of the table's other dates."""
        found, given = super().learn_all(survey, positions, told), survey.read.day_first
        evidence = {position: _evidence(survey, position) for position in found}
        leaning = {position: own or sum(evidence.values()) for position, own in evidence.items()}
        return {
            p: replace(column, day_first=leaning[p] > 0 if given is None and leaning[p] else given)
            for p, column in found.items()
        }

    def values(self, reading: Reading, source: int) -> Array:
        words, codes = reading.cells.categories(source)
        day_first = self.day_first if reading.read.day_first is None else reading.read.day_first
        readings = np.array([*map(_reader(), words), (np.nan, np.nan)])[codes].T
        own, other = readings if day_first else readings[::-1]
        reading.refuse_texts(
            np.flatnonzero(np.isnan(own) & np.isnan(other) & (codes >= 0)),
            self.name,
            source,
            "but the column must hold dates, such as 2024-01-31.",
        )
        twofold, only_other = np.abs(own - other) > 0, np.isnan(own) & ~np.isnan(other)
        if day_first is None:
            reading.refuse_texts(
                np.flatnonzero(twofold),
                self.name,
                source,
                "which may have the day or the month first. Set read.day_first to true or false.",
            )
        elif twofold.any() and only_other.any():
            reading.warnings.append(
                f"Column {self.name!r} has dates in both orders. Where either would do, the "
                f"{'day' if day_first else 'month'} was taken to come first; read.day_first sets "
                "that."
            )
        return np.asarray(np.where(only_other, other, own))


def _evidence(survey: Survey, position: int) -> int:
    """How many more of the column's dates can be read with the day first than the month."""
    unread = np.isnan([*map(_reader(), survey.words(position)[0]), (0, 0)]).sum(axis=0)
    return int(unread[1] - unread[0])


def _reader() -> Callable[[str], tuple[float, float]]:
    """From a text to its days with the day first, and with the month first; NaN if it has none."""
    plain, day_first, month_first = map(_parser, (_PLAIN, _DAY_FIRST, _MONTH_FIRST))

    def read(word: str) -> tuple[float, float]:
        if not (5 < len(word) < 40 and any(map(str.isdigit, word))):
            return math.nan, math.nan
        if word[4] == "-":  # Python would also take a plain number such as 20240105.
            with suppress(ValueError, OverflowError):
                return (_days(datetime.datetime.fromisoformat(word)),) * 2
        if _SLASHED.match(word):
            return day_first(word), month_first(word)
        return (plain(word),) * 2

    return read


def _parser(dates: tuple[str, ...]) -> Callable[[str], float]:
    formats = [date + time for date in dates for time in _TIMES]

    def parse(word: str) -> float:
        for position, candidate in enumerate(formats):
            with suppress(ValueError):
                moment = datetime.datetime.strptime(word, candidate)
                formats.insert(0, formats.pop(position))  # The next cell is likely to match it too.
                return _days(moment)
        return math.nan

    return parse


def _days(moment: datetime.datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds() / 86400
