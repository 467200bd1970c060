"""Learns a Schema from the training rows: what each column is, and which are better left out."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from mklserve.column_names import ColumnIndex
from mklserve.data.columns import KINDS
from mklserve.data.columns.base import Column, Survey
from mklserve.data.columns.grams import describe_grams
from mklserve.data.columns.guesses import DOUBTS, decoy_columns, guess_roles
from mklserve.data.columns.numeric import NumericColumn
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import enforce
from mklserve.data.study.roles import Roles
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import left_out_notices, notice
from mklserve.options import ColumnOptions, Selector


@dataclass(frozen=True)
class Needs:
    """What the kernels ask of the columns. Positions count the input columns."""

    kinds: Mapping[int, str] = field(default_factory=dict)
    selections: Sequence[Sequence[int]] = ()  # Each must keep a column, if only a constant one.
    constants: bool = False
    named: Collection[int] = ()  # By `keep`, or in full by a view or a kernel.


def input_positions(table: Table, target: int | None) -> list[int]:
    beside = {target, *table.roles.values()}
    return [position for position in range(len(table.names)) if position not in beside]


class InputColumns:
    """Finds what an option selects, among the input columns and the table's own views."""

    def __init__(self, table: Table, target: int) -> None:
        self._views, self.positions = table.views, input_positions(table, target)
        self._index = ColumnIndex([table.names[position] for position in self.positions])

    def select(self, selectors: Sequence[Selector], option: str) -> list[int]:
        """Positions in the table."""
        views = self._views
        whole = [views[name] for name in selectors if isinstance(name, str) and name in views]
        others = self._index.select([name for name in selectors if name not in views], option)
        return [*chain(*whole), *(self.positions[chosen] for chosen in others)]


def learn_schema(
    survey: Survey, labels: Array, roles: Roles, options: ColumnOptions, needs: Needs
) -> Schema:
    """`labels` are those of the training rows. What `options` state is never overruled."""
    table = survey.cells.table
    inputs = InputColumns(table, roles.target)
    positions, select = inputs.positions, inputs.select
    told = {p: kind for name, kind in options.types.items() for p in select([name], "types")}
    told |= {positions[column]: kind for column, kind in needs.kinds.items()}
    set_aside = dict.fromkeys(select(options.drop, "drop"), "dropped") | roles.set_aside
    kept = set(select(options.keep, "keep")) - set(set_aside)
    unread = dict.fromkeys(() if options.as_given else decoy_columns(table), "decoy")
    unread |= dict.fromkeys(table.annotations, "annotation")
    set_aside = {p: why for p, why in unread.items() if p not in kept} | set_aside
    set_aside.pop(roles.target, None)
    table.require_readable(p for p in (*positions, roles.target) if p not in set_aside)
    columns = describe_columns(survey, positions, {**table.declared, **told}, set_aside)
    for i, position in enumerate(positions):
        is_asked = position in kept or (options.as_given and position not in set_aside)
        if is_asked or (needs.constants and columns[i].left_out == "constant"):
            columns[i] = replace(columns[i], left_out=None)
    for selection in needs.selections:
        if all(columns[i].left_out for i in selection):
            for i in (i for i in selection if columns[i].left_out == "constant"):
                columns[i] = replace(columns[i], left_out=None)

    used = {p: c for p, c in zip(positions, columns, strict=True) if not c.left_out}
    guesses = {} if options.as_given else guess_roles(survey, used, labels)
    is_anything_left = any(guesses.get(p) not in ("identifier", "split", "recoded") for p in used)
    # If a rising column is the only one that a program sends, it is a feature and no row number.
    are_numbers_meant = not (is_anything_left or table.origin.textual)
    doubtful = {}
    for position, guess in guesses.items():
        i = bisect_left(positions, position)
        is_named = position in kept or i in needs.named
        is_meant = position in kept or position in told
        is_meant |= are_numbers_meant and columns[i].kind == "numeric"
        if guess == "recoded" and not is_named and table.origin.named and is_anything_left:
            columns[i] = replace(columns[i], left_out=guess)
        elif guess in ("recoded", "groups classes"):
            survey.warnings.append(notice("target_leak", column=columns[i].name))
        elif guess in DOUBTS and table.origin.named and not is_named and not columns[i].source:
            doubtful[i] = guess
        elif guess in ("identifier", "split") and not is_meant:
            columns[i] = replace(columns[i], left_out=guess)

    unused = {column.name for column in columns if column.left_out}
    survey.warnings[:] = [  # Unlike these two, the other notices may say why a column was lost.
        n
        for n in survey.warnings
        if n.code not in ("categories_many", "categories_alike") or n.fields["column"] not in unused
    ]
    survey.warnings += left_out_notices(
        (column.name, column.left_out)
        for position, column in zip(positions, columns, strict=True)
        if column.left_out and position != roles.id
    )
    if table.origin.labels_only and not table.view_files:
        raise InvalidInputError(notice("file_is_labels"))
    if not table.grams and all(column.left_out for column in columns):
        causes = "".join(f" {each.finding}" for each in survey.warnings)
        raise InvalidInputError(notice("no_column_left", causes=causes))
    detected = (c.name for c in columns if c.left_out == "identifier" and not c.source)
    schema = Schema(
        columns,
        table.names[roles.target],
        roles.target,
        table.origin.named,
        table.plan(survey.read),
        next(detected, None) if roles.id is None else table.names[roles.id],
        None if roles.group is None else table.names[roles.group],
        describe_grams(table, survey.rows),
        doubtful=doubtful,
        described_by=table.origin.described_by,
        as_given=options.as_given,
    )
    one_hot = sum(len(c.words) for c in schema.worded.values() if c.kind == "categorical")
    enforce(table.n_rows * one_hot, survey.limits.max_cells, "cells", "max_cells")
    return schema


def names_samples(columns: Iterable[str], ids: Collection[object]) -> bool:
    """Whether most of these samples' ids are also the names of columns, of any view file."""
    names = {part for name in columns for part in (name, name.partition(":")[2])}
    return 2 * sum(str(each) in names for each in ids) > len(ids)


def describe_columns(
    survey: Survey, positions: Sequence[int], told: Mapping[int, str], set_aside: Mapping[int, str]
) -> list[Column]:
    """`told` gives kinds in place of the detected ones, and `set_aside` why a column is not
    read."""
    found: dict[int, Column] = {
        position: NumericColumn(name=survey.name(position), left_out=why)
        for position, why in set_aside.items()
    }
    for name, kind in KINDS.items():
        if remaining := [p for p in positions if p not in found and told.get(p, name) == name]:
            found |= kind.learn_all(survey, remaining, told)
    for view, file in survey.cells.table.view_files.items():
        found |= {p: replace(found[p], source=view) for p in file.columns.values() if p in found}
    found |= {
        p: replace(found[p], key=key) for p, key in survey.cells.table.keys.items() if p in found
    }
    return [found[position] for position in positions]
