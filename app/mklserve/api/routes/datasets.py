"""Stored uploads and the built-in examples."""

from fastapi import APIRouter, Request, Response

from mklserve.api.bodies import context_of, run_bulky, with_body
from mklserve.api.openapi import STUDY, TEXT, request_body
from mklserve.api.replies import Route
from mklserve.api.routes.models import Light, Limit, Offset
from mklserve.schemas import Dataset, DatasetPage, DatasetRequest, PreviewRequest
from mklserve.service import datasets
from mklserve.service.examples import ExampleName, example_csv

router = APIRouter(tags=["data sets"], route_class=Route)


@router.post(
    "/datasets",
    status_code=201,
    openapi_extra=request_body(None, form={**STUDY, "name": TEXT}),
)
async def upload_dataset(request: Request, response: Response) -> Dataset:
    """Store files, and show how they are read. `spec` may hold `read`, `drop`, `keep` and
    `types`."""
    context = context_of(request)
    dataset = await with_body(
        request, DatasetRequest, lambda asked, uploads: datasets.create(context, uploads, asked)
    )
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset


@router.get("/datasets")
def list_datasets(
    request: Request, limit: Limit = 100, offset: Offset = 0, light: Light = False
) -> DatasetPage:
    """Newest first."""
    return datasets.page(context_of(request), limit, offset, light)


@router.get("/datasets/{dataset_id}")
async def get_dataset(request: Request, dataset_id: str, target: str | None = None) -> Dataset:
    """With `target`, how it would be read with that label column."""
    return await run_bulky(request, lambda: datasets.get(context_of(request), dataset_id, target))


@router.post("/datasets/{dataset_id}/preview", openapi_extra=request_body(PreviewRequest))
async def preview_dataset(request: Request, dataset_id: str) -> Dataset:
    """How it would be read with other options. Nothing is stored."""
    context = context_of(request)
    return await with_body(
        request, PreviewRequest, lambda asked, _: datasets.preview(context, dataset_id, asked), ()
    )


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(request: Request, dataset_id: str, unless_used: bool = False) -> None:
    """Models that were trained on it are not affected. With `unless_used`, they make it a 409."""
    datasets.delete(context_of(request), dataset_id, unless_used)


@router.get(
    "/examples/{name}.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def get_example(name: ExampleName) -> Response:
    """Data to try things on. study, rna, protein and metabolites are one made-up study."""
    return Response(example_csv(name), media_type="text/csv")
