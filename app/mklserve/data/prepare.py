"""From a table to what training needs: labels, described columns, an encoder and features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklserve.data.cells import Cells
from mklserve.data.columns import Column, describe_columns, left_out_warnings
from mklserve.data.encoder import Encoder, kmers
from mklserve.data.labels import Labels, check_labels, find_target, read_labels
from mklserve.data.limits import Limits, enforce
from mklserve.data.table import Array, Table, lookalikes
from mklserve.errors import InvalidInputError
from mklserve.names import ColumnIndex, listing
from mklserve.options import DEFAULT_KMER, ColumnOptions, KernelSpec, as_list

_MOST_LEAK_CATEGORIES = 50


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    labels: Labels
    features: Any  # Of every row, labelled or not.
    warnings: list[str]


def read_target(table: Table, options: ColumnOptions, limits: Limits) -> tuple[int, Labels]:
    """The target's position and labels. What is worth knowing goes to the table's warnings."""
    cells = Cells(table)
    position = find_target(cells, options.target, table.warnings)
    labels = read_labels(cells, position)
    check_labels(labels, table.names[position], limits)
    unlabelled = np.flatnonzero(labels.codes < 0) + 1
    if len(unlabelled):
        table.warnings.append(
            f"Left out the rows without a label: {listing(unlabelled.tolist())}."
            + " Merged cells fill only their first row." * (table.options.format == "xlsx")
        )
    if alike := lookalikes(labels.classes):
        table.warnings.append(
            f"These labels look alike, but are separate classes: {listing(alike)}."
        )
    if rare := [label for label, n in zip(labels.classes, labels.counts, strict=True) if n < 3]:
        table.warnings.append(
            f"Classes with only one or two rows are hard to learn: {listing(rare)}."
        )
    return position, labels


def prepare(
    table: Table,
    target: int,
    labels: Labels,
    rows: Array,
    options: ColumnOptions,
    limits: Limits,
    specs: Sequence[KernelSpec] = (),
    keep_constants: bool = False,
) -> Prepared:
    """Describe the columns from the training `rows` alone, and encode every row."""
    warnings = list(table.warnings)
    if table.grams:
        sizes = {name: gram.shape[1] for name, gram in table.grams.items()}
        encoder = Encoder([], table.names[target], target, gram_sizes=sizes)
        return Prepared(encoder, labels, encoder.encode(table), warnings)

    cells = Cells(table)
    positions = [p for p in range(len(table.names)) if p not in (target, table.target)]
    index = ColumnIndex([table.names[position] for position in positions])

    def select(selectors: Sequence[str | int], field: str) -> list[int]:
        return [positions[chosen] for chosen in index.select(selectors, field)]

    kinds = {p: str(kind) for name, kind in options.types.items() for p in select([name], "types")}
    spectrum = [spec for spec in specs if spec.type == "spectrum"]
    for spec in spectrum:
        kinds |= dict.fromkeys(select(as_list(spec.columns), "kernels.columns"), "sequence")
    dropped = set(select(options.drop, "drop"))
    kept = set(select(options.keep, "keep")) - dropped
    columns = describe_columns(cells, positions, rows, kinds, dropped, warnings)
    for i, (position, column) in enumerate(zip(positions, columns, strict=True)):
        excuses = {"constant": keep_constants, "identifier": position in kinds}
        if position in kept or excuses.get(column.left_out or ""):
            columns[i] = replace(column, left_out=None)
    warnings += left_out_warnings(columns)
    if all(column.left_out for column in columns):
        raise InvalidInputError(" ".join(["No column is left to learn from.", *warnings]))

    lengths = {k for spec in spectrum for k in as_list(spec.k) or [DEFAULT_KMER]} or {DEFAULT_KMER}
    for i, (position, column) in enumerate(zip(positions, columns, strict=True)):
        if column.kind == "sequence" and not column.left_out:
            columns[i] = _with_kmers(
                column, cells.texts(position).take(rows).to_pylist(), lengths, limits
            )
        elif position >= table.block_width and not column.left_out:
            warnings += _leak_warning(cells, position, labels, rows)

    encoder = Encoder(
        columns, table.names[target], target, table.named, cells.decimal, cells.day_first
    )
    one_hot = sum(len(c.words) for c in columns if c.kind == "categorical" and not c.left_out)
    enforce(table.n_rows * one_hot, limits.max_cells, "cells", "max_cells")
    features = encoder.encode_at(cells, {i: positions[i] for i in encoder.used})
    settled = {name: getattr(table.options, name) for name in ("decimal", "day_first", "missing")}
    encoder = replace(encoder, **{name: v for name, v in settled.items() if v is not None})
    return Prepared(encoder, labels, features, warnings)


def _with_kmers(
    column: Column, sequences: list[str | None], lengths: set[int], limits: Limits
) -> Column:
    words: set[str] = set()
    for sequence in filter(None, sequences):
        for k in lengths:
            words.update(kmers(sequence, k))
        enforce(len(words), limits.max_columns, "distinct k-mers", "max_columns")
    return replace(column, words=[*sorted(words)])


def _leak_warning(cells: Cells, position: int, labels: Labels, rows: Array) -> list[str]:
    """Warn of a column that is the target under another name, or a grouping of it."""
    array = cells.table.column(position)
    if len(rows) < 100 or len(array[:500].unique()) > _MOST_LEAK_CATEGORIES:
        return []
    codes, classes = cells.categories(position)[1][rows] + 1, labels.codes[rows]
    n_values, n_classes = len(np.unique(codes)), len(np.unique(classes))
    n_pairs = len(np.unique(codes.astype(np.int64) * len(labels.classes) + classes))
    # A symptom that marks one or two classes is an honest feature, not a grouping.
    lopsided = np.bincount(codes).max() > 0.6 * len(rows)
    leaks = n_pairs == n_values or (n_pairs == n_classes and not lopsided)
    if not leaks or not 1 < n_values <= _MOST_LEAK_CATEGORIES:
        return []
    return [
        f"Column {cells.table.names[position]!r} follows the target exactly, and may give the "
        "answer away. If new rows will not have it, list it in drop."
    ]
