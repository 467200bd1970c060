"""Joins one file for each view to the table of samples: on their ids, or else by position."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.limits import Limits
from mklserve.data.study.ids import IdIndex, ids_of, is_named_as_id, repeated
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Gram, Matrix, Table, ViewFile
from mklserve.data.tables.transpose import feature_names, first_sample, turned
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice
from mklserve.options import Selector

_ID_CANDIDATES = 3  # Ids are looked for in this many first columns, and in the last.


@dataclass(frozen=True)
class View:
    """One view's cells, with a row for each of its samples."""

    table: Table
    ids: Sequence[str | None]
    id_position: int | None = None  # A column of `table` that is no feature.
    transposed: bool = False

    @property
    def positions(self) -> list[int]:
        beside = {self.id_position, *self.table.roles.values(), *self.table.annotations}
        return [p for p in range(len(self.table.names)) if p not in beside]


def join_for_training(
    table: Table,
    files: Mapping[str, Table],
    id_column: Selector | None,
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    """`kernels` names the files that are labelled kernel matrices."""
    table = replace(table, id_position=_find_ids(table, files, id_column))
    ids, id_name = _own_ids(table), table.names[table.id_position or 0]
    views = {name: _by_ids(file, ids, id_name, limits) for name, file in files.items()}
    joined = _joined(table, ids, views, kernels, limits)
    for name, file in joined.view_files.items():
        if not file.has.any():
            raise _no_common_id(name, views[name], files[name], ids)
        view = views[name]
        if view.id_position is not None and _hits([view.table.names[view.id_position]], ids):
            raise InvalidInputError(
                f"View file {name!r} starts with a sample. Add a header that names its columns."
            )
        if (
            name not in kernels
            and len(file.columns) > 2
            and _hits(list(file.columns), ids) == len(file.columns)
        ):
            joined = joined.noting(notice("view_file_may_be_kernel", view_file=name))
    return joined


def join_for_prediction(
    table: Table | None,
    files: Mapping[str, Table],
    id_name: str | None,
    known: Mapping[str, Sequence[str]],
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    """`known` has the names that the model knows in each view file. Without `table`, the samples
    are all those of the files."""
    if unknown := [name for name in files if name not in known]:
        has = f"It has {listing(known)}." if known else "It was trained on one table."
        raise InvalidInputError(f"The model has no view file {listing(unknown)}. {has}")
    views = {name: _by_names(file, known[name], id_name, limits) for name, file in files.items()}
    if table is None:
        every = list(dict.fromkeys(i for view in views.values() for i in view.ids if i))
        table = replace(Table([], len(every)).with_column(id_name or "id", every), id_position=0)
    elif table.id_position is None:
        named = ColumnIndex(table.names).find(id_name or "")
        table = replace(table, id_position=_find_ids(table, files, named))
    ids = _own_ids(table)
    joined = _joined(table, ids, views, kernels, limits)
    if not any(file.has.any() for file in joined.view_files.values()):
        name = next(iter(views))
        raise _no_common_id(name, views[name], files[name], ids)
    return joined


def _own_ids(table: Table) -> list[str | None]:
    assert table.id_position is not None
    ids = ids_of(table, table.id_position)
    if twice := repeated(ids):
        raise InvalidInputError(
            notice("join_ids_repeat", column=table.names[table.id_position], ids=twice)
        )
    return ids


def _candidates(table: Table, name: str | None = None) -> list[int]:
    """Where ids may be, the likeliest first."""
    if table.id_position is not None:
        return [table.id_position]
    width, named = len(table.names), ColumnIndex(table.names).find(name or "")
    ends = [*range(min(width, _ID_CANDIDATES)), width - 1]
    found = [] if named is None else [named]
    found += sorted(ends, key=lambda position: not is_named_as_id(table.names[position]))
    return [p for p in dict.fromkeys(found) if p >= 0 and p not in table.roles.values()]


def _find_ids(table: Table, files: Mapping[str, Table], given: Selector | None) -> int:
    if table.id_position is not None:
        return table.id_position
    if given is not None:
        return ColumnIndex(table.names).require(given, "id_column")
    if not (candidates := _candidates(table)):
        raise InvalidInputError(
            "View files are joined on ids, but the table has no column of them."
        )
    theirs = [
        name
        for file in files.values()
        for axis in (file.names, *(ids_of(file, p) for p in _candidates(file)[:1]))
        for name in axis
    ]
    return max(candidates, key=lambda position: _hits(ids_of(table, position), theirs))


def _hits(axis: Sequence[str | None], wanted: Sequence[str | None]) -> int:
    """How many distinct entries of `axis` are among `wanted`."""
    distinct = list(dict.fromkeys(axis))
    return int(np.count_nonzero(IdIndex(list(dict.fromkeys(wanted))).find(distinct) >= 0))


def _by_ids(file: Table, ids: Sequence[str | None], id_name: str, limits: Limits) -> View:
    """The samples are whichever axis has the ids."""
    if file.id_position is not None:
        return View(file, ids_of(file, file.id_position), file.id_position)
    hits = {position: _hits(ids_of(file, position), ids) for position in _candidates(file, id_name)}
    best, across = max(hits, key=hits.__getitem__, default=None), _hits(file.names, ids)
    # Numbered features can look like numbered samples, but then most of them match none.
    down = 0 if best is None else hits[best] ** 2 / file.n_rows
    is_sure = best is not None and hits[best] and file.names[best] == id_name
    if across**2 / len(file.names) > down and not is_sure and across > 1 - (len(ids) == 1):
        return _across(file, limits)
    return View(file, [None] * file.n_rows if best is None else ids_of(file, best), best)


def _by_names(file: Table, known: Sequence[str], id_name: str | None, limits: Limits) -> View:
    """The samples are whichever axis does not have the names that the model knows."""
    if file.id_position is not None:
        return View(file, ids_of(file, file.id_position), file.id_position)
    if _hits(feature_names(file), known) > _hits(file.names, known):
        return _across(file, limits)
    features = set(known)
    others = [p for p in _candidates(file, id_name) if file.names[p] not in features]
    return View(
        file, ids_of(file, others[0]) if others else [None] * file.n_rows, next(iter(others), None)
    )


def _across(file: Table, limits: Limits) -> View:
    first = first_sample(file)
    table = turned(file, feature_names(file), first, limits)
    return View(table, file.names[first:], transposed=True)


def _no_common_id(
    name: str, view: View, file: Table, ids: Sequence[str | None]
) -> InvalidInputError:
    first = ids_of(file, file.id_position or 0)
    return InvalidInputError(
        f"View file {name!r} has no id in common with the table. The table's ids are "
        f"{listing(ids, 3)}. The file's first column has {listing(first, 3)}, and its "
        f"header {listing(file.names, 3)}."
    )


def _joined(
    table: Table,
    ids: Sequence[str | None],
    views: Mapping[str, View],
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    for name, view in views.items():
        if twice := repeated(view.ids):
            raise InvalidInputError(
                f"View file {name!r} repeats the ids {listing(twice, 4)}. It needs one row for "
                f"each sample; the table's ids are {listing(ids, 3)}."
            )
    rows = {name: IdIndex(view.ids).find(ids) for name, view in views.items()}
    return attach(table, views, rows, kernels, limits)


def attach(
    table: Table,
    views: Mapping[str, View],
    rows: Mapping[str, Array],
    kernels: Collection[str],
    limits: Limits,
) -> Table:
    """`rows` has, for each view and each row of the table, the view's own row or -1."""
    tabular = {name: view for name, view in views.items() if name not in kernels}
    uses = Counter(
        [*table.names, *(v.table.names[p] for v in tabular.values() for p in v.positions)]
    )
    blocks = [] if table.block is None else [table.block]
    blocks += [_rows_of(v.table.block, rows[n]) for n, v in tabular.items() if v.table.block_width]
    is_sparse = any(map(sparse.issparse, blocks))
    limits.check_shape(
        table.n_rows, uses.total(), sum(b.size for b in blocks) if is_sparse else None
    )

    names, arrays, grams, files = list(table.names), list(table.arrays), dict(table.grams), {}
    originals, declared, notes = dict(table.originals), dict(table.declared), []
    width, block_at = sum(block.shape[1] for block in blocks), table.block_width
    order = [np.where(table.places < block_at, table.places, table.places - block_at + width)]
    for name, view in views.items():
        own, at, columns = view.table, rows[name], {}
        own.require_readable(view.positions)
        notes += [note.about(f"View file {name!r}", view_file=name) for note in own.notices]
        if name in kernels:
            grams[name] = _gram(name, view, at)
        else:
            places = own.places[view.positions]
            array_at = width + len(arrays) - own.block_width
            order.append(places + np.where(places < own.block_width, block_at, array_at))
            block_at += own.block_width
            if own.arrays:
                taken = pa.table(list(own.arrays), names=[""] * len(own.arrays)).take(
                    pa.array(at, mask=at < 0)
                )
                arrays += [column.chunk(0) for column in taken.columns]
            for position in view.positions:
                column = own.names[position]
                if position in own.originals:
                    originals[len(names)] = [
                        own.originals[position][i] if i >= 0 else None for i in at
                    ]
                if position in own.declared:
                    declared[len(names)] = own.declared[position]
                columns[column] = len(names)
                names.append(column if uses[column] == 1 else f"{name}:{column}")
        files[name] = ViewFile(columns, at >= 0, view.transposed, own.n_rows - int(np.sum(at >= 0)))
    block = (
        sparse.hstack([*map(sparse.csr_array, blocks)], "csr")
        if is_sparse
        else np.hstack(blocks)
        if blocks
        else None
    )
    return replace(
        table,
        names=names,
        block=block,
        arrays=arrays,
        order=np.concatenate(order),
        originals=originals,
        declared=declared,
        grams=grams,
        view_files=files,
        origin=replace(table.origin, named=True, notices=(*table.origin.notices, *notes)),
    )


def _rows_of(block: Matrix, at: Array) -> Matrix:
    if sparse.issparse(block):
        return sparse.diags_array((at >= 0) * 1.0) @ block[at]
    return np.where((at >= 0)[:, None], block[at], np.nan)


def _gram(name: str, view: View, at: Array) -> Gram:
    numbers = Cells(view.table).numbers(view.positions)
    commas = numbers.comma is not None and numbers.evidence(np.arange(view.table.n_rows)).sum() < 0
    values = numbers.resolve(["," if commas else "."] * len(view.positions)).values[at]
    if not np.isfinite(values[at >= 0]).all():
        raise InvalidInputError(
            f"Kernel {name!r} must be a matrix of finite numbers, with none missing."
        )
    ids = [view.table.names[position] for position in view.positions]
    return Gram(np.where((at >= 0)[:, None], values, 0), ids)


def labelled_by_position(
    table: Table, files: Mapping[str, Table]
) -> tuple[Table, Mapping[str, Table]]:
    """The labels may be the table or one of the view files. As the table, they follow the first
    view file, and the others are joined to that by their ids."""
    for name, labels in files.items():
        if labels.origin.labels_only:
            _check_counts(labels, table)
            labelled = table.annotated({labels.names[0]: labels.column(0)}).noting(*labels.notices)
            others = {other: file for other, file in files.items() if other != name}
            return replace(labelled, target_position=len(table.names)), others
    if not table.origin.labels_only:
        return table, files
    name, first = next(iter(files.items()))
    if first.id_position is None and first.n_rows != table.n_rows:
        ids = first.names[-table.n_rows :] if 0 < len(first.names) - table.n_rows <= 2 else None
        if ids is not None:
            return table.with_ids("id", ids), files
    _check_counts(table, first)
    if first.id_position is None:
        first = first.with_ids("sample number", list(range(1, first.n_rows + 1)))
    assert first.id_position is not None
    return table.with_ids("id", first.column(first.id_position)), {**files, name: first}


def _check_counts(labels: Table, samples: Table) -> None:
    if labels.n_rows != samples.n_rows:
        raise InvalidInputError(
            f"The CLS file has {labels.n_rows} labels, but the data has {samples.n_rows} samples. "
            "They are matched by position, so the counts must agree."
        )
