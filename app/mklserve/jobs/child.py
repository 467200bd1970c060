"""The process that computes. Being a process makes cancelling real and contains a crash.

It is spawned, never forked, since BLAS does not survive a fork; and it is started ahead of need
and reused, since its imports take seconds.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from mklserve.errors import MKLServeError
from mklserve.logs import configure_logging
from mklserve.settings import Settings
from mklserve.starting import lasting_objects

if TYPE_CHECKING:
    from mklserve.service.tasks import Task

_logger = logging.getLogger(__name__)

_NICENESS = 3  # A third of a core that it shares with the server. At 10 it would get a tenth.
_PROGRESS_SECONDS = 0.2
_STORAGE_PATIENCE = 60  # A store that restarts should not cost a long fit its result.
_LARGEST_IDLE_SIZE = 2**30  # Beyond this a new child is the only way to give the memory back.


class ChildDiedError(Exception):
    """The message says how."""


class Child:
    """It first says ("warm", None). Of each task it says ("progress", (fraction, stage)), and then
    ("done", outcome) or ("failed", why)."""

    def __init__(self, settings: Settings) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(settings, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.is_warm = False

    @property
    def reusable(self) -> bool:
        with suppress(psutil.Error):
            size: int = psutil.Process(self._process.pid).memory_info().rss
            return self._process.is_alive() and size < _LARGEST_IDLE_SIZE
        return False

    def send(self, task: "Task") -> None:
        with suppress(OSError):  # If it has died, `receive` says how.
            self._pipe.send(task)

    def receive(self, timeout: float) -> tuple[str, Any]:
        try:
            subject, content = self._pipe.recv() if self._pipe.poll(timeout) else ("nothing", None)
        except (EOFError, OSError):
            self._process.join(5)
            raise ChildDiedError(_cause(self._process.exitcode)) from None
        self.is_warm |= subject == "warm"
        return subject, content

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _cause(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"its process exited with code {exit_code}"
    name = signal.Signals(-exit_code).name
    hint = ", often a sign of too little memory" if name == "SIGKILL" else ""
    return f"its process was killed by {name}{hint}"


def when_parent_ends(action: Callable[[], object]) -> None:
    """Without this, a process outlives a parent that was killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        action()

    threading.Thread(target=watch, daemon=True).start()


def _serve(settings: Settings, pipe: Connection) -> None:
    when_parent_ends(lambda: os._exit(1))
    # Ctrl-C reaches the whole group; the worker decides.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # When cores or memory run short, the server comes first.
    with suppress(OSError, AttributeError):
        os.nice(_NICENESS)
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging(settings)

    with lasting_objects():
        from mklserve.service.execution import run
        from mklserve.service.warmup import warm_prediction, warm_training
        from mklserve.store.files import Files

        # Objects from importing numba are permanent, but training makes garbage that must be
        # collected.
        warm_prediction()
    warm_training()
    files, last_report = Files(settings, _STORAGE_PATIENCE), 0.0

    def progress(fraction: float, stage: str) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= _PROGRESS_SECONDS:
            last_report = time.monotonic()
            pipe.send(("progress", (fraction, stage)))

    with suppress(EOFError, BrokenPipeError):
        pipe.send(("warm", None))
        while True:
            task: Task = pipe.recv()
            last_report = 0.0
            try:
                pipe.send(("done", run(task, files, progress)))
            except MKLServeError as error:
                pipe.send(("failed", str(error)))
            except MemoryError:
                pipe.send(("failed", "The job ran out of memory. Lower MKLSERVE_KERNEL_MEMORY_MB."))
            except Exception as error:
                _logger.exception("job raised", extra={"fields": {"job_id": task.job_id}})
                pipe.send(("failed", f"An unexpected error stopped the job: {error!r}"))
