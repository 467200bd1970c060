"""Starting jobs, and waiting for them."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from mklserve.api.bodies import STUDY_FILES, Body, context_of, read_body, run_bulky
from mklserve.api.openapi import FILE, STUDY, TEXT, TRAIN_EXAMPLES, request_body
from mklserve.api.replies import Route
from mklserve.schemas import CompareRequest, Comparison, Job, Model, TrainRequest
from mklserve.service import jobs, models
from mklserve.service.idempotency import Idempotency
from mklserve.service.planning import plan_comparison, plan_training

router = APIRouter(tags=["training"], route_class=Route)

Wait = Annotated[float, Query(ge=0, le=86400, description="Seconds to wait for the job to end.")]
IdempotencyKey = Annotated[
    Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
    | Annotated[str, Field(pattern=r'^"[ -~]{1,200}"$')]
    | None,
    Header(description="Makes a repeat of this request return the same job."),
]
AnyJob = TypeVar("AnyJob", bound=Job)


async def wait_for(request: Request, look: Callable[[], AnyJob], seconds: float) -> AnyJob:
    start = time.monotonic()
    while True:
        job, waited = await run_in_threadpool(look), time.monotonic() - start
        if (
            job.ended
            or waited >= seconds
            or request.app.state.is_stopping()
            or await request.is_disconnected()
        ):
            return job
        await asyncio.sleep(min(0.02 + waited / 20, 0.25, seconds - waited))


def idempotency_of(kind: str, key: str | None, body: Body) -> Idempotency | None:
    if key and len(key) > 2 and key[0] == key[-1] == '"':  # As the draft standard writes it.
        key = re.sub(r"\\(.)", r"\1", key[1:-1])
    return Idempotency(f"{kind} {key}", body.digest()) if key else None


def _accepted(response: Response, location: str, job: AnyJob, wait: float) -> AnyJob:
    response.headers["Location"] = location
    response.status_code = 200 if wait and job.ended else 202
    return job


@router.post(
    "/train",
    status_code=202,
    responses={200: {"model": Model, "description": "Training ended within `wait`."}},
    openapi_extra=request_body(
        TrainRequest,
        TRAIN_EXAMPLES,
        {**STUDY, "name": TEXT, "holdout_file": FILE},
    ),
)
async def train(
    request: Request, response: Response, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Model:
    """Queue a model for training. Only the data is required."""
    context = context_of(request)
    async with read_body(request, (*STUDY_FILES, "holdout_file")) as body:

        def submit() -> str:
            asked = body.parse(TrainRequest)
            return jobs.submit(
                context,
                lambda: plan_training(context, asked, body.uploads),
                asked.name,
                idempotency_of("model", idempotency_key, body),
            )

        model_id = await run_bulky(request, submit)
    model = await wait_for(request, lambda: models.get(context, model_id), wait)
    return _accepted(response, f"/models/{model_id}", model, wait)


@router.post(
    "/comparisons",
    status_code=202,
    responses={200: {"model": Comparison, "description": "The comparison ended within `wait`."}},
    openapi_extra=request_body(CompareRequest, form=STUDY),
)
async def compare(
    request: Request, response: Response, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Comparison:
    """Queue a comparison of the defaults and the paper's nine methods, over the same splits."""
    context = context_of(request)
    async with read_body(request) as body:

        def submit() -> str:
            asked = body.parse(CompareRequest)
            return jobs.submit(
                context,
                lambda: plan_comparison(context, asked, body.uploads),
                None,
                idempotency_of("comparison", idempotency_key, body),
            )

        job_id = await run_bulky(request, submit)
    comparison = await wait_for(request, lambda: models.get_comparison(context, job_id), wait)
    return _accepted(response, f"/comparisons/{job_id}", comparison, wait)


@router.get("/comparisons/{comparison_id}")
async def get_comparison(request: Request, comparison_id: str, wait: Wait = 0) -> Comparison:
    return await wait_for(
        request, lambda: models.get_comparison(context_of(request), comparison_id), wait
    )


@router.delete("/comparisons/{comparison_id}", status_code=204)
def delete_comparison(request: Request, comparison_id: str) -> None:
    """Stops it too, if it is running."""
    models.delete(context_of(request), comparison_id, "comparison")
