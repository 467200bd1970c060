"""What is trained on: a table, and the files that may come beside it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mklserve.column_names import ColumnIndex, fold
from mklserve.data.columns.detection import input_positions
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits
from mklserve.data.readers.gmt import GeneSets
from mklserve.data.study.axes import join_words
from mklserve.data.study.join import join_for_training
from mklserve.data.study.roles import FEATURES_APART, Roles
from mklserve.data.study.sheet import sheet_and_views
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice
from mklserve.options import FitOptions, as_list

OTHER_COLUMNS = "other columns"


@dataclass(frozen=True)
class Study:
    table: Table
    view_files: Mapping[str, Table] = field(default_factory=dict)
    gene_sets: GeneSets | None = None
    holdout: Table | None = None

    def joined(self, options: FitOptions, limits: Limits) -> Table:
        if self.table.view_files:
            return self.table
        table, files = sheet_and_views(self.table, self.view_files)
        specs = options.kernels if isinstance(options.kernels, list) else []
        named = [spec.name for spec in specs if spec.type == "precomputed"]
        kernels = [name for name in files if name in named or None in named]
        return (
            join_for_training(table, files, options.id_column, kernels, limits) if files else table
        )


def join_warnings(table: Table, labelled: np.ndarray) -> list[Notice]:
    warnings = []
    for name, file in table.view_files.items():
        matched, lacking = (int(np.sum(labelled & has)) for has in (file.has, ~file.has))
        unlabelled = len(file.unmatched) + int(np.sum(~labelled & file.has))
        code = "view_file_partly_joined" if lacking or unlabelled else "view_file_joined"
        counts = {"matched": matched, "lacking": lacking, "unlabelled": unlabelled}
        on = join_words(file.join.column, file.join.file_column)
        warnings.append(notice(code, view_file=name, **counts, on=on))
    return warnings


def gather_views(
    table: Table,
    target: int,
    options: FitOptions,
    gene_sets: GeneSets | None,
    warnings: list[Notice],
) -> tuple[dict[str, list[int]], set[str]]:
    """Each view's input columns; and which views are implied, and may turn out to have none.

    A file is a view, unless a named view or a gene set takes columns from it."""
    positions = input_positions(table, target)
    index = ColumnIndex([table.names[position] for position in positions])
    views = {n: index.select(as_list(s), f"views.{n}") for n, s in (options.views or {}).items()}
    if not (gene_sets or table.view_files or table.views):
        return views, set()
    number = {position: i for i, position in enumerate(positions)}
    files = {n: {c: number[p] for c, p in f.columns.items()} for n, f in table.view_files.items()}
    own = {name: number[p] for p, name in enumerate(table.own_names) if p in number}
    for name, stated in table.views.items():
        files[name] = {table.names[p]: own.pop(table.names[p]) for p in stated if p in number}
    sets = _measured(gene_sets, [own, *files.values()], warnings) if gene_sets else {}
    taken = {column for columns in (*views.values(), *sets.values()) for column in columns}
    implied = dict(sets)
    for name, columns in (*files.items(), (OTHER_COLUMNS, own)):
        if columns and taken.isdisjoint(columns.values()):
            implied[name] = list(columns.values())
    if OTHER_COLUMNS in views and OTHER_COLUMNS in implied:
        views[OTHER_COLUMNS] = sorted([*views[OTHER_COLUMNS], *implied.pop(OTHER_COLUMNS)])
    if twice := [*(views.keys() & implied.keys()), *(sets.keys() & files.keys())]:
        raise InvalidInputError(f"Two views have the name {listing(twice)}; rename one.")
    return views | implied, set(implied)


def named_columns(names: Sequence[str], options: FitOptions) -> set[int]:
    """The input columns that `keep` selects, and those that a view or a kernel names in full."""
    index, specs = ColumnIndex(names), options.kernels if isinstance(options.kernels, list) else []
    given = (*(options.views or {}).values(), *(spec.columns for spec in specs))
    exact = [name for some in given for name in as_list(some) if isinstance(name, str)]
    named = {number for name in exact if (number := index.find(name)) is not None}
    for selector in options.keep:
        with suppress(InvalidInputError):  # It may name a view. If it is wrong, the schema says so.
            named.update(index.select([selector], "keep"))
    return named


def unread_sheet(
    table: Table,
    roles: Roles,
    options: FitOptions,
    views: Mapping[str, Sequence[int]],
    positions: Sequence[int],
) -> list[int]:
    """Beside view files, the columns of the table itself that nothing asks for. A sample sheet
    holds outcomes and batches, which a model must not learn from unasked."""
    if not table.view_files or table.origin.read.format in FEATURES_APART or options.as_given:
        return []
    names = [table.names[position] for position in positions]
    asked = named_columns(names, options).union(
        *(columns for name, columns in views.items() if name != OTHER_COLUMNS),
        ColumnIndex(names).select(as_list((options.views or {}).get(OTHER_COLUMNS)), "views"),
    )
    for spec in options.kernels if isinstance(options.kernels, list) else ():
        asked.update(ColumnIndex(names).select(as_list(spec.columns), "kernels"))
    unread = (p for n, p in enumerate(positions) if p < len(table.own_names) and n not in asked)
    return [p for p in unread if p not in roles.set_aside and p not in table.annotations]


def with_text_views(
    views: dict[str, list[int]], implied: set[str], schema: Schema
) -> dict[str, list[int]]:
    """Each column of free text is a view of its own, unless the user has named the views."""
    texts = [position for position, column in schema.worded.items() if column.is_own_view]
    if not texts or views.keys() - implied:
        return views
    others = set(schema.used) - set(texts)
    rest = {
        name: [c for c in columns if c in others]
        for name, columns in (views or {OTHER_COLUMNS: schema.used}).items()
    }
    found = {name: columns for name, columns in rest.items() if columns}
    return found | {
        schema.names[p][:190] + " (text)" * (schema.names[p] in found): [p] for p in texts
    }


def _measured(
    gene_sets: GeneSets, sources: list[dict[str, int]], warnings: list[Notice]
) -> dict[str, list[int]]:
    columns: dict[str, list[int]] = {}
    for source in sources:
        for name, column in source.items():
            columns.setdefault(fold(name), []).append(column)
    sets = {
        name: sorted({column for member in members for column in columns.get(fold(member), ())})
        for name, members in gene_sets.items()
    }
    members = list(dict.fromkeys(member for members in gene_sets.values() for member in members))
    unmeasured = [member for member in members if fold(member) not in columns]
    if len(unmeasured) == len(members):
        raise InvalidInputError(
            f"gene_sets: no member is a column. The sets have {listing(members, 3)}, and the "
            f"columns are {listing([name for source in sources for name in source], 5)}."
        )
    if unmeasured:
        warnings.append(
            notice(
                "members_unmeasured", count=len(unmeasured), total=len(members), members=unmeasured
            )
        )
    if empty := [name for name, found in sets.items() if not found]:
        warnings.append(notice("gene_sets_unmeasured", sets=empty))
    return {name: found for name, found in sets.items() if found}
