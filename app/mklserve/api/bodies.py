"""The bodies of requests. One may be JSON or a multipart upload, and may be very large,
so it is parsed here, off the event loop, rather than by FastAPI."""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import IO, TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.datastructures import Headers, UploadFile

from mklserve.column_names import view_name
from mklserve.data.limits import Limits
from mklserve.data.readers.json_parsing import check_document_size, parse_json
from mklserve.errors import InvalidInputError, MKLServeError, UnavailableError
from mklserve.notices import listing
from mklserve.options import parse
from mklserve.schemas import FileNames
from mklserve.service.context import Context
from mklserve.service.uploads import Uploads
from mklserve.store.files import checksum_of
from mklserve.store.jobs import storable

Schema = TypeVar("Schema", bound=BaseModel)
Result = TypeVar("Result")

STUDY_FILES = ("file", "view_files", "gene_sets")

ROW_FILES = ("file", "view_files")
BULKY_BODY = 2**22
_LARGEST_FORM_FIELD = 2**24
_MOST_FILES = 200


def is_form(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


def context_of(request: Request) -> Context:
    return request.app.state.context  # type: ignore[no-any-return]


async def run_bulky(request: Request, work: Callable[[], Result]) -> Result:
    """Read a large input on a thread, a few at a time: a burst of them must take neither all the
    memory nor the threads that small requests need."""
    async with request.app.state.bulky_turns:
        return await run_in_threadpool(work)


@dataclass
class Body:
    document: bytes  # The JSON body, or a form's `spec`.
    limits: Limits
    fields: dict[str, str] = field(default_factory=dict)
    files: dict[str, IO[bytes]] = field(default_factory=dict)
    view_files: dict[str, IO[bytes]] = field(default_factory=dict)
    names: FileNames = field(default_factory=FileNames)
    is_form: bool = False

    @property
    def uploads(self) -> Uploads:
        return Uploads(view_files=self.view_files, names=self.names, **self.files)

    def parse(self, schema: type[Schema]) -> Schema:
        what = "spec" if self.is_form else "The body"
        check_document_size(self.document, self.limits)
        document = parse_json(self.document, what)
        if not isinstance(document, dict):
            raise InvalidInputError(f"{what} must be a JSON object.")
        return parse(schema, {**document, **self.fields} if self.fields else document)

    def digest(self) -> str:
        """The same for the same content, whatever the multipart boundary."""
        files = sorted((name, checksum_of(file)) for name, file in self.files.items())
        files += [(f"view {name}", checksum_of(file)) for name, file in self.view_files.items()]
        return hashlib.sha256(
            repr((sorted(self.fields.items()), files)).encode() + self.document
        ).hexdigest()


@asynccontextmanager
async def read_body(
    request: Request, file_fields: Sequence[str] = STUDY_FILES
) -> AsyncIterator[Body]:
    limits = context_of(request).limits
    if not is_form(request.headers):
        yield Body(await request.body(), limits)
        return
    try:
        form = await request.form(
            max_files=_MOST_FILES, max_fields=32, max_part_size=_LARGEST_FORM_FIELD
        )
    except MKLServeError:
        raise
    except OSError as error:
        raise UnavailableError(f"The upload cannot be held: {error.strerror}.") from None
    except ValueError as error:
        raise InvalidInputError(f"The multipart body cannot be read: {error}") from None
    try:
        body = Body(b"{}", limits, is_form=True)
        for name, value in form.multi_items():
            if name == "spec":
                body.document = (
                    await value.read(_LARGEST_FORM_FIELD)
                    if isinstance(value, UploadFile)
                    else value.encode()
                ) or b"{}"
            elif isinstance(value, UploadFile):
                _add_file(body, name, value, file_fields)
            elif name in file_fields and value:
                raise InvalidInputError(
                    f"{name} is text, not an upload. With curl, write -F {name}=@PATH."
                )
            elif value:  # A form sends its blank fields too.
                body.fields[name] = value
        yield body
    finally:
        await form.close()


async def with_body(
    request: Request,
    schema: type[Schema],
    work: Callable[[Schema, Uploads], Result],
    file_fields: Sequence[str] = STUDY_FILES,
) -> Result:
    async with read_body(request, file_fields) as body:
        return await run_bulky(request, lambda: work(body.parse(schema), body.uploads))


def _add_file(body: Body, name: str, upload: UploadFile, allowed: Sequence[str]) -> None:
    if name not in allowed or name in body.files:
        raise InvalidInputError(
            f"Unexpected file {name[:60]!r}. This route takes {listing(allowed)}, and only "
            "view_files may be repeated."
        )
    file_name = storable((upload.filename or "")[:300])
    if name != "view_files":
        body.files[name] = upload.file
        setattr(body.names, name, file_name or None)
        return
    view = view_name(upload.filename or "")
    if not 0 < len(view) <= 200 or not view.isprintable() or view in body.view_files:
        raise InvalidInputError(
            f"view_files: a view is named by its file, so each file needs a name of its own, of at "
            f"most 200 characters. {listing([upload.filename or ''])} will not do."
        )
    body.view_files[view], body.names.view_files[view] = upload.file, file_name
