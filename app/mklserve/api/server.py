"""Builds the application, and serves it."""

import asyncio
import gc
import logging
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio.to_thread
import uvicorn
from fastapi import FastAPI

from mklserve import __version__
from mklserve.api.gate import Gate
from mklserve.api.lookups import SharedLookups
from mklserve.api.metrics import Metrics
from mklserve.api.openapi import describe
from mklserve.api.pages import add_pages
from mklserve.api.problems import handle_errors
from mklserve.api.routes import (
    datasets,
    inference,
    models,
    names,
    operations,
    prediction,
    training,
)
from mklserve.errors import UnavailableError
from mklserve.service.context import Context
from mklserve.service.models import locate
from mklserve.service.warmup import warm_prediction, warm_reading

_logger = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 5
_BULKY_AT_ONCE = 3
_THREADS = 200


@asynccontextmanager
async def _with_more_threads(app: FastAPI) -> AsyncIterator[None]:
    """Requests that wait out a hung service must leave threads for those that do not need it."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    yield


def create_app(context: Context, is_stopping: Callable[[], bool] = lambda: False) -> FastAPI:
    app = FastAPI(
        title="mklserve",
        version=__version__,
        description="Train multiple kernel classifiers, predict, and see which views matter.",
        docs_url=None,
        redoc_url=None,
        lifespan=_with_more_threads,
    )
    app.state.context, app.state.metrics, app.state.is_stopping = (
        context,
        Metrics(context),
        is_stopping,
    )
    app.state.locate = SharedLookups(partial(locate, context))
    app.state.bulky_turns = asyncio.Semaphore(_BULKY_AT_ONCE)
    for routes in (prediction, training, models, names, datasets, operations, inference):
        app.include_router(routes.router)
    add_pages(app)
    handle_errors(app)
    app.add_middleware(Gate, settings=context.settings, metrics=app.state.metrics)
    app.openapi = partial(describe, app)  # type: ignore[method-assign]
    return app


def prepared(context: Context) -> uvicorn.Server:
    """Ready to predict. What only training needs goes on loading in a thread."""
    warm_prediction()
    config = uvicorn.Config(
        create_app(context, lambda: server.should_exit),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    threading.Thread(target=_prepare_for_training, args=(context,), daemon=True).start()
    return server


def serve(server: uvicorn.Server, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT. Requests in flight get a few seconds to finish."""
    gc.set_threshold(200_000)  # Or collections would walk a large batch's rows again and again.
    host, port = listener.getsockname()[:2]
    _logger.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run([listener])


def _prepare_for_training(context: Context) -> None:
    """Slow imports that predictions need not wait for."""
    with suppress(UnavailableError):  # The first job tries again.
        context.queue.prepare()
    warm_reading()
