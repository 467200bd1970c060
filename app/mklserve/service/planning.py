"""Everything about a training request that can be decided, or refused, before it is queued."""

from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from scipy import sparse

from mklserve.data.cells import Cells
from mklserve.data.encoder import Encoder
from mklserve.data.labels import Labels, class_positions, read_labels
from mklserve.data.limits import enforce
from mklserve.data.prepare import Prepared, prepare, read_target
from mklserve.data.readers import read_table
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.kernels import KERNEL_TYPES
from mklserve.learn.layout import Layout
from mklserve.learn.plan import Plan, grid_size, kernel_count, make_plan
from mklserve.learn.precomputed import check_gram
from mklserve.learn.samples import stratified_order
from mklserve.learn.train import class_weights
from mklserve.matrices import pack_matrix
from mklserve.names import ColumnIndex, listing
from mklserve.options import LearningOptions
from mklserve.schemas import TrainRequest
from mklserve.service import datasets
from mklserve.service.context import Context
from mklserve.service.inputs import DATA_FIELDS, labelled_table
from mklserve.service.layout import layout_of
from mklserve.service.resources import kernel_budget
from mklserve.store.formats import State


@dataclass(frozen=True)
class Work:
    """A checked job: what a worker needs, and what the job shows until it ends."""

    kind: str
    inputs: State
    summary: dict[str, Any]


def plan_training(
    context: Context, request: TrainRequest, file: IO[bytes] | None, holdout_file: IO[bytes] | None
) -> Work:
    settings, limits = context.settings, context.limits
    enforce(grid_size(request), settings.max_grid, "parameter combinations", "max_grid")
    table, request = labelled_table(context, request, file)
    for name, gram in table.grams.items():
        check_gram(name, gram)
    target, labels = read_target(table, request, limits)
    rows, held_out = _split(labels, request)
    specs = request.kernels if isinstance(request.kernels, list) else []
    # Unscaled, a constant column is part of a kernel: to a linear one, it is the intercept.
    unscaled = any(
        "none" in (spec.scale, request.scale) or KERNEL_TYPES[spec.type].needs_raw_values
        for spec in specs
    )
    prepared = prepare(table, target, labels, rows, request, limits, specs, keep_constants=unscaled)

    options = LearningOptions(
        **{name: getattr(request, name) for name in LearningOptions.model_fields}
    )
    layout = layout_of(prepared.encoder, rows, sparse.issparse(prepared.features))
    enforce(kernel_count(options, layout), settings.max_kernels, "kernels", "max_kernels")
    plan = make_plan(options, layout)
    prepared = _without_unused_columns(prepared, plan, layout)
    encoder, features = prepared.encoder, prepared.features[rows]
    plan = make_plan(options, layout_of(encoder, rows, layout.sparse))
    _check_signs(plan, features)

    warnings = list(prepared.warnings)
    test = _holdout_table(context, request, holdout_file, encoder)
    if test is not None:
        test_features, test_labels = _labelled_rows(test, encoder, labels, warnings)
    else:
        test_features, test_labels = prepared.features[held_out], labels.codes[held_out]

    inputs = {
        "options": options.model_dump(),
        "encoder": encoder.to_state(),
        "classes": labels.classes,
        "class_weights": _class_weights(options, labels, rows),
        "rows": rows,
        "features": pack_matrix(features),
        "labels": labels.codes[rows],
        "holdout_features": pack_matrix(test_features),
        "holdout_labels": test_labels,
        "budget": kernel_budget(context, features, len(labels.classes), plan),
    }
    used = [encoder.columns[position] for position in encoder.used]
    summary = {
        "algorithm": options.algorithm,
        "target": encoder.target,
        "classes": labels.classes,
        "columns": [column.name for column in used],
        "input_columns": encoder.names,
        "column_types": {column.name: column.kind for column in used if column.kind != "numeric"},
        "n_rows": len(rows),
        "params": options.params.model_dump(),
        "warnings": warnings,
        "request": request.model_dump(exclude=DATA_FIELDS, exclude_defaults=True),
    }
    return Work("model", inputs, summary)


def _split(labels: Labels, request: TrainRequest) -> tuple[Array, Array]:
    labelled = np.flatnonzero(labels.codes >= 0)
    if not request.holdout:
        return labelled, labelled[:0]
    order = labelled[
        stratified_order(labels.codes[labelled], np.random.default_rng(request.params.seed))
    ]
    cut = len(order) - round(request.holdout * len(order))
    if not len(labels.classes) <= cut < len(order):
        raise InvalidInputError(
            f"holdout: a fraction of {request.holdout:g} of {len(order)} rows leaves no row to "
            "test on, or not one of each class to train on."
        )
    return np.sort(order[:cut]), np.sort(order[cut:])


