"""Parses a large JSON batch a few rows at a time, since orjson holds the GIL until it returns."""

import re
import secrets
from contextlib import suppress
from typing import Any

import orjson

_ROWS_START = re.compile(rb'"(X|records)"\s*:\s*\[')
_ROW_END = re.compile(rb"[\]}]\s*,")
_PIECE_BYTES = 2**19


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
