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


Task = JobTask | BatchTask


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
