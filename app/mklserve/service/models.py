"""Finding, loading, cancelling and deleting models and comparisons, and predicting with models."""

from typing import IO, Any

from mklserve.errors import (
    ConflictError,
    NotFoundError,
    NotReadyError,
    UnavailableError,
    UnreadableModelError,
)
from mklserve.schemas import Comparison, Job, Model, ModelPage, PredictRequest
from mklserve.service.context import Context
from mklserve.service.inputs import inline_table, require_one_source
from mklserve.service.outcome import folder_of
from mklserve.service.predictor import Predictor
from mklserve.store import formats
from mklserve.store.files import DamagedFileError
from mklserve.store.jobs import JobRow

_FEW_ROWS = 4


def _fields(row: JobRow) -> dict[str, Any]:
    shown = {name: getattr(row, name) for name in Job.model_fields if name != "warnings"}
    return {**row.summary, **shown, "name": row.name}


def _by_id(context: Context, job_id: str, kind: str) -> JobRow:
    row = context.jobs.get(job_id, kind)
    if row is None:
        raise NotFoundError(
            f"There is no {kind} with the id {job_id[:100]!r}. A name will not do here."
        )
    return row


def locate(context: Context, reference: str) -> JobRow:
    row = context.jobs.locate_model(reference)
    if row is None:
        raise NotFoundError(f"There is no model with the id or name {reference[:100]!r}.")
    return row


def get(context: Context, reference: str) -> Model:
    row = context.jobs.get(reference, "model") or _by_id(
        context, locate(context, reference).id, "model"
    )
    return Model(**_fields(row))


def get_comparison(context: Context, job_id: str) -> Comparison:
    return Comparison(**_fields(_by_id(context, job_id, "comparison")))


def page(
    context: Context, limit: int, offset: int, name: str | None = None, status: str | None = None
) -> ModelPage:
    rows, total = context.jobs.page(limit, offset, name, status)
    return ModelPage(
        models=[Model(**_fields(row)) for row in rows], total=total, limit=limit, offset=offset
    )


def cancel(context: Context, model_id: str) -> Model:
    if context.jobs.cancel(_by_id(context, model_id, "model").id):
        context.files.clear(folder_of(model_id))
    model = get(context, model_id)
    if model.status != "cancelled":
        raise ConflictError(
            f"Model {model.id} is already {model.status}, so there is nothing to cancel."
        )
    return model


def delete(context: Context, job_id: str, kind: str = "model") -> None:
    """A worker that is running the job notices that its row is gone, and stops."""
    job_id = _by_id(context, job_id, kind).id
    context.jobs.delete(job_id)
    context.cache.forget(job_id)
    context.files.clear(folder_of(job_id))


def predictor(context: Context, reference: str) -> Predictor:
    """Always asks the database, so a delete or a newer model made by any process counts at once."""
    row = locate(context, reference)
    if row.status != "ready":
        advice = {"failed": f": {row.error}", "cancelled": "."}.get(
            row.status, ". Wait until it is ready."
        )
        raise NotReadyError(f"Model {row.id} is not ready; its status is {row.status}{advice}")

    def load() -> Predictor:
        try:
            with context.files.read(row.file, row.checksum) as file:
                return Predictor(formats.load(file))
        except DamagedFileError as error:
            locate(context, row.id)  # It may have been deleted meanwhile.
            raise UnreadableModelError(
                f"The file of model {row.id} {error}. Restore it from a backup, or train again."
            ) from None
        except UnavailableError:
            locate(context, row.id)  # An object store reports a delete in mid-read as a fault.
            raise

    return context.cache.get(row.id, load)


def predict(
    context: Context, request: PredictRequest, file: IO[bytes] | None = None
) -> dict[str, Any]:
    return _answer(context, predictor(context, request.model_id), request, file)


def predict_at_once(context: Context, request: PredictRequest) -> dict[str, Any] | None:
    """`predict`, or None unless that takes no waiting: on a network, a file or a long
    computation."""
    if not context.database.is_sqlite or len(request.X or request.records or ()) > _FEW_ROWS:
        return None
    model = context.cache.peek(locate(context, request.model_id).id)
    return None if model is None else _answer(context, model, request, None)


def _answer(
    context: Context, model: Predictor, request: PredictRequest, file: IO[bytes] | None
) -> dict[str, Any]:
    require_one_source(request, file=file)
    table = (
        inline_table(request, context.limits)
        if file is None
        else model.read(file, request.read, context.limits)
    )
    return model.answer(table, request.scores, request.probabilities, request.contributions)
