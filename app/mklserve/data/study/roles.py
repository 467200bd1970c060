"""The columns that are not features: the target, the ids, the groups and the weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.study.labels import guess_target, read_labels, refuse_varying_target
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Role, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice
from mklserve.options import ColumnOptions, Selector

FEATURES_APART = ("h5ad", "geo", "gct")  # In these a feature is never the target.


@dataclass(frozen=True)
class Roles:
    target: int
    id: int | None = None
    group: int | None = None
    weight: int | None = None
    time: int | None = None
    duration: int | None = None
    covariates: Sequence[int] = ()
    left_out: Mapping[int, str] = field(default_factory=dict)  # Other columns, and why.

    @property
    def set_aside(self) -> dict[int, str]:
        named = {
            self.id: "identifier",
            self.group: "group",
            self.weight: "weight",
            self.time: "time",
            self.duration: "duration",
        }
        own = {position: why for position, why in named.items() if position is not None}
        return {**self.left_out, **dict.fromkeys(self.covariates, "covariate"), **own}

    def without(self, positions: Iterable[int], why: str) -> "Roles":
        return replace(self, left_out={**self.left_out, **dict.fromkeys(positions, why)})


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    codes: Array  # Each row's position in `names`.


def find_roles(cells: Cells, options: ColumnOptions, warnings: list[Notice]) -> Roles:
    table = cells.table
    index = ColumnIndex(table.own_names)

    def find(role: Role, selector: Selector | None, option: str, beside: str) -> int | None:
        if selector is not None and role in table.roles and role != "target":
            raise InvalidInputError(f"Give {beside} or {option}, not both.")
        return table.roles.get(role) if selector is None else index.require(selector, option)

    group = find("group", options.group_column, "group_column", "groups")
    if group is None and table.group_position is not None and options.looks_for_ties:
        group = table.group_position
        warnings.append(notice("groups_assumed", column=table.names[group]))
    weight = find("weight", options.weight_column, "weight_column", "sample_weight")
    refuse_varying_target(table, options.target)
    target, identifier = find("target", options.target, "target", "y"), id_position(table, options)
    time = (
        None if options.time_column is None else index.require(options.time_column, "time_column")
    )
    duration = find("duration", options.duration_column, "duration_column", "durations in y")
    if duration is None and (options.horizon or options.censored is not None):
        raise InvalidInputError("horizon and censored need a duration_column.")
    taken = identifier, group, weight, time, duration
    target = table.target_position if target is None else target
    if target is None:
        others = [p for p in range(len(table.own_names)) if p not in taken]
        if table.id_position is not None and table.origin.read.format in FEATURES_APART:
            about = [p for p in others if p in table.annotations]
            others = sorted(about, key=lambda p: -cells.texts(p).null_count)  # The last wins.
        if not others:
            raise InvalidInputError(notice("no_labels"))
        target = guess_target(cells, others)
        why = target != others[-1] and read_labels(cells, others[-1]).why_not_classes()
        aside = f" The last column, {table.names[others[-1]]!r:.60}, {why}." if why else ""
        warnings.append(notice("target_guessed", column=table.names[target], aside=aside))
    if target in taken:
        raise InvalidInputError(
            f"Column {table.names[target]!r} is the target, so it cannot also be the id, the "
            "group, the weight, the time or the duration."
        )
    return Roles(target, identifier, group, weight, time, duration)


def id_position(table: Table, options: ColumnOptions) -> int | None:
    if table.view_files or options.id_column is None:
        return table.id_position
    if (
        table.id_position is not None
        and ColumnIndex(table.names).find(str(options.id_column)) is None
    ):
        return table.id_position
    return ColumnIndex(table.own_names).require(options.id_column, "id_column")


def grouping_of(table: Table, position: int) -> Grouping:
    """Each row without a value is a group of its own."""
    names, codes = Cells(table).categories(position)
    blank = np.flatnonzero(codes < 0)
    codes = codes.astype(np.int64)
    codes[blank] = len(names) + np.arange(len(blank))
    return Grouping([*names, *(f"row {row + 1}" for row in blank.tolist())], codes)


def read_groups(table: Table, position: int, rows: Array) -> Grouping:
    names, codes = Cells(table, missing=()).categories(position)
    if len(blank := rows[codes[rows] < 0]):
        raise InvalidInputError(
            f"The groups in {table.names[position]!r} are empty in rows "
            f"{listing((blank + 1).tolist())}. Give each such row a group, if need be one of its "
            "own."
        )
    return Grouping(names, codes)


def numbers_in(cells: Cells, position: int, rows: Array, decimal: str | None) -> Array:
    """Of every row, with the decimal mark that `rows` show. NaN where a cell is no number."""
    numbers = cells.numbers([position], decimal == ",")
    commas = numbers.comma is not None and numbers.evidence(rows)[0] < 0
    return np.asarray(numbers.resolve([decimal or ("," if commas else ".")]).values[:, 0])


def read_weights(cells: Cells, position: int, rows: Array, decimal: str | None) -> Array:
    """Of every row; only `rows` are checked."""
    name, weights = cells.table.names[position], numbers_in(cells, position, rows, decimal)
    for wrong, what in ((weights < 0, "negative"), (~np.isfinite(weights), "missing or no number")):
        if len(bad := rows[wrong[rows]]):
            raise InvalidInputError(
                f"The weights in {name!r} are {what} in rows {listing((bad + 1).tolist())}. A "
                "weight is a number that is zero or more."
            )
    if not weights[rows].any():
        raise InvalidInputError(f"The weights in {name!r} are all zero, so no row would count.")
    return weights
