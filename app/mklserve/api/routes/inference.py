"""The Open Inference Protocol (KServe V2). A model's id is also its version."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from mklserve import __version__
from mklserve.api import tensors
from mklserve.api.bodies import BULKY_BODY, Body, context_of, run_bulky
from mklserve.api.openapi import INFER_EXAMPLES, request_body
from mklserve.api.replies import Route, json_reply
from mklserve.api.tensors import InferenceRequest, InferenceResponse, ModelMetadata
from mklserve.errors import NotFoundError
from mklserve.model.model import Model
from mklserve.options import PredictOptions, parse
from mklserve.service import models, status
from mklserve.service.models import ready_model
from mklserve.service.prediction import counted_answer

router = APIRouter(tags=["Open Inference Protocol"], route_class=Route)

_MODEL, _VERSION = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "openapi_extra": request_body(InferenceRequest, INFER_EXAMPLES),
}


def _model(request: Request, name: str) -> Model:
    context, version = context_of(request), request.path_params.get("version")
    if version is not None:
        found = models.get(context, version)
        if name not in (found.id, found.name) and models.locate(context, name).id != found.id:
            raise NotFoundError(f"Model {name[:100]!r} has no version {version[:100]!r}.")
    return ready_model(context, version or name)


@router.get("/v2")
def server_metadata() -> dict[str, Any]:
    return {"name": "mklserve", "version": __version__, "extensions": []}


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
def server_ready(request: Request) -> dict[str, bool]:
    status.health(context_of(request))
    return {"ready": True}


@router.get(_MODEL)
@router.get(_VERSION, include_in_schema=False)
def model_metadata(request: Request, name: str) -> ModelMetadata:
    """Every model route also answers under /v2/models/{name}/versions/{id}."""
    return tensors.metadata(name, _model(request, name))


@router.get(f"{_MODEL}/ready")
@router.get(f"{_VERSION}/ready", include_in_schema=False)
def model_ready(request: Request, name: str) -> dict[str, Any]:
    _model(request, name)
    return {"name": name, "ready": True}


@router.post(f"{_MODEL}/infer", **_INFER)
@router.post(f"{_VERSION}/infer", include_in_schema=False, **_INFER)
async def infer(
    request: Request,
    name: str,
    inference_header_content_length: Annotated[int | None, Header(ge=1)] = None,
) -> Response:
    """Outputs: `predictions`, `scores` and `probabilities`; by default, all that the model has."""
    body = await request.body()
    json_size = inference_header_content_length or len(body)

    def answer() -> Response:
        model, limits = _model(request, name), context_of(request).limits
        asked = Body(body[:json_size], limits).parse(InferenceRequest)
        wanted = [output.name for output in asked.outputs or []] or tensors.output_names(model)
        table = tensors.to_table(asked, body[json_size:], model, limits)
        fields = {name: name in wanted for name in ("scores", "probabilities")}
        out_of_range = (asked.parameters or {}).get("out_of_range", "refuse")
        options = parse(PredictOptions, {**fields, "out_of_range": out_of_range})
        found = counted_answer(context_of(request), name, model, table, options).as_json()
        outputs = [tensors.to_tensor(output, found[output], model) for output in wanted]
        echo: dict[str, Any] = {} if asked.id is None else {"id": asked.id}
        if found["warnings"]:
            echo["parameters"] = {
                "warnings": " ".join(found["warnings"]),
                "notices": " ".join(each["code"] for each in found["notices"]),
            }
        return json_reply(
            {"model_name": name, "model_version": model.model_id, **echo, "outputs": outputs}
        )

    return await (
        run_bulky(request, answer) if len(body) > BULKY_BODY else run_in_threadpool(answer)
    )
