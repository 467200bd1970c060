"""Request and reply bodies. A request may be JSON or a multipart upload, and may be very large,
so it is parsed here, off the event loop, rather than by FastAPI."""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

import orjson
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.datastructures import Headers, UploadFile

from mklserve.data.readers.json_text import parse_json
from mklserve.errors import InvalidInputError, MKLServeError, UnavailableError
from mklserve.options import parse
from mklserve.service.context import Context
from mklserve.store.files import checksum_of

Schema = TypeVar("Schema", bound=BaseModel)
Result = TypeVar("Result")

_LARGEST_FORM_FIELD = 2**24


def is_form(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


def context_of(request: Request) -> Context:
    return request.app.state.context  # type: ignore[no-any-return]


async def run_bulky(request: Request, work: Callable[[], Result]) -> Result:
    """Read a large input on a thread, a few at a time: a burst of them must take neither all the
    memory nor the threads that small requests need."""
    async with request.app.state.bulky_turns:
        return await run_in_threadpool(work)


def json_reply(content: Any) -> Response:
    return Response(
        orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )


@dataclass
class Body:
    document: bytes  # The JSON body, or a form's `spec`.
    fields: dict[str, str] = field(default_factory=dict)
    files: dict[str, IO[bytes]] = field(default_factory=dict)
    file_name: str | None = None
    is_form: bool = False

    def parse(self, schema: type[Schema]) -> Schema:
        what = "spec" if self.is_form else "The body"
        document = parse_json(self.document, what)
        if not isinstance(document, dict):
            raise InvalidInputError(f"{what} must be a JSON object.")
        return parse(schema, {**document, **self.fields} if self.fields else document)

    def digest(self) -> str:
        """The same for the same content, whatever the multipart boundary."""
        files = sorted((name, checksum_of(file)) for name, file in self.files.items())
        return hashlib.sha256(
            repr((sorted(self.fields.items()), files)).encode() + self.document
        ).hexdigest()


@asynccontextmanager
async def read_body(
    request: Request, file_fields: Sequence[str] = ("file",)
) -> AsyncIterator[Body]:
    if not is_form(request.headers):
        yield Body(await request.body())
        return
    try:
        form = await request.form(max_files=4, max_fields=32, max_part_size=_LARGEST_FORM_FIELD)
    except MKLServeError:
        raise
    except OSError as error:
        raise UnavailableError(f"The upload cannot be held: {error.strerror}.") from None
    except ValueError as error:
        raise InvalidInputError(f"The multipart body cannot be read: {error}") from None
    try:
        body = Body(b"{}", is_form=True)
        for name, value in form.multi_items():
            if name == "spec":
                body.document = (
                    await value.read(_LARGEST_FORM_FIELD)
                    if isinstance(value, UploadFile)
                    else value.encode()
                ) or b"{}"
            elif isinstance(value, UploadFile):
                if name not in file_fields or name in body.files:
                    raise InvalidInputError(f"Unexpected file {name[:60]!r}; send one as 'file'.")
                body.files[name] = value.file
                body.file_name = body.file_name or value.filename
            elif name in file_fields and value:
                raise InvalidInputError(
                    f"{name} is text, not an upload. With curl, write -F {name}=@PATH."
                )
            elif value:  # A form sends its blank fields too.
                body.fields[name] = value
        yield body
    finally:
        await form.close()
