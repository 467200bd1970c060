"""What a worker hands to its child process, and what it gets back. It imports none of the learning
core, which would double the time that a worker takes to start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mklserve.store.files import StoredFile
from mklserve.store.steps import Finished


@dataclass(frozen=True)
class JobTask:
    job_id: str
    attempt: str
    input_checksum: str
    finished: Mapping[int, Sequence[Finished]]
    seconds: float  # An estimate of the whole job; 0 keeps it in one piece.
    workers: int


@dataclass(frozen=True)
class BatchTask:
    job_id: str
    attempt: str
    plan: StoredFile
    number: int


@dataclass(frozen=True)
class ReplayTask:
    """Lets a new model answer the rows that the serving one has kept."""

    job_id: str
    model: StoredFile
    rival_id: str
    rival: StoredFile


@dataclass(frozen=True)
class Replayed:
    rival_id: str
    is_sound: bool
    is_better: bool
    reason: str


Task = JobTask | BatchTask | ReplayTask


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    file: str | None = None
    checksum: str | None = None

    def added_to(self, summary: dict[str, Any]) -> dict[str, Any]:
        """The values for the job's row, given the summary that it had while it waited."""
        told = {n: summary.get(n, []) + self.summary.get(n, []) for n in ("warnings", "notices")}
        told["notices"].sort(key=lambda each: each.get("routine", False))
        merged = {**summary, **self.summary, **told}
        return {"summary": merged, "file": self.file, "checksum": self.checksum}
