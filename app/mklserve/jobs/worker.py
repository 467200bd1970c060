"""A worker process: runs jobs, and adopts the jobs of workers that have died."""

import logging
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from dbos import DBOS

from mklserve.errors import UnavailableError
from mklserve.jobs.attempts import BatchAttempt, JobAttempt
from mklserve.jobs.lanes import Lanes
from mklserve.service.context import Context
from mklserve.service.memory import memory_limit
from mklserve.service.sweeping import sweep
from mklserve.settings import Settings
from mklserve.store import queue
from mklserve.store.deadlines import in_background
from mklserve.store.jobs import new_id

_logger = logging.getLogger(__name__)

# DBOS's own look at its queues costs milliseconds, so it is woken only while there is work.
_WAKE_SECONDS, _IDLE_SERVER_SECONDS, _UNWOKEN_SECONDS = 0.05, 0.25, 10
_ROUND_SECONDS, _IDLE_ROUND_SECONDS = 1.0, 10
_SWEEP_SECONDS = 3.0
_WORKFLOWS = [queue.WORKFLOW, queue.PART_WORKFLOW]
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def run_worker(settings: Settings) -> None:
    """Until SIGTERM or SIGINT. A job that is running then goes back to the queue."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    context = Context(settings)
    lanes = Lanes(context, stopping)
    # With DBOS's shared default id, a second worker would rerun the first one's live job.
    worker_id = new_id()
    lease = _Lease(context, worker_id)
    try:
        context.queue.prepare()
        lease.renew()
        _launch(context, worker_id, lanes)
        _logger.info("worker started", extra={"fields": {"worker_id": worker_id}})
        in_background(lambda: _wake_for_work(context, stopping))
        in_background(lambda: _look_after_queue(context, lease, stopping))
        in_background(lambda: _keep_sweeping(context, stopping))
        while not stopping.wait(min(_ROUND_SECONDS, settings.worker_timeout_seconds / 4)):
            lanes.keep_warm()
            try:
                lease.renew_if_due()
            except UnavailableError as error:
                _logger.warning("%s", error)
    finally:
        stopping.set()
        lanes.close()
        with suppress(UnavailableError):
            context.workers.resign(worker_id)
        _logger.info("worker stopped", extra={"fields": {"worker_id": worker_id}})


class _Lease:
    def __init__(self, context: Context, worker_id: str) -> None:
        self._context, self._worker_id = context, worker_id
        self._seconds = context.settings.worker_timeout_seconds
        self._renewed_at = self._trusted_from = time.monotonic()

    def renew(self) -> None:
        workers, settings = self._context.workers, self._context.settings
        memory = memory_limit(settings, *workers.sharing(self._worker_id))
        workers.renew(self._worker_id, memory, self._seconds)
        if not self._fresh:
            self._trusted_from = time.monotonic() + self._seconds / 2
        self._renewed_at = time.monotonic()

    def renew_if_due(self) -> None:
        if time.monotonic() - self._renewed_at >= self._seconds / 5:
            self.renew()

    @property
    def _fresh(self) -> bool:
        return time.monotonic() - self._renewed_at < self._seconds / 2

    @property
    def can_judge_others(self) -> bool:
        """After a database outage every lease has lapsed, and live workers need time to renew."""
        return self._fresh and time.monotonic() >= self._trusted_from


def _launch(context: Context, worker_id: str, lanes: Lanes) -> None:
    DBOS(
        config={
            "name": queue.APPLICATION,
            **context.queue.worker_database(),
            "application_version": queue.APPLICATION_VERSION,
            "executor_id": worker_id,
            "run_migrations": False,
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 3600,  # No workflow waits for one.
            "log_level": "WARNING",
        }
    )

    @DBOS.step()
    def run_attempts(job_id: str, is_short: bool) -> None:
        lanes.run(job_id, partial(JobAttempt.begin, context, job_id), is_short)

    @DBOS.step()
    def run_batch(job_id: str, step: int, number: int) -> None:
        lanes.run(job_id, partial(BatchAttempt.begin, context, job_id, step, number))
        with suppress(UnavailableError):
            if context.jobs.file_of(job_id)[0]:
                in_background(lambda: _withdraw_batches(job_id))

    # The runner counts attempts itself, so that it can say why a job failed.
    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=None)
    def run_job(job_id: str, is_short: bool = False) -> None:
        run_attempts(job_id, is_short)

    @DBOS.workflow(name=queue.PART_WORKFLOW, max_recovery_attempts=None)
    def run_part(job_id: str, step: int, number: int) -> None:
        run_batch(job_id, step, number)

    DBOS.launch()
    for name in (queue.QUEUE, queue.SHORT_QUEUE):
        DBOS.register_queue(name, worker_concurrency=1, polling_interval_sec=_UNWOKEN_SECONDS)


def _wake_for_work(context: Context, stopping: threading.Event) -> None:
    idle_pause = _WAKE_SECONDS if context.database.is_sqlite else _IDLE_SERVER_SECONDS
    while not stopping.wait(idle_pause):
        with suppress(UnavailableError):
            while context.jobs.any_unfinished() and not stopping.is_set():
                for name in (queue.QUEUE, queue.SHORT_QUEUE):
                    DBOS.wake_queue(name)
                stopping.wait(_WAKE_SECONDS)


def _look_after_queue(context: Context, lease: _Lease, stopping: threading.Event) -> None:
    """On its own thread, since DBOS's calls block for as long as the database is down."""
    idle_round_at = 0.0
    while not stopping.is_set():
        try:
            is_due = time.monotonic() >= idle_round_at or context.jobs.any_unfinished()
            if is_due and lease.can_judge_others:
                idle_round_at = time.monotonic() + _IDLE_ROUND_SECONDS
                _adopt_orphans(context, lease)
                _settle_lost_workflows(context)
        except Exception as error:
            _logger.warning("could not check the queue: %s", error)
        stopping.wait(_ROUND_SECONDS)


