"""Any supported file to a Table. The format is told from the content, never from the name."""

import gzip
import re
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO

from mklserve.data.limits import Limits
from mklserve.data.readers import arff, binary, delimited, json_text, libsvm
from mklserve.data.readers.text import open_text
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.options import FileFormat, ReadOptions

_DAMAGED_ARCHIVE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as .xlsx or CSV",
    b"%PDF": "a PDF document; send the table as CSV or .xlsx",
    b"\x80\x04\x95": "a pickle, which is never opened; send CSV, Parquet or .npz",
    b"\x80\x05\x95": "a pickle, which is never opened; send CSV, Parquet or .npz",
    b"\xfd7zXZ": "xz-compressed; unpack it or use gzip",
    b"BZh91AY": "bzip2-compressed; unpack it or use gzip",
    b"\x93NUMPY": "a bare .npy array; save it with numpy.savez(file, X=X, y=y)",
}


def read_table(
    file: IO[bytes], options: ReadOptions, limits: Limits, known_names: Sequence[str] = ()
) -> Table:
    """Read a seekable file. `known_names` are columns it should have, which mark its header."""
    with tempfile.TemporaryFile() as scratch:
        table = _read(_unpacked(file, scratch, limits), options, limits, known_names)
    if not table.n_rows:
        raise InvalidInputError("The file has no data rows.")
    return table


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(8)
    file.seek(0)
    return head


def _unpacked(file: IO[bytes], scratch: IO[bytes], limits: Limits) -> IO[bytes]:
    """The content of a gzip file or of a zip of one file; anything else as it is."""
    try:
        if _head(file).startswith(b"\x1f\x8b"):
            packed: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=file, mode="rb")
        elif _head(file).startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(file)
            names = [
                n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1:] != "/"
            ]
            if len(names) != 1 or names[0].endswith(".npy"):
                return file
            packed = archive.open(names[0])
        else:
            return file
        while chunk := packed.read(2**20):
            scratch.write(chunk)
            limits.check_unpacked(scratch.tell())
    except _DAMAGED_ARCHIVE as error:
        raise InvalidInputError(f"The compressed file is damaged or cut short: {error}") from None
    return scratch


def _binary_format(file: IO[bytes], limits: Limits) -> FileFormat | None:
    head = _head(file)
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise InvalidInputError(f"The file is {what}.")
    if not head.startswith(b"PK\x03\x04"):
        return "parquet" if head.startswith(b"PAR1\x15") else None
    try:
        members = zipfile.ZipFile(file).infolist()
    except _DAMAGED_ARCHIVE as error:
        raise InvalidInputError(f"The file is damaged or cut short: {error}") from None
    limits.check_unpacked(sum(member.file_size for member in members))
    if any(member.filename.startswith("xl/") for member in members):
        return "xlsx"
    if all(member.filename.endswith(".npy") for member in members):
        return "npz"
    raise InvalidInputError("The file is a zip archive but not .xlsx or .npz; send one table.")


def _text_format(start: str) -> FileFormat:
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]]|\[[^\]\n]*\][ \t\r]*\n\s*\[)', start):
        return "json"
    if re.match(r'(?:```|//|#).*\n\s*\[?\s*\{\s*"', start):  # Broken JSON must not pass for CSV.
        return "json"
    if re.search(r"(?im)^[ \t]*@(relation|attribute)\s", start):
        return "arff"
    return "libsvm" if libsvm.recognises(start) else "csv"


def _read(file: IO[bytes], options: ReadOptions, limits: Limits, known: Sequence[str]) -> Table:
    detected = _binary_format(file, limits)
    if (
        options.format
        and detected != options.format
        and (detected or options.format in binary.FORMATS)
    ):
        raise InvalidInputError(f"read.format is '{options.format}', but the file is not.")
    if detected:
        options = options.model_copy(update={"format": detected})
        return binary.read(file, options, limits, known)
    with open_text(file, options.encoding) as (text, encoding):
        name = options.format or _text_format(text.read(2**16))
        text.seek(0)
        options = options.model_copy(update={"format": name, "encoding": encoding})
        if name == "csv":
            return delimited.read(text, options, limits, known)
        table = {"json": json_text, "arff": arff, "libsvm": libsvm}[name].read(text, limits)
    table.options = options
    return table  # type: ignore[no-any-return]
