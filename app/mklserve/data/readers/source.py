"""A file that is being read, with what its readers may want to know of it."""

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from mklserve.data.limits import Limits
from mklserve.data.readers.text import open_text
from mklserve.errors import InvalidInputError, MKLServeError
from mklserve.options import ReadOptions

_ZIP = b"PK\x03\x04"
_DAMAGED_ARCHIVE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is read."""

    names: Sequence[str] = ()  # Columns that it should have, which mark its header.
    delimiter: str | None = None  # That of the training file.
    keeps_broken_rows: bool = False
    has_ids: bool = False  # It is to be joined, so a data frame's index is needed.


@dataclass
class Source:
    file: IO[bytes]
    options: ReadOptions
    limits: Limits
    expected: Expected
    opened: ExitStack
    broken: dict[int, str] = field(default_factory=dict)
    encoding: str | None = None  # Set once the file has been opened as text.

    @cached_property
    def head(self) -> bytes:
        return _head(self.file)

    @cached_property
    def members(self) -> list[str]:
        """The names in a zip archive; none for any other file."""
        if not self.head.startswith(_ZIP):
            return []
        try:
            members = zipfile.ZipFile(self.file).infolist()
        except _DAMAGED_ARCHIVE as error:
            raise InvalidInputError(f"The file is damaged or cut short: {error}") from None
        self.limits.check_unpacked(sum(member.file_size for member in members))
        return [member.filename for member in members]

    @cached_property
    def _text(self) -> IO[str]:
        text, self.encoding = self.opened.enter_context(open_text(self.file, self.options.encoding))
        return text

    def text(self) -> IO[str]:
        """From its beginning."""
        self._text.seek(0)
        return self._text

    @cached_property
    def start(self) -> str:
        return self.text().read(2**16)

    def break_row(self, row: int, why: str) -> None:
        """Refuse the file; or, if such rows are to be skipped, note that this one is broken."""
        if not self.expected.keeps_broken_rows:
            raise InvalidInputError(why)
        self.broken[row] = why

    @contextmanager
    def blaming_damage(self, name: str) -> Iterator[IO[bytes]]:
        """For libraries that raise every kind of error on a damaged file."""
        self.file.seek(0)
        try:
            yield self.file
        except MKLServeError:
            raise
        except Exception as error:
            raise InvalidInputError(f"The {name} file is damaged: {error!s:.200}") from None


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(8)
    file.seek(0)
    return head


@contextmanager
def unpacked(file: IO[bytes], limits: Limits) -> Iterator[IO[bytes]]:
    """The content of a gzip file or of a zip of one file; anything else as it is."""
    with _unpacking():
        packed = _packed(file)
    if packed is None:
        yield file
        return
    with tempfile.TemporaryFile() as scratch:
        while True:
            with _unpacking():
                chunk = packed.read(2**20)
            if not chunk:
                break
            scratch.write(chunk)
            limits.check_unpacked(scratch.tell())
        yield scratch


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except _DAMAGED_ARCHIVE as error:
        raise InvalidInputError(f"The compressed file is damaged or cut short: {error}") from None


def _packed(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile | None:
    if _head(file).startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file, mode="rb")
    if not _head(file).startswith(_ZIP):
        return None
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1:] != "/"]
    return archive.open(names[0]) if len(names) == 1 and not names[0].endswith(".npy") else None
