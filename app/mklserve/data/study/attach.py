"""Puts the columns of view files beside those of the table of samples."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Gram, Matrix, Table, ViewFile
from mklserve.errors import InvalidInputError
from mklserve.reading_plan import Join


@dataclass(frozen=True)
class View:
    """One view's cells, with a row for each of its samples."""

    table: Table
    ids: Sequence[str | None]
    at: Array  # For each row of the table of samples, its own row or -1.
    join: Join
    id_positions: Collection[int] = ()  # Columns that are no features.

    @cached_property
    def positions(self) -> list[int]:
        table = self.table
        beside = {table.id_position, *self.id_positions, *table.roles.values(), *table.annotations}
        return [p for p in range(len(table.names)) if p not in beside]


def attach(
    table: Table, views: Mapping[str, View], kernels: Collection[str], limits: Limits
) -> Table:
    """`kernels` names the files that are labelled kernel matrices."""
    tabular = {name: view for name, view in views.items() if name not in kernels}
    uses = Counter(
        [*table.names, *(v.table.names[p] for v in tabular.values() for p in v.positions)]
    )
    given: list[Matrix] = [
        t.block for t in (table, *(v.table for v in tabular.values())) if t.block_width
    ]
    is_sparse = any(map(sparse.issparse, given))
    n_cells = sum(block.size for block in given) if is_sparse else table.n_rows * uses.total()
    n_cells += table.n_rows * sum(len(views[name].positions) for name in views.keys() & kernels)
    limits.check_shape(table.n_rows, uses.total(), n_cells)

    names, arrays, grams, files = list(table.names), list(table.arrays), dict(table.grams), {}
    originals, declared, keys = dict(table.originals), dict(table.declared), dict(table.keys)
    blocks, decoys, notes = given[: bool(table.block_width)], {*table.decoys}, []
    width, block_at = sum(block.shape[1] for block in given), table.block_width
    order = [np.where(table.places < block_at, table.places, table.places - block_at + width)]
    for name, view in views.items():
        view.table.require_readable(view.positions)
        notes += [note.about(f"View file {name!r}", view_file=name) for note in view.table.notices]
        columns = {}
        if name in kernels:
            grams[name] = _gram(name, view)
        else:
            is_aligned = np.array_equal(view.at, np.arange(view.table.n_rows))
            own = view.table if is_aligned else view.table.take(view.at)
            places, array_at = own.places[view.positions], width + len(arrays) - own.block_width
            order.append(places + np.where(places < own.block_width, block_at, array_at))
            block_at += own.block_width
            blocks += [own.block] * bool(own.block_width)
            arrays += own.arrays
            moved = {position: new for new, position in enumerate(view.positions, len(names))}
            originals |= {moved[p]: cells for p, cells in own.originals.items() if p in moved}
            declared |= {moved[p]: kind for p, kind in own.declared.items() if p in moved}
            keys |= {moved[p]: key for p, key in own.keys.items()}
            decoys |= {moved[p] for p in own.decoys}
            columns = {own.names[position]: new for position, new in moved.items()}
            names += [column if uses[column] == 1 else f"{name}:{column}" for column in columns]
        left = np.setdiff1d(np.arange(len(view.ids)), view.at).tolist()
        unmatched = [view.ids[row] or "" for row in left]
        files[name] = ViewFile(columns, view.at >= 0, view.join, view.table.origin, unmatched)
    if is_sparse:
        blocks = [sparse.hstack([*map(sparse.csr_array, blocks)], "csr")]
    return replace(
        table,
        names=names,
        block=np.hstack(blocks) if len(blocks) > 1 else next(iter(blocks), None),
        arrays=arrays,
        order=np.concatenate(order),
        originals=originals,
        declared=declared,
        keys=keys,
        decoys=decoys,
        grams=grams,
        broken={**_broken_samples(views), **table.broken},
        view_files=files,
        origin=replace(table.origin, named=True, notices=(*table.origin.notices, *notes)),
    )


def _broken_samples(views: Mapping[str, View]) -> dict[int, str]:
    """By their rows in the table of samples."""
    return {
        row: f"View file {name!r}: {view.table.broken[view.at[row]]}"
        for name, view in views.items()
        for row in np.flatnonzero(np.isin(view.at, [*view.table.broken])).tolist()
    }


def _gram(name: str, view: View) -> Gram:
    numbers, at = Cells(view.table).numbers(view.positions), view.at
    commas = numbers.comma is not None and numbers.evidence(np.arange(view.table.n_rows)).sum() < 0
    values = numbers.resolve(["," if commas else "."] * len(view.positions)).values[at]
    if not np.isfinite(values[at >= 0]).all():
        raise InvalidInputError(
            f"Kernel {name!r} must be a matrix of finite numbers, with none missing."
        )
    ids = [view.table.names[position] for position in view.positions]
    return Gram(np.where((at >= 0)[:, None], values, 0), ids)