def _without_unused_columns(prepared: Prepared, plan: Plan, layout: Layout) -> Prepared:
    """Prediction should not ask for a column that no kernel reads."""
    if layout.grams:
        read = {
            kernel.features[0] // max(prepared.encoder.gram_sizes.values())
            for kernel in plan.kernels
        }
        sizes = prepared.encoder.gram_sizes
        kept = np.repeat([m in read for m in range(len(sizes))], list(sizes.values()))
        encoder = replace(
            prepared.encoder,
            gram_sizes={n: s for m, (n, s) in enumerate(sizes.items()) if m in read},
        )
        return (
            prepared
            if kept.all()
            else replace(prepared, encoder=encoder, features=prepared.features[:, kept])
        )
    owners = np.array([column for column, _ in layout.owners])
    needed = {
        int(column)
        for features in {k.features for k in plan.kernels}
        for column in owners[list(features)]
    }
    unused = set(prepared.encoder.used) - needed
    if not unused:
        return prepared
    columns = [
        replace(c, left_out="unused") if p in unused else c
        for p, c in enumerate(prepared.encoder.columns)
    ]
    names = listing(layout.names[position] for position in sorted(unused))
    return replace(
        prepared,
        encoder=replace(prepared.encoder, columns=columns),
        features=prepared.features[:, np.flatnonzero(np.isin(owners, list(needed)))],
        warnings=[*prepared.warnings, f"No view or kernel uses {names}."],
    )


def _check_signs(plan: Plan, features: Any) -> None:
    for kernel in plan.kernels:
        if kernel.kind.needs_non_negative and (
            kernel.scale != "none" or (features[:, list(kernel.features)] < 0).sum()
        ):
            raise InvalidInputError(
                f"Kernel '{kernel.name}' needs counts or bits, but its columns hold negative "
                "values or are scaled. Give it other columns, and leave its scale at 'none'."
            )


def _class_weights(options: LearningOptions, labels: Labels, rows: Array) -> Array:
    given = options.params.class_weight
    if not isinstance(given, dict):
        return class_weights(given, labels.codes[rows], len(labels.classes))
    positions = class_positions(list(given), labels.classes)
    if unknown := [name for name, position in zip(given, positions, strict=True) if position < 0]:
        raise InvalidInputError(
            f"params.class_weight: there is no class {listing(unknown)}; there are "
            f"{listing(labels.classes)}."
        )
    return class_weights(
        dict(zip(positions, given.values(), strict=True)), labels.codes[rows], len(labels.classes)
    )


def _holdout_table(
    context: Context, request: TrainRequest, file: IO[bytes] | None, encoder: Encoder
) -> Table | None:
    if (
        sum(source is not None for source in (request.holdout, request.holdout_dataset_id, file))
        > 1
    ):
        raise InvalidInputError("Give only one of holdout, holdout_dataset_id and holdout_file.")
    if request.holdout_dataset_id is not None:
        options = datasets.stored_options(context, request.holdout_dataset_id).read
        return datasets.stored_table(context, request.holdout_dataset_id, options)
    return None if file is None else read_table(file, request.read, context.limits, encoder.names)


def _labelled_rows(
    table: Table, encoder: Encoder, training: Labels, warnings: list[str]
) -> tuple[Any, Array]:
    """A second file's features and labels. A class that training lacks is numbered -1."""
    position = table.target
    if position is None:
        wanted = encoder.target if table.named else encoder.target_position
        position = ColumnIndex(table.names).require(wanted, "The holdout's target")
    labels = read_labels(Cells(table), position)
    positions = np.array(class_positions(labels.classes, training.classes), dtype=int)
    if not (positions >= 0).any():
        raise InvalidInputError(f"The holdout has none of the classes {listing(training.classes)}.")
    if unknown := [
        label for label, found in zip(labels.classes, positions, strict=True) if found < 0
    ]:
        warnings.append(
            "The holdout has classes that training lacks, which count as errors: "
            f"{listing(unknown)}."
        )
    rows = np.flatnonzero(labels.codes >= 0)
    return encoder.encode(table)[rows], positions[labels.codes[rows]]
