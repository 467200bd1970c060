"""A file that is being read, with what its readers may want to know of it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import IO

from mklserve.data.limits import Limits
from mklserve.data.readers.archives import head_of, members_of
from mklserve.data.readers.text import bounded_lines, encoding_of, open_text
from mklserve.errors import InvalidInputError, MKLServeError
from mklserve.options import ReadOptions
from mklserve.reading_plan import UNPLANNED, FilePlan


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is read."""

    names: Sequence[str] = ()  # Columns that it should have, which mark its header.
    plan: FilePlan = UNPLANNED  # That of the training file.
    keeps_broken_rows: bool = False
    keeps_faulty_samples: bool = False  # Of a long table.
    has_ids: bool = False  # It is to be joined, so a data frame's index is needed.
    is_kernel: bool | None = None  # Known if there is a model.
    assays: Sequence[str] | None = None  # If so, all that it reads of a long table.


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
        return head_of(self.file)

    @cached_property
    def members(self) -> list[str]:
        return members_of(self.file, self.limits)

    @cached_property
    def size(self) -> int:
        return self.file.seek(0, 2)

    @cached_property
    def _text(self) -> IO[str]:
        self.encoding = self.options.encoding or encoding_of(self.file, self.expected.plan.encoding)
        return self.opened.enter_context(open_text(self.file, self.encoding))

    def text(self) -> IO[str]:
        """From its beginning."""
        self._text.seek(0)
        return self._text

    @cached_property
    def start(self) -> str:
        return self.text().read(2**16)

    def lines(self) -> Iterator[str]:
        return bounded_lines(self.text(), self.limits)

    def numbered_lines(self, comment: str, spare: float = 0) -> Iterator[tuple[int, str]]:
        """For formats with a row on each line, and at most `spare` other lines. Too many rows are
        refused before any is parsed."""

        def filled() -> Iterator[tuple[int, str]]:
            stripped = enumerate(map(str.strip, self.lines()), 1)
            return ((n, line) for n, line in stripped if line and not line.startswith(comment))

        most = self.limits.max_rows + spare
        if self.size > 2 * most and next(islice(filled(), int(most), None), None):
            self.limits.check_shape(int(most) + 1, 0)
        return filled()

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
