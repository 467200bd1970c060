"""What the names stand for."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from mklserve.api.bodies import context_of, read_body
from mklserve.api.openapi import request_body
from mklserve.api.replies import Route
from mklserve.api.routes.models import Limit, Offset
from mklserve.schemas import NamePage, NameState, PinRequest, RollbackRequest
from mklserve.service import names

router = APIRouter(tags=["names"], route_class=Route)


@router.get("/names")
def list_names(request: Request, limit: Limit = 100, offset: Offset = 0) -> NamePage:
    return names.page(context_of(request), limit, offset)


@router.get("/names/{name}")
def get_name(request: Request, name: str) -> NameState:
    return names.get(context_of(request), name)


@router.put("/names/{name}", openapi_extra=request_body(PinRequest))
async def pin_name(request: Request, name: str) -> NameState:
    """The name stands for this model, whatever is trained later."""
    async with read_body(request, ()) as body:
        return await run_in_threadpool(
            lambda: names.pin(context_of(request), name, body.parse(PinRequest).model_id)
        )


@router.delete("/names/{name}", status_code=204)
def unpin_name(request: Request, name: str) -> None:
    """The name stands for its newest promoted model again."""
    names.unpin(context_of(request), name)


@router.post(
    "/names/{name}/rollback", openapi_extra=request_body(RollbackRequest, is_required=False)
)
async def roll_back_name(request: Request, name: str) -> NameState:
    """Pins the model that the name stood for before. A second call goes further back."""
    async with read_body(request, ()) as body:
        expected = body.parse(RollbackRequest).model_id if body.document.strip() else None
    return await run_in_threadpool(names.roll_back, context_of(request), name, expected)
