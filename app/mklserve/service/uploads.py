"""From the data fields and the uploads of a request to tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits
from mklserve.data.readers import read_table, read_view_file
from mklserve.data.readers.archives import bundled
from mklserve.data.readers.gmt import read_gene_sets
from mklserve.data.readers.source import Expected
from mklserve.data.tables.inline import from_grams, from_records, from_rows
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, MKLServeError, refuse_any
from mklserve.model.predicting.reading import expected_of_view
from mklserve.model.training.study import Study
from mklserve.notices import GUESSES_AT_A_FILE, listing
from mklserve.options import ColumnOptions, ReadOptions
from mklserve.schemas import FileNames, InlineData, LabelledData

DATA_FIELDS = {"X", "y", "groups", "sample_weight", "columns", "records", "gram"}
_OF_SAMPLES = re.compile(r"(?i)label|clinical|pheno|meta|sample|class|target|outcome|\.cls$|^y$")


@dataclass(frozen=True)
class Uploads:
    file: IO[bytes] | None = None
    view_files: Mapping[str, IO[bytes]] = field(default_factory=dict)
    gene_sets: IO[bytes] | None = None
    holdout_file: IO[bytes] | None = None
    names: FileNames = field(default_factory=FileNames)


NO_UPLOADS = Uploads()


def require_one_source(request: InlineData, **others: object) -> None:
    sources = {"X": request.X, "records": request.records, "gram": request.gram, **others}
    given = [name for name, value in sources.items() if value is not None]
    if len(given) != 1:
        found = f"it has {' and '.join(given)}" if given else "it has none"
        raise InvalidInputError(f"The request needs exactly one of {', '.join(sources)}; {found}.")
    if request.columns is not None and request.X is None:
        raise InvalidInputError("columns names the columns of X; to leave columns out, use drop.")


def inline_table(request: InlineData, limits: Limits) -> Table:
    if request.X is not None:
        return from_rows(request.X, request.columns, limits)
    if request.records is not None:
        return from_records(request.records, limits)
    return from_grams(request.gram or {}, limits)


def view_tables(
    files: Mapping[str, IO[bytes]],
    read: ReadOptions,
    limits: Limits,
    schema: Schema | None = None,
    skips_errors: bool = False,
) -> dict[str, Table]:
    """A zip of several files stands for those files."""
    tables: dict[str, Table] = {}
    cells = 0
    for given_name, given in files.items():
        with bundled(given, limits) as members:
            for name, file in (members or {given_name: given}).items():
                if name in tables:
                    raise InvalidInputError(f"Two view files have the name {name!r}; rename one.")
                try:
                    expected = (
                        expected_of_view(schema, name, skips_errors) if schema else Expected()
                    )
                    tables[name] = table = read_view_file(file, read, limits, expected)
                except MKLServeError as error:
                    raise error.about(f"View file {name!r}") from None
                cells += table.n_rows * len(table.arrays)
                cells += 0 if table.block is None else table.block.size
                limits.check_shape(1, 1, cells)
    return tables


def uploaded_study(
    uploads: Uploads,
    options: ColumnOptions,
    read: ReadOptions,
    limits: Limits,
    table: Table | None = None,
) -> Study:
    """`table` takes the place of the upload `file`, which may be a zip of the whole study."""
    views = view_tables(uploads.view_files, read, limits)
    if table is None:
        assert uploads.file is not None
        with bundled(uploads.file, limits) as members:
            file = uploads.file
            if members:
                inside = view_tables(members, read, limits)
                name = _table_of_samples(inside, options.known_names)
                file, views = members[name], {n: t for n, t in inside.items() if n != name} | views
            has_ids = bool(views) or options.id_column is not None
            expected = Expected(options.known_names, has_ids=has_ids)
            table = read_table(file, read, limits, expected)
    gene_sets = read_gene_sets(uploads.gene_sets, limits) if uploads.gene_sets else None
    return Study(table, views, gene_sets)


def _table_of_samples(tables: Mapping[str, Table], known: Sequence[str]) -> str:
    def has_known(table: Table) -> bool:
        return bool(known) and ColumnIndex(table.names).find(known[0]) is not None

    if len(tables) == 2 and all(
        any(part in n.lower() for n in tables) for part in ("train", "test")
    ):
        raise InvalidInputError(
            f"The file is a zip archive of {listing(tables)}. Unpack it, and send the training "
            "rows as file and the test rows as holdout_file."
        )
    for found in (
        [name for name, table in tables.items() if has_known(table) or table.origin.labels_only],
        [name for name in tables if _OF_SAMPLES.search(name)],
    ):
        if len(found) == 1:
            return found[0]
    raise InvalidInputError(
        f"The file is a zip archive of {listing(tables)}. To say which has the labels, name their "
        "column in target, or call that file labels."
    )


def with_side_columns(table: Table, request: LabelledData, needs_labels: bool = True) -> Table:
    """Add the labels, groups and weights that the request has beside its table."""
    if request.y is not None:
        if request.target is not None:
            raise InvalidInputError(
                "Give the labels as y or name their column in target, not both."
            )
        table = table.with_role("target", "y", request.y)
    elif needs_labels and (request.X, request.gram) != (None, None) and request.target is None:
        raise InvalidInputError("y is missing: give one label for each row.")
    if request.groups is not None:
        table = table.with_role("group", "groups", request.groups)
    if request.sample_weight is not None:
        table = table.with_role("weight", "sample_weight", request.sample_weight)
    return table


def refuse_guesses(study: Study) -> None:
    """Only for new uploads. A stored one is never refused for an ambiguity."""
    for table in (study.table, *study.view_files.values()):
        refuse_any(table.notices, GUESSES_AT_A_FILE)
