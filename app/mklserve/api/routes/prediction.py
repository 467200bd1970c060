"""POST /predict."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from mklserve.api.bodies import BULKY_BODY, ROW_FILES, context_of, read_body, run_bulky
from mklserve.api.openapi import FILE, FILES, FLAG, PREDICT_EXAMPLES, SPEC, request_body
from mklserve.api.replies import small_json_reply, table_reply, wants_csv
from mklserve.schemas import Prediction, PredictRequest
from mklserve.schemas.as_csv import prediction_csv
from mklserve.service import models, prediction
from mklserve.store.jobs import JobRow

_SMALL_BODY = 2**12


class _PlainRoute(APIRoute):
    """Skips FastAPI's search for dependencies, which is a tenth of a small prediction's time."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


async def _locate(request: Request, reference: str) -> JobRow:
    """SQLite answers from memory. A database server must be waited for off the event loop."""
    context = context_of(request)
    if context.database.is_sqlite:
        return models.locate(context, reference)
    found: JobRow = await request.app.state.locate(reference)
    return found


router = APIRouter(tags=["prediction"], route_class=_PlainRoute)


@router.post(
    "/predict",
    response_model=Prediction,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=request_body(
        PredictRequest,
        PREDICT_EXAMPLES,
        {
            "model_id": {"type": "string"},
            "file": FILE,
            "view_files": FILES,
            "scores": FLAG,
            "probabilities": FLAG,
            "contributions": FLAG,
            "spec": SPEC,
        },
    ),
)
async def predict(request: Request) -> Response:
    """One prediction for each row, in order. With `Accept: text/csv`, as CSV."""
    context, as_csv = context_of(request), wants_csv(request)
    async with read_body(request, ROW_FILES) as body:
        asked = None
        if not (body.is_form or as_csv) and len(body.document) <= _SMALL_BODY:
            # For a row or two, handing over to a thread would take longer than the answer.
            asked = body.parse(PredictRequest)
            if prediction.is_small(asked):
                found = await _locate(request, asked.model_id)
                if answer := prediction.predict_at_once(context, asked, found.id):
                    return small_json_reply(answer.as_json())

        def reply() -> Response:
            wanted = asked or body.parse(PredictRequest)
            fields = prediction.predict(context, wanted, body.uploads).as_json()
            return table_reply(
                request, fields, prediction_csv(fields, with_ids=True, with_notes=True)
            )

        is_bulky = body.files or body.view_files or len(body.document) > BULKY_BODY
        return await (run_bulky(request, reply) if is_bulky else run_in_threadpool(reply))
