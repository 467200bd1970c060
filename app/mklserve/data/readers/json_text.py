"""JSON and JSON Lines, in the shapes that the API and pandas write."""

import json
from typing import IO, Any

import orjson

from mklserve.data.labels import TARGET_NAMES
from mklserve.data.limits import Limits
from mklserve.data.memory import from_columns, from_grams, from_records, from_rows
from mklserve.data.readers import json_pieces
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError


def parse_json(document: bytes | str, what: str) -> Any:
    try:
        return (
            json_pieces.loads(document) if isinstance(document, bytes) else orjson.loads(document)
        )
    except orjson.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
    if "depth" in problem or "recursion" in problem:
        raise InvalidInputError(f"{what} is nested too deeply.")
    try:  # Python writes NaN for a missing value, which is not JSON but is common.
        value = json.loads(document)
        json.dumps(value, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
    except (ValueError, RecursionError):
        raise InvalidInputError(f"{what} is not valid JSON: {problem}.") from None
    return value


def read(text: IO[str], limits: Limits) -> Table:
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    try:
        items = [parse_json(next(lines, (1, ""))[1], "Line 1")]
    except InvalidInputError:  # The first line is not a document, so the whole file must be one.
        text.seek(0)
        return _from_document(parse_json(text.read(), "The file"), limits)
    for number, line in lines:
        items.append(parse_json(line, f"Line {number}"))
        limits.check_shape(len(items), 1)
    return _from_document(items if len(items) > 1 else items[0], limits)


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
        table.append_labels(document[key], "X", key)
    return table
