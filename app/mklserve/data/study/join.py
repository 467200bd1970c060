"""Joins one file for each view to the table of samples, on their ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.limits import Limits
from mklserve.data.study.attach import View, attach
from mklserve.data.study.axes import (
    Axis,
    Link,
    Rank,
    best_link,
    column_axis,
    header_axis,
    id_columns,
)
from mklserve.data.study.ids import repeated
from mklserve.data.tables.pairing import Names, nearest_pair, pair
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import ONLY_SAMPLE, Sideways, has_features_down, with_header
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice
from mklserve.options import Selector
from mklserve.reading_plan import Join, ReadingPlan


def join_for_training(
    table: Table,
    files: Mapping[str, Table],
    id_column: Selector | None,
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    """`kernels` names the files that are labelled kernel matrices."""
    is_told = id_column is not None
    if id_column is not None:
        table = replace(table, id_position=ColumnIndex(table.names).require(id_column, "id_column"))
    views, links = {}, []
    for name, file in files.items():
        theirs = id_columns(file, [axis.title for axis in id_columns(table)])
        ours = id_columns(table, [axis.title for axis in theirs])[: 1 if is_told else None]
        has_names = any(axis.rank >= Rank.NAMES for axis in theirs)
        usable = theirs if is_told and not has_names else _but_counters(theirs)
        is_square = any({*a.names.exact} == {*file.names[1:]} for a in theirs)
        if file.id_position is None and name not in kernels and not is_square:
            usable = [*usable, header_axis(file)]
        if not (link := best_link(name, _but_counters(ours), usable)):
            raise _no_common_id(name, ours, file, theirs)
        if link.theirs.position is not None and link.theirs.title in link.ours.names.exact:
            raise InvalidInputError(
                f"View file {name!r} starts with a sample. Add a header that names its columns."
            )
        if is_square and name not in kernels and len(file.names) > 3:
            table = table.noting(notice("view_file_may_be_kernel", view_file=name))
        views[name] = _view(
            name, file, link, [a.position for a in theirs if a.numbers_rows], limits
        )
        links.append(link)
        own = views[name].table
        if about := [own.names[position] for position in sorted(own.annotations)]:
            table = table.noting(notice("view_annotations_unread", view_file=name, columns=about))
    return attach(_with_ids(table, links), views, kernels, limits)


def _but_counters(axes: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis.rank > Rank.COUNTER]


def _with_ids(table: Table, links: Sequence[Link]) -> Table:
    """Each file may be joined on a column of its own. The first one's names the samples."""
    for link in links:
        if twice := repeated(link.ours.names.names):
            raise InvalidInputError(notice("join_ids_repeat", column=link.ours.title, ids=twice))
    used = [link.ours.position for link in links if link.ours.position is not None]
    first = used[0] if table.id_position is None else table.id_position
    return replace(table, id_position=first, annotations={*table.annotations, *used} - {first})


def _view(
    name: str, file: Table, link: Link, counters: Collection[int | None], limits: Limits
) -> View:
    at, theirs = link.pairing.at, link.theirs
    if theirs.position is None:
        matched = at[at >= 0].tolist()
        starts = {file.names[p][: file.names[p].rfind(" ") + 1] for p in matched}
        prefix = starts.pop() if len(starts) == 1 < len(matched) else ""
        matrix = Sideways(file, matched, prefix)
        file, join = matrix.turned(limits), Join(link.ours.title, None, prefix)
        view = View(file, [theirs.names.names[p] for p in matrix.samples], at, join)
        view = replace(view, at=np.where(at >= 0, np.searchsorted(matrix.samples, at), -1))
    else:
        others = [p for p in (theirs.position, *counters) if p is not None]
        view = View(file, theirs.names.names, at, Join(link.ours.title, theirs.title), others)
    return _checked(name, view, link)


def _checked(name: str, view: View, link: Link | None) -> View:
    if twice := repeated(view.ids):
        raise InvalidInputError(
            f"View file {name!r} repeats the ids {listing(twice, 4)}. It needs one row for each "
            "sample."
        )
    if link and (example := link.pairing.example):
        told = notice("ids_decorated", ours=example[0], theirs=example[1])
        return replace(view, table=view.table.noting(told))
    return view


def _no_common_id(
    name: str, ours: Sequence[Axis], file: Table, theirs: Sequence[Axis]
) -> InvalidInputError:
    if not ours:
        return InvalidInputError(
            "View files are joined on ids, but the table has no column of them."
        )
    ours = sorted(ours, key=lambda axis: 2 * len(axis.names) < len(axis.names.names))
    header, first = header_axis(file), (theirs or [column_axis(file, 0)])[0]
    near = nearest_pair(ours[0].names, [header.names, *(axis.names for axis in theirs)])
    has_counters = any(axis.rank == Rank.COUNTER for axis in (*ours, *theirs))
    seen = (
        "whose column "
        f"{ours[0].title!r:.60} has {listing(ours[0].names.names, 3)}. The file's column "
        f"{first.title!r:.60} has {listing(first.names.names, 3)}, and its header "
        f"{listing(file.names, 3)}."
        + (f" The nearest pair is {listing(near[:1])} and {listing(near[1:])}." if near else "")
        + (" Row numbers are no ids." if has_counters else "")
    )
    return InvalidInputError(notice("no_common_id", view_file=name, seen=seen))


