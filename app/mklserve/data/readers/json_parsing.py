"""Parses JSON within the limits, and without holding up other requests.

It is sized up first, since parsing takes thirty times its size. A large batch is then parsed a few
rows at a time, since orjson holds the GIL until it returns.
"""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError

_ROWS_START = re.compile(rb'"(X|records)"\s*:\s*\[')
_ROW_END = re.compile(rb"[\]}]\s*,")
_PIECE_BYTES = 2**19

_SPARE_VALUES = 2_000_000  # Names and options; and each row may have a label, a group and a weight.


def loads(document: bytes, piece_bytes: int = _PIECE_BYTES) -> Any:
    """The same result, or the same error, as `orjson.loads`."""
    start = _ROWS_START.search(document) if len(document) > 2 * piece_bytes else None
    if start:
        rows, end = _leading_rows(document, start.end(), piece_bytes)
        # The pattern may have matched a nested or a repeated key; a marker shows where it was.
        marker, key = secrets.token_hex(16), start[1].decode()
        with suppress(orjson.JSONDecodeError, LookupError, TypeError):
            rest = orjson.loads(
                b'%b"%b",%b' % (document[: start.end()], marker.encode(), document[end:])
            )
            if rest[key][0] == marker:
                rest[key][:1] = rows
                return rest
    return orjson.loads(document)


def _leading_rows(document: bytes, position: int, piece_bytes: int) -> tuple[list[Any], int]:
    """Cuts are guesses: a piece parses only if it ends between two rows."""
    rows: list[Any] = []
    with suppress(orjson.JSONDecodeError):
        while cut := _ROW_END.search(document, position + piece_bytes):
            rows += orjson.loads(b"[%b]" % document[position : cut.start() + 1])
            position = cut.end()
    return rows, position


def check_size(pieces: Iterable[bytes], limits: Limits) -> None:
    """A list or an object is at most one row or one column, and a comma at most one cell."""
    containers = commas = 0
    in_text, escape = False, b""
    for piece in pieces:
        piece = (escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * piece.endswith(b"\\")
        codes = np.frombuffer(piece, np.uint8)
        quoted = np.logical_xor.accumulate(np.append(in_text, codes == ord('"')))
        bare, in_text = codes[~quoted[1:]].tobytes(), quoted[-1]
        containers += bare.count(b"[") + bare.count(b"{")
        commas += bare.count(b",")
        cells = int(max(0, commas - 3 * limits.max_rows - _SPARE_VALUES))
        limits.check_shape(int(max(0, containers - limits.max_columns)), 0, cells)
        if cells > containers * limits.max_rows:
            limits.check_shape(0, cells // max(1, containers))


def check_document_size(document: bytes, limits: Limits) -> None:
    if len(document) > min(limits.max_rows, limits.max_cells):
        starts = range(0, len(document), _PIECE_BYTES)
        check_size((document[start : start + _PIECE_BYTES] for start in starts), limits)


def parse_json(document: bytes | str, what: str) -> Any:
    try:
        return loads(document) if isinstance(document, bytes) else orjson.loads(document)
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
