"""Finding, listing, cancelling and deleting models and comparisons."""

from contextlib import suppress
from typing import Any

from mklserve.errors import ConflictError, NotFoundError, UnavailableError
from mklserve.schemas import Comparison, Job, Model, ModelPage
from mklserve.service.context import Context
from mklserve.service.sweeping import finish_deleting, tidy
from mklserve.store.jobs import JobRow, storable

_LEFT_OUT_WHEN_LIGHT: dict[str, object] = {
    "columns": [],
    "input_columns": [],
    "column_types": {},
    "request": {},
}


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
        raise NotFoundError(
            f"There is no model with the id or name {reference[:100]!r}. One that was not promoted "
            "answers only to its id."
        )
    return row


def get(context: Context, reference: str) -> Model:
    row = context.jobs.get(reference, "model") or _by_id(
        context, locate(context, reference).id, "model"
    )
    return Model(**_fields(row))


def get_comparison(context: Context, job_id: str) -> Comparison:
    return Comparison(**_fields(_by_id(context, job_id, "comparison")))


def page(
    context: Context,
    limit: int,
    offset: int,
    name: str | None = None,
    status: str | None = None,
    light: bool = False,
) -> ModelPage:
    rows, total = context.jobs.page(limit, offset, name, status)
    found = [Model(**_fields(row) | (_LEFT_OUT_WHEN_LIGHT if light else {})) for row in rows]
    return ModelPage(models=found, total=total, limit=limit, offset=offset)


def cancel(context: Context, model_id: str) -> Model:
    if context.jobs.cancel(_by_id(context, model_id, "model").id):
        with suppress(UnavailableError):  # A worker sweeps up later.
            tidy(context, "trained", model_id)
    model = get(context, model_id)
    if model.status != "cancelled":
        raise ConflictError(
            f"Model {model.id} is already {model.status}, so there is nothing to cancel."
        )
    return model


def delete(context: Context, job_id: str, kind: str = "model") -> None:
    """A worker that is running the job notices that its row is gone, and stops."""
    row = context.jobs.get(job_id, kind)
    if row or not context.litter.is_owed("trained", storable(job_id)):
        context.jobs.delete(job_id, (row or _by_id(context, job_id, kind)).name)
    context.cache.forget(job_id)
    finish_deleting(context, "trained", job_id)
