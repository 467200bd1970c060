"""Bytes to text, in whichever encoding the file was saved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import chardet

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError
from mklserve.notices import notice

_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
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


def encoding_of(file: IO[bytes], planned: str | None = None) -> str:
    """Unicode, or else the code page of training, or else that of Western Excel."""
    file.seek(0)
    content = file.read()
    # After a space, a header that starts with BMI is not taken for a bitmap.
    content = b" " + content if content[:1].isalpha() and b"\0" not in content else content
    found = chardet.detect(
        content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS, compat_names=False
    )
    if found["encoding"] is None:
        media_type = found["mime_type"] or ""
        kind = _KINDS.get(media_type.partition("/")[0])
        raise InvalidInputError(
            f"The file is {kind or 'binary'} ({media_type}), not a table. Send the table as CSV or "
            f".xlsx{'' if kind else ', or name its encoding in read.encoding'}."
        )
    encoding = "utf-8" if found["encoding"] == "ascii" else str(found["encoding"])
    return planned if planned and is_code_page(planned) and is_code_page(encoding) else encoding


def is_code_page(encoding: str) -> bool:
    return not encoding.lower().startswith(("utf", "ascii"))


def bounded_lines(text: IO[str], limits: Limits) -> Iterator[str]:
    """Never holds more than one line, and refuses a huge one before it is split into cells."""
    for number, line in enumerate(iter(partial(text.readline, limits.longest_line + 1), ""), 1):
        if len(line) > limits.max_columns:
            limits.check_line(line)
        if not number % 2**16:
            limits.check_line_count(number)
        yield line
