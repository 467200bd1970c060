"""Bytes to text, in whichever encoding the file was saved."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from mklserve.errors import InvalidInputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


@contextmanager
def open_text(file: IO[bytes], encoding: str | None) -> Iterator[tuple[IO[str], str]]:
    encoding = encoding or _detect(file)
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
    except LookupError:
        raise InvalidInputError(f"read.encoding: '{encoding}' is not a text encoding.") from None
    try:
        if "\x00" in text.read(4096):
            raise InvalidInputError(
                "The file is binary, and not xlsx, Parquet, npz or gzip. Send the table as CSV."
            )
        text.seek(0)
        yield text, encoding
    except UnicodeError as error:
        raise InvalidInputError(
            f"The file is not valid {encoding} ({error}). Name its encoding in read.encoding."
        ) from None
    finally:
        text.detach()  # The caller owns the file.


def _detect(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(4096)
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    for zeros, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if zeros.count(0) > len(start) / 4:
            return encoding
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk := file.read(2**20):
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
