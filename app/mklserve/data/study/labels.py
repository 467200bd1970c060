"""The target column: which one it is, and its classes, exactly as they were given."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from mklserve.column_names import fold
from mklserve.data.limits import Limits, enforce
from mklserve.data.profiles import NO_CLASS
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.spelling import TARGET_NAMES, cell_text, is_blank, lookalikes, loose_key
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice
from mklserve.options import Selector
from mklserve.schemas import ClassLabel

_FEW_CLASSES, _MOST_KINDS = 20, 4
_EVENT_NAME = re.compile(r"(?i)event|status|censor|dea(d|th)|died|relapse|recur|churn|^e[._]|^os$")
CENSORING_NAME = re.compile(r"(?i)censor|cnsr|(^|[^a-z])cens($|[^a-z])")
_OUTCOME_NAME = re.compile(r"(?i)event|death|dead|died|relapse")
_FOLLOW_UP_NAME = re.compile(
    r"(?i)((fu|surv(ival)?|event|os|[dpr]fs|follow.?up).?)?(time|days|weeks|months|years)"
    r"|duration|follow.?up|aval"
)
_SUBTOTAL = re.compile(r"(?i)(.+) (total|subtotal|sum|average|mean|count|result)")


@dataclass(frozen=True)
class Labels:
    classes: list[ClassLabel]
    codes: Array  # Each row's position in `classes`, or -1 if it has no label.
    are_classes: bool = False  # Whether the caller has said that they are, whatever they look like.

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.classes))

    def unspelt(self) -> Array:
        """The codes, with one for all the labels that differ only in spelling, if two remain."""
        keys = [loose_key(cell_text(label)) for label in self.classes]
        distinct, merged = np.unique(keys, return_inverse=True)
        return np.append(merged, -1)[self.codes] if len(distinct) > 1 else self.codes

    def why_not_classes(self) -> str | None:
        if self.are_classes:
            return None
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


def _as_number(label: ClassLabel) -> float | None:
    try:
        return float(str(label).replace(",", "."))
    except ValueError:
        return None


def read_labels(cells: Cells, position: int) -> Labels:
    table = cells.table
    values: list[Any]
    if pa.types.is_dictionary((column := table.column(position)).type):
        return Labels(column.dictionary.to_pylist(), column.indices.to_numpy(), are_classes=True)
    if (table.origin.textual and position not in table.roles.values()) or pa.types.is_temporal(
        column.type
    ):
        words, codes = cells.categories(position)
        values = _typed(words)
    else:
        given, unknown = (
            table.values(position),
            {word.lower() for word in cells.given_missing or ()},
        )
        seen: dict[tuple[bool, Any], int] = {}  # In Python True == 1, but they are two labels.
        codes = np.array(
            [
                -1
                if is_blank(v) or (unknown and cell_text(v).lower() in unknown)
                else seen.setdefault((isinstance(v, bool), v), len(seen))
                for v in given
            ]
        )
        values = [plain_label(value) for _, value in seen]
    order = sorted(range(len(values)), key=lambda i: (isinstance(values[i], str), values[i]))
    return Labels([values[i] for i in order], np.append(np.argsort(order), -1)[codes].astype(int))


def plain_label(value: Any) -> ClassLabel:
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


def refuse_varying_target(table: Table, target: Selector | None) -> None:
    """A long table's column that varies within a sample is not read. If it holds the labels,
    another column would be guessed in its place."""
    has_named_label = any(fold(name) in TARGET_NAMES for name in table.own_names)

    def check(column: str, whose: str, is_likely: bool) -> None:
        could_be_target = is_likely if target is None else fold(column) == fold(str(target))
        if could_be_target:
            raise InvalidInputError(
                f"Column {column!r:.60} may hold the labels, but the rows of {whose} differ in it. "
                "Give each sample one value there, or name another column as the target."
            )

    for told in table.origin.notices:
        if told.code == "long_column_varies":  # In a few samples, so any label may have a slip.
            column, sample = told.fields["column"], told.fields["sample"]
            check(column, f"{sample!r:.60}", fold(column) in TARGET_NAMES or not has_named_label)
        elif told.code == "long_columns_unread":  # In many, as a column about the assays does.
            for column in told.fields["columns"]:
                check(column, "a sample", fold(column) in TARGET_NAMES and not has_named_label)


def guess_target(cells: Cells, candidates: Sequence[int]) -> int:
    """A column that is named like a label, or the only one that can be one. Without names, the
    last."""
    folded = {fold(cells.table.names[position]): position for position in reversed(candidates)}
    named = [folded[name] for name in TARGET_NAMES if name in folded]
    first, last = candidates[0], candidates[-1]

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

    if named:
        return next((position for position in named if classes_at(position)), named[0])
    others = dict.fromkeys([*candidates[::-1][:50], *candidates[:3]])
    possible = [p for p in others if classes_at(p) == "words" or (p == last and classes_at(p))]
    if len(possible) > 1 and cells.table.origin.named:
        names = [cells.table.names[position] for position in possible]
        raise InvalidInputError(notice("target_unclear", columns=names))
    # Beside numbers alone, a last column of one value is a one-class target.
    single = len(read_labels(cells, last).classes) == 1
    return next(iter(possible), first if classes_at(first) and not single else last)


def check_labels(labels: Labels, cells: Cells, position: int, limits: Limits) -> None:
    name = cells.table.names[position]
    if reason := labels.why_not_classes():
        named = (p for p, other in enumerate(cells.table.own_names) if _EVENT_NAME.search(other))
        flag = next((p for p in named if 1 < len(cells.categories(p)[0]) <= _MOST_KINDS), None)
        if flag is not None and "continuous" in reason:
            told = notice("target_is_duration", column=name, flag=cells.table.names[flag])
            raise InvalidInputError(told)
        raise InvalidInputError(
            f"The target {listing([name])} {reason}. A classifier needs a few repeated classes: "
            "choose another target, or group its values first."
        )
    if len(labels.classes) < 2:
        found = f"only one class, {listing(labels.classes)}" if labels.classes else "no labels"
        raise InvalidInputError(
            f"The target {listing([name])} has {found}; training needs at least two classes."
        )
    lone = [str(c) for c, count in zip(labels.classes, labels.counts, strict=True) if count == 1]
    classes = {*map(str, labels.classes)}
    if len(sums := [c for c in lone if (m := _SUBTOTAL.fullmatch(c)) and m[1] in classes]) > 1:
        raise InvalidInputError(notice("labels_are_subtotals", labels=sums))
    enforce(len(labels.classes), limits.max_classes, "classes", "max_classes")


def says_censored(labels: Labels) -> bool:
    return class_positions(["censored"], labels.classes)[0] >= 0


def follow_up_beside(labels: Labels, target: str, others: Sequence[str]) -> str | None:
    """If the target is an event: the column with its time, which is not known beforehand. Being
    censored is no class, so a target that says so is refused."""
    duration = next(filter(_FOLLOW_UP_NAME.fullmatch, others), None)
    if duration is None or len(labels.classes) > _MOST_KINDS:
        return None
    if says_censored(labels) or CENSORING_NAME.search(target):
        raise InvalidInputError(notice("target_is_event", column=target, duration=duration))
    is_flag = _OUTCOME_NAME.fullmatch(target) and class_positions([0], labels.classes)[0] >= 0
    return duration if is_flag else None


def label_warnings(labels: Labels, table: Table, position: int) -> list[Notice]:
    warnings: list[Notice] = []
    if len(unlabelled := np.flatnonzero(labels.codes < 0)):
        written = Cells(table, missing=()).texts(position).take(unlabelled).drop_null().unique()
        is_ods = table.origin.read.format == "ods"
        aside = " Merged cells fill only their first row." if is_ods else ""
        warnings.append(notice("rows_unlabelled", rows=(unlabelled + 1).tolist(), aside=aside))
        if len(written):
            warnings.append(notice("label_means_missing", words=written.to_pylist()))
    if odd := [label for label in labels.classes if NO_CLASS.fullmatch(str(label).lower())]:
        warnings.append(notice("label_may_be_no_class", labels=odd))
    if alike := lookalikes(labels.classes):
        warnings.append(notice("labels_alike", labels=alike))
    if rare := [label for label, n in zip(labels.classes, labels.counts, strict=True) if n < 3]:
        warnings.append(notice("classes_rare", labels=rare))
    return warnings


def class_positions(labels: Sequence[Any], classes: Sequence[ClassLabel]) -> list[int]:
    """Where each label stands in `classes`, or -1. Text matches the label that it spells, or
    else the one label from which it differs only in case or spaces. True and 1 match too."""
    spelt = {cell_text(label): position for position, label in enumerate(classes)}
    spelt |= {str(label): position for position, label in enumerate(classes)}
    typed = {(type(label), label): position for position, label in enumerate(classes)}
    keys = [loose_key(cell_text(label)) for label in classes]
    loose = {key: position for position, key in enumerate(keys) if keys.count(key) == 1}
    for pair in (("true", "1"), ("false", "0")):
        loose = {other: loose[own] for own, other in (pair, pair[::-1]) if own in loose} | loose
    return [
        typed.get((type(label), label), spelt.get(text, loose.get(loose_key(text), -1)))
        for label, text in zip(labels, map(cell_text, labels), strict=True)
    ]
