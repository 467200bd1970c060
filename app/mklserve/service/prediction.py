"""A ready model on new rows: its answers, how well it does, and whether the rows have moved."""

from dataclasses import replace

from mklserve.column_names import view_name
from mklserve.data.limits import enforce
from mklserve.data.readers.archives import bundled
from mklserve.data.tables.table import Table
from mklserve.errors import (
    InvalidInputError,
)
from mklserve.model.evaluating.drift import drift_of
from mklserve.model.evaluating.operating import Aim
from mklserve.model.evaluating.retest import retest
from mklserve.model.model import Model
from mklserve.model.predicting.adapting import adapted
from mklserve.model.predicting.answers import Answer
from mklserve.model.predicting.broken_rows import without_broken_grams, without_broken_rows
from mklserve.model.predicting.reading import with_view_files
from mklserve.options import PredictOptions
from mklserve.schemas import (
    AdaptRequest,
    Drift,
    DriftRequest,
    EvaluateRequest,
    InlineData,
    PredictRequest,
    Retest,
)
from mklserve.schemas import Model as Listed
from mklserve.service import datasets
from mklserve.service.context import Context
from mklserve.service.models import NAMING, add, get, ready_model
from mklserve.service.names import check_name
from mklserve.service.uploads import (
    NO_UPLOADS,
    Uploads,
    inline_table,
    require_one_source,
    view_tables,
    with_side_columns,
)

_FEW_ROWS = 4


def predict(context: Context, request: PredictRequest, uploads: Uploads = NO_UPLOADS) -> Answer:
    model = ready_model(context, request.model_id)
    table = new_rows(context, model, request, uploads, request.on_error == "skip")
    return counted_answer(context, request.model_id, model, table, request)


def counted_answer(
    context: Context, reference: str, model: Model, table: Table, options: PredictOptions
) -> Answer:
    per_row = len(model.classes) * (1 + options.contributions * len(model.state.classifier.views))
    per_row += len(model.state.classifier.views) + (options.explain or 0)
    enforce(table.n_rows * per_row, context.limits.max_cells, "cells in its answer", "max_cells")
    answer = model.respond(table, options)
    name = context.cache.name_of(reference) if reference == model.model_id else reference
    context.tally.add(name, answer)
    return answer


def is_small(request: PredictRequest) -> bool:
    return len(request.X or request.records or ()) <= _FEW_ROWS and not request.explain


def predict_at_once(context: Context, request: PredictRequest, model_id: str) -> Answer | None:
    """For a small request; None if the model would first have to be loaded."""
    model = context.cache.peek(model_id)
    if model is None:
        return None
    table = new_rows(context, model, request, NO_UPLOADS, request.on_error == "skip")
    return counted_answer(context, request.model_id, model, table, request)


def new_rows(
    context: Context,
    model: Model,
    request: InlineData,
    uploads: Uploads,
    skips_errors: bool = False,
) -> Table:
    limits, schema, table = context.limits, model.state.schema, None
    file, files, name = uploads.file, uploads.view_files, view_name(uploads.names.file or "")
    # A view file that is sent as the table of samples would drop the samples that it lacks.
    if file and files and name in schema.view_files.keys() - files.keys():
        files, file = {name: file, **files}, None
    read = schema.reading(request.read)
    views = view_tables(files, read, limits, schema, skips_errors)
    if file or request.X or request.records or request.gram or not views:
        require_one_source(request, file=file)
        if file is None and skips_errors and request.gram is not None:
            table = without_broken_grams(schema, request.gram, limits)
        elif file is None and skips_errors:
            table = without_broken_rows(
                schema,
                request.X or request.records or [],
                request.X is None,
                request.columns,
                limits,
            )
        elif file is None:
            table = inline_table(request, limits)
    if file:
        with bundled(file, limits) as members:
            own = [members.pop(name) for name in list(members) if name not in schema.view_files]
            if members and len(own) < 2:
                file, views = (
                    next(iter(own), None),
                    view_tables(members, read, limits, schema, skips_errors) | views,
                )
            if file:
                table = model.read(file, request.read, limits, skips_errors)
    return with_view_files(schema, table, views, limits, skips_errors)


def evaluate(
    context: Context, reference: str, request: EvaluateRequest, uploads: Uploads
) -> Retest:
    model = ready_model(context, reference)
    if request.sample_weight is not None or request.weight_column is not None:
        raise InvalidInputError("An evaluation counts each row once, so it takes no weights.")
    skips = request.on_error == "skip"
    if request.dataset_id is None:
        table = new_rows(context, model, request, uploads, skips)
    else:
        require_one_source(request, dataset_id=request.dataset_id, file=uploads.file)
        with datasets.opened(context, request.dataset_id) as stored:
            request = stored.completing(request)
            rows = request.model_copy(update={"read": stored.reading(request.read)})
            views = {**stored.uploads.view_files, **uploads.view_files}
            table = new_rows(context, model, rows, replace(stored.uploads, view_files=views), skips)
    options = PredictOptions(
        read=request.read,
        allow_absent_views=request.allow_absent_views,
        on_error=request.on_error,
        out_of_range=request.out_of_range,
        costs=request.costs,
    )
    table = with_side_columns(table, request, needs_labels=request.columns is None)
    return retest(
        model.state,
        table,
        options,
        request.target,
        request.group_column,
        Aim(request.specificity, request.sensitivity),
    )


def drift(context: Context, reference: str, request: DriftRequest, uploads: Uploads) -> Drift:
    model = ready_model(context, reference)
    table = new_rows(context, model, request, uploads, request.on_error == "skip")
    # Rows that a prediction would refuse are the very ones to measure.
    return drift_of(model.respond(table, request.model_copy(update={"out_of_range": "answer"})))


def adapt(context: Context, reference: str, request: AdaptRequest, uploads: Uploads) -> Listed:
    check_name(context, request)
    model, original = ready_model(context, reference), get(context, reference)
    table = new_rows(context, model, request, uploads, request.on_error == "skip")
    options = {name: value for name, value in original.request.items() if name not in NAMING}
    about = {"request": options, "adapted_from": model.model_id}
    return add(context, adapted(model.state, table, request), request, about, "trained")
