"""The OpenAPI document. Bodies are parsed by hand (see bodies.py), so they are described here."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from mklserve.api.access import is_public
from mklserve.api.problems import MEDIA_TYPE
from mklserve.api.tensors import InferenceRequest, ProtocolError
from mklserve.schemas import (
    AdaptRequest,
    CompareRequest,
    DatasetRequest,
    DriftRequest,
    EvaluateRequest,
    PinRequest,
    PredictRequest,
    PreviewRequest,
    Problem,
    RollbackRequest,
    TrainRequest,
)

_REFERENCE = "#/components/schemas/{model}"
_BY_HAND = (
    AdaptRequest,
    RollbackRequest,
    *(TrainRequest, PredictRequest, CompareRequest, EvaluateRequest, DriftRequest, PinRequest),
    *(DatasetRequest, PreviewRequest, InferenceRequest, Problem, ProtocolError),
)
_ERRORS = {
    "4XX": "401 no or wrong key, 403 not allowed, 404 unknown id, 408 body too slow, 409 model not "
    "ready, 413 over a limit, 422 bad input, 429 queue full.",
    "503": "The database or the storage is unavailable.",
}

FILE = {"type": "string", "format": "binary"}
FILES = {"type": "array", "items": FILE, "description": "One for each view, named by its stem."}
TEXT = {"type": "string", "default": ""}
FLAG = {"type": "boolean", "default": False}
SPEC = {**TEXT, "description": "Any other fields of the JSON body, as one JSON object."}
STUDY = {
    "file": FILE,
    "view_files": FILES,
    "gene_sets": FILE,
    **dict.fromkeys(("target", "id_column", "group_column", "weight_column"), TEXT),
    "spec": SPEC,
}

_FLOWERS = [[5.1, 3.5], [4.9, 3.0], [6.2, 2.9], [5.7, 2.8], [7.2, 3.6], [7.7, 3.0]]
_SPECIES = ["setosa", "setosa", "versicolor", "versicolor", "virginica", "virginica"]
_ARRAYS = {"X": _FLOWERS, "y": _SPECIES, "columns": ["length", "width"], "name": "flowers"}

TRAIN_EXAMPLES = {
    "Arrays, with everything tuned": _ARRAYS,
    "Arrays, with chosen kernels and parameters": {
        **_ARRAYS,
        "algorithm": "conv-mkl",
        "scale": "none",
        "kernels": [{"type": "rbf", "width": [0.5, 2.0]}, {"type": "linear", "columns": ["width"]}],
        "params": {"alpha": 0.01, "zeta": 1, "tol": 0.001},
    },
    "Records, with views": {
        "records": [
            {"length": length, "width": width, "species": species}
            for (length, width), species in zip(_FLOWERS, _SPECIES, strict=True)
        ],
        "target": "species",
        "views": {"along": ["length"], "across": ["width"]},
        "name": "flowers",
    },
    "Precomputed kernels": {
        "gram": {
            "shape": [
                [1, 0.9, 0.1, 0.2],
                [0.9, 1, 0.2, 0.1],
                [0.1, 0.2, 1, 0.8],
                [0.2, 0.1, 0.8, 1],
            ]
        },
        "y": ["a", "a", "b", "b"],
        "algorithm": "smsd-mkl",
        "params": {"alpha": 0.1, "beta": 0.001},
    },
}
PREDICT_EXAMPLES = {
    "Arrays": {"model_id": "flowers", "X": [[5.0, 3.3]], "scores": True},
    "Records": {"model_id": "flowers", "records": [{"width": 3.1, "length": 7.4}]},
}
INFER_EXAMPLES = {
    "One tensor": {
        "inputs": [{"name": "X", "shape": [1, 2], "datatype": "FP64", "data": [5.0, 3.3]}]
    }
}


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def request_body(
    model: type[BaseModel] | None,
    examples: dict[str, Any] | None = None,
    form: dict[str, Any] | None = None,
    is_required: bool = True,
) -> dict[str, Any]:
    content: dict[str, Any] = {}
    if model:
        shown = {name: {"value": value} for name, value in (examples or {}).items()}
        content["application/json"] = {"schema": _reference(model), "examples": shown}
    if form:
        required = ["model_id" if "model_id" in form else "file"]
        content["multipart/form-data"] = {
            "schema": {"type": "object", "properties": form, "required": required}
        }
    return {"requestBody": {"required": is_required, "content": content}}


def describe(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema:
        return app.openapi_schema
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    _, by_hand = models_json_schema(
        [(model, "validation") for model in _BY_HAND], ref_template=_REFERENCE
    )
    components = document["components"]
    components["schemas"] |= by_hand["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        media, model = (
            ("application/json", ProtocolError) if path.startswith("/v2") else (MEDIA_TYPE, Problem)
        )
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            for status, meaning in _ERRORS.items():
                operation["responses"][status] = {
                    "description": meaning,
                    "content": {media: {"schema": _reference(model)}},
                }
            if not is_public(method.upper(), path):
                operation["security"] = [{"key": []}, {}]
    app.openapi_schema = document
    return document