def join_for_prediction(
    table: Table | None,
    files: Mapping[str, Table],
    id_name: str | None,
    known: Mapping[str, Sequence[str]],
    plan: ReadingPlan,
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    """`known` has the names that the model knows in each view file. Without `table`, the samples
    are all those of the files."""
    joins = {name: plan.of_view(name).join for name in files}
    upright, axes, is_alone = {}, {}, table is None and len(files) == 1
    for name, file in files.items():
        upright[name], is_turned = _upright(file, Names(known[name]), joins[name], limits)
        own = _new_axes(upright[name], known[name], joins[name], id_name, is_alone)
        axes[name] = [replace(axis, title="") for axis in own] if is_turned else own
    if table is None:
        table = _all_samples(upright, axes, id_name or "id")
    views, links = {}, []
    for name, file in upright.items():
        ours = _sheet_axes(table, joins[name], id_name, [axis.title for axis in axes[name]])
        theirs = axes[name]
        if table.n_rows == 1 and ours and [a.names.names for a in theirs] == [[ONLY_SAMPLE]]:
            theirs = [replace(theirs[0], names=ours[0].names)]
        if link := best_link(name, ours, theirs):
            links.append(link)
        axis = link.theirs if link else next(iter(theirs), None)
        at = link.pairing.at if link else np.full(table.n_rows, -1)
        join = Join(link.ours.title if link else "", (axis and axis.title) or None)
        others = [a.position for a in theirs if a is axis and a.position is not None]
        view = View(file, axis.names.names if axis else [None] * file.n_rows, at, join, others)
        views[name] = _checked(name, view, link)
    if not links:
        name = next(iter(files))
        ours = _sheet_axes(table, joins[name], id_name, ()) or id_columns(table)
        raise _no_common_id(name, ours, files[name], axes[name])
    return attach(_with_ids(table, links), views, kernels, limits)


def _upright(file: Table, known: Names, join: Join | None, limits: Limits) -> tuple[Table, bool]:
    """The samples are whichever axis does not have the names that the model knows."""
    if not has_features_down(whole := with_header(file, known), known):
        return file, False
    return Sideways(whole, prefix=join.prefix if join else "").turned(limits), True


def _new_axes(
    file: Table, known: Sequence[str], join: Join | None, id_name: str | None, is_alone: bool
) -> list[Axis]:
    """Row numbers serve where nothing is joined on them, or where training did."""
    titles = [*filter(None, (join.file_column if join else None, id_name))]
    found = id_columns(file, titles, {*known})
    if file.id_position is not None:
        return found
    usable = _but_counters(found) or found
    if same := [axis for title in titles for axis in usable if axis.title == title]:
        return [replace(same[0], rank=Rank.STATED)]
    return _but_counters(found) or (found if is_alone or join is None else [])


def _sheet_axes(
    table: Table, join: Join | None, id_name: str | None, shared: Collection[str]
) -> list[Axis]:
    index = ColumnIndex(table.names)
    named = (index.find(title) for title in (join and join.column, id_name) if title)
    if (position := next((p for p in named if p is not None), None)) is not None:
        return [column_axis(table, position)]
    return _but_counters(id_columns(table, shared))


def _all_samples(
    files: Mapping[str, Table], axes: Mapping[str, Sequence[Axis]], title: str
) -> Table:
    every: list[str] = []
    for name, file in files.items():
        if not axes[name]:
            raise InvalidInputError(
                f"View file {name!r} has no column of ids: it has {listing(file.names, 4)}."
            )
        own = [*axes[name][0].names.exact]
        found = pair(Names(own), Names(every)).at
        every += [each for each, at in zip(own, found, strict=True) if at < 0]
    return Table([], len(every)).with_ids(title, every)


def view_of(file: Table, known: Mapping[str, Sequence[str]]) -> str | None:
    """The one view of which a file has most of the names or of the keys, either way round."""

    def share(names: Names) -> float:
        across = pair(names, Names(file.names)).hits if file.origin.named else 0
        is_down = has_features_down(file, names)
        return (Sideways(file).hits(names) if is_down else across) / max(len(names), 1)

    found = [view for view, names in known.items() if share(Names(names)) > 0.4]
    return found[0] if len(found) == 1 else None
