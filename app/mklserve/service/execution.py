"""The computation of a job, from its stored inputs to its outcome. It touches no database."""

from collections.abc import Iterator
from contextlib import contextmanager

from mklserve.errors import UnavailableError, UnreadableModelError
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training.tuning import Progress
from mklserve.model.evaluating.replay import challenge
from mklserve.model.formats import archive
from mklserve.model.formats.stored import job_from_stored, model_from_stored, model_to_stored
from mklserve.model.state import ModelState
from mklserve.model.training.fit import fit_prepared
from mklserve.model.training.prepare import JobInput, MethodsCompared
from mklserve.notices import as_fields
from mklserve.schemas import MethodResult
from mklserve.service.batches import InBatches, WaitingError, forget_plan, run_batch
from mklserve.service.summaries import fit_summary, read_columns
from mklserve.service.tasks import BatchTask, Outcome, Replayed, ReplayTask, Task
from mklserve.store.files import DamagedFileError, Files, StoredFile
from mklserve.store.steps import Waiting


def folder_of(job_id: str) -> str:
    return f"trained/{job_id}"


def model_path(job_id: str, attempt: str) -> str:
    """A name for each attempt, so that a paused worker cannot overwrite its successor's file."""
    return f"{folder_of(job_id)}/{attempt}.joblib"


def input_path(job_id: str) -> str:
    return f"{folder_of(job_id)}/input.joblib"


def run(task: Task, files: Files, progress: Progress) -> Outcome | Waiting | StoredFile | Replayed:
    if isinstance(task, ReplayTask):
        return replay(task, files)
    prefix = f"{folder_of(task.job_id)}/{task.attempt}"
    with _sharing_storage():
        if isinstance(task, BatchTask):
            return run_batch(files, task.plan, task.number, prefix)
        forget_plan()
        spread = InBatches(files, prefix, task.finished, task.seconds, task.workers, progress)
        with files.read(input_path(task.job_id), task.input_checksum) as file:
            job = job_from_stored(archive.load(file))
        try:
            return execute(job, task.job_id, task.attempt, files, spread.progress, spread)
        except WaitingError as stopped:
            return stopped.waiting


def replay(task: ReplayTask, files: Files) -> Replayed:
    def load(stored: StoredFile) -> ModelState:
        with files.read(*stored) as file:
            return model_from_stored(archive.load(file))

    with _sharing_storage():
        new = load(task.model)
    try:
        rival = load(task.rival)
    except (DamagedFileError, UnreadableModelError):
        return Replayed(task.rival_id, True, True, "That model cannot be loaded.")
    return Replayed(task.rival_id, *challenge(new, rival))


@contextmanager
def _sharing_storage() -> Iterator[None]:
    try:
        yield
    except DamagedFileError as error:
        raise UnavailableError(
            f"The job's input file {error}. The API and its workers must share their storage."
        ) from None


def execute(
    job: JobInput,
    job_id: str,
    attempt: str,
    files: Files,
    progress: Progress,
    spread: Spread = HERE,
) -> Outcome:
    if job.comparison:
        return _compare(job, job.comparison, progress, spread)
    state = fit_prepared(job.prepared, job.budget, progress, job_id, spread)
    summary = {
        **fit_summary(state),
        **read_columns(state.schema),
        **as_fields(state.summary.notices[len(job.prepared.warnings) :]),
    }
    path = model_path(job_id, attempt)
    return Outcome(summary, path, files.write(path, archive.dump(model_to_stored(state))))


def _compare(
    job: JobInput, comparison: MethodsCompared, progress: Progress, spread: Spread
) -> Outcome:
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
        spread,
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
