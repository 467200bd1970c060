"""JSON and JSON Lines, in the shapes that the API and pandas write."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mklserve.data.limits import Limits, enforce
from mklserve.data.readers.json_parsing import check_size, parse_json
from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_columns, from_grams, from_records, from_rows
from mklserve.data.tables.spelling import TARGET_NAMES
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError

IS_TEXT = True


def recognises(source: Source) -> bool:
    is_json = r'\s*(\{\s*["}]|\[\s*[\[{\]]|\[[^\]\n]*\][ \t\r]*\n\s*\[)'
    is_broken = r'(?:```|//|#).*\n\s*\[?\s*\{\s*"'  # It must not pass for CSV.
    return bool(re.match(is_json, source.start) or re.match(is_broken, source.start))


def read(source: Source) -> Table:
    text, limits = source.text(), source.limits
    opening = list(islice(filter(str.strip, iter(partial(text.readline, 2**24), "")), 2))
    try:
        is_lines = len(opening) == 2 and opening[0][-1] == "\n"
        is_lines = is_lines and parse_json(opening[0], "Line 1") is not None
    except InvalidInputError:
        is_lines = False
    if not is_lines:
        enforce(source.size / 2**20, limits.max_json_mb, "MB in one JSON document", "max_json_mb")
        text.seek(0)
        check_size(map(str.encode, iter(partial(text.read, 2**20), "")), limits)
        return _from_document(parse_json(source.text().read().encode(), "The file"), limits)
    lines = source.numbered_lines(comment="\0")
    number, line = next(lines)
    items = {number: parse_json(line, f"Line {number}")}
    first = items[number]
    for number, line in lines:
        try:
            items[number] = parse_json(line, f"Line {number}")
        except InvalidInputError as error:
            source.break_row(len(items), str(error))
            items[number] = dict.fromkeys(first) if isinstance(first, dict) else first
        width = len(items[number]) if isinstance(items[number], list | dict) else 1
        limits.check_shape(len(items), width)
    return replace(_from_document([*items.values()], source.limits), file_rows=np.array([*items]))


def _from_document(document: Any, limits: Limits) -> Table:
    if isinstance(document, list):
        if document and isinstance(document[0], list):
            return from_rows(document, None, limits)
        return from_records(document, limits)
    if not isinstance(document, dict):
        raise InvalidInputError("The JSON must be a list of records, or an object with X and y.")

    def field(name: str) -> Any:
        return document[name] if isinstance(document.get(name), list) else None

    rows = field("X") or field("data") or field("records")
    if isinstance(document.get("gram"), dict):
        table = from_grams(document["gram"], limits)
    elif rows and isinstance(rows[0], list):
        table = from_rows(rows, field("columns") or field("feature_names"), limits)
    elif rows and isinstance(rows[0], dict):
        return from_records(rows, limits)
    elif all(isinstance(column, list) for column in document.values()):
        return from_columns(document, limits)
    elif all(isinstance(column, dict) for column in document.values()):
        index = list(dict.fromkeys(key for column in document.values() for key in column))
        if all(map(str.isdigit, document)) and not all(map(str.isdigit, index)):
            return from_records(list(document.values()), limits)  # Keyed by row, not by column.
        limits.check_shape(len(index), len(document))
        columns = {name: [column.get(key) for key in index] for name, column in document.items()}
        return from_columns(columns, limits)
    else:
        return from_records([document], limits)
    if key := next(filter(field, ("y", *TARGET_NAMES)), None):
        return table.with_role("target", key, document[key])
    return table
