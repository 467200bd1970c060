"""Loading a ready model, and predicting with it."""

from mklserve.data.readers.archives import bundled
from mklserve.data.table import Table
from mklserve.errors import NotFoundError, NotReadyError, UnavailableError, UnreadableModelError
from mklserve.model import archive
from mklserve.model.answers import Answer
from mklserve.model.model import Model
from mklserve.model.reading import with_view_files
from mklserve.names import view_name
from mklserve.options import PredictOptions
from mklserve.schemas import InlineData, PredictRequest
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
from mklserve.store.jobs import JobRow

_FEW_ROWS = 4


def ready_model(context: Context, reference: str) -> Model:
    """Always asks the database, so that what any process did to a name counts at once."""
    while True:
        row = locate(context, reference)
        try:
            return _loaded(context, row)
        except NotFoundError:  # It was deleted in mid-load, and its name may stand for another.
            if row.id == reference:
                raise


def _loaded(context: Context, row: JobRow) -> Model:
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

    return context.cache.get(row.id, row.name, load)


def predict(context: Context, request: PredictRequest, uploads: Uploads = NO_UPLOADS) -> Answer:
    model = ready_model(context, request.model_id)
    table = new_rows(context, model, request, uploads, request.on_error == "skip")
    return counted_answer(context, request.model_id, model, table, request)


def counted_answer(
    context: Context, reference: str, model: Model, table: Table, options: PredictOptions
) -> Answer:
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
    table = new_rows(context, model, request, NO_UPLOADS)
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
    # As the table of samples, one view among several would drop the samples that it lacks.
    if file and files and name in schema.view_files.keys() - files.keys():
        files, file = {name: file, **files}, None
    views = view_tables(files, request.read, limits)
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
                table = model.read(file, request.read, limits, skips_errors)
    return with_view_files(schema, table, views, limits)
