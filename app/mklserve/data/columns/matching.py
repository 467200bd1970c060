"""Finds a Schema's columns in a table that is to be predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.axis import on_grid
from mklserve.data.columns.measurements import may_be_zeros
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.pairing import Names, Pairing, nearest_pair, pair, pair_exactly
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice

_WIDE_VIEW, _MOST_LACKING = 50, 0.1


@dataclass(frozen=True)
class Match:
    table: Table  # With an empty or a zero column added, if one has to stand in for absent columns.
    sources: dict[int, int]  # For each column that is read, its position in the table.
    id_position: int | None = None
    warnings: tuple[Notice, ...] = ()
    without_totals: tuple[str, ...] = ()  # The counts of which the table has only a panel's.


def match_columns(schema: Schema, table: Table, allow_absent_views: bool = False) -> Match:
    if not schema.used:
        return Match(table, {}, table.id_position)
    if table.origin.open_ended:
        return _by_index(schema, table)
    if table.origin.named and (found := _by_name(schema, table, allow_absent_views)):
        return found
    return _by_position(schema, table)


def _by_name(schema: Schema, table: Table, allow_absent_views: bool) -> Match | None:
    index, (found, decorated) = ColumnIndex(table.own_names), _positions(schema, table)
    table, regridded = _with_signals_on_grid(schema, table, found)
    lacking = {position for position, at in found.items() if at is None}
    if len(lacking) == len(found) and not schema.named:
        return None
    zeros, without_totals, warnings = _lacking_counts(schema, lacking)
    warnings += regridded
    if lacking := lacking - zeros:
        lacking -= schema.may_end_early
        if gaps := _few_of_many(schema, lacking):
            names = [] if schema.names_samples else [schema.names[p] for p in sorted(gaps)]
            warnings.append(notice("columns_lacking", count=len(gaps), columns=names))
        _check_lacking(schema, table, lacking - gaps - {*schema.doubtful}, allow_absent_views)
        table = table.with_column("", [None] * table.n_rows)
    blank = len(table.names) - 1
    sources = {p: blank if at is None else at for p, at in found.items() if p not in zeros}
    table.require_readable(sources.values())
    check_lengths(schema, table, sources)
    named_id = index.find(schema.id_column) if schema.id_column else None
    id_position = named_id if table.id_position is None else table.id_position
    return Match(table, sources, id_position, (*decorated, *warnings), tuple(without_totals))


def _with_signals_on_grid(
    schema: Schema, table: Table, found: dict[int, int | None]
) -> tuple[Table, list[Notice]]:
    """With the points of any signal that was sent on another grid. `found` gets their positions."""
    warnings, given = [], table
    for signal in schema.signals:
        if signal.is_ragged or all(found.get(p) is not None for p in signal.columns):
            continue
        columns = [schema.columns[position] for position in signal.columns]
        file = given.view_files.get(columns[0].source or "")
        offered = file.columns if file else {n: p for p, n in enumerate(given.own_names)}
        values = on_grid([column.own_name for column in columns], Cells(given), offered)
        if values is not None:
            found |= {p: len(table.names) + n for n, p in enumerate(signal.columns)}
            table = table.with_numbers(values)
            warnings.append(notice("signal_interpolated", view=signal.name))
    return table, warnings


def _positions(schema: Schema, table: Table) -> tuple[dict[int, int | None], list[Notice]]:
    """Each column is looked for in its own view file, or else in the table itself."""
    found, warnings = dict.fromkeys(_wanted(schema)), list[Notice]()
    by_file: dict[str | None, list[int]] = {}
    for position in found:
        source = schema.columns[position].source
        by_file.setdefault(source if source in table.view_files else None, []).append(position)
    for source, wanted in by_file.items():
        columns = [schema.columns[position] for position in wanted]
        offered = (
            table.view_files[source].columns
            if source
            else {n: p for p, n in enumerate(table.own_names)}
        )
        names, places = [c.own_name if source else c.name for c in columns], [*offered.values()]
        ours = [[c.key or n for c, n in zip(columns, names, strict=True)]] * any(
            c.key for c in columns
        )
        theirs = [[table.keys.get(p, n) for n, p in offered.items()]] * bool(table.keys)
        taken = {*schema.names, schema.target} - {*names} if source is None else set()
        free = [[None if n in taken else n for n in axis] for axis in (*theirs, offered)]
        pairing = _paired([*ours, names], free)
        if pairing.example:
            warnings.append(
                notice("names_decorated", ours=pairing.example[0], theirs=pairing.example[1])
            )
        found |= {
            p: places[at] for p, at in zip(wanted, pairing.at.tolist(), strict=True) if at >= 0
        }
    return found, warnings


def _paired(ours: Sequence[Sequence[str]], theirs: Sequence[Sequence[str | None]]) -> Pairing:
    """Each side has its keys, if any, and then its names. Keys win unless far fewer of them pair,
    since two features can share a name."""
    pairings = []
    for wanted, offered in product(map(Names, ours), [*map(Names, theirs)]):
        found = pair(wanted, offered)
        pairings.append(pair_exactly(wanted, offered) if found.rivals else found)
        if pairings[0].hits > len(wanted) / 2:
            break
    return max(pairings, key=lambda found: found.hits)


def _wanted(schema: Schema) -> Sequence[int]:
    """A panel's counts need the other counts of their row, for its total."""
    if schema.panel is None:
        return schema.used
    return sorted({*schema.panel}.union(*(block.columns for block in schema.counts)))


