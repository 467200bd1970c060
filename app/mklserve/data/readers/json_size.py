"""Refuses JSON that is past the limits before it is parsed, which takes thirty times its size."""

from collections.abc import Iterable

import numpy as np

from mklserve.data.limits import Limits

_PIECE_BYTES = 2**20
_SPARE_VALUES = 2_000_000  # Names and options; and each row may have a label, a group and a weight.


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
