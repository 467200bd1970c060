"""From a request to a job that is ready to be queued. Whatever is wrong is refused here."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.data.readers.source import Expected
from mklserve.data.tables.long import widened
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, NotFoundError, UnreadableModelError
from mklserve.learn.selection.plan import evaluates, make_plan
from mklserve.learn.splits import stratified_order
from mklserve.model.evaluating.evaluation import evaluate
from mklserve.model.evaluating.holdout import second_table
from mklserve.model.evaluating.overlap import Known
from mklserve.model.predicting.reading import with_view_files
from mklserve.model.state import ModelState
from mklserve.model.training.prepare import JobInput, MethodsCompared, Prepared, prepare
from mklserve.model.training.study import Study
from mklserve.notices import as_fields, notice
from mklserve.options import ColumnOptions, FitOptions, Params, PredictOptions, parse
from mklserve.schemas import METHODS, CompareRequest, FileNames, LabelledData, TrainRequest
from mklserve.service import datasets, models
from mklserve.service.context import Context
from mklserve.service.models import ready_model
from mklserve.service.names import check_name
from mklserve.service.resources import estimated_seconds, is_short, kernel_budget
from mklserve.service.summaries import data_summary
from mklserve.service.uploads import (
    DATA_FIELDS,
    NO_UPLOADS,
    Uploads,
    inline_table,
    refuse_guesses,
    require_one_source,
    uploaded_study,
    with_side_columns,
)

Request = TypeVar("Request", bound=LabelledData)

MOST_COMPARED_ROWS = 5000  # The single-kernel baselines hold several float64 Gram matrices.


@dataclass(frozen=True)
class Work:
    """A checked job: what a worker needs, and the JSON that the job shows until it ends."""

    kind: str
    inputs: JobInput
    summary: dict[str, Any]


def labelled_study(
    context: Context, request: Request, uploads: Uploads
) -> tuple[Study, Request, FileNames]:
    """The data; the request, with the options that a data set was stored with; and the files."""
    require_one_source(request, dataset_id=request.dataset_id, file=uploads.file)
    read, inline = request.read, None
    with ExitStack() as opened:
        if request.dataset_id is not None:
            stored = opened.enter_context(datasets.opened(context, request.dataset_id))
            request = stored.completing(request)
            read, kept = stored.reading(request.read), stored.uploads
            uploads = Uploads(
                kept.file,
                {**kept.view_files, **uploads.view_files},
                uploads.gene_sets or kept.gene_sets,
                names=FileNames(
                    file=kept.names.file,
                    view_files=kept.names.view_files | uploads.names.view_files,
                    gene_sets=uploads.names.gene_sets or kept.names.gene_sets,
                    holdout_file=uploads.names.holdout_file,
                ),
            )
        elif uploads.file is None:
            inline = inline_table(request, context.limits)
            if request.y is None and read.long is not False:
                inline = widened(
                    inline, context.limits, request.known_names, value=request.read.value
                )
        study = uploaded_study(uploads, request, read, context.limits, inline)
    if request.dataset_id is None:
        refuse_guesses(study)
    return replace(study, table=with_side_columns(study.table, request)), request, uploads.names


def plan_training(context: Context, request: TrainRequest, uploads: Uploads = NO_UPLOADS) -> Work:
    check_name(context, request)
    request = _like(context, request, has_file=uploads.file is not None)
    study, request, files = labelled_study(context, request, uploads)
    holdout = _holdout_table(context, request, uploads, study)
    study = replace(study, holdout=holdout)
    prepared = prepare(study, request, context.limits)
    budget = kernel_budget(context, prepared.samples, prepared.plan)
    summary = {
        **data_summary(prepared.schema, prepared.classes, len(prepared.samples), prepared.warnings),
        "algorithm": request.algorithm,
        "params": request.params.model_dump(),
        "request": request.model_dump(exclude=DATA_FIELDS, exclude_defaults=True),
        "promote": request.promote,
        "dataset_id": request.dataset_id,
        "is_short": is_short(prepared.samples, prepared.plan),
        "estimated_seconds": estimated_seconds(prepared.samples, prepared.plan),
    }
    if files.file and all(getattr(request, field) is None for field in DATA_FIELDS):
        summary["files"] = files.model_dump()
    if request.name and request.promote == "if_better":
        summary["trial"] = _rivals_trial(context, request, study, prepared)
    return Work("model", JobInput(prepared, budget), summary)


def _like(context: Context, request: TrainRequest, has_file: bool) -> TrainRequest:
    """With another model's options where it has none of its own, but never its name. Without data
    of its own it takes that model's stored upload."""
    if request.like is None:
        return request
    model = models.get(context, request.like)
    if model.imported:
        raise InvalidInputError(f"like: model {model.id} was imported, without its options.")
    theirs = {name: value for name, value in model.request.items() if name not in models.NAMING}
    own = request.model_dump(exclude=DATA_FIELDS, exclude_unset=True) | {"like": model.id}
    if has_file or request.X or request.records or request.gram:
        theirs.pop("dataset_id", None)
    if {"holdout", "holdout_dataset_id"} & own.keys():
        theirs = {name: value for name, value in theirs.items() if not name.startswith("holdout")}
    nested = {name: theirs.get(name, {}) | own.get(name, {}) for name in ("params", "read")}
    options = parse(TrainRequest, theirs | own | {n: parts for n, parts in nested.items() if parts})
    return options.model_copy(update={name: getattr(request, name) for name in DATA_FIELDS})


