"""Takes one job to its end: ready, cancelled, or failed with a reason.

DBOS may start a job again from its beginning, even while a paused worker still runs it. So each
attempt claims the job's row, and only the latest claim can end it.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from mklserve.errors import UnavailableError
from mklserve.jobs.child import Child, ChildDiedError, Task
from mklserve.service.context import Context
from mklserve.service.execution import Outcome
from mklserve.service.promotion import settled
from mklserve.service.sweeping import tidy
from mklserve.store.jobs import Claim, JobRow

_logger = logging.getLogger(__name__)

MOST_ATTEMPTS = 3
_CHECK_SECONDS = 0.25

Result = TypeVar("Result")


class Runner:
    def __init__(self, context: Context, stopping: threading.Event) -> None:
        self._context, self._jobs, self._stopping = context, context.jobs, stopping
        self._child = Child(context.settings)
        self._busy = threading.Lock()

    def run(self, job_id: str, patience: float = -1) -> bool:
        """False if another job still had the runner after `patience` seconds."""
        return self._when_free(lambda: self._run(job_id), patience)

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

    def _run(self, job_id: str) -> None:
        cause = "its worker died"
        while not self._stopping.is_set() and (claimed := self._persist(self._jobs.claim, job_id)):
            claim, row = claimed
            if row.attempts > MOST_ATTEMPTS:
                self._fail(
                    claim, f"The job was tried {MOST_ATTEMPTS} times; the last time, {cause}."
                )
                break
            _logger.info(
                "job started", extra={"fields": {"job_id": job_id, "attempt": row.attempts}}
            )
            try:
                self._attempt(claim, row)
                break
            except ChildDiedError as error:
                cause = str(error)
                _logger.warning("job crashed", extra={"fields": {"job_id": job_id, "cause": cause}})
                # The signal that stops us may have reached it first.
                if self._stopping.wait(0.1):
                    self._jobs.release(claim)
        with suppress(UnavailableError):  # The folder stays listed, and is swept later.
            tidy(self._context, "trained", job_id)
        self._renew_child()

    def close(self) -> None:
        """Call once `stopping` is set. A running job is first handed back."""
        self._when_free(lambda: self._child.kill(), 5)

    def _renew_child(self) -> None:
        if not self._stopping.is_set() and not self._child.reusable:
            self._child.kill()
            self._child = Child(self._context.settings)

    def _attempt(self, claim: Claim, row: JobRow) -> None:
        self._renew_child()
        limit, start = self._context.settings.job_timeout_seconds, time.monotonic()
        self._child.send(Task(row.id, claim.attempt, row.input_checksum))
        while True:
            subject, content = self._child.receive(_CHECK_SECONDS)
            if subject == "done":
                return self._succeed(claim, row, content, time.monotonic() - start)
            if subject == "failed":
                return self._fail(claim, content)
            held = True
            with suppress(UnavailableError):  # A fit does not need the database until it ends.
                if subject == "progress":
                    self._jobs.report_progress(claim, *content)
                held = self._jobs.holds(claim)
            overdue = time.monotonic() - start > limit
            if not held or overdue or self._stopping.is_set():
                break
        self._child.kill()
        if overdue:
            self._fail(
                claim,
                f"The job passed its time limit of {limit:g} s. Set time_budget, fix some "
                "parameters, or raise MKLSERVE_JOB_TIMEOUT_SECONDS.",
            )
        elif held:
            self._jobs.release(claim)
        return None

    def _succeed(self, claim: Claim, row: JobRow, outcome: Outcome, seconds: float) -> None:
        settle = partial(settled, outcome.added_to(row.summary), row.name)
        if self._persist(self._jobs.succeed, claim, row, seconds, settle):
            _logger.info(
                "job ready", extra={"fields": {"job_id": row.id, "seconds": round(seconds, 3)}}
            )

    def _fail(self, claim: Claim, error: str) -> None:
        if self._persist(self._jobs.fail, claim, error):
            _logger.warning(
                "job failed", extra={"fields": {"job_id": claim.job_id, "error": error}}
            )

    def _persist(self, operation: Callable[..., Result], *arguments: object) -> Result:
        """Wait out a database outage, which is no reason to lose a result."""
        while True:
            try:
                return operation(*arguments)
            except UnavailableError:
                if self._stopping.wait(1):
                    raise
