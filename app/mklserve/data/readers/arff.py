"""Weka's ARFF, dense or sparse. SciPy's reader refuses string attributes and sparse rows."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mklserve.data.limits import Limits
from mklserve.data.readers.source import Source
from mklserve.data.spelling import tidy_names
from mklserve.data.table import Origin, Table
from mklserve.errors import InvalidInputError

IS_TEXT = True

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_CELL = re.compile(rf"((?:{_QUOTED}|[^,%])*+)(,|%.*|$)")


def recognises(source: Source) -> bool:
    return bool(re.search(r"(?im)^[ \t]*@(relation|attribute)\s", source.start))


def read(source: Source) -> Table:
    numbered = ((number, line.strip()) for number, line in enumerate(source.text(), 1))
    lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    names, types = _read_header(lines, source.limits)
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    zeros = [_unquote(_cells(t.strip("{}"))[0]) if t[0] == "{" else "0" for t in types]
    columns: list[list[str | None]] = [[] for _ in names]
    numbers: list[int] = []
    for number, line in lines:
        source.limits.check_shape(len(numbers) + 1, len(names))
        row = _sparse_row(line, zeros) if line[0] == "{" else _dense_row(line, len(names))
        if row is None:
            why = f"Line {number} does not fit the {len(names)} attributes that the file declares."
            source.break_row(len(numbers), why)
        numbers.append(number)
        for column, cell in zip(columns, row or [None] * len(names), strict=True):
            column.append(cell)

    names, repeats = tidy_names(names)
    return Table(
        names,
        len(numbers),
        arrays=[pa.array(column, pa.string()) for column in columns],
        declared={position: "categorical" for position, kind in enumerate(types) if kind[0] == "{"},
        file_rows=np.array(numbers),
        origin=Origin(textual=True, repeated_names=repeats),
    )


def _read_header(lines: Iterator[tuple[int, str]], limits: Limits) -> tuple[list[str], list[str]]:
    names: list[str] = []
    types: list[str] = []
    for number, line in lines:
        if line.lower().startswith("@data") and names:
            return names, types
        if line.lower().startswith("@relation"):
            continue
        attribute = _ATTRIBUTE.match(line)
        if not attribute or attribute[2].lower().startswith("relational"):
            raise InvalidInputError(f"Line {number} is not a flat ARFF attribute: {line[:60]!r}.")
        names.append(_unquote(attribute[1]) or "?")
        types.append(attribute[2])
        limits.check_shape(1, len(names))
    raise InvalidInputError("The ARFF file has no @data section.")


def _cells(line: str) -> list[str]:
    cells = []
    for match in _CELL.finditer(line):
        cells.append(match[1].strip())
        if match[2] != ",":
            break
    return cells


def _unquote(cell: str) -> str | None:
    if len(cell) > 1 and cell[0] in "'\"" and cell[-1] == cell[0]:
        return re.sub(r"\\(.)", r"\1", cell[1:-1])
    return None if cell == "?" else cell


def _dense_row(line: str, width: int) -> list[str | None] | None:
    cells = _cells(line)
    if len(cells) == 1 and width > 1:
        cells = re.findall(rf"{_QUOTED}|\S+", line)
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
