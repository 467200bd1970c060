"""Starting jobs: queued for a worker, or run here and now."""

import time
from collections.abc import Callable
from typing import IO, NamedTuple, get_args

import numpy as np
from scipy import sparse

from mklserve.data.prepare import prepare, read_target
from mklserve.errors import ConflictError, InvalidInputError, QueueFullError
from mklserve.learn.plan import make_plan
from mklserve.learn.samples import stratified_order
from mklserve.learn.train import Progress
from mklserve.matrices import pack_matrix
from mklserve.options import LearningOptions
from mklserve.schemas import CompareRequest, Comparison, Method, Model
from mklserve.service import models
from mklserve.service.context import Context
from mklserve.service.execution import execute
from mklserve.service.inputs import labelled_table
from mklserve.service.layout import layout_of
from mklserve.service.outcome import folder_of, input_path
from mklserve.service.planning import Work
from mklserve.service.resources import kernel_budget
from mklserve.store import formats
from mklserve.store.jobs import new_id

MOST_COMPARED_ROWS = 5000  # The single-kernel baselines hold several float64 Gram matrices.


class Idempotency(NamedTuple):
    key: str
    request_digest: str


def submit(
    context: Context,
    plan: Callable[[], Work],
    name: str | None = None,
    idempotency: Idempotency | None = None,
) -> str:
    """Queue a job and return its id; or the id of the job that this key has already made."""
    if idempotency and (earlier := _repeated(context, idempotency)):
        return earlier
    context.jobs.check_room(context.settings.max_queue)  # Before the cost of reading the data.
    work, job_id = plan(), new_id()
    values = {"id": job_id, "kind": work.kind, "name": name, "summary": work.summary}
    if idempotency:
        values |= {"idempotency_key": idempotency.key, "request_digest": idempotency.request_digest}
    # If the database fails it is unknown whether the row exists, so the file has to stay.
    values["input_checksum"] = context.files.write(input_path(job_id), formats.dump(work.inputs))
    try:
        if context.jobs.add(values, context.settings.max_queue):
            return job_id
    except QueueFullError:
        context.files.clear(folder_of(job_id))
        raise
    context.files.clear(folder_of(job_id))
    if idempotency and (earlier := _repeated(context, idempotency)):
        return earlier
    raise ConflictError("Another request with this Idempotency-Key came in between. Send it again.")


def _repeated(context: Context, idempotency: Idempotency) -> str | None:
    row = context.jobs.with_key(idempotency.key)
    if row is not None and row.request_digest != idempotency.request_digest:
        raise ConflictError(
            f"This Idempotency-Key was used for a different request, which made {row.id}. Use a "
            "new key."
        )
    return None if row is None else str(row.id)


def train_here(context: Context, work: Work, name: str | None, progress: Progress) -> Model:
    """Nothing is stored unless training succeeds."""
    job_id, start = new_id(), time.time()
    outcome = execute(work.kind, work.inputs, job_id, new_id(), context.files, progress)
    values = {
        "id": job_id,
        "kind": work.kind,
        "name": name,
        "created_at": start,
        "started_at": start,
    }
    context.jobs.add_ready({**values, **outcome.added_to(work.summary)})
    return models.get(context, job_id)


def compare_here(context: Context, work: Work, progress: Progress) -> Comparison:
    job_id, start = new_id(), time.time()
    outcome = execute(work.kind, work.inputs, job_id, job_id, context.files, progress)
    times = {"created_at": start, "started_at": start, "finished_at": time.time()}
    summary = outcome.added_to(work.summary)["summary"]
    return Comparison.model_validate(
        {"id": job_id, "status": "ready", "progress": 1, **times, **summary}
    )


def plan_comparison(context: Context, request: CompareRequest, file: IO[bytes] | None) -> Work:
    table, request = labelled_table(context, request, file)
    if table.grams:
        raise InvalidInputError(
            "A comparison needs columns: its baselines choose their own kernels."
        )
    target, labels = read_target(table, request, context.limits)
    rows = np.flatnonzero(labels.codes >= 0)
    if len(rows) < max(20, 3 * len(labels.classes)):
        raise InvalidInputError(
            f"A comparison needs 20 rows, and three a class; there are {len(rows)}."
        )
    if len(rows) > MOST_COMPARED_ROWS:
        order = stratified_order(labels.codes[rows], np.random.default_rng(request.seed))
        rows = np.sort(rows[order[:MOST_COMPARED_ROWS]])
        table.warnings.append(f"Compared on a sample of {MOST_COMPARED_ROWS:,} rows.")
    prepared = prepare(table, target, labels, rows, request, context.limits)
    features, n_classes = prepared.features[rows], len(labels.classes)
    plan = make_plan(
        LearningOptions(kernels="paper"),
        layout_of(prepared.encoder, rows, sparse.issparse(features)),
    )
    inputs = {
        "encoder": prepared.encoder.to_state(),
        "classes": labels.classes,
        "class_weights": np.ones(n_classes),
        "rows": rows,
        "features": pack_matrix(features),
        "labels": labels.codes[rows],
        "methods": list(dict.fromkeys(request.methods or get_args(Method))),
        "splits": request.splits,
        "seed": request.seed,
        "budget": kernel_budget(context, features, n_classes, plan),
    }
    return Work("comparison", inputs, {"splits": request.splits, "warnings": prepared.warnings})
