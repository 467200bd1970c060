"""Reads the cells of a column as numbers, dates, booleans or categories, however they are spelt."""

import datetime
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.table import Array, Table, cell_text
from mklserve.errors import InvalidInputError
from mklserve.names import listing

MISSING = ("", "na", "n/a", "nan", "null", "?", "#n/a", "<na>", "nat")
# Among numbers these mean "missing" too, but elsewhere they may be real categories.
NO_NUMBER = ("none", "-", "--", "–", "—", ".", "n.a.", "missing", "#div/0!", "#value!", "#num!")
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_EXPONENT = r"([eE][-+]?\d+)?$"
_NUMBER = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT,
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT,
}
_TIDYING = (
    ("−", "-"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^([-+]?)[$€£¥] ?|[ \x{a0}]?[%$€£¥]$", r"\1"),
    (r"^\(([\d.,]+)\)$", r"-\1"),
    (r"[ '’\x{a0}\x{202f}](\d{3})", r"\1"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DATES = (
    "%Y/%m/%d",
    "%Y-%m",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
)
_SLASHED_DATES = {
    True: ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    False: ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def is_number_type(array: pa.Array) -> bool:
    kind = array.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


class Cells:
    """One table's cells. `decimal` and `day_first` apply where the table itself is ambiguous."""

    def __init__(self, table: Table, decimal: str | None = None, day_first: bool | None = None):
        self.table = table
        self.decimal, self.day_first = decimal, day_first
        given = table.options.missing
        self._missing = pa.array(MISSING if given is None else ["", *(m.lower() for m in given)])

    def texts(self, position: int) -> pa.Array:
        """Trimmed text, with null for a missing value."""
        array = self.table.column(position)
        if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
            values = array.to_pylist() if not pa.types.is_temporal(array.type) else None
            spelt = values and [None if value is None else cell_text(value) for value in values]
            array = pa.array(spelt, pa.string()) if spelt else array.cast(pa.string())
        array = pc.utf8_trim_whitespace(array.cast(pa.string()))
        return pc.if_else(pc.is_in(pc.utf8_lower(array), self._missing), None, array)

    def categories(self, position: int) -> tuple[list[str], Array]:
        """The distinct texts, and each row's index among them; -1 where it is missing."""
        encoded = self.texts(position).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()

    def numbers(self, position: int) -> tuple[Array, Array]:
        """The values, NaN where there is none; and which rows hold something that is no number."""
        array, none_unread = self.table.column(position), np.zeros(self.table.n_rows, dtype=bool)
        if is_number_type(array) or pa.types.is_boolean(array.type):
            return _floats(array), none_unread
        texts = self.texts(position)
        if not (pc.any(pc.match_substring(texts, ",")).as_py() or self._table_decimal == ","):
            try:
                return _floats(texts), none_unread
            except pa.ArrowInvalid:
                pass
        texts = _tidy(texts)
        mark = self._decimal_mark(texts, position)
        plain = pc.replace_substring(texts, "," if mark == "." else ".", "")
        plain = pc.replace_substring(plain, ",", ".")
        readable = pc.or_(
            pc.match_substring_regex(texts, _NUMBER[mark]),
            pc.match_substring_regex(texts, r"(?i)^[-+]?inf(inity)?$"),
        )
        values = _floats(pc.if_else(readable, plain, None))
        absent = pc.or_(texts.is_null(), pc.is_in(pc.utf8_lower(texts), pa.array(NO_NUMBER)))
        return values, np.isnan(values) & ~absent.to_numpy(zero_copy_only=False)

    @cached_property
    def _table_decimal(self) -> str | None:
        """The decimal mark that the table as a whole shows, if any cell holds a comma."""
        if self.table.options.decimal:
            return self.table.options.decimal
        texts = [a[:2000] for a in self.table.arrays if pa.types.is_string(a.type)]
        cells = pa.concat_arrays(texts) if texts else pa.array([], pa.string())
        if not pc.any(pc.match_substring_regex(cells, r"\d,\d")).as_py():
            return None
        mark = _evident_mark(_tidy(pc.utf8_trim_whitespace(cells)))
        self.decimal = mark or self.decimal
        return mark

    def _decimal_mark(self, texts: pa.Array, position: int) -> str:
        mark = self.table.options.decimal or _evident_mark(texts) or self._table_decimal
        if mark or self.decimal:
            return mark or self.decimal or "."
        doubtful = texts.filter(pc.match_substring_regex(texts, r"^[-+]?\d+,\d{3}$"))
        if len(doubtful):
            raise InvalidInputError(
                f"Column {listing([self.table.names[position]])} holds {doubtful[0].as_py()!r}, "
                "where the comma may mark decimals or thousands. Set read.decimal to ',' or '.'."
            )
        return "."

    def booleans(self, position: int) -> Array:
        """1, 0, or NaN for anything else."""
        words, codes = self.categories(position)
        truth = TRUTH | {"1": 1.0, "0": 0.0}
        return np.array([*(truth.get(word.lower(), np.nan) for word in words), np.nan])[codes]

    def dates(self, position: int) -> Array | None:
        """Days since 1970, or None unless every cell that is not missing is a date."""
        words, codes = self.categories(position)
        days = _parse_all(words, _iso_date) or _parse_all(words, _formatted(_PLAIN_DATES))
        if days is None:
            days = self._slashed_dates(words, position)
        return None if days is None else np.array([*days, np.nan])[codes]

    def _slashed_dates(self, words: list[str], position: int) -> list[float] | None:
        readings = {first: _parse_all(words, _formatted(f)) for first, f in _SLASHED_DATES.items()}
        chosen = self.table.options.day_first
        possible = [first for first, days in readings.items() if days is not None]
        if chosen is None and len(possible) == 1:
            chosen = self.day_first = possible[0]
        chosen = self.day_first if chosen is None else chosen
        if chosen is None and readings[True] != readings[False]:
            raise InvalidInputError(
                f"Column {listing([self.table.names[position]])} holds dates such as {words[0]!r}, "
                "which may have the day or the month first. Set read.day_first to true or false."
            )
        return readings[bool(chosen)]


def _floats(array: pa.Array) -> Array:
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _tidy(texts: pa.Array) -> pa.Array:
    for pattern, replacement in _TIDYING:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _evident_mark(texts: pa.Array) -> str | None:
    """The decimal mark under which more of the texts are numbers."""
    point, comma = (pc.sum(pc.match_substring_regex(texts, _NUMBER[m])).as_py() or 0 for m in ".,")
    return None if point == comma else "." if point > comma else ","


def _iso_date(word: str) -> datetime.datetime:
    if word[4:5] != "-":  # Python would also take a plain number such as 20240105.
        raise ValueError(word)
    return datetime.datetime.fromisoformat(word)


def _formatted(dates: tuple[str, ...]) -> Callable[[str], datetime.datetime]:
    formats = [date + time for date in dates for time in _TIMES]

    def parse(word: str) -> datetime.datetime:
        for position, candidate in enumerate(formats):
            try:
                moment = datetime.datetime.strptime(word, candidate)
            except ValueError:
                continue
            formats.insert(0, formats.pop(position))  # The next cell is likely to match it too.
            return moment
        raise ValueError(word)

    return parse


def _parse_all(words: list[str], parse: Callable[[str], datetime.datetime]) -> list[float] | None:
    if not all(5 < len(word) < 40 and any(map(str.isdigit, word)) for word in words):
        return None
    try:
        moments = [parse(word) for word in words]
        aware = (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) for moment in moments)
        return [(moment - _EPOCH).total_seconds() / 86400 for moment in aware]
    except (ValueError, OverflowError):
        return None
