"""Learns a Schema from the training rows: what each column is, and which are better left out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from mklserve.column_names import ColumnIndex
from mklserve.data.columns import KINDS
from mklserve.data.columns.base import Column, Survey
from mklserve.data.columns.bookkeeping import decoy_columns, marks_split
from mklserve.data.columns.grams import describe_grams
from mklserve.data.columns.numeric import NumericColumn
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import enforce
from mklserve.data.study.ids import is_named_as_id
from mklserve.data.study.roles import Roles
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, notice
from mklserve.options import ColumnOptions, Selector

_REASONS = {
    "identifier": "identifiers_left_out",
    "constant": "constants_left_out",
    "empty": "empty_left_out",
    "split": "split_left_out",
}


@dataclass(frozen=True)
class Needs:
    """What the kernels ask of the columns. Positions count the input columns."""

    kinds: Mapping[int, str] = field(default_factory=dict)
    selections: Sequence[Sequence[int]] = ()  # Each must keep a column, if only a constant one.
    constants: bool = False


def input_positions(table: Table, target: int | None) -> list[int]:
    beside = {target, *table.roles.values()}
    return [position for position in range(len(table.names)) if position not in beside]


def learn_schema(survey: Survey, roles: Roles, options: ColumnOptions, needs: Needs) -> Schema:
    table = survey.cells.table
    positions = input_positions(table, roles.target)
    index = ColumnIndex([table.names[position] for position in positions])

    def select(selectors: Sequence[Selector], option: str) -> list[int]:
        whole = [
            table.views[name] for name in selectors if isinstance(name, str) and name in table.views
        ]
        others = index.select([name for name in selectors if name not in table.views], option)
        return [*chain(*whole), *(positions[chosen] for chosen in others)]

    told = {p: kind for name, kind in options.types.items() for p in select([name], "types")}
    told |= {positions[column]: kind for column, kind in needs.kinds.items()}
    set_aside = dict.fromkeys(select(options.drop, "drop"), "dropped") | roles.set_aside
    kept = set(select(options.keep, "keep")) - set(set_aside)
    if about := sorted({*table.annotations}.intersection(positions) - kept - {*set_aside}):
        set_aside |= dict.fromkeys(about, "annotation")
        survey.warnings.append(
            notice("annotations_left_out", columns=[table.names[p] for p in about])
        )
    if decoys := [p for p in decoy_columns(table) if p not in kept and p not in set_aside]:
        set_aside |= dict.fromkeys(decoys, "decoy")
        survey.warnings.append(notice("decoys_left_out", columns=[table.names[p] for p in decoys]))
    table.require_readable(p for p in (*positions, roles.target) if p not in set_aside)
    columns = describe_columns(survey, positions, {**table.declared, **told}, set_aside)
    for i, (position, column) in enumerate(zip(positions, columns, strict=True)):
        if not column.left_out and position not in told and marks_split(survey, position, column):
            columns[i] = column = replace(column, left_out="split")
        excuses = {"constant": needs.constants, "identifier": position in told}
        if position in kept or (position not in set_aside and excuses.get(column.left_out or "")):
            columns[i] = replace(column, left_out=None)
    for selection in needs.selections:
        _keep_if_none_left(columns, selection, ("constant",))
    if not table.origin.textual:  # A program that sends one rising column means it.
        unnamed = [
            i for i, c in enumerate(columns) if c.kind == "numeric" and not is_named_as_id(c.name)
        ]
        if all(column.left_out for column in columns):
            _keep_if_none_left(
                columns, [i for i in unnamed if positions[i] not in set_aside], _REASONS
            )

    survey.warnings += _left_out(
        [c for p, c in zip(positions, columns, strict=True) if p not in set_aside]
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


def _keep_if_none_left(
    columns: list[Column], some: Sequence[int], reasons: Collection[str]
) -> None:
    if all(columns[i].left_out for i in some):
        for i in some:
            if columns[i].left_out in reasons:
                columns[i] = replace(columns[i], left_out=None)


def _left_out(columns: Sequence[Column]) -> list[Notice]:
    return [
        notice(code, columns=names)
        for reason, code in _REASONS.items()
        if (names := [column.name for column in columns if column.left_out == reason])
    ]
