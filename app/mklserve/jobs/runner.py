"""Takes a job, or a batch of its parts, to its end: done, cancelled, or failed with a reason.

DBOS may start a job again from its beginning, even while a paused worker still runs it. So each
attempt claims its row, and only the latest claim can end it.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from mklserve.errors import UnavailableError
from mklserve.jobs.attempts import Attempt, BatchAttempt
from mklserve.jobs.child import Child, ChildDiedError
from mklserve.service.context import Context
from mklserve.service.sweeping import tidy
from mklserve.service.tasks import ReplayTask

_logger = logging.getLogger(__name__)

MOST_ATTEMPTS = 3
_CHECK_SECONDS = 0.25
_WARMING_SECONDS = 300  # Enough to compile the solvers on a busy machine.

Result = TypeVar("Result")
Begin = Callable[[], Attempt | None]  # Claims the work, if it is still to be done.


class Runner:
    def __init__(self, context: Context, stopping: threading.Event) -> None:
        self._context, self._jobs, self._stopping = context, context.jobs, stopping
        self._child = Child(context.settings)
        self._busy = threading.Lock()

    def run(self, job_id: str, begin: Begin, patience: float = -1) -> bool:
        """False if other work still had the runner after `patience` seconds."""
        return self._when_free(lambda: self._run(job_id, begin), patience)

    def keep_warm(self) -> bool:
        """Replace a child that died while idle, so that the next job does not wait for one. False
        if a job is running."""
        return self._when_free(self._renew_child, 0)

    def _when_free(self, action: Callable[[], None], patience: float) -> bool:
        if not self._busy.acquire(timeout=patience):
            return False
        try:
            action()
        finally:
            self._busy.release()
        return True

    def _run(self, job_id: str, begin: Begin) -> None:
        cause, ending = "its worker died", None
        while attempt := self._claim(begin):
            if attempt.row.attempts > MOST_ATTEMPTS:
                self._fail(
                    attempt, f"The job was tried {MOST_ATTEMPTS} times; the last time, {cause}."
                )
                break
            _log(attempt, "started", attempt=attempt.row.attempts)
            try:
                ending = self._compute(attempt)
                break
            except ChildDiedError as error:
                cause = str(error)
                _log(attempt, "crashed", logging.WARNING, cause=cause)
                # The signal that stops us may have reached it first.
                if self._stopping.wait(0.1):
                    attempt.release()
        if ending in (None, "ready"):
            with suppress(UnavailableError):  # The folder stays listed, and is swept later.
                tidy(self._context, "trained", job_id)
        self._renew_child()

    def _claim(self, begin: Begin) -> Attempt | None:
        """Start the child before claiming, since that takes longer than most batches and is no part
        of an attempt. If it cannot start, the work is still claimed, so that it fails with the
        cause."""
        deadline = time.monotonic() + _WARMING_SECONDS
        for _ in range(MOST_ATTEMPTS):
            self._renew_child()
            with suppress(ChildDiedError):
                while not (
                    self._child.is_warm or self._stopping.is_set() or time.monotonic() > deadline
                ):
                    self._child.receive(_CHECK_SECONDS)
                break
        return None if self._stopping.is_set() else self._persist(begin)

    def close(self) -> None:
        """Call once `stopping` is set. A running job is first handed back."""
        self._when_free(lambda: self._child.kill(), 5)

    def _renew_child(self) -> None:
        if not self._stopping.is_set() and not self._child.reusable:
            self._child.kill()
            self._child = Child(self._context.settings)

    def _compute(self, attempt: Attempt) -> str | None:
        self._renew_child()
        limit, start = self._context.settings.job_timeout_seconds, time.monotonic()
        self._child.send(attempt.task)
        while True:
            subject, content = self._child.receive(_CHECK_SECONDS)
            seconds = time.monotonic() - start
            if subject == "done":
                ending = self._persist(attempt.end, content, seconds)
                if isinstance(ending, ReplayTask):
                    self._child.send(ending)
                    continue
                if ending:
                    _log(attempt, ending, seconds=round(seconds, 3))
                return ending
            if subject == "failed":
                self._fail(attempt, content)
                return None
            held = True
            with suppress(UnavailableError):  # A fit does not need the database until it ends.
                if subject == "progress":
                    attempt.report(*content)
                held = self._jobs.holds(attempt.claim)
            overdue = attempt.spent + seconds > limit
            if not held or overdue or self._stopping.is_set():
                break
        self._child.kill()
        if overdue:
            self._fail(
                attempt,
                f"The job passed its time limit of {limit:g} s. Set time_budget, fix some "
                "parameters, or raise MKLSERVE_JOB_TIMEOUT_SECONDS.",
            )
        elif held:
            attempt.release()
        return None

    def _fail(self, attempt: Attempt, error: str) -> None:
        if self._persist(self._jobs.fail, attempt.claim, error):
            _logger.warning(
                "job failed", extra={"fields": {"job_id": attempt.claim.job_id, "error": error}}
            )

    def _persist(self, operation: Callable[..., Result], *arguments: object) -> Result:
        """Wait out a database outage, which is no reason to lose a result."""
        while True:
            try:
                return operation(*arguments)
            except UnavailableError:
                if self._stopping.wait(1):
                    raise


def _log(work: Attempt, event: str, level: int = logging.INFO, **fields: object) -> None:
    kind = "job"
    if isinstance(work, BatchAttempt):
        kind, fields = "part", {"step": work.row.step, "part": work.row.number, **fields}
    _logger.log(
        level, "%s %s", kind, event, extra={"fields": {"job_id": work.claim.job_id, **fields}}
    )
