"""A ready model on new rows."""

from fastapi import APIRouter, Request

from mklserve.api.bodies import context_of, read_body, run_bulky
from mklserve.api.openapi import FILE, FILES, SPEC, TEXT, request_body
from mklserve.schemas import Drift, DriftRequest, EvaluateRequest, Retest
from mklserve.service import prediction

router = APIRouter(tags=["models"])

_ROWS = {"file": FILE, "view_files": FILES, "spec": SPEC}


@router.post(
    "/models/{model_id}/evaluate",
    openapi_extra=request_body(EvaluateRequest, form={**_ROWS, "target": TEXT}),
)
async def evaluate_model(request: Request, model_id: str) -> Retest:
    """Accuracy on labelled rows, which are sent as to /train."""
    context = context_of(request)
    async with read_body(request, ("file", "view_files")) as body:
        return await run_bulky(
            request,
            lambda: prediction.evaluate(
                context, model_id, body.parse(EvaluateRequest), body.uploads
            ),
        )


@router.post("/models/{model_id}/drift", openapi_extra=request_body(DriftRequest, form=_ROWS))
async def measure_drift(request: Request, model_id: str) -> Drift:
    """Whether rows, which are sent as to /predict, differ from the training rows."""
    context = context_of(request)
    async with read_body(request, ("file", "view_files")) as body:
        return await run_bulky(
            request,
            lambda: prediction.drift(context, model_id, body.parse(DriftRequest), body.uploads),
        )