def _rivals_trial(
    context: Context, request: TrainRequest, study: Study, prepared: Prepared
) -> dict[str, Any] | None:
    """Test the serving model on the new holdout now, while the raw cells are at hand, since it
    encodes them in its own way."""
    if prepared.holdout is None:
        if not evaluates(request):
            raise InvalidInputError(
                "promote: if_better needs an accuracy. Give a holdout, or set evaluate to true."
            )
        return None
    row = context.jobs.locate_model(request.name or "")
    if row is None or row.status != "ready":
        return None
    try:
        rival = ready_model(context, row.id).state
        found = _accuracy_on_holdout(rival, study, prepared, request, context.limits)
    except (InvalidInputError, NotFoundError, UnreadableModelError) as error:
        return {"model_id": row.id, "obstacle": str(error)}
    return {"model_id": row.id, "accuracy": found}


def _accuracy_on_holdout(
    rival: ModelState, study: Study, prepared: Prepared, options: FitOptions, limits: Limits
) -> float:
    """Of an earlier model, on the rows that a new one holds out."""
    held, schema = prepared.holdout, prepared.schema
    assert held is not None
    table = (
        with_view_files(schema, study.holdout, study.view_files, limits)
        if study.holdout
        else study.joined(options, limits)
    )
    target = schema.target if table.origin.named and "target" not in table.roles else None
    asked = PredictOptions(read=options.read, allow_absent_views=True, out_of_range="answer")
    tested, _ = second_table(
        table, rival.schema, rival.classifier, rival.classes, asked, [], target, rows=held.rows
    )
    if rival.schema.grams or Known.to(rival).overlaps(tested):
        raise InvalidInputError("it was trained on some of these rows.")
    return evaluate(tested.assess(rival.classifier), rival.classes).accuracy


def _holdout_table(
    context: Context, request: TrainRequest, uploads: Uploads, study: Study
) -> Table | None:
    if request.holdout_dataset_id is not None:
        if uploads.holdout_file:
            raise InvalidInputError(
                "Give only one of holdout, holdout_dataset_id and holdout_file."
            )
        return datasets.stored_holdout(context, request.holdout_dataset_id, study.table)
    if uploads.holdout_file is None:
        return None
    table = study.table
    inputs = [
        name for position, name in enumerate(table.names) if position not in table.roles.values()
    ]
    expected = Expected(
        inputs, table.origin.plan(), has_ids=bool(study.view_files), is_kernel=bool(table.grams)
    )
    return read_table(uploads.holdout_file, request.read, context.limits, expected)


def plan_comparison(
    context: Context, request: CompareRequest, uploads: Uploads = NO_UPLOADS
) -> Work:
    study, request, _ = labelled_study(context, request, uploads)
    if study.table.grams:
        raise InvalidInputError(
            "A comparison needs columns: its baselines choose their own kernels."
        )
    if request.duration_column is not None:
        raise InvalidInputError("A comparison takes no events: its baselines know no censoring.")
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
        warnings.append(notice("comparison_unweighted"))
    if len(samples) > MOST_COMPARED_ROWS:
        order = stratified_order(samples.labels, np.random.default_rng(request.seed))
        prepared = replace(
            prepared, samples=samples.take(np.sort(order[:MOST_COMPARED_ROWS])), ids=()
        )
        warnings.append(notice("comparison_sampled", rows=MOST_COMPARED_ROWS))
    plan = make_plan(prepared.options.model_copy(update={"kernels": "paper"}), prepared.plan.layout)
    comparison = MethodsCompared(list(dict.fromkeys(request.methods or METHODS)), request.splits)
    job = JobInput(prepared, kernel_budget(context, prepared.samples, plan), comparison)
    fits = len(comparison.methods) * request.splits
    seconds = fits * estimated_seconds(prepared.samples, prepared.plan)
    return Work(
        "comparison",
        job,
        {"splits": request.splits, "estimated_seconds": seconds, **as_fields(warnings)},
    )
