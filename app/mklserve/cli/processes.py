"""The long-running commands."""

import signal
import socket
import sys
from contextlib import nullcontext

from mklserve.api.access import check_listening
from mklserve.errors import UnavailableError
from mklserve.jobs import supervisor
from mklserve.logs import configure_logging
from mklserve.settings import load_settings


def serve(host: str, port: int, with_worker: bool) -> None:
    settings = load_settings()
    configure_logging(settings)
    check_listening(settings, host)
    listener = _bind(host, port)
    # uvicorn raises the signal again once it has stopped; by default that would skip our clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    # The worker starts first, so that its imports overlap with ours.
    with listener, supervisor.supervised_worker(settings) if with_worker else nullcontext():
        from mklserve.api import server
        from mklserve.service.context import Context

        server.serve(Context(settings), listener)


def work() -> None:
    settings = load_settings()
    configure_logging(settings)
    supervisor.work(settings)


def check_worker() -> None:
    from mklserve.service.context import Context

    if not Context(load_settings()).workers.alive(here_only=True):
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
