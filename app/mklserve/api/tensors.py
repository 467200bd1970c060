"""The Open Inference Protocol's messages, and their translation to tables and back."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from mklserve.data.limits import Limits
from mklserve.data.tables.inline import from_columns, from_grams, from_rows
from mklserve.data.tables.spelling import cell_text
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.model.model import Model

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]


class ProtocolError(BaseModel):
    error: str


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class Tensor(TensorMetadata):
    data: list[Any]


class InputParameters(BaseModel):
    binary_data_size: Annotated[int, Field(ge=0)] | None = None


class InputTensor(BaseModel):
    name: str
    datatype: Datatype
    shape: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1, max_length=2)]
    data: list[Any] = []
    parameters: InputParameters | None = None


class RequestedOutput(BaseModel):
    name: Literal["predictions", "scores", "probabilities"]


class InferenceRequest(BaseModel):
    """One tensor of rows x columns, or one named tensor for each column or precomputed kernel."""

    id: str | None = None
    inputs: Annotated[list[InputTensor], Field(min_length=1)]
    outputs: list[RequestedOutput] | None = None
    parameters: dict[str, Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] | None = None
    outputs: list[Tensor]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = "mklserve"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


def label_datatype(model: Model) -> Datatype:
    kinds = set(map(type, model.classes))
    names: dict[type, Datatype] = {bool: "BOOL", int: "INT64", float: "FP64"}
    return names.get(kinds.pop(), "BYTES") if len(kinds) == 1 else "BYTES"


def output_names(model: Model) -> list[str]:
    return ["predictions", "scores", *["probabilities"] * model.has_probabilities]


def metadata(name: str, model: Model) -> ModelMetadata:
    schema = model.state.schema
    used = [schema.columns[position] for position in schema.used]
    if schema.grams:
        inputs = [(kernel, "FP64", [-1, columns.size]) for kernel, columns in schema.grams.items()]
    elif schema.names_samples or all(column.kind == "numeric" for column in used):
        inputs = [("X", "FP64", [-1, len(schema.columns)])]
    else:
        inputs = [(c.name, "FP64" if c.kind == "numeric" else "BYTES", [-1]) for c in used]
    outputs = [
        ("predictions", label_datatype(model), [-1]),
        *((m, "FP64", [-1, len(model.classes)]) for m in output_names(model)[1:]),
    ]
    described = {
        side: [dict(zip(("name", "datatype", "shape"), tensor, strict=True)) for tensor in tensors]
        for side, tensors in (("inputs", inputs), ("outputs", outputs))
    }
    return ModelMetadata.model_validate({"name": name, "versions": [model.model_id], **described})


def to_table(request: InferenceRequest, binary: bytes, model: Model, limits: Limits) -> Table:
    """`binary` holds the tensors that were sent after the JSON, as Triton's clients do by
    default."""
    tensors: dict[str, tuple[list[int], list[Any]]] = {}
    start, n_cells = 0, sum(math.prod(tensor.shape) for tensor in request.inputs)
    for tensor in request.inputs:
        n_rows, *width = tensor.shape
        limits.check_shape(n_rows, max([len(request.inputs), *width]), n_cells)
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            cells = [
                cell
                for item in tensor.data
                for cell in (item if isinstance(item, list) else [item])
            ]
            if len({len(item) for item in tensor.data if isinstance(item, list)}) > 1:
                raise InvalidInputError(f"Input {tensor.name!r} has rows of different lengths.")
        else:
            cells, start = _unpack(tensor, binary[start : start + size]), start + size
        if len(cells) != math.prod(tensor.shape):
            count = "more" if len(cells) > math.prod(tensor.shape) else len(cells)
            raise InvalidInputError(
                f"Input {tensor.name!r} has the shape {tensor.shape} but {count} values."
            )
        tensors[tensor.name] = (tensor.shape, cells)

    def rows(shape: list[int], cells: list[Any]) -> list[list[Any]]:
        return [cells[first : first + shape[-1]] for first in range(0, len(cells), shape[-1])]

    if model.state.schema.grams:
        return from_grams({name: rows(*tensor) for name, tensor in tensors.items()}, limits)
    if len(tensors) == 1 and request.inputs[0].name not in model.state.schema.names:
        return from_rows(rows(*tensors.popitem()[1]), None, limits)
    return from_columns({name: cells for name, (_, cells) in tensors.items()}, limits)


def _unpack(tensor: InputTensor, packed: bytes) -> list[Any]:
    """At most one value more than its shape has, which is enough to refuse it."""
    most = math.prod(tensor.shape) + 1
    try:
        if tensor.datatype != "BYTES":
            dtype = np.dtype(tensor.datatype.lower().replace("fp", "float")).newbyteorder("<")
            return list(np.frombuffer(packed, dtype)[:most].tolist())
        texts, at = list[str](), 0
        while at < len(packed) and len(texts) < most:
            end = at + 4 + int.from_bytes(packed[at : at + 4], "little")
            texts.append(packed[at + 4 : end].decode())
            at = end
    except ValueError as error:
        raise InvalidInputError(
            f"Input {tensor.name!r} is not valid {tensor.datatype}: {error}."
        ) from None
    return texts


def to_tensor(name: str, values: Any, model: Model) -> dict[str, Any]:
    if name != "predictions":
        return {"name": name, "datatype": "FP64", "shape": values.shape, "data": values.ravel()}
    datatype = label_datatype(model)
    data = list(map(cell_text, values)) if datatype == "BYTES" else values
    return {"name": name, "datatype": datatype, "shape": [len(values)], "data": data}
