"""The target column: which one it is, and its classes, exactly as they were given."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from mklserve.data.cells import Cells
from mklserve.data.limits import Limits, enforce
from mklserve.data.table import Array, cell_text
from mklserve.errors import InvalidInputError
from mklserve.names import ColumnIndex, fold, listing

Label = bool | int | float | str

TARGET_NAMES = ("target", "label", "class", "labels", "classes", "species", "diagnosis", "outcome")
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Labels:
    classes: list[Label]
    codes: Array  # Each row's position in `classes`, or -1 if it has no label.

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.classes))

    def why_not_classes(self) -> str | None:
        distinct, rows = len(self.classes), int(self.counts.sum())
        numbers = [_as_number(label) for label in self.classes]
        numeric = None not in numbers
        fractional = numeric and any(number and not number.is_integer() for number in numbers)
        scattered = distinct > _FEW_CLASSES and np.median(self.counts) <= 2
        if (fractional and (distinct > _FEW_CLASSES or distinct > max(2, rows / 2))) or (
            numeric and scattered
        ):
            return f"is continuous: {distinct} different numbers in {rows} rows"
        return f"has {distinct} different values in {rows} rows" if scattered else None


def _as_number(label: Label) -> float | None:
    try:
        return float(str(label).replace(",", "."))
    except ValueError:
        return None


def read_labels(cells: Cells, position: int) -> Labels:
    table = cells.table
    values: list[Any]
    if table.textual or pa.types.is_temporal(table.column(position).type):
        words, codes = cells.categories(position)
        values = _typed(words)
    else:
        given = table.exact.get(position) or table.column(position).to_pylist()
        seen: dict[tuple[bool, Any], int] = {}  # In Python True == 1, but they are two labels.
        codes = np.array(
            [
                -1 if _is_blank(v) else seen.setdefault((isinstance(v, bool), v), len(seen))
                for v in given
            ]
        )
        values = [_plain(value) for _, value in seen]
    order = sorted(range(len(values)), key=lambda i: (isinstance(values[i], str), values[i]))
    return Labels([values[i] for i in order], np.append(np.argsort(order), -1)[codes].astype(int))


def _is_blank(value: object) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _plain(value: Any) -> Label:
    if isinstance(value, float) and math.isinf(value):
        raise InvalidInputError("A label is infinite.")
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return value if isinstance(value, bool | int | float | str) else str(value)


def _typed(words: list[str]) -> list[Any]:
    """Text labels become numbers or booleans only if all of them would be written back the same."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", word) for word in words):
        return [int(word) for word in words]
    if all(
        re.fullmatch(r"-?[0-9]\.[0-9]{6,}e\+0[0-9]", w) and float(w).is_integer() for w in words
    ):
        return [int(float(word)) for word in words]  # numpy.savetxt writes whole numbers so.
    if set(words) <= {"true", "false"}:
        return [word == "true" for word in words]
    if all(re.fullmatch(r"-?[0-9]+\.[0-9]+", w) and repr(float(w)) == w != "-0.0" for w in words):
        return [float(word) for word in words]
    return words


def guess_target(cells: Cells) -> int:
    """A column named like a label; else the last, if it can be one; else the likeliest other."""
    folded = [fold(name) for name in cells.table.names]
    named, last = [folded.index(name) for name in TARGET_NAMES if name in folded], len(folded) - 1

    @cache
    def classes_at(position: int) -> str | None:
        """Whether its classes would be "words" or "numbers"; None if it has none."""
        labels = read_labels(cells, position)
        if len(labels.classes) < 2 or labels.why_not_classes():
            return None
        repeated = position in (*named, last) or np.median(labels.counts) > 1
        if any(_as_number(label) is None for label in labels.classes):
            return "words" if repeated else None
        few = len(labels.classes) <= _FEW_CLASSES or labels.counts.min() >= 5
        return "numbers" if position in named or (few and repeated) else None

    usual = named or [last]
    if found := [position for position in usual if classes_at(position)]:
        return found[0]
    if named:
        return named[0]
    others = [*range(last, -1, -1)[:50], *range(last)[:3]]
    wordy = (position for position in others if classes_at(position) == "words")
    # Beside numbers alone, a last column of one value is a one-class target.
    single = len(read_labels(cells, last).classes) == 1
    return next(wordy, 0 if classes_at(0) and not single else last)


def find_target(cells: Cells, target: str | int | None, warnings: list[str]) -> int:
    table = cells.table
    if target is not None:
        return ColumnIndex(table.names).require(target, "target")
    if table.target is not None:
        return table.target
    if not table.names:
        raise InvalidInputError("The data has no labels; add y.")
    position = guess_target(cells)
    warnings.append(
        f"No target was named, so column {table.names[position]!r} is the target. "
        "Set target to choose another."
    )
    return position


def check_labels(labels: Labels, name: str, limits: Limits) -> None:
    if reason := labels.why_not_classes():
        raise InvalidInputError(
            f"The target {listing([name])} {reason}. A classifier needs a few repeated classes: "
            "choose another target, or group its values first."
        )
    if len(labels.classes) < 2:
        found = f"only one class, {listing(labels.classes)}" if labels.classes else "no labels"
        raise InvalidInputError(
            f"The target {listing([name])} has {found}; training needs at least two classes."
        )
    enforce(len(labels.classes), limits.max_classes, "classes", "max_classes")


def class_positions(labels: list[Any], classes: list[Label]) -> list[int]:
    """Where each label stands in `classes`, or -1. Text matches the label that it spells."""
    spelt = {cell_text(label): position for position, label in enumerate(classes)}
    spelt |= {str(label): position for position, label in enumerate(classes)}
    typed = {(type(label), label): position for position, label in enumerate(classes)}
    return [typed.get((type(label), label), spelt.get(cell_text(label), -1)) for label in labels]
