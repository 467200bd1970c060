"""The computation of a job, from its stored inputs to its outcome. It touches no database."""

from mklserve.errors import UnavailableError
from mklserve.learn.findings import Progress
from mklserve.model import archive
from mklserve.model.fit import fit_prepared
from mklserve.model.stored import model_to_stored
from mklserve.model.stored_jobs import Contest, JobInput, job_from_stored
from mklserve.service.outcome import Outcome, input_path, model_path
from mklserve.service.summaries import fit_summary
from mklserve.store.files import DamagedFileError, Files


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
    if job.contest:
        return _compare(job, job.contest, progress)
    state = fit_prepared(job.prepared, job.budget, progress, job_id).state
    summary = {
        **fit_summary(state),
        "warnings": state.summary.warnings[len(job.prepared.warnings) :],
    }
    path = model_path(job_id, attempt)
    return Outcome(summary, path, files.write(path, archive.dump(model_to_stored(state))))


def _compare(job: JobInput, contest: Contest, progress: Progress) -> Outcome:
    # It imports scikit-learn, which training does without.
    from mklserve.learn.comparison.compare import compare

    prepared = job.prepared
    results = compare(
        prepared.samples,
        prepared.plan.layout,
        prepared.options.views,
        contest.methods,
        contest.splits,
        prepared.options.params.seed,
        job.budget,
        progress,
    )
    return Outcome({"results": [result.model_dump() for result in results]})
