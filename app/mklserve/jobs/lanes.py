"""Lets a short job pass a long one, in a second process that exists only while it is needed."""

import threading

from mklserve.jobs.runner import Begin, Runner
from mklserve.service.context import Context

_PATIENCE = 0.3  # Seconds. The main runner is also busy for a moment between jobs.


class Lanes:
    def __init__(self, context: Context, stopping: threading.Event) -> None:
        self._context, self._stopping = context, stopping
        self._main = Runner(context, stopping)
        self._spare: Runner | None = None
        self._passing = threading.Lock()

    def run(self, job_id: str, begin: Begin, is_short: bool = False) -> None:
        if self._main.run(job_id, begin, _PATIENCE if is_short else -1):
            return
        with self._passing:
            self._spare = self._spare or Runner(self._context, self._stopping)
            self._spare.run(job_id, begin)

    def keep_warm(self) -> None:
        if self._main.keep_warm() and self._passing.acquire(blocking=False):
            try:
                self._close_spare()
            finally:
                self._passing.release()

    def close(self) -> None:
        """Call once `stopping` is set."""
        self._main.close()
        self._close_spare()

    def _close_spare(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None
