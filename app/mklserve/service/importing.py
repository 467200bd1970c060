"""Serving a model that was exported, by any release or by an estimator."""

from dataclasses import replace
from typing import IO

from mklserve.errors import InvalidInputError, UnreadableModelError
from mklserve.model import archive
from mklserve.model.model import from_export
from mklserve.model.stored import model_to_stored
from mklserve.schemas import Model, NamedModel
from mklserve.service import models
from mklserve.service.context import Context
from mklserve.service.outcome import model_path
from mklserve.service.promotion import settled
from mklserve.service.summaries import data_summary, fit_summary
from mklserve.store.jobs import new_id


def import_model(context: Context, file: IO[bytes] | None, request: NamedModel) -> Model:
    if file is None:
        raise InvalidInputError("Send the export as a multipart upload named 'file'.")
    request.check_promotion()
    try:
        state = from_export(file, context.limits).state
    except UnreadableModelError as error:
        raise InvalidInputError(str(error)) from None
    model_id = new_id()
    state = replace(state, weights=state.weights.model_copy(update={"model_id": model_id}))
    summary = {
        **data_summary(state.schema, state.classes, state.summary.n_rows, state.summary.warnings),
        **fit_summary(state),
        "request": request.model_dump(exclude_defaults=True),
        "imported": True,
    }
    context.litter.reserve("trained", model_id, context.settings.sweep_after_seconds)
    path = model_path(model_id, new_id())
    checksum = context.files.write(path, archive.dump(model_to_stored(state)))
    values = {"summary": summary, "file": path, "checksum": checksum}
    context.jobs.add_ready(
        {"id": model_id, "name": request.name},
        lambda rival: settled(values, request.name, rival),
        "imported",
    )
    return models.get(context, model_id)
