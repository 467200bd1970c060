"""What a job leaves behind, and where its files are."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    file: str | None = None
    checksum: str | None = None

    def added_to(self, summary: dict[str, Any]) -> dict[str, Any]:
        """The values for the job's row, given the summary that it had while it waited."""
        warnings = summary["warnings"] + self.summary.get("warnings", [])
        merged = {**summary, **self.summary, "warnings": warnings}
        return {"summary": merged, "file": self.file, "checksum": self.checksum}


def folder_of(job_id: str) -> str:
    return f"trained/{job_id}"


def model_path(job_id: str, attempt: str) -> str:
    """A name for each attempt, so that a paused worker cannot overwrite its successor's file."""
    return f"{folder_of(job_id)}/{attempt}.joblib"


def input_path(job_id: str) -> str:
    return f"{folder_of(job_id)}/input.joblib"
