"""How the files of a study become one row for each sample. It is guessed once, in training; a
preview shows it, the model stores it, and new files are read by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Pivot:
    """The columns of a long table, which has a row for each sample and assay."""

    sample: str
    assay: str
    value: str


@dataclass(frozen=True)
class Join:
    """Where a view file's samples were found."""

    column: str  # Of the table of samples.
    file_column: str | None  # None for the file's header.
    prefix: str = ""  # What all the samples' headings start with, such as "LFQ intensity ".


@dataclass(frozen=True)
class FilePlan:
    encoding: str | None = None
    delimiter: str | None = None
    transposed: bool = False  # Whether the samples are its columns.
    pivot: Pivot | None = None
    join: Join | None = None


UNPLANNED = FilePlan()


@dataclass(frozen=True)
class ReadingPlan:
    table: FilePlan = UNPLANNED
    view_files: Mapping[str, FilePlan] = field(default_factory=dict)
    # The texts for a missing value, if they are not the usual ones.
    missing: Sequence[str] | None = None
    layer: str | None = None

    def of_view(self, name: str) -> FilePlan:
        return self.view_files.get(name, UNPLANNED)
