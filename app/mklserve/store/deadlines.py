"""A service that hangs must cost a caller seconds, and must not gather threads that wait for it."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from mklserve.errors import UnavailableError

Result = TypeVar("Result")

MIGRATION_SECONDS = 60

_SLOW_FAILURE_SECONDS = 1.5
_RECOVERY_SECONDS = 1.0


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, since a pool would wait for a hung call when the process ends."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Probe:
    """A trial call, of which only one runs at a time, however many ask for it."""

    def __init__(self, trial: Callable[[], object]) -> None:
        self._trial, self._lock = trial, threading.Lock()
        self._running: Future[object] | None = None

    def start(self) -> Future[object]:
        with self._lock:
            if self._running is None or self._running.done():
                self._running = in_background(self._trial)
            return self._running


def while_progressing(
    work: Callable[[Callable[[], None]], Result], seconds: float, probe: Probe | None = None
) -> Result:
    """Gives up when `work` has not called its argument for this long. It may then still run. On a
    slow link one block takes longer, so it is enough that the `probe` gets through meanwhile."""
    heard = time.monotonic()

    def progress() -> None:
        nonlocal heard
        heard = time.monotonic()

    future = in_background(lambda: work(progress))
    while not wait([future], seconds / 14).done:
        if (silence := time.monotonic() - heard) >= seconds:
            raise TimeoutError(f"it has not answered for {seconds:g} s")
        if probe and silence >= seconds / 4:
            probe.start().add_done_callback(lambda trial: None if trial.exception() else progress())
    return future.result()


def failure_of(trial: Future[Any], what: str) -> str | None:
    if not trial.done():
        return f"The {what} is unavailable: it does not answer."
    return None if trial.exception() is None else str(trial.exception())


class Breaker:
    """After a call has failed slowly, others are refused until a probe gets through."""

    def __init__(self, what: str, probe: Probe) -> None:
        self._what, self._probe, self._is_hung = what, probe, False

    @contextmanager
    def guard(self) -> Iterator[None]:
        if self._is_hung:
            wait([trial := self._probe.start()], _RECOVERY_SECONDS)
            if failure := failure_of(trial, self._what):
                raise UnavailableError(failure)
            self._is_hung = False
        start = time.monotonic()
        try:
            yield
        except UnavailableError:
            self._is_hung = self._is_hung or time.monotonic() - start > _SLOW_FAILURE_SECONDS
            raise
