"""Errors as HTTP replies: RFC 9457 problem details, or under /v2 that protocol's own form."""

from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mklserve import errors
from mklserve.options import explain

MEDIA_TYPE = "application/problem+json"

_STATUS: dict[type[Exception], int] = {
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.RequestTimeoutError: 408,
    errors.NotReadyError: 409,
    errors.ConflictError: 409,
    errors.UnreadableModelError: 409,
    errors.LimitExceededError: 413,
    errors.InvalidInputError: 422,
    errors.QueueFullError: 429,
    errors.UnavailableError: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
}


def problem(
    path: str, status: int, code: str, detail: str, headers: Any = None, **more: Any
) -> Response:
    detail = detail.encode(errors="replace").decode()
    headers = {**_HEADERS.get(status, {}), **(headers or {})}
    if path == "/v2" or path.startswith("/v2/"):
        status = 400 if status == 422 else status
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        **more,
    }
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)


def problem_for(path: str, error: errors.MKLServeError) -> Response:
    more = {"notice": error.notice} if error.notice else {}
    return problem(path, _STATUS[type(error)], error.code, str(error), **more)


async def _handle(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, errors.MKLServeError):
        return problem_for(path, error)
    if isinstance(error, RequestValidationError):
        return problem_for(path, errors.InvalidInputError(explain(list(error.errors()))))
    if isinstance(error, HTTPException) and error.status_code != 400:
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
        detail = f"{error.detail}: {request.method} {path[:200]}. The routes are listed at /docs."
        return problem(path, error.status_code, code, detail, error.headers)
    cause = getattr(error, "detail", "the connection closed")
    return problem_for(
        path, errors.InvalidInputError(f"The request's body cannot be read: {cause}")
    )


def handle_errors(app: FastAPI) -> None:
    for kind in (errors.MKLServeError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _handle)
