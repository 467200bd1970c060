"""The long-running commands."""

import signal
import socket
import sys
from contextlib import closing, nullcontext
from http.client import HTTPConnection, HTTPException

from mklserve.errors import UnavailableError
from mklserve.jobs import supervisor
from mklserve.logs import configure_logging
from mklserve.settings import load_settings
from mklserve.starting import lasting_objects


def serve(host: str, port: int, with_worker: bool) -> None:
    from mklserve.api.access import check_listening

    settings = load_settings()
    configure_logging(settings)
    check_listening(settings, host)
    listener = _bind(host, port)
    # uvicorn raises the signal again once it has stopped; by default that would skip our clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    # The worker starts first, so that its imports overlap with ours.
    with listener, supervisor.supervised_worker(settings) if with_worker else nullcontext():
        with lasting_objects():
            from mklserve.api import server
            from mklserve.service.context import Context

            api = server.prepared(Context(settings))
        server.serve(api, listener)


def work() -> None:
    settings = load_settings()
    configure_logging(settings)
    supervisor.work(settings)


def check_api(host: str, port: int) -> None:
    try:
        with closing(HTTPConnection(host, port, timeout=4)) as connection:
            connection.request("GET", "/health")
            status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        raise UnavailableError(f"No API answers at {host}:{port}: {error}") from None
    if status != 200:
        raise UnavailableError(f"The API at {host}:{port} answers /health with {status}.")


def check_worker() -> None:
    """It runs every few seconds, so it opens no `Context`, which would load the storage too."""
    from mklserve.store.database import Database
    from mklserve.store.migrating import migrate
    from mklserve.store.workers import WorkerStore

    with closing(Database(load_settings())) as database:
        migrate(database)
        if not WorkerStore(database).alive(here_only=True):
            raise UnavailableError("No worker is alive on this machine.")


def _bind(host: str, port: int) -> socket.socket:
    """Before anything else is started, so that a port in use is reported at once."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    # On Windows SO_REUSEADDR would let two servers share the port.
    listener.setsockopt(
        socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1
    )
    try:
        listener.bind((host, port))
        listener.listen()  # Until then, SO_REUSEADDR lets a second server bind the port too.
    except OSError as error:
        listener.close()
        raise UnavailableError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from None
    return listener
