"""Replies, which may be very large. Each is serialised on a thread and a piece at a time, since one
long call would hold the GIL, and with it every other request."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any

import numpy as np
import orjson
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import to_json
from python_multipart.multipart import parse_options_header

from mklserve.schemas import Dataset, Job

_ITEMS_AT_ONCE = 500
_VARIES = {"Vary": "Accept"}


class Route(APIRoute):
    """Serialises what an endpoint returns. FastAPI would validate it again, on the event loop."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def replying(**arguments: Any) -> Any:
            if inspect.iscoroutinefunction(endpoint):
                result = await endpoint(**arguments)
            else:
                result = await run_in_threadpool(endpoint, **arguments)
            if not isinstance(result, BaseModel):
                return result
            reply, told = await run_in_threadpool(json_reply, result), arguments.get("response")
            reply.status_code = (told and told.status_code) or self.status_code or 200
            reply.headers.update(told.headers if told else {})
            return reply

        super().__init__(path, replying, **options)


def json_reply(content: BaseModel | Mapping[str, Any]) -> Response:
    write = _typed_json if isinstance(content, BaseModel) else _plain_json
    return Response(b"".join(_pieces(content, write)), media_type="application/json")


def small_json_reply(content: Mapping[str, Any]) -> Response:
    return Response(_plain_json(content), media_type="application/json")


def table_reply(
    request: Request, content: BaseModel | Mapping[str, Any], lines: Iterable[str]
) -> Response:
    """`lines` are the same as CSV."""
    if wants_csv(request):
        return Response("".join(lines), headers=_VARIES, media_type="text/csv")
    reply = json_reply(content)
    reply.headers.update(_VARIES)
    return reply


def wants_csv(request: Request) -> bool:
    """Whether Accept names CSV, and ranks no JSON above it."""
    accept, ranks = request.headers.get("accept", "").lower(), {}
    for place, entry in enumerate(accept.split(",") if "csv" in accept else ()):
        kind, options = parse_options_header(entry)
        quality = options.get(b"q", b"1")
        ranks[kind] = float(quality) if quality.replace(b".", b"", 1).isdigit() else 1, -place
    return ranks.get(b"text/csv", (0, 0)) > ranks.get(b"application/json", (0, 0))


def _typed_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _plain_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _pieces(value: Any, write: Callable[..., bytes]) -> Iterator[bytes]:
    if isinstance(value, BaseModel | Mapping) and (fields := dict(value)):
        for number, (name, field) in enumerate(fields.items()):
            yield (b"," if number else b"{") + _plain_json(name) + b":"
            yield from _pieces(field, write)
        yield b"}"
    elif isinstance(value, list) and value and isinstance(value[0], Job | Dataset):
        for number, item in enumerate(value):  # A page, each of whose items may be large.
            yield b"," if number else b"["
            yield from _pieces(item, write)
        yield b"]"
    elif isinstance(value, list | np.ndarray) and len(value) > _ITEMS_AT_ONCE:
        for start in range(0, len(value), _ITEMS_AT_ONCE):
            yield (b"," if start else b"[") + write(value[start : start + _ITEMS_AT_ONCE])[1:-1]
        yield b"]"
    else:
        yield write(value)