def _lacking_counts(schema: Schema, lacking: set[int]) -> tuple[set[int], list[str], list[Notice]]:
    """The lacking columns that can be done without, and the counts left without totals."""
    zeros, without_totals, warnings = set[int](), [], []
    for block in schema.counts if lacking else ():
        lost, unread = lacking.intersection(block.columns), {*block.columns}.difference(schema.read)
        if not lost:
            continue
        if not (unread and lost >= unread) and may_be_zeros(block, lost):
            zeros |= lost
            names = [schema.columns[position].own_name for position in sorted(lost)]
            about = {"count": len(lost), "total": len(block.columns), "columns": names}
            warnings.append(notice("counts_taken_as_zero", view=block.name, **about))
        elif unread:
            zeros |= unread
            without_totals.append(block.name)
            warnings.append(notice("counts_without_totals", view=block.name, total=block.total))
    return zeros, without_totals, warnings


def _few_of_many(schema: Schema, lacking: set[int]) -> set[int]:
    """The columns that a wide view lacks, if it has nearly all the others. They count as missing
    values."""
    gaps = set[int]()
    for block in schema.measured if schema.panel is None else ():
        lost = lacking.intersection(block.columns)
        if len(block.columns) >= _WIDE_VIEW and len(lost) <= _MOST_LACKING * len(block.columns):
            gaps |= lost
    return gaps


def check_lengths(schema: Schema, table: Table, sources: dict[int, int]) -> None:
    """Extra columns are ignored, but a longer embedding is another embedding. Only the lists of a
    signal may differ in length."""
    if not table.views:
        return
    used, known = {sources.get(p) for p in schema.used}, {*schema.names}
    free = {sources.get(p) for signal in schema.signals for p in signal.columns}
    for name, positions in table.views.items():
        if name in table.ragged and free.isdisjoint(positions) and not used.isdisjoint(positions):
            raise InvalidInputError(
                f"The lists in {listing([name])} differ in length, as only a signal's may. Give "
                "each as many numbers, or list the column in drop."
            )
        width = sum(table.names[position] in known for position in positions)
        is_fixed = {sources.get(p) for p in schema.may_end_early}.isdisjoint(positions)
        if width < len(positions) and is_fixed and not used.isdisjoint(positions):
            raise InvalidInputError(
                f"{listing([name])} has {len(positions)} numbers in each row, but the model was "
                f"trained on {width}."
            )


