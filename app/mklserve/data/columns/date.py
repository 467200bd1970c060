"""Dates and times, as days since 1970."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mklserve.data.columns.base import Reading, ScalarColumn, Survey
from mklserve.data.tables.dates import days_of, days_of_number, is_date
from mklserve.data.tables.table import Array
from mklserve.notices import notice


@dataclass(frozen=True, kw_only=True)
class DateColumn(ScalarColumn):
    kind: ClassVar[str] = "date"

    day_first: bool | None = None  # None if training had nothing to decide.

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        return all(map(is_date, survey.words(position)[0]))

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
        readings = np.array([*map(_days_in_any_form, words), (np.nan, np.nan)])[codes].T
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
                "which may have the day or the month first.",
                "date_order_unknown",
            )
        elif twofold.any() and only_other.any() and reading.read.day_first is None:
            reading.warnings.append(notice("date_orders_differ", column=self.name))
        return np.asarray(np.where(only_other, other, own))


def _evidence(survey: Survey, position: int) -> int:
    """How many more of the column's dates can be read with the day first than the month."""
    unread = np.isnan([*map(days_of, survey.words(position)[0]), (0, 0)]).sum(axis=0)
    return int(unread[1] - unread[0])


def _days_in_any_form(word: str) -> tuple[float, float]:
    """A number is a date only in a column that is known to hold dates."""
    return days_of(word) if math.isnan(days := days_of_number(word)) else (days, days)