def _keep_sweeping(context: Context, stopping: threading.Event) -> None:
    while not stopping.wait(_SWEEP_SECONDS):
        try:
            sweep(context)
        except Exception as error:
            _logger.warning("could not sweep: %s", error)


def _adopt_orphans(context: Context, lease: _Lease) -> None:
    running = _listed(["PENDING"], _WORKFLOWS)
    dead = {w.executor_id for w in running if w.executor_id} - context.workers.alive().keys()
    if dead and lease.can_judge_others:
        _logger.warning(
            "adopting the jobs of dead workers", extra={"fields": {"workers": sorted(dead)}}
        )
        DBOS.recover_workflows(sorted(dead))


def _withdraw_batches(job_id: str) -> None:
    """Those of a job that is over would do nothing, but hundreds would hold up the next job."""
    waiting = _listed(["ENQUEUED"], [queue.PART_WORKFLOW], workflow_id_prefix=job_id)
    DBOS.cancel_workflows([workflow.workflow_id for workflow in waiting])


def _listed(statuses: list[str], names: list[str], **filters: Any) -> list[Any]:
    return DBOS.list_workflows(
        status=statuses, name=names, load_input=False, load_output=False, **filters
    )


def _settle_lost_workflows(context: Context) -> None:
    """A workflow can end before its work does, as when a worker hands that back; and no worker of
    this release takes an earlier one's. Queue such work again, then delete the workflows, which
    would otherwise pile up."""
    ended = _listed(_ENDED, _WORKFLOWS, limit=500)
    earlier = _listed([*_ENDED, "ENQUEUED", "PENDING"], queue.EARLIER_WORKFLOWS, limit=500)
    if lost := [workflow.workflow_id for workflow in (*ended, *earlier)]:
        for job in context.jobs.unfinished():
            if job.workflow_id in lost:
                context.jobs.enqueue_again(job.id, job.workflow_id)
        context.parts.enqueue_again(lost)
        DBOS.delete_workflows(lost)
