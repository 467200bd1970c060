"""From a request to a job that is ready to be queued. Whatever is wrong is refused here."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mklserve.data.readers import read_table
from mklserve.data.readers.source import Expected
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.selection.plan import make_plan
from mklserve.learn.splits import stratified_order
from mklserve.model.prepare import Prepared, prepare
from mklserve.model.stored_jobs import Contest, JobInput
from mklserve.model.study import Study
from mklserve.options import ColumnOptions, FitOptions, Params
from mklserve.schemas import METHODS, CompareRequest, LabelledData, TrainRequest
from mklserve.service import datasets
from mklserve.service.context import Context
from mklserve.service.inputs import (
    DATA_FIELDS,
    NO_UPLOADS,
    Uploads,
    inline_table,
    require_one_source,
    uploaded_study,
    with_side_columns,
)
from mklserve.service.resources import is_short, kernel_budget

Request = TypeVar("Request", bound=LabelledData)

MOST_COMPARED_ROWS = 5000  # The single-kernel baselines hold several float64 Gram matrices.


@dataclass(frozen=True)
class Work:
    """A checked job: what a worker needs, and the JSON that the job shows until it ends."""

    kind: str
    inputs: JobInput
    summary: dict[str, Any]


def labelled_study(context: Context, request: Request, uploads: Uploads) -> tuple[Study, Request]:
    """The data, and the request completed with the options that a data set was stored with."""
    require_one_source(request, dataset_id=request.dataset_id, file=uploads.file)
    read, inline = request.read, None
    with ExitStack() as opened:
        if request.dataset_id is not None:
            stored = opened.enter_context(datasets.opened(context, request.dataset_id))
            inherited = stored.options.model_fields_set - request.model_fields_set - {"name"}
            request = request.model_copy(update={n: getattr(stored.options, n) for n in inherited})
            read, kept = stored.reading(request.read), stored.uploads
            uploads = Uploads(
                kept.file,
                {**kept.view_files, **uploads.view_files},
                uploads.gene_sets or kept.gene_sets,
            )
        elif uploads.file is None:
            inline = inline_table(request, context.limits)
        study = uploaded_study(uploads, request, read, context.limits, inline)
    return with_side_columns(study, request), request


def plan_training(context: Context, request: TrainRequest, uploads: Uploads = NO_UPLOADS) -> Work:
    study, request = labelled_study(context, request, uploads)
    holdout = _holdout_table(context, request, uploads, study)
    prepared = prepare(replace(study, holdout=holdout), request, context.limits)
    budget = kernel_budget(context, prepared.samples, prepared.plan)
    summary = {
        **summary_of(prepared),
        "algorithm": request.algorithm,
        "params": request.params.model_dump(),
        "request": request.model_dump(exclude=DATA_FIELDS, exclude_defaults=True),
        "is_short": is_short(prepared.samples, prepared.plan),
    }
    return Work("model", JobInput(prepared, budget), summary)


def summary_of(prepared: Prepared) -> dict[str, Any]:
    schema = prepared.schema
    used = [schema.columns[position] for position in schema.used]
    return {
        "target": schema.target,
        "classes": prepared.classes,
        "columns": [column.name for column in used],
        "input_columns": schema.names,
        "column_types": {column.name: column.kind for column in used if column.kind != "numeric"},
        "id_column": schema.id_column,
        "n_rows": len(prepared.samples),
        "warnings": list(prepared.warnings),
    }


def _holdout_table(
    context: Context, request: TrainRequest, uploads: Uploads, study: Study
) -> Table | None:
    if request.holdout_dataset_id is not None:
        if uploads.holdout_file:
            raise InvalidInputError(
                "Give only one of holdout, holdout_dataset_id and holdout_file."
            )
        with datasets.opened(context, request.holdout_dataset_id) as stored:
            return stored.study(context).table
    if uploads.holdout_file is None:
        return None
    table = study.table
    inputs = [
        name for position, name in enumerate(table.names) if position not in table.roles.values()
    ]
    expected = Expected(inputs, has_ids=bool(study.view_files), is_kernel=bool(table.grams))
    return read_table(uploads.holdout_file, request.read, context.limits, expected)


def plan_comparison(
    context: Context, request: CompareRequest, uploads: Uploads = NO_UPLOADS
) -> Work:
    study, request = labelled_study(context, request, uploads)
    if study.table.grams:
        raise InvalidInputError(
            "A comparison needs columns: its baselines choose their own kernels."
        )
    columns = {name: getattr(request, name) for name in ColumnOptions.model_fields}
    options = FitOptions(**columns, read=request.read, params=Params(seed=request.seed))
    prepared = prepare(study, options, context.limits)
    samples, warnings = prepared.samples, list(prepared.warnings)
    if len(samples) < max(20, 3 * samples.n_classes):
        raise InvalidInputError(
            f"A comparison needs 20 rows, and three a class; there are {len(samples)}."
        )
    if samples.groups is not None and len(np.unique(samples.groups)) < 4:
        raise InvalidInputError("A comparison needs four groups, to split them and then to tune.")
    if samples.row_weights is not None:
        warnings.append("The weights count for the MKL methods alone, not for the baselines.")
    if len(samples) > MOST_COMPARED_ROWS:
        order = stratified_order(samples.labels, np.random.default_rng(request.seed))
        prepared = replace(
            prepared, samples=samples.take(np.sort(order[:MOST_COMPARED_ROWS])), ids=()
        )
        warnings.append(f"Compared on a sample of {MOST_COMPARED_ROWS:,} rows.")
    plan = make_plan(prepared.options.model_copy(update={"kernels": "paper"}), prepared.plan.layout)
    contest = Contest(list(dict.fromkeys(request.methods or METHODS)), request.splits)
    job = JobInput(prepared, kernel_budget(context, prepared.samples, plan), contest)
    return Work("comparison", job, {"splits": request.splits, "warnings": warnings})
