"""Models and comparisons: finding, loading, importing, cancelling and deleting them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

from mklserve.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    NotReadyError,
    UnavailableError,
    UnreadableModelError,
)
from mklserve.model.formats import archive
from mklserve.model.formats.stored import model_from_stored, model_to_stored
from mklserve.model.model import Model as Fitted
from mklserve.model.model import from_export
from mklserve.model.state import ModelState
from mklserve.schemas import Comparison, Model, NamedModel
from mklserve.service.context import Context
from mklserve.service.execution import model_path, replay
from mklserve.service.idempotency import Idempotency, after_losing, repeated
from mklserve.service.listing import fields_of
from mklserve.service.names import check_name
from mklserve.service.promotion import ReplayNeededError, settled
from mklserve.service.summaries import data_summary, fit_summary
from mklserve.service.sweeping import finish_deleting, tidy
from mklserve.store.files import DamagedFileError
from mklserve.store.jobs import JobRow, new_id, storable

NAMING = NamedModel.model_fields.keys()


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
    return Model(**fields_of(row))


def get_comparison(context: Context, job_id: str) -> Comparison:
    return Comparison(**fields_of(_by_id(context, job_id, "comparison")))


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
    if row or not context.orphans.is_owed("trained", storable(job_id)):
        context.jobs.delete(job_id, (row or _by_id(context, job_id, kind)).name)
    context.cache.forget(job_id)
    finish_deleting(context, "trained", job_id)


def ready_model(context: Context, reference: str) -> Fitted:
    """Always asks the database, so that what any process did to a name counts at once."""
    while True:
        row = locate(context, reference)
        try:
            return _loaded(context, row)
        # It was deleted while it was being loaded, and its name may now stand for another.
        except NotFoundError:
            if row.id == reference:
                raise


def _loaded(context: Context, row: JobRow) -> Fitted:
    if row.status != "ready":
        advice = {"failed": f": {row.error}", "cancelled": "."}.get(
            row.status, ". Wait until it is ready."
        )
        raise NotReadyError(f"Model {row.id} is not ready; its status is {row.status}{advice}")

    def load() -> tuple[Fitted, archive.Stored]:
        try:
            with context.files.read(row.file, row.checksum) as file:
                stored = archive.load(file)
        except DamagedFileError as error:
            locate(context, row.id)  # It may have been deleted meanwhile.
            raise UnreadableModelError(
                f"The file of model {row.id} {error}. Restore it from a backup, or train again."
            ) from None
        except UnavailableError:
            locate(context, row.id)  # An object store reports a delete in mid-read as a fault.
            raise
        return Fitted(model_from_stored(stored)), stored

    return context.cache.get(row.id, row.name, load)


def report_page(context: Context, reference: str) -> str:
    model = ready_model(context, reference)
    return model.report_html(get(context, model.model_id))


def import_model(
    context: Context, file: IO[bytes] | None, request: NamedModel, idempotency: Idempotency | None
) -> Model:
    if file is None:
        raise InvalidInputError("Send the export as a multipart upload named 'file'.")
    if earlier := repeated(context, idempotency):
        return get(context, earlier)
    check_name(context, request)
    try:
        state = from_export(file, context.limits).state
    except UnreadableModelError as error:
        raise InvalidInputError(str(error)) from None
    about = {"request": request.model_dump(exclude_defaults=True), "imported": True}
    return add(context, state, request, about, "imported", idempotency)


def add(
    context: Context,
    state: ModelState,
    request: NamedModel,
    about: dict[str, Any],
    cause: str,
    idempotency: Idempotency | None = None,
) -> Model:
    """Store a model that needs no training, under a new id."""
    model_id = new_id()
    state = replace(state, weights=state.weights.model_copy(update={"model_id": model_id}))
    summary = {
        **data_summary(state.schema, state.classes, state.summary.n_rows, state.summary.notices),
        **fit_summary(state),
        "promote": request.promote,
        **about,
    }
    context.orphans.reserve("trained", model_id, context.settings.sweep_after_seconds)
    path = model_path(model_id, new_id())
    checksum = context.files.write(path, archive.dump(model_to_stored(state)))
    values = {"summary": summary, "file": path, "checksum": checksum}
    row = {"id": model_id, "name": request.name, **(idempotency._asdict() if idempotency else {})}
    if add_ready(context, row, values, cause):
        return get(context, model_id)
    return get(context, after_losing(context, model_id, idempotency))


def add_ready(context: Context, row: dict[str, Any], values: dict[str, Any], cause: str) -> bool:
    """Record a model that was made in this process. False if its idempotency key was taken."""
    replayed = None
    while True:
        try:
            return context.jobs.add_ready(
                row, partial(settled, values, row["name"], replayed), cause
            )
        except ReplayNeededError as needed:
            replayed = replay(needed.task(row["id"], values), context.files)
