"""Loading a ready model, and predicting with it."""

from mklserve.data.readers.archives import bundled
from mklserve.data.table import Table
from mklserve.errors import NotReadyError, UnavailableError, UnreadableModelError
from mklserve.model import archive
from mklserve.model.answers import Answer
from mklserve.model.model import Model
from mklserve.model.reading import with_view_files
from mklserve.schemas import PredictRequest
from mklserve.service.context import Context
from mklserve.service.inputs import (
    NO_UPLOADS,
    Uploads,
    inline_table,
    require_one_source,
    view_tables,
)
from mklserve.service.models import locate
from mklserve.store.files import DamagedFileError

_FEW_ROWS = 4


def ready_model(context: Context, reference: str) -> Model:
    """Always asks the database, so a delete or a newer model made by any process counts at once."""
    row = locate(context, reference)
    if row.status != "ready":
        advice = {"failed": f": {row.error}", "cancelled": "."}.get(
            row.status, ". Wait until it is ready."
        )
        raise NotReadyError(f"Model {row.id} is not ready; its status is {row.status}{advice}")

    def load() -> archive.Stored:
        try:
            with context.files.read(row.file, row.checksum) as file:
                return archive.load(file)
        except DamagedFileError as error:
            locate(context, row.id)  # It may have been deleted meanwhile.
            raise UnreadableModelError(
                f"The file of model {row.id} {error}. Restore it from a backup, or train again."
            ) from None
        except UnavailableError:
            locate(context, row.id)  # An object store reports a delete in mid-read as a fault.
            raise

    return context.cache.get(row.id, load)


def predict(context: Context, request: PredictRequest, uploads: Uploads = NO_UPLOADS) -> Answer:
    model = ready_model(context, request.model_id)
    return model.respond(new_rows(context, model, request, uploads), request)


def is_small(request: PredictRequest) -> bool:
    return len(request.X or request.records or ()) <= _FEW_ROWS and not request.explain


def predict_at_once(context: Context, request: PredictRequest, model_id: str) -> Answer | None:
    """For a small request; None if the model would first have to be loaded."""
    model = context.cache.peek(model_id)
    return model.respond(new_rows(context, model, request, NO_UPLOADS), request) if model else None


def new_rows(context: Context, model: Model, request: PredictRequest, uploads: Uploads) -> Table:
    limits, schema, table = context.limits, model.state.schema, None
    file, views = uploads.file, view_tables(uploads.view_files, request.read, limits)
    if file or request.X or request.records or request.gram or not views:
        require_one_source(request, file=file)
        if file is None:
            table = inline_table(request, limits)
    if file:
        with bundled(file, limits) as members:
            own = [members.pop(name) for name in list(members) if name not in schema.view_files]
            if members and len(own) < 2:
                file, views = (
                    next(iter(own), None),
                    view_tables(members, request.read, limits) | views,
                )
            if file:
                table = model.read(file, request.read, limits, request.on_error == "skip")
    return with_view_files(schema, table, views, limits)
