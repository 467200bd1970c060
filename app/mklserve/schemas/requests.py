"""The bodies of requests."""

from typing import Annotated, Literal

from pydantic import Field

from mklserve.options import (
    ColumnOptions,
    Costs,
    FitOptions,
    OutOfRange,
    PredictOptions,
    ReadOptions,
    Strict,
)
from mklserve.schemas.base import Cell, Method, Name, PromotionRule, Record, Row


class InlineData(Strict):
    X: list[Row] | None = None
    """Rows of cells."""
    columns: list[str] | None = None
    """The names of the columns of X."""
    records: list[Record] | None = None
    """Rows as objects of column name and value."""
    gram: dict[str, list[Row]] | None = None
    """Precomputed kernels by name, each with one row a sample and one column a training sample."""
    read: ReadOptions = Field(default_factory=ReadOptions)


class LabelledData(InlineData, ColumnOptions):
    y: list[Cell] | None = None
    """One label for each row of X or gram."""
    groups: list[Cell] | None = None
    """One group for each row, in place of group_column."""
    sample_weight: list[Cell] | None = None
    """One weight for each row, in place of weight_column."""
    dataset_id: str | None = None


class NamedModel(Strict):
    name: Name | None = None
    """What to predict by. No slashes; at most 100 characters."""
    promote: PromotionRule = "unless_worse"
    """Whether the model takes over its name. By default it does, unless it is clearly worse than
    the last or cannot answer what that could. With if_better it must be at least as accurate."""


class TrainRequest(LabelledData, FitOptions, NamedModel):
    """The data as `X` and `y`, `records`, `gram` and `y`, or `dataset_id`. The rest is optional."""

    holdout_dataset_id: str | None = None
    """A second labelled data set to test on."""
    like: str | None = None
    """A model's id or name. Its options apply, unless the request has its own."""


class CompareRequest(LabelledData):
    methods: Annotated[list[Method], Field(min_length=1)] | None = None
    """Default: all of them."""
    splits: Annotated[int, Field(ge=2, le=100)] = 5
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class DatasetRequest(ColumnOptions):
    name: Name | None = None
    read: ReadOptions = ReadOptions()


class PreviewRequest(DatasetRequest, FitOptions):
    """Any fields of training, to see how they would apply."""

    holdout_dataset_id: str | None = None


class PredictRequest(InlineData, PredictOptions):
    model_id: str
    """A model's id or name."""


class EvaluateRequest(LabelledData):
    """Labelled rows. The model reads them as it does any rows to predict."""

    allow_absent_views: bool = False
    on_error: Literal["fail", "skip"] = "fail"
    """With skip, a row that cannot be read is listed in errors, and does not count."""
    out_of_range: OutOfRange = "refuse"
    specificity: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """Of the operating points."""
    sensitivity: Annotated[float, Field(gt=0, lt=1)] | None = None
    """To reach in place of the specificity."""
    costs: Costs | None = None
    """As at prediction, in place of the model's own."""


class DriftRequest(InlineData, PredictOptions):
    model_id: str | None = None
    """Ignored, so that the body of a prediction will do."""


class PinRequest(Strict):
    model_id: str


class AdaptRequest(DriftRequest, NamedModel):
    """A cohort's rows, without labels, and a name for the new model."""


class RollbackRequest(Strict):
    model_id: str | None = None
    """The model that the name is expected to go back to. If it would be another, nothing moves."""
