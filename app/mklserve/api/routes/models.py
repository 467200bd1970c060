"""Reading, testing, cancelling and deleting models."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from mklserve.api.bodies import ROW_FILES, context_of, read_body, run_bulky, with_body
from mklserve.api.openapi import FILE, FILES, SPEC, TEXT, request_body
from mklserve.api.replies import Route, table_reply
from mklserve.api.routes.training import IdempotencyKey, Wait, idempotency_of, wait_for
from mklserve.model.formats.joblib_files import as_estimator_file
from mklserve.schemas import (
    AdaptRequest,
    ColumnRanking,
    Drift,
    DriftRequest,
    EvaluateRequest,
    Inputs,
    KernelWeights,
    Model,
    ModelPage,
    NamedModel,
    OutOfFoldTable,
    Report,
    Retest,
    Status,
    Versus,
)
from mklserve.schemas.as_csv import out_of_fold_csv
from mklserve.service import listing, models, prediction
from mklserve.service.models import ready_model, report_page

router = APIRouter(tags=["models"], route_class=Route)

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Light = Annotated[bool, Query(description="Leaves the lists of columns empty.")]
_ROWS = {"file": FILE, "view_files": FILES, "spec": SPEC}


@router.post(
    "/models/{model_id}/evaluate",
    openapi_extra=request_body(EvaluateRequest, form={**_ROWS, "target": TEXT}),
)
async def evaluate_model(request: Request, model_id: str) -> Retest:
    """Accuracy on labelled rows, which are sent as to /train."""
    work = partial(prediction.evaluate, context_of(request), model_id)
    return await with_body(request, EvaluateRequest, work, ROW_FILES)


@router.post("/models/{model_id}/drift", openapi_extra=request_body(DriftRequest, form=_ROWS))
async def measure_drift(request: Request, model_id: str) -> Drift:
    """Whether rows, which are sent as to /predict, differ from the training rows."""
    work = partial(prediction.drift, context_of(request), model_id)
    return await with_body(request, DriftRequest, work, ROW_FILES)


@router.post(
    "/models/{model_id}/adapt",
    status_code=201,
    openapi_extra=request_body(AdaptRequest, form={**_ROWS, "name": TEXT}),
)
async def adapt_model(request: Request, response: Response, model_id: str) -> Model:
    """A new model that reads the scale of a cohort, whose rows are sent as to /predict."""
    work = partial(prediction.adapt, context_of(request), model_id)
    model = await with_body(request, AdaptRequest, work, ROW_FILES)
    response.headers["Location"] = f"/models/{model.id}"
    return model


@router.get("/models")
def list_models(
    request: Request,
    limit: Limit = 100,
    offset: Offset = 0,
    name: str | None = None,
    status: Status | None = None,
    light: Light = False,
) -> ModelPage:
    """Newest first."""
    return listing.page(context_of(request), limit, offset, name, status, light)


@router.post(
    "/models/import",
    status_code=201,
    openapi_extra=request_body(None, form={"file": FILE, "name": TEXT, "promote": TEXT}),
)
async def import_model(
    request: Request, response: Response, idempotency_key: IdempotencyKey = None
) -> Model:
    """Serve an export of any release. Nothing in it is unpickled."""
    context = context_of(request)
    async with read_body(request, ("file",)) as body:
        file = body.files.get("file")
        model = await run_bulky(
            request,
            lambda: models.import_model(
                context,
                file,
                body.parse(NamedModel) if file else NamedModel(),
                idempotency_of("import", idempotency_key, body),
            ),
        )
    response.headers["Location"] = f"/models/{model.id}"
    return model


@router.get("/models/{model_id}")
async def get_model(request: Request, model_id: str, wait: Wait = 0) -> Model:
    """Here and wherever results are read, a name will do for the model that it stands for."""
    return await wait_for(request, lambda: models.get(context_of(request), model_id), wait)


@router.get("/models/{model_id}/kernel-weights")
def get_kernel_weights(request: Request, model_id: str) -> KernelWeights:
    return ready_model(context_of(request), model_id).kernel_weights()


@router.get("/models/{model_id}/report")
def get_report(
    request: Request,
    model_id: str,
    rho: Annotated[
        float, Query(ge=1e-9, le=1e9, description="The margin of the margin bound.")
    ] = 1.0,
    delta: Annotated[float, Query(ge=1e-12, lt=1, description="1 - the confidence.")] = 0.05,
    specificity: Annotated[float, Query(gt=0, lt=1, description="Of the operating points.")] = 0.95,
    sensitivity: Annotated[float | None, Query(gt=0, lt=1, description="In its place.")] = None,
) -> Report:
    """Accuracy, margins, tuning, convergence, spectra and bounds."""
    return ready_model(context_of(request), model_id).report(rho, delta, specificity, sensitivity)


@router.get("/models/{model_id}/versus/{other}")
def get_versus(request: Request, model_id: str, other: str) -> Versus:
    """The paired differences in accuracy and AUC, on the samples that both models held out."""
    context = context_of(request)
    return ready_model(context, model_id).versus(ready_model(context, other))


@router.get("/models/{model_id}/report.html", response_class=HTMLResponse)
def get_report_page(request: Request, model_id: str) -> HTMLResponse:
    """One file that opens offline and prints, with the figures and a paragraph of methods."""
    return HTMLResponse(report_page(context_of(request), model_id))


@router.get("/models/{model_id}/inputs")
def get_inputs(request: Request, model_id: str) -> Inputs:
    """The columns that a row needs, with their known categories."""
    return ready_model(context_of(request), model_id).inputs()


@router.get("/models/{model_id}/columns")
def get_columns(
    request: Request,
    model_id: str,
    view: str | None = None,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
) -> ColumnRanking:
    """The columns by their importance, most important first."""
    return ready_model(context_of(request), model_id).columns(view, limit)


@router.get(
    "/models/{model_id}/out-of-fold",
    response_model=OutOfFoldTable,
    responses={200: {"content": {"text/csv": {}}}},
)
def get_out_of_fold(
    request: Request,
    model_id: str,
    repeat: Annotated[int, Query(description="Which draw of the folds.")] = 1,
) -> Response:
    """What cross-validation answered for each row. With `Accept: text/csv`, as CSV."""
    table = ready_model(context_of(request), model_id).out_of_fold(repeat)
    return table_reply(request, table, out_of_fold_csv(table))


@router.get(
    "/models/{model_id}/export",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def export_model(
    request: Request, model_id: str, format: Literal["npz", "joblib"] = "npz"
) -> Response:
    """npz has no pickles, and `mklserve.load` opens it. From joblib, `joblib.load` makes a fitted
    scikit-learn estimator."""
    model = ready_model(context_of(request), model_id)
    headers = {"Content-Disposition": f'attachment; filename="{model.model_id}.{format}"'}
    content = model.export() if format == "npz" else as_estimator_file(model.export())
    return Response(content, headers=headers, media_type="application/octet-stream")


@router.post("/models/{model_id}/cancel")
def cancel_model(request: Request, model_id: str) -> Model:
    return models.cancel(context_of(request), model_id)


@router.delete("/models/{model_id}", status_code=204)
def delete_model(request: Request, model_id: str) -> None:
    """Stops its training too."""
    models.delete(context_of(request), model_id)
