"""From the data fields of a request to a table."""

from typing import IO, TypeVar

from mklserve.data.limits import Limits
from mklserve.data.memory import from_grams, from_records, from_rows
from mklserve.data.readers import read_table
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.schemas import InlineData, LabelledData
from mklserve.service import datasets
from mklserve.service.context import Context

Request = TypeVar("Request", bound=LabelledData)

DATA_FIELDS = {"X", "y", "columns", "records", "gram"}


def require_one_source(request: InlineData, **others: object) -> None:
    sources = {"X": request.X, "records": request.records, "gram": request.gram, **others}
    given = [name for name, value in sources.items() if value is not None]
    if len(given) != 1:
        found = f"it has {' and '.join(given)}" if given else "it has none"
        raise InvalidInputError(f"The request needs exactly one of {', '.join(sources)}; {found}.")
    if request.columns is not None and request.X is None:
        raise InvalidInputError("columns names the columns of X; to leave columns out, use drop.")


def inline_table(request: InlineData, limits: Limits) -> Table:
    if request.X is not None:
        table = from_rows(request.X, request.columns, limits)
    elif request.records is not None:
        table = from_records(request.records, limits)
    else:
        table = from_grams(request.gram or {}, limits)
    table.options = request.read
    return table


def labelled_table(
    context: Context, request: Request, file: IO[bytes] | None
) -> tuple[Table, Request]:
    """The table, and the request completed with the options that a data set was stored with."""
    require_one_source(request, dataset_id=request.dataset_id, file=file)
    if (dataset_id := request.dataset_id) is not None:
        stored = datasets.stored_options(context, dataset_id)
        inherited = stored.model_fields_set - request.model_fields_set - {"name"}
        request = request.model_copy(update={name: getattr(stored, name) for name in inherited})
        table = datasets.stored_table(context, dataset_id, request.read)
    elif file is not None:
        table = read_table(file, request.read, context.limits, request.known_names)
    else:
        table = inline_table(request, context.limits)

    if request.y is not None:
        if request.target is not None:
            raise InvalidInputError(
                "Give the labels as y or name their column in target, not both."
            )
        table.append_labels(request.y, "gram" if table.grams else "X")
    elif (request.X is not None or request.gram is not None) and request.target is None:
        raise InvalidInputError("y is missing: give one label for each row.")
    return table, request
