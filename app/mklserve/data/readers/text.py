"""Bytes to text, in whichever encoding the file was saved."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import chardet

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError
from mklserve.notices import notice

_WESTERN = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# On a table's few words chardet takes café for Russian, unless these are kept for whole words.
_OTHER_SCRIPTS, _WHOLE_WORD = ("cp1251", "cp932"), re.compile(rb"[\x80-\xff]{3}")
_BLOCK = 2**17
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,12}+[\x80-\xff][@-\xff]*+")
_KINDS = {"image": "a picture", "audio": "a sound", "video": "a video", "font": "a font"}


@contextmanager
def open_text(file: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
    except LookupError:
        raise InvalidInputError(f"read.encoding: '{encoding}' is not a text encoding.") from None
    try:
        yield text
    except UnicodeError as error:
        raise InvalidInputError(
            notice("encoding_wrong", encoding=encoding, cause=str(error))
        ) from None
    finally:
        text.detach()  # The caller owns the file.


def encoding_of(file: IO[bytes], code_page: str | None = None) -> str:
    """A few words seldom tell one code page from another, so a known one overrules the guess."""
    file.seek(0)
    blocks = iter(partial(file.read, _BLOCK), b"")
    telling = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
    if telling is None:
        return "utf-8"
    # Given whole files, chardet misread 11 of 26 whose few foreign words the digits drown, and took
    # a header that starts with BMI for a picture.
    if b"\0" not in telling:
        telling = b" " + b" ".join(dict.fromkeys(_FOREIGN_WORD.findall(telling)))
    candidates = _WESTERN + _OTHER_SCRIPTS * bool(_WHOLE_WORD.search(telling))
    found = chardet.detect(telling, include_encodings=candidates, compat_names=False)
    if found["encoding"] is None:
        media_type = found["mime_type"] or ""
        kind = _KINDS.get(media_type.partition("/")[0], "binary")
        raise InvalidInputError(
            f"The file is {kind} ({media_type}), not a table. Send the table as CSV or .xlsx."
        )
    return code_page if code_page and code_page_of(found["encoding"]) else str(found["encoding"])


def code_page_of(encoding: str | None) -> str | None:
    return None if not encoding or encoding.lower().startswith(("utf", "ascii")) else encoding


def bounded_lines(text: IO[str], limits: Limits) -> Iterator[str]:
    """Never holds more than one line, and refuses a huge one before it is split into cells."""
    for number, line in enumerate(iter(partial(text.readline, limits.longest_line + 1), ""), 1):
        if len(line) > limits.max_columns:
            limits.check_line(line)
        if not number % 2**16:
            limits.check_line_count(number)
        yield line
