"""gzip and zip. A member's name is only ever a label: nothing is written under it."""

import gzip
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from mklserve.column_names import view_name
from mklserve.data.limits import Limits, enforce
from mklserve.errors import InvalidInputError, UnavailableError
from mklserve.notices import listing

_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)
_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\.[^/.][^/]*$|Thumbs\.db$)|/$")
_NO_TABLE = re.compile(
    r"(?i)(^|/)(read.?me|licen[cs]e|citation|changelog|meta_)[^/]*$"
    r"|\.(md|rst|pdf|docx?|html?|png|jpe?g|names|py|r|m)$"
)
_OF_ONE_FILE = re.compile(r"^(\[Content_Types\]\.xml|mimetype|xl/.*)$|\.npy$")
QIIME_ARTIFACT = re.compile(r"[0-9a-f-]{36}/metadata\.yaml$")
_MOST_MEMBERS = 200


def head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(128)
    file.seek(0)
    return head


def members_of(file: IO[bytes], limits: Limits) -> list[str]:
    """The files in a zip archive; none for any other file."""
    if not head_of(file).startswith(b"PK\x03\x04"):
        return []
    with _unpacking():
        members = zipfile.ZipFile(file).infolist()
    limits.check_unpacked(sum(member.file_size for member in members))
    return [member.filename for member in members if not _HIDDEN.search(member.filename)]


def tables_among(members: list[str]) -> list[str]:
    """Empty if the archive is itself one file, as a workbook is."""
    if any(_OF_ONE_FILE.search(name) or QIIME_ARTIFACT.match(name) for name in members):
        return []
    return [name for name in members if not _NO_TABLE.search(name)]


@contextmanager
def unpacked(file: IO[bytes], limits: Limits) -> Iterator[IO[bytes]]:
    """The content of a gzip file or of a zip of one file; anything else as it is."""
    members = members_of(file, limits)
    if head_of(file).startswith(b"\x1f\x8b"):
        with _spooled(gzip.GzipFile(fileobj=file, mode="rb"), limits) as content:
            yield content
    elif len(members) == 1 and not _OF_ONE_FILE.search(members[0]):
        with _member(file, members[0], limits) as content:
            yield content
    else:
        yield file


@contextmanager
def bundled(file: IO[bytes], limits: Limits) -> Iterator[dict[str, IO[bytes]]]:
    """The tables in a zip of several, by their stems; none for any other file."""
    names = tables_among(members_of(file, limits))
    if len(names) < 2:
        yield {}
        return
    enforce(len(names), min(_MOST_MEMBERS, limits.max_kernels), "files in a zip", "max_kernels")
    stems = ["".join(filter(str.isprintable, view_name(name)))[:200] for name in names]
    if len({*filter(None, stems)}) < len(names):
        stems = [name.rpartition("/")[2][:200] for name in names]  # As for all.gct and all.cls.
    if len({*stems}) < len(names):
        raise InvalidInputError(f"The files in the zip need names of their own: {listing(names)}.")
    with ExitStack() as opened:
        files = (opened.enter_context(_member(file, name, limits)) for name in names)
        yield dict(zip(stems, files, strict=True))


@contextmanager
def _member(file: IO[bytes], name: str, limits: Limits) -> Iterator[IO[bytes]]:
    with _unpacking():
        packed = zipfile.ZipFile(file).open(name)  # noqa: SIM115 - closed below
    with packed, _spooled(packed, limits) as content:
        yield content


@contextmanager
def _spooled(packed: IO[bytes] | gzip.GzipFile, limits: Limits) -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as scratch:
            while True:
                with _unpacking():
                    chunk = packed.read(2**20)
                if not chunk:
                    break
                scratch.write(chunk)
                limits.check_unpacked(scratch.tell())
            yield scratch
    except OSError as error:
        raise UnavailableError(f"The file cannot be unpacked here: {error.strerror}.") from None


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        raise InvalidInputError(f"The compressed file is damaged or cut short: {error}") from None