def _check_lacking(schema: Schema, table: Table, lacking: set[int], allowed: bool) -> None:
    """Columns may be lacking only as whole views."""
    whole = {
        view: parts.columns
        for view, parts in schema.views.items()
        if lacking >= {*parts.columns}.difference(schema.doubtful)
    }
    if len(whole) == len(schema.views):
        whole = {}
    excused = {p for columns in whole.values() for p in columns} if allowed else set()
    if (
        table.view_files and schema.panel is None
    ):  # Leaving out a file says that its view is absent.
        excused |= {p for p in lacking if schema.columns[p].source not in table.view_files}
    if needed := sorted(lacking - excused):
        hint = (
            f" To predict without {listing(whole)}, set allow_absent_views."
            if whole and not allowed
            else ""
        )
        sources = {schema.columns[p].source for p in needed}
        if files := [f for f in schema.view_files if f in sources]:
            hint += f" In training they came in the view files {listing(files)}."
        spare = Names(sorted({*table.names}.difference(schema.names)))
        near = nearest_pair(Names([schema.columns[p].own_name for p in needed]), [spare])
        if near and not schema.names_samples:
            hint += f" The nearest to {listing(near[:1])} is {listing(near[1:])}."
        raise InvalidInputError(
            "The data lacks columns that the model needs: "
            f"{schema.listed(needed)}. It has {listing(table.names)}.{hint}"
        )


def _by_position(schema: Schema, table: Table) -> Match:
    width, expected = len(table.names) - len(table.roles), len(schema.columns)
    table.require_readable(range(width))
    labelled = width == expected + 1 and table.origin.textual  # The training file's own shape.
    if width != expected and not labelled:
        raise InvalidInputError(
            f"The data has {width} columns but the model expects {expected}: "
            f"{schema.listed(range(expected))}. Send them all in this order, or send column names."
        )

    def source(position: int) -> int:
        return position + (labelled and position >= schema.target_position)

    has_id = schema.id_column in schema.names
    id_position = source(schema.names.index(schema.id_column or "")) if has_id else None
    return Match(table, {position: source(position) for position in _wanted(schema)}, id_position)


def _by_index(schema: Schema, table: Table) -> Match:
    """LIBSVM names its features by an index, which counts from 0 or from 1 but does not say."""
    first, width, expected = int(table.names[0]), table.block_width, len(schema.columns)
    names, last, warnings = [schema.names[p] for p in schema.used], first + width - 1, []
    counted = all(name.isascii() and name.isdigit() and len(name) < 10 for name in names)
    if schema.named and not counted:
        raise InvalidInputError(
            f"The data lacks columns that the model needs: {schema.listed(schema.used)}. A LIBSVM "
            "file has no column names."
        )
    base = int("0" not in schema.names) if counted else first
    if first < base:
        raise InvalidInputError(
            "This LIBSVM file counts its features from 0, but the model's counted from 1."
        )
    if first > base and last == expected:
        raise InvalidInputError(
            f"This LIBSVM file seems to count its features from 1: it has index {last} and no 0, "
            f"but the model's run from 0 to {expected - 1}. Renumber it; or, if it does count from "
            "0, add 0:0 to a row."
        )
    if not counted and first == 1 and last < expected:
        warnings.append(notice("libsvm_numbering", last=expected))
    block = sparse.hstack([table.block, sparse.csr_array((table.n_rows, 1))], "csr")
    padded = Table([*table.names[:width], ""], table.n_rows, block, file_rows=table.file_rows)
    places = np.array([*map(int, names)]) - first if counted else np.array(schema.used)
    places[(places < 0) | (places >= width)] = width
    sources = dict(zip(schema.used, places.tolist(), strict=True))
    return Match(
        replace(padded, origin=table.origin, broken=table.broken), sources, None, tuple(warnings)
    )
