"""Numbers. A table may have very many, so they are learned and encoded a block at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mklserve.data.columns.base import NOT_A_CELL, Reading, ScalarColumn, Survey, WordColumn, Words
from mklserve.data.columns.codes import missing_codes, named_as_code, written_as_codes
from mklserve.data.tables.numbers import NO_NUMBER, SIGNS, Numbers
from mklserve.data.tables.spelling import cell_text
from mklserve.data.tables.table import Array, Matrix, side_by_side
from mklserve.notices import notice

_WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d(\s?)((?:[^\W\d_]|[°‰/])[\w°/^.·*%-]{0,11})")
_PLACEHOLDER = re.compile(r"\[.*\]")  # As in TCGA's [Not Available].
_FAILED_FORMULA = r"(?i)^\s*#(div/0|value|num)!"
_FEWEST_MEASURED = 5


@dataclass(frozen=True, kw_only=True)
class NumericColumn(ScalarColumn, WordColumn):
    """A cell such as 999 or "not done" may mean a missing value, or something of its own. So it has
    no number, and sets a mark. The `words` are the marks: each of `codes`, and then NOT_A_CELL for
    any word."""

    kind: ClassVar[str] = "numeric"

    decimal: str | None = None  # None if training saw no comma, and so had nothing to decide.
    excused: Sequence[str] = ()  # The words that training had.
    codes: Sequence[float] = ()  # Nines far from the other values, such as -999.
    unit: str | None = None  # That every cell had in training, and any cell may have.

    @classmethod
    def learn_all(
        cls, survey: Survey, positions: Sequence[int], told: Collection[int]
    ) -> Mapping[int, Self]:
        table, found = survey.cells.table, dict[int, Self]()
        is_blocked = (table.places[positions] < table.block_width).tolist()
        in_block = list(compress(positions, is_blocked))
        others = [
            p
            for p, blocked in zip(positions, is_blocked, strict=True)
            if not blocked and (p in told or not pa.types.is_boolean(table.column(p).type))
        ]
        if in_block:
            marks = [survey.read.decimal] * len(in_block)
            found |= cls._summarised(survey, in_block, survey.cells.block(in_block), marks, told)
        return found | cls._from_cells(survey, others, told) if others else found

    @classmethod
    def _from_cells(
        cls, survey: Survey, positions: Sequence[int], told: Collection[int]
    ) -> dict[int, Self]:
        rows, numbers = survey.rows, survey.cells.numbers(positions, survey.read.decimal == ",")
        slips = numbers.unread[rows].sum(axis=0)
        worded = [positions[column] for column in np.flatnonzero(slips).tolist()]
        units = {position: unit for position in worded if (unit := _unit(survey, position))}
        if units:
            for position, unit in units.items():
                survey.cells.expect_unit(position, unit)
            numbers = survey.cells.numbers(positions, survey.read.decimal == ",")
            slips = numbers.unread[rows].sum(axis=0)
        values = numbers.either()

        def words_in(column: int) -> list[str]:
            texts = survey.cells.texts(positions[column]).take(rows[numbers.unread[rows, column]])
            return sorted(texts.unique().to_pylist())

        def has_numbers(column: int) -> bool:
            return not slips[column] or _mostly_numbers(
                values[rows, column], slips[column], partial(words_in, column)
            )

        coded = written_as_codes(survey, positions, values)
        claimed = [
            column
            for column, position in enumerate(positions)
            if position in told or (position not in coded and has_numbers(column))
        ]
        excused = {positions[c]: (slips[c], words_in(c)) for c in claimed if slips[c]}
        if not claimed:
            return {}
        positions, numbers = [positions[column] for column in claimed], numbers.columns(claimed)
        marks = _marks(numbers, rows, survey.read.decimal)
        found = cls._summarised(survey, positions, numbers.resolve(marks).values, marks, told)
        units |= _signs(survey, positions, numbers.signs, told)
        found |= {p: replace(found[p], unit=unit) for p, unit in units.items() if p in found}
        for position, (count, words) in excused.items():
            if position not in found:
                continue
            own = found[position]
            found[position] = replace(
                own,
                excused=words,
                words=[*own.words, NOT_A_CELL],
                missing=own.missing - int(count),
            )
            survey.warnings.append(
                notice(
                    "words_among_numbers",
                    column=survey.name(position),
                    count=int(count),
                    words=words,
                )
            )
        return found

    @classmethod
    def _summarised(
        cls,
        survey: Survey,
        positions: Sequence[int],
        values: Matrix,
        marks: Sequence[str | None],
        told: Collection[int],
    ) -> dict[int, Self]:
        table, rows = survey.cells.table, survey.rows
        values = values if len(rows) == table.n_rows else values[rows]
        missing, constant = _gaps_and_constants(values)
        guesses = not (sparse.issparse(values) or survey.as_given)
        codes = missing_codes(values) if guesses and survey.read.missing is None else {}
        if codes:
            count = sum(int(np.isin(values[:, c], own).sum()) for c, own in codes.items())
            names = [table.names[positions[column]] for column in codes]
            survey.warnings.append(notice("missing_codes", count=count, columns=names))
        found = {}
        for column, position in enumerate(positions):
            name, own = table.names[position], codes.get(column, ())
            if guesses and position not in told and named_as_code(name, values[:, column]):
                continue
            left_out = "empty" if missing[column] == len(rows) else "constant" * constant[column]
            found[position] = cls(
                name=name,
                left_out=left_out or None,
                missing=missing[column],
                decimal=marks[column],
                codes=own,
                words=[*map(cell_text, own)] or (),
            )
        return found

    def roles(self) -> Iterable[str]:
        return ["indicator"] * len(self.words)

    def encoded(self, reading: Reading, source: int) -> Words:
        table = reading.cells.table
        values = reading.cells.rough_numbers([source], np.arange(table.n_rows))[:, 0]
        marks = np.where(np.isnan(values), -1, 0)
        for number, code in enumerate(self.codes, 1):
            marks[values == code] = number
        if self.excused and table.places[source] >= table.block_width:
            marks[reading.cells.numbers([source]).unread[:, 0]] = len(self.words)
        return Words(sparse.eye_array(len(self.words) + 2, len(self.words), k=-1).tocsr(), marks)

    @classmethod
    def values_of_all(cls, columns: Sequence[Self], reading: Reading, sources: Array) -> Matrix:
        table = reading.cells.table
        in_block = table.places[sources] < table.block_width
        blocked, others, parts = np.flatnonzero(in_block), np.flatnonzero(~in_block), []
        if len(blocked):
            parts.append((blocked, reading.cells.block(sources[blocked])))
        if len(others):
            parts.append(
                (
                    others,
                    _read([columns[i] for i in others.tolist()], reading, sources[others].tolist()),
                )
            )
        values = side_by_side(parts, table.n_rows)
        if coded := [i for i, column in enumerate(columns) if column.codes]:
            values = values.toarray() if sparse.issparse(values) else values.copy()
            for i in coded:
                values[np.isin(values[:, i], columns[i].codes), i] = np.nan
        return values


def _read(columns: Sequence[NumericColumn], reading: Reading, sources: list[int]) -> Array:
    marks = [reading.read.decimal or column.decimal for column in columns]
    for column, source in zip(columns, sources, strict=True):
        if column.unit:
            reading.cells.expect_unit(source, column.unit)
    numbers = reading.cells.numbers(sources, "," in marks)
    resolved = numbers.resolve(marks, firmly=bool(reading.read.decimal))
    for i in np.flatnonzero(numbers.unread.any(axis=0) | numbers.signs.any(axis=0)).tolist():
        is_foreign = np.array([False, *(columns[i].unit not in (None, sign) for sign in SIGNS)])
        rows = np.flatnonzero(numbers.unread[:, i] | is_foreign[numbers.signs[:, i]])
        texts = reading.cells.texts(sources[i]).take(rows).to_pylist()
        unit = f", in {columns[i].unit}" if columns[i].unit else ""
        reading.refuse_texts(
            rows[[not _is_word(text, columns[i]) for text in texts]],
            columns[i].name,
            sources[i],
            f"but the column is numeric{unit}. Give a number, or leave the cell empty.",
        )
    for i in (i for i, column in enumerate(columns) if column.excused):
        # A model that was trained with cells such as <0.01 as missing must still read them so.
        is_excused = pc.is_in(reading.cells.texts(sources[i]), pa.array(columns[i].excused))
        resolved.values[is_excused.to_numpy(zero_copy_only=False), i] = np.nan
    _mark_spreadsheet_errors(columns, reading, sources, resolved.values)
    if resolved.doubtful is None or resolved.contested is None:
        return resolved.values
    for i in np.flatnonzero(resolved.doubtful.any(axis=0)).tolist():
        reading.refuse_texts(
            np.flatnonzero(resolved.doubtful[:, i]),
            columns[i].name,
            sources[i],
            "where the comma may mark decimals or thousands.",
            "decimal_mark_unknown",
        )
    contested = [columns[i].name for i in np.flatnonzero(resolved.contested).tolist()]
    if contested and not reading.read.decimal:
        reading.warnings.append(notice("decimal_marks_differ", columns=contested))
    return resolved.values


def _is_word(text: str, column: NumericColumn) -> bool:
    """Where training had words, a new one is no error. A number in another unit still is."""
    is_other_unit = column.unit and any(map(str.isdigit, text))
    return text in column.excused or (NOT_A_CELL in column.words and not is_other_unit)


def _mark_spreadsheet_errors(
    columns: Sequence[NumericColumn], reading: Reading, sources: list[int], values: Array
) -> None:
    gapped = np.flatnonzero(np.isnan(values).any(axis=0)).tolist()
    texts = {
        i: cells
        for i in gapped
        if (cells := reading.cells.table.column(sources[i])).type == pa.string()
    }
    if not texts:
        return
    failed = pc.match_substring_regex(pa.chunked_array(texts.values()), _FAILED_FORMULA)
    marks = failed.fill_null(False).to_numpy().reshape(len(texts), -1)
    names = [columns[i].name for i in compress(texts, marks.any(axis=1))]
    rows = np.flatnonzero(marks.any(axis=0))
    reading.mark(rows, "formulas_failed", columns=names, count=int(marks.sum()))


def _marks(numbers: Numbers, rows: Array, given: str | None) -> list[str | None]:
    """Each column's own decimal mark where it shows one, or else the whole table's."""
    if given or numbers.comma is None:
        return [given] * numbers.point.shape[1]
    evidence = numbers.evidence(rows)
    return [{1: ".", -1: ",", 0: None}[np.sign(own or evidence.sum())] for own in evidence]


def _mostly_numbers(values: Array, slips: int, words: Callable[[], list[str]]) -> bool:
    """A few words among many numbers are slips; beside few numbers they are categories."""
    known = values[~np.isnan(values)]
    distinct = len(np.unique(known))
    varied = distinct > 10 or bool(np.any(known != np.round(known)))
    if len(known) > slips * (1 if varied else 50):
        return True
    if not distinct:
        return False
    found = words()
    stand_for_none = varied and distinct >= max(_FEWEST_MEASURED, 3 * len(found))
    return stand_for_none or all(map(_PLACEHOLDER.fullmatch, found))


def _unit(survey: Survey, position: int) -> str | None:
    """The one that all the numbers of a column have. Codes such as 1A and 2A have none."""
    words, endings = survey.words(position)[0], set()
    for word in words:
        if word.lower() in NO_NUMBER or _PLACEHOLDER.fullmatch(word):
            continue
        if not (found := _WITH_UNIT.fullmatch(word)):
            return None
        endings.add(found.groups())
    if len({unit for _, unit in endings}) != 1:
        return None
    is_measured = len(words) > _FEWEST_MEASURED or (
        len(words) > 2 and all(gap for gap, _ in endings)
    )
    return str(endings.pop()[1]) if is_measured else None


def _signs(
    survey: Survey, positions: Sequence[int], signs: Array, told: Collection[int]
) -> dict[int, str]:
    """A currency or a percent sign is the column's unit, if it is the only one there."""
    units = {}
    for column in np.flatnonzero(signs.any(axis=0)).tolist():
        found = [SIGNS[number - 1] for number in np.unique(signs[survey.rows, column]) if number]
        if len(found) == 1:
            units[positions[column]] = found[0]
        elif found and positions[column] not in told:
            survey.warnings.append(
                notice("signs_differ", column=survey.name(positions[column]), signs=found)
            )
    return units


def _gaps_and_constants(values: Matrix) -> tuple[list[int], list[bool]]:
    if sparse.issparse(values):
        missing = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1])
        low, high = values.min(axis=0).toarray().ravel(), values.max(axis=0).toarray().ravel()
    else:
        missing, low, high = np.isnan(values).sum(axis=0), values.min(axis=0), values.max(axis=0)
    return missing.tolist(), ((low == high) & np.isfinite(low)).tolist()
