"""A ready model on new rows: how well it does, and whether the rows have moved."""

from dataclasses import replace

from mklserve.errors import InvalidInputError
from mklserve.model.drift import drift_of
from mklserve.model.retest import retest
from mklserve.options import PredictOptions
from mklserve.schemas import Drift, DriftRequest, EvaluateRequest, Retest
from mklserve.service import datasets
from mklserve.service.context import Context
from mklserve.service.inputs import Uploads, require_one_source, with_side_columns
from mklserve.service.prediction import new_rows, ready_model


def evaluate(
    context: Context, reference: str, request: EvaluateRequest, uploads: Uploads
) -> Retest:
    model = ready_model(context, reference)
    if request.sample_weight is not None or request.weight_column is not None:
        raise InvalidInputError("An evaluation counts each row once, so it takes no weights.")
    if request.dataset_id is None:
        table = new_rows(context, model, request, uploads)
    else:
        require_one_source(request, dataset_id=request.dataset_id, file=uploads.file)
        with datasets.opened(context, request.dataset_id) as stored:
            request = stored.completing(request)
            rows = request.model_copy(update={"read": stored.reading(request.read)})
            views = {**stored.uploads.view_files, **uploads.view_files}
            table = new_rows(context, model, rows, replace(stored.uploads, view_files=views))
    options = PredictOptions(read=request.read, allow_absent_views=request.allow_absent_views)
    table = with_side_columns(table, request, needs_labels=request.columns is None)
    return retest(model.state, table, options, request.target, request.group_column)


def drift(context: Context, reference: str, request: DriftRequest, uploads: Uploads) -> Drift:
    model = ready_model(context, reference)
    table = new_rows(context, model, request, uploads, request.on_error == "skip")
    return drift_of(model.respond(table, request))
