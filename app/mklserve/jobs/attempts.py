"""One try at a job, or at a batch of its parts: what to compute, and how to record its end."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mklserve.service.context import Context
from mklserve.service.promotion import ReplayNeededError, settled
from mklserve.service.tasks import BatchTask, JobTask, Outcome, Replayed, ReplayTask
from mklserve.store.files import StoredFile
from mklserve.store.jobs import Claim, JobRow
from mklserve.store.parts import PartClaim
from mklserve.store.steps import Finished, Waiting


@dataclass(frozen=True)
class JobAttempt:
    context: Context
    claim: Claim
    row: JobRow
    task: JobTask
    spent: float  # The seconds of the job's finished parts.
    values: dict[str, Any] = field(default_factory=dict)  # Of its row, once it is trained.

    @classmethod
    def begin(cls, context: Context, job_id: str) -> "JobAttempt | None":
        if not (claimed := context.jobs.claim(job_id)):
            return None
        (claim, row), workers = claimed, max(len(context.workers.alive()), 1)
        seconds = 0 if row.summary.get("is_short") else row.summary.get("estimated_seconds", 0)
        finished = context.parts.finished(job_id)
        task = JobTask(job_id, claim.attempt, row.input_checksum, finished, seconds, workers)
        return cls(context, claim, row, task, context.parts.seconds(job_id) if finished else 0)

    def report(self, fraction: float, stage: str) -> None:
        self.context.jobs.report_progress(self.claim, fraction, stage)

    def release(self) -> None:
        self.context.jobs.release(self.claim)

    def end(self, result: Outcome | Waiting | Replayed, seconds: float) -> str | ReplayTask | None:
        """The job's outcome, or None if its claim was lost; or a task that must run first."""
        if isinstance(result, Waiting):
            return "spread" if self.context.parts.add(self.claim, result) else None
        replayed = result if isinstance(result, Replayed) else None
        if isinstance(result, Outcome):
            self.values.update(result.added_to(self.row.summary))
        settle = partial(settled, self.values, self.row.name, replayed)
        try:
            is_ready = self.context.jobs.succeed(self.claim, self.row, self.spent + seconds, settle)
        except ReplayNeededError as needed:
            return needed.task(self.claim.job_id, self.values)
        return "ready" if is_ready else None


@dataclass(frozen=True)
class BatchAttempt:
    context: Context
    claim: PartClaim
    row: JobRow
    task: BatchTask
    spent: float

    @classmethod
    def begin(cls, context: Context, job_id: str, step: int, number: int) -> "BatchAttempt | None":
        if not (claimed := context.parts.claim(job_id, step, number)):
            return None
        claim, row = claimed
        task = BatchTask(job_id, claim.attempt, StoredFile(row.file, row.checksum), number)
        return cls(context, claim, row, task, context.parts.seconds(job_id))

    def report(self, fraction: float, stage: str) -> None:
        """A job's progress counts whole batches."""

    def release(self) -> None:
        self.context.parts.release(self.claim)

    def end(self, result: StoredFile, seconds: float) -> str | None:
        return "done" if self.context.parts.succeed(self.claim, Finished(result, seconds)) else None


Attempt = JobAttempt | BatchAttempt
