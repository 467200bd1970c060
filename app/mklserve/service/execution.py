"""The computation of a job, from its stored inputs to its outcome. It touches no database."""

from dataclasses import dataclass
from typing import Any

from mklserve.errors import UnavailableError
from mklserve.learn.training.tuning import Progress
from mklserve.model.formats import archive
from mklserve.model.formats.stored import job_from_stored, model_to_stored
from mklserve.model.training.fit import fit_prepared
from mklserve.model.training.prepare import JobInput, MethodsCompared
from mklserve.notices import as_fields
from mklserve.schemas import MethodResult
from mklserve.service.summaries import fit_summary, read_columns
from mklserve.store.files import DamagedFileError, Files


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    file: str | None = None
    checksum: str | None = None

    def added_to(self, summary: dict[str, Any]) -> dict[str, Any]:
        """The values for the job's row, given the summary that it had while it waited."""
        told = {n: summary.get(n, []) + self.summary.get(n, []) for n in ("warnings", "notices")}
        merged = {**summary, **self.summary, **told}
        return {"summary": merged, "file": self.file, "checksum": self.checksum}


def folder_of(job_id: str) -> str:
    return f"trained/{job_id}"


def model_path(job_id: str, attempt: str) -> str:
    """A name for each attempt, so that a paused worker cannot overwrite its successor's file."""
    return f"{folder_of(job_id)}/{attempt}.joblib"


def input_path(job_id: str) -> str:
    return f"{folder_of(job_id)}/input.joblib"


def execute_stored(
    job_id: str, attempt: str, checksum: str, files: Files, progress: Progress
) -> Outcome:
    try:
        with files.read(input_path(job_id), checksum) as file:
            job = job_from_stored(archive.load(file))
    except DamagedFileError as error:
        raise UnavailableError(
            f"The job's input file {error}. The API and its workers must share their storage."
        ) from None
    return execute(job, job_id, attempt, files, progress)


def execute(job: JobInput, job_id: str, attempt: str, files: Files, progress: Progress) -> Outcome:
    if job.comparison:
        return _compare(job, job.comparison, progress)
    state = fit_prepared(job.prepared, job.budget, progress, job_id)
    summary = {
        **fit_summary(state),
        **read_columns(state.schema),
        **as_fields(state.summary.notices[len(job.prepared.warnings) :]),
    }
    path = model_path(job_id, attempt)
    return Outcome(summary, path, files.write(path, archive.dump(model_to_stored(state))))


def _compare(job: JobInput, comparison: MethodsCompared, progress: Progress) -> Outcome:
    # It imports scikit-learn, which training does without.
    from mklserve.learn.comparison.compare import compare, significantly_positive

    prepared = job.prepared
    accuracies, seconds = compare(
        prepared.samples,
        prepared.plan.layout,
        prepared.options.views,
        comparison.methods,
        comparison.splits,
        prepared.options.params.seed,
        job.budget,
        progress,
    )
    best = accuracies[accuracies.mean(axis=1).argmax()]
    results = [
        MethodResult(
            method=method,
            mean=found.mean(),
            deviation=found.std(ddof=1),
            seconds=took,
            among_best=not significantly_positive(best - found),
            accuracies=found.tolist(),
        )
        for method, found, took in zip(comparison.methods, accuracies, seconds, strict=True)
    ]
    return Outcome({"results": [result.model_dump() for result in results]})
