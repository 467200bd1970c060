"""The geometry of a chart. The template draws it as SVG, in colours that follow the page's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mklserve.learn.arrays import Array

N_COLOURS, N_SHAPES = 8, 3

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 408, 10, 256  # Within a view box of 420 x 300.


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    form: str = "g"  # Of the ticks' labels; empty for none.
    is_log: bool = False

    @classmethod
    def around(cls, title: str, values: ArrayLike, form: str = "g", is_log: bool = False) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        if is_log:
            low, high = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
            return cls(title, 10.0**low, 10.0**high, form, True)
        margin = (high - low) / 25 or 1
        return cls(title, low - margin, high + margin, form)

    def shares(self, values: ArrayLike) -> Array:
        scale = np.log if self.is_log else np.asarray
        return np.asarray((scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low)))

    def ticks(self) -> Array:
        if not self.form:
            return np.zeros(0)
        if self.is_log:
            low, high = round(math.log10(self.low)), round(math.log10(self.high))
            return 10.0 ** np.arange(high, low - 1, -max(1, (high - low) // 4))
        rough = max((self.high - self.low) / 6, self.form == ".0f")
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        steps = np.arange(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return np.asarray(steps * step)


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "both", "bars", "guide", "interval"] = "line"
    number: int = 0  # Picks its colour and its shape.
    hints: Sequence[str] = ()  # One for each point.


@dataclass(frozen=True)
class Chart:
    description: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    table: Sequence[Sequence[object]] = ()  # With its header, where the points alone would not do.
    caveat: str = ""

    left, right, top, bottom = _LEFT, _RIGHT, _TOP, _BOTTOM

    @property
    def legend(self) -> list[Series]:
        named = [each for each in self.series if each.name and each.style != "interval"]
        return named if len(named) <= N_COLOURS * N_SHAPES else []

    @property
    def file_name(self) -> str:
        return "-".join(self.description.partition(",")[0].lower().split())

    def rows(self) -> Sequence[Sequence[object]]:
        points = (
            [series.name, *point]
            for series in self.series
            if series.style != "guide"
            for point in np.c_[series.x, series.y].astype(float).tolist()
        )
        return self.table or [["series", self.x.title, self.y.title], *points]

    def _across(self, values: ArrayLike) -> list[float]:
        return list((_LEFT + (_RIGHT - _LEFT) * self.x.shares(values)).round(1).tolist())

    def _down(self, values: ArrayLike) -> list[float]:
        return list((_BOTTOM - (_BOTTOM - _TOP) * self.y.shares(values)).round(1).tolist())

    def points(self, series: Series) -> list[tuple[float, float]]:
        return list(zip(self._across(series.x), self._down(series.y), strict=True))

    def ticks(self, side: Literal["x", "y"]) -> Iterator[tuple[float, str]]:
        axis, place = (self.x, self._across) if side == "x" else (self.y, self._down)
        for at, value in zip(place(axis.ticks()), axis.ticks(), strict=True):
            yield at, format(value, axis.form).replace("-", "−")
