"""What every request passes through: an id, access, limits on its body, a log line and metrics.

Plain ASGI, because Starlette's BaseHTTPMiddleware costs as much as a whole prediction.
"""

import asyncio
import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mklserve.api.access import Access
from mklserve.api.bodies import is_form
from mklserve.api.inflating import inflating
from mklserve.api.metrics import Metrics
from mklserve.api.problems import problem, problem_for
from mklserve.data.limits import enforce
from mklserve.errors import MKLServeError, RequestTimeoutError
from mklserve.logs import request_id
from mklserve.settings import Settings

_logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_SLOWEST_BYTES_PER_SECOND = 10_000


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._access = Access(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, method, path = Headers(scope=scope), scope["method"], scope["path"]
        given = headers.get("x-request-id", "")
        identity = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        token, start, status = request_id.set(identity), time.perf_counter(), 0

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = [
                    (b"x-request-id", identity.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
                message["headers"] = [*message["headers"], *marks]
            await send(message)

        try:
            self._access.check(method, path, headers)
            await self._app(scope, self._bounded(receive, path, headers), send_marked)
        except MKLServeError as error:
            await problem_for(path, error)(scope, receive, send_marked)
        except Exception:
            _logger.exception("request raised")
            if not status:
                detail = (
                    f"The server failed; its log has the cause under the request id {identity}."
                )
                await problem(path, 500, "internal_error", detail)(scope, receive, send_marked)
        finally:
            seconds = time.perf_counter() - start
            self._metrics.observe(
                method, getattr(scope.get("route"), "path", "other"), status, seconds
            )
            fields = {
                "method": method,
                "path": path[:200],
                "status": status,
                "ms": round(1000 * seconds, 1),
            }
            level = logging.DEBUG if path == "/health" and status == 200 else logging.INFO
            _logger.log(level, "request", extra={"fields": fields})
            request_id.reset(token)
        return None

    def _bounded(self, receive: Receive, path: str, headers: Headers) -> Receive:
        """`receive`, refusing a body that is too large or too slow as soon as that is known."""
        is_upload = is_form(headers) and not path.startswith("/v2")  # Only these go to disk.
        setting = "max_upload_mb" if is_upload else "max_json_mb"
        limit, patience = getattr(self._settings, setting), self._settings.body_timeout_seconds
        enforce(int(headers.get("content-length", 0)) / 2**20, limit, "MB", setting)
        size, waited, more = 0, 0.0, True

        async def receive_bounded() -> Message:
            nonlocal size, waited, more
            if not more:
                return await receive()
            start = time.monotonic()
            try:
                earned = size / _SLOWEST_BYTES_PER_SECOND - waited
                async with asyncio.timeout(patience + min(0, earned)):
                    message = await receive()
            except TimeoutError:
                raise RequestTimeoutError(
                    f"The body stalled, or came at under 10 kB/s, for {patience:g} s."
                ) from None
            waited += time.monotonic() - start
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            enforce(size / 2**20, limit, "MB", setting)
            return message

        encoding = headers.get("content-encoding", "identity").strip().lower()
        if encoding == "identity":
            return receive_bounded
        return inflating(receive_bounded, encoding, limit, setting)
