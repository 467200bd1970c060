"""Text to numbers, however they are spelt, for many columns at once.

A cell is read both with a decimal point and with a decimal comma. Most cells are a number only one
way. For the rest, such as 2.500, the mark is the one that training settled on, unless the other
cells of the same row show that it uses the other. The rows beside it never count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.tables.table import Array

# Among numbers these mean "missing" too, but elsewhere they may be real categories.
NO_NUMBER = (
    *("none", "nan", "-", "--", "–", "—", ".", "n.a.", "missing"),
    *("na", "n/a", "null", "?"),
    *("#div/0!", "#value!", "#num!"),
)

LIMIT = r"^\s*[<>≤≥]=?\s*"  # As in <0.01, which is a value at the limit of an instrument.
SIGNS = ("%", "$", "€", "£", "¥")

_CELLS_AT_ONCE = 250_000
_LONGEST = 400  # Characters. Every float fits, and prose is not worth the patterns below.
_EXPONENT = r"([eE][-+]?\d+)?$"
_PLAIN = r"^-?\d+(\.\d+)?" + _EXPONENT
_INFINITE = r"|^[-+]?(?i:inf(inity)?)$"
_FULL_WIDTH = r"^[-+.,\d０-９．，＋－％]+$"
_NUMBER = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT + _INFINITE,
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT + _INFINITE,
}
_GROUPED = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"
_MARKED = r"^\s*[-+]?[\d.,]*[.,]\d+([eE][-+]?\d+)?\s*$"
_UNDER_A_THOUSAND = r"^\s*-?[1-9]\d{0,2}\s*$"
_TIDYING = (
    (LIMIT, ""),
    ("−", "-"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^([-+]?)[$€£¥] ?|[ \x{a0}]?[%$€£¥]$", r"\1"),
    (r"^\(([\d.,]+)\)$", r"-\1"),
    (r"[ '’\x{a0}\x{202f}](\d{3})", r"\1"),
)


@dataclass(frozen=True)
class Resolved:
    values: Array
    doubtful: Array | None = None  # Cells such as 1,234 for which nothing tells the mark.
    contested: Array | None = None  # Columns with such cells, and others of the other mark.


@dataclass(frozen=True)
class Numbers:
    """Rows x columns, NaN where a cell is no number under that mark."""

    point: Array
    comma: Array | None  # None where no cell needs it.
    unread: Array  # The cells that hold something, but no number.
    signs: Array  # Each number's place in SIGNS, counted from 1; 0 if it has none.

    def columns(self, which: Sequence[int]) -> "Numbers":
        is_run = list(which) == list(range(which[0], which[0] + len(which)))
        at = slice(which[0], which[0] + len(which)) if is_run else which
        comma = None if self.comma is None else self.comma[:, at]
        return Numbers(self.point[:, at], comma, self.unread[:, at], self.signs[:, at])

    def rows(self, which: Array) -> "Numbers":
        comma = None if self.comma is None else self.comma[which]
        return Numbers(self.point[which], comma, self.unread[which], self.signs[which])

    def overwrite_typed(self, column: int, originals: Sequence[Any]) -> None:
        """A cell that came as a number is that number, whatever its text would suggest."""
        rows = [i for i, v in enumerate(originals) if isinstance(v, int | float) and abs(v) < 1e300]
        self.unread[rows, column] = False
        for values in (self.point, self.comma):
            if values is not None:
                values[rows, column] = [originals[row] for row in rows]

    def either(self) -> Array:
        if self.comma is None:
            return self.point
        return np.where(np.isnan(self.point), self.comma, self.point)

    def evidence(self, rows: Array) -> Array:
        """For each column, how many more of these rows are numbers with a point than a comma."""
        assert self.comma is not None
        return np.asarray(np.isnan(self.comma[rows]).sum(0) - np.isnan(self.point[rows]).sum(0))

    def resolve(self, marks: Sequence[str | None], firmly: bool = False) -> Resolved:
        """With each column's mark; None is a point, where training saw no comma at all. With
        `firmly`, not even its own row can change how a cell is read."""
        if self.comma is None:
            return Resolved(self.point)
        commas, unsettled = (np.array([mark == m for mark in marks]) for m in (",", None))
        own = np.where(commas, self.comma, self.point)
        other = np.where(commas, self.point, self.comma)
        lacks_own, lacks_other = np.isnan(own), np.isnan(other)
        only_other, twofold = lacks_own & ~lacks_other, ~lacks_own & ~lacks_other & (own != other)
        confirmed = (lacks_other & ~lacks_own).any(axis=1, keepdims=True)
        switched = only_other.any(axis=1, keepdims=True) & ~confirmed & (not firmly)
        assumed = twofold & ~switched & ~confirmed
        return Resolved(
            np.where(only_other | (twofold & switched), other, own),
            assumed & unsettled & (np.abs(own) > np.abs(other)),
            assumed.any(axis=0) & only_other.any(axis=0),
        )


def read_numbers(
    arrays: Sequence[pa.Array],
    n_rows: int,
    known: Callable[[pa.Array], pa.Array],
    both_marks: bool = False,
) -> Numbers:
    """`arrays` hold text or numbers. `known` trims text, and turns what is missing into null."""
    shape = (len(arrays), n_rows)
    point, unread = np.empty(shape), np.zeros(shape, dtype=bool)
    comma, signs = np.empty(shape) if both_marks else None, np.zeros(shape, dtype=np.uint8)
    textual = [column for column, array in enumerate(arrays) if array.type == pa.string()]
    for column in set(range(len(arrays))) - set(textual):
        point[column] = _floats(arrays[column])
        if comma is not None:
            comma[column] = point[column]
    step = max(1, _CELLS_AT_ONCE // n_rows)
    for start in range(0, len(textual), step):
        some = textual[start : start + step]
        texts = pa.concat_arrays([arrays[column] for column in some])
        found = _under_both(known(texts)) if both_marks else _under_point(texts, known)
        if found is None:
            return read_numbers(arrays, n_rows, known, both_marks=True)
        for matrix, values in zip((point, comma, unread, signs), found, strict=True):
            if matrix is not None and values is not None:
                matrix[some] = values.reshape(len(some), n_rows)
    return Numbers(point.T, None if comma is None else comma.T, unread.T, signs.T)


def point_in_doubt(columns: Sequence[pa.Array], n_rows: int) -> tuple[int, str] | None:
    """A column of text that has 1.270 beside 7, and that cell, if no cell anywhere shows a mark."""
    found, step = None, max(1, _CELLS_AT_ONCE // n_rows)
    for start in range(0, len(columns), step):
        texts = pa.concat_arrays(columns[start : start + step])
        marked = texts.filter(
            pc.or_(pc.match_substring(texts, "."), pc.match_substring(texts, ","))
        )
        if np.any(_matching(marked, _MARKED) & ~_matching(marked, _GROUPED)):
            return None
        if found is None and len(marked):
            grouped, small = (
                _matching(texts, pattern).reshape(-1, n_rows)
                for pattern in (_GROUPED, _UNDER_A_THOUSAND)
            )
            if len(cells := np.flatnonzero(grouped & small.any(axis=1, keepdims=True))):
                found = start + int(cells[0]) // n_rows, texts[cells[0]].as_py().strip()
    return found


def _matching(texts: pa.Array, pattern: str) -> Array:
    matches = pc.match_substring_regex(texts, pattern).fill_null(False)
    return np.asarray(matches.to_numpy(zero_copy_only=False))


def _under_point(
    texts: pa.Array, known: Callable[[pa.Array], pa.Array]
) -> tuple[Array, None, Array | None, Array | None] | None:
    """The quick way; None if a cell turns up for which the other mark matters."""
    try:
        return _floats(texts), None, None, None
    except pa.ArrowInvalid:
        texts = known(texts)
    plain = pc.match_substring_regex(texts, _PLAIN)
    values = _floats(pc.if_else(plain, texts, None)).copy()
    odd = np.flatnonzero(~plain.fill_null(True).to_numpy(zero_copy_only=False))
    point, comma, unread_odd, signs_odd = _under_both(texts.take(odd))
    has_comma = pc.match_substring(texts.take(odd), ",").to_numpy(zero_copy_only=False)
    if np.any(np.where(np.isnan(point), ~np.isnan(comma), has_comma)):
        return None
    unread, signs = np.zeros(len(values), dtype=bool), np.zeros(len(values), dtype=np.uint8)
    values[odd], unread[odd], signs[odd] = point, unread_odd, signs_odd
    return values, None, unread, signs


def _under_both(texts: pa.Array) -> tuple[Array, Array, Array, Array]:
    encoded = texts.dictionary_encode()
    words = pc.utf8_slice_codeunits(encoded.dictionary, 0, _LONGEST)
    is_wide = pc.match_substring_regex(words, _FULL_WIDTH)  # Only these: NFKC would make 10² 102.
    words = pc.if_else(is_wide, pc.utf8_normalize(words, "NFKC"), words)
    signs = np.zeros(len(words) + 1, dtype=np.uint8)
    for number, sign in enumerate(SIGNS, 1):
        signs[:-1][pc.match_substring(words, sign).to_numpy(zero_copy_only=False)] = number
    for pattern, replacement in _TIDYING:
        words = pc.replace_substring_regex(words, pattern, replacement)
    point, comma = (np.append(_under(words, mark), np.nan) for mark in ".,")
    no_number = pc.is_in(pc.utf8_lower(words), pa.array(NO_NUMBER)).to_numpy(zero_copy_only=False)
    unread = np.isnan(point) & np.isnan(comma) & ~np.append(no_number, True)
    codes = encoded.indices.fill_null(-1).to_numpy()
    return point[codes], comma[codes], unread[codes], (signs * ~unread)[codes]


def _under(words: pa.Array, mark: str) -> Array:
    readable = pc.if_else(pc.match_substring_regex(words, _NUMBER[mark]), words, None)
    plain = pc.replace_substring(readable, "," if mark == "." else ".", "")
    return _floats(pc.replace_substring(plain, ",", "."))


def _floats(array: pa.Array) -> Array:
    floats = array if array.type == pa.float64() else array.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))
