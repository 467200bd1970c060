"""Weka's ARFF, dense or sparse, and KEEL's dialect of it. SciPy's reader refuses string
attributes, sparse rows and weights."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa

from mklserve.column_names import ColumnIndex
from mklserve.data.limits import Limits
from mklserve.data.readers.source import Source
from mklserve.data.tables.dates import zones_as_offsets
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Origin, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing
from mklserve.options import ReadOptions

IS_TEXT = True

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_CELL = re.compile(rf"((?:{_QUOTED}|[^,%])*+)(,|%.*|$)")
_ROLES = re.compile(r"@(in|out)puts?\s+(.*)", re.IGNORECASE)
_WEIGHT = re.compile(r",\s*+\{\s*+([-+.\deE]++)\s*+\}\s*+(%.*)?$")
_JAVA_DATE = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "%": "%%",
    "dd": "%d",
    "d": "%d",
    "EEEE": "%A",
    "EEE": "%a",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%f",
    "a": "%p",
    "XXX": "%z",
    "X": "%z",
    "Z": "%z",
    "zzz": "%z",
    "z": "%z",
}


@dataclass
class _Header:
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    roles: dict[str, list[str]] = field(default_factory=dict)  # KEEL's "in" and "out" columns.


def recognises(source: Source) -> bool:
    return bool(re.search(r"(?im)^[ \t]*@(relation|attribute)\s", source.start))


def read(source: Source) -> Table:
    lines = source.numbered_lines("%", spare=source.limits.max_columns)
    header = _read_header(lines, source.limits)
    types = header.types
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    zeros = [_unquote(_cells(t.strip("{}"))[0]) if t[0] == "{" else "0" for t in types]
    columns: list[list[str | None]] = [[] for _ in types]
    numbers: list[int] = []
    weights: dict[int, str] = {}
    for number, line in lines:
        source.limits.check_shape(len(numbers) + 1, len(types))
        if "}" in line and (weight := _WEIGHT.search(line)):
            line, weights[len(numbers)] = line[: weight.start()], weight[1]
        row = _sparse_row(line, zeros) if line[:1] == "{" else _dense_row(line, len(types))
        if row is None:
            why = f"Line {number} does not fit the {len(types)} attributes that the file declares."
            source.break_row(len(numbers), why)
        numbers.append(number)
        for column, cell in zip(columns, row or [None] * len(types), strict=True):
            column.append(cell)

    declared = {position: "categorical" for position, kind in enumerate(types) if kind[0] == "{"}
    forms = []
    for position, kind in enumerate(types):
        if form := re.fullmatch(r"(?i)date\s+(.+)", kind):
            declared[position] = "date"
            forms.append(_unquote(_cells(form[1])[0]) or "")
            columns[position] = _iso_dates(columns[position], forms[-1])
    orders = {form[0] == "d" for form in forms if re.match(r"d+\WM|M+\Wd", form)}
    missing = [] if any("?" in column for column in columns) else ["?"]  # In quotes it is a value.
    stated = ReadOptions(missing=missing, day_first=orders.pop() if len(orders) == 1 else None)
    names, repeats = tidy_names(header.names)
    inputs, outputs = (
        [ColumnIndex(names).require(name, f"@{role}puts") for name in header.roles.get(role, ())]
        for role in ("in", "out")
    )
    table = Table(
        names,
        len(numbers),
        arrays=[pa.array(column, pa.string()) for column in columns],
        declared=declared,
        target_position=next(iter(outputs), None),
        annotations=frozenset({*range(len(names))} - {*inputs} if inputs else outputs),
        file_rows=np.array(numbers),
        origin=Origin(stated, textual=True, repeated_names=repeats),
    )
    if not weights:
        return table
    return table.with_role("weight", "weight", [weights.get(r, "1") for r in range(len(numbers))])


def _read_header(lines: Iterator[tuple[int, str]], limits: Limits) -> _Header:
    header = _Header()
    for number, line in lines:
        if line.lower().startswith("@data") and header.names:
            return header
        if line.lower().startswith("@relation"):
            continue
        if roles := _ROLES.match(line):
            header.roles[roles[1].lower()] = [_unquote(c) or "?" for c in _cells(roles[2]) if c]
            continue
        attribute = _ATTRIBUTE.match(line)
        if not attribute or attribute[2].lower().startswith("relational"):
            raise InvalidInputError(f"Line {number} is not a flat ARFF attribute: {line[:60]!r}.")
        header.names.append(_unquote(attribute[1]) or "?")
        header.types.append(attribute[2])
        limits.check_shape(1, len(header.names))
    raise InvalidInputError("The ARFF file has no @data section.")


def _iso_dates(cells: list[str | None], java_form: str) -> list[str | None]:
    form = re.sub(
        r"'([^']*)'|([A-Za-z])\2*|%", lambda m: m[1] or _JAVA_DATE.get(m[0], m[0]), java_form
    )
    dates: dict[str | None, str | None] = {None: None}
    for cell in cells:
        try:
            if cell is not None and cell not in dates:
                zoned = zones_as_offsets(cell) if "%z" in form else cell
                dates[cell] = datetime.datetime.strptime(zoned, form).isoformat()
        except (ValueError, re.error):
            raise InvalidInputError(
                f"{listing([cell])} is no date of the declared form {listing([java_form])}."
            ) from None
    return [dates[cell] for cell in cells]


def _cells(line: str) -> list[str]:
    cells = []
    for match in _CELL.finditer(line):
        cells.append(match[1].strip())
        if match[2] != ",":
            break
    return cells


def _unquote(cell: str) -> str | None:
    if len(cell) > 1 and cell[0] in "'\"" and cell[-1] == cell[0]:
        return re.sub(r"\\(u[0-9A-Fa-f]{4}|.)", _unescaped, cell[1:-1])
    return None if cell in ("?", "<null>") else cell


def _unescaped(escape: re.Match[str]) -> str:
    if len(code := escape[1]) > 1 and not 0xD800 <= int(code[1:], 16) < 0xE000:
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def _dense_row(line: str, width: int) -> list[str | None] | None:
    cells = _cells(line)
    if len(cells) == 1 and width > 1:
        cells = [m[0] for m in islice(re.finditer(rf"{_QUOTED}|\S+", line), width + 2)]
    if len(cells) == width + 1 and not cells[-1]:
        cells.pop()
    return [_unquote(cell) for cell in cells] if len(cells) == width else None


def _sparse_row(line: str, zeros: list[str | None]) -> list[str | None] | None:
    row = list(zeros)
    for cell in filter(None, _cells(line[1:].rpartition("}")[0])):
        pair = re.fullmatch(r"([0-9]{1,9})\s+(.+)", cell)
        if not pair or int(pair[1]) >= len(row):
            return None
        row[int(pair[1])] = _unquote(pair[2])
    return row if "}" in line else None
