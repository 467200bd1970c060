"""Keeps one worker process running beside the API."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mklserve.errors import MKLServeError
from mklserve.jobs.child import when_parent_ends
from mklserve.logs import configure_logging
from mklserve.settings import Settings
from mklserve.starting import lasting_objects

_logger = logging.getLogger(__name__)


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    stopping = threading.Event()

    def keep_running() -> None:
        while not stopping.is_set():
            process = multiprocessing.get_context("spawn").Process(
                target=_work_for_parent, args=(settings,)
            )
            process.start()
            while process.is_alive() and not stopping.wait(0.5):
                pass
            process.terminate()
            process.join(8)
            process.kill()
            if not stopping.wait(0.5):
                _logger.warning(
                    "restarting the worker", extra={"fields": {"exit_code": process.exitcode}}
                )

    thread = threading.Thread(target=keep_running, name="worker-supervisor")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _work_for_parent(settings: Settings) -> None:
    when_parent_ends(lambda: os.kill(os.getpid(), signal.SIGTERM))
    configure_logging(settings)
    try:
        work(settings)
    except MKLServeError as error:
        _logger.error("%s", error)


def work(settings: Settings) -> None:
    """Be a worker until told to stop, then end the process."""
    with lasting_objects():
        from mklserve.jobs.worker import run_worker

    run_worker(settings)
    logging.shutdown()
    os._exit(0)  # DBOS's threads would hold up a normal exit, for ever if the database is down.
