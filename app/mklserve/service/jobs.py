"""Starting jobs: queued for a worker, or run here and now."""

import time
from collections.abc import Callable

from mklserve.errors import QueueFullError
from mklserve.learn.training.tuning import Progress
from mklserve.model.formats import archive
from mklserve.model.formats.stored import job_to_stored
from mklserve.schemas import Comparison, Model
from mklserve.service import models
from mklserve.service.context import Context
from mklserve.service.execution import execute, input_path
from mklserve.service.idempotency import Idempotency, after_losing, repeated
from mklserve.service.planning import Work
from mklserve.service.sweeping import tidy
from mklserve.store.jobs import new_id

_LONGEST_LOCAL_FIT = 30 * 86400  # In seconds. It has no time limit, and must not be swept.


def submit(
    context: Context,
    plan: Callable[[], Work],
    name: str | None = None,
    idempotency: Idempotency | None = None,
) -> str:
    """Queue a job and return its id; or the id of the job that this key has already made."""
    if earlier := repeated(context, idempotency):
        return earlier
    context.jobs.check_room(context.settings.max_queue)  # Before the cost of reading the data.
    work, job_id = plan(), new_id()
    values = {"id": job_id, "kind": work.kind, "name": name, "summary": work.summary}
    if idempotency:
        values |= idempotency._asdict()
    context.orphans.reserve("trained", job_id, context.settings.sweep_after_seconds)
    content = archive.dump(job_to_stored(work.inputs))
    values["input_checksum"] = context.files.write(input_path(job_id), content)
    try:
        if context.jobs.add(values, context.settings.max_queue):
            return job_id
    except QueueFullError:
        tidy(context, "trained", job_id)
        raise
    return after_losing(context, job_id, idempotency)


def train_here(context: Context, work: Work, name: str | None, progress: Progress) -> Model:
    """Nothing is stored unless training succeeds."""
    job_id, start, settings = new_id(), time.time(), context.settings
    context.orphans.reserve("trained", job_id, _LONGEST_LOCAL_FIT + settings.sweep_after_seconds)
    values = execute(work.inputs, job_id, new_id(), context.files, progress).added_to(work.summary)
    row = {"id": job_id, "name": name, "created_at": start, "started_at": start}
    models.add_ready(context, row, values, "trained")
    return models.get(context, job_id)


def compare_here(context: Context, work: Work, progress: Progress) -> Comparison:
    job_id, start = new_id(), time.time()
    outcome = execute(work.inputs, job_id, job_id, context.files, progress)
    times = {"created_at": start, "started_at": start, "finished_at": time.time()}
    summary = outcome.added_to(work.summary)["summary"]
    return Comparison.model_validate(
        {"id": job_id, "status": "ready", "progress": 1, **times, **summary}
    )
