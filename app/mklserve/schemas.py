"""The bodies of requests and replies. The server and the client share them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from mklserve.options import ColumnOptions, LearningOptions, ReadOptions, Strict

Status = Literal["queued", "running", "ready", "failed", "cancelled"]
ClassLabel = bool | int | float | str
Method = Literal[
    "auto",
    "conv-mkl",
    "smsd-mkl",
    "lmc",
    "one-vs-one",
    "one-vs-rest",
    "gmnp",
    "l1-mkl",
    "l2-mkl",
    "ufo-mkl",
]

NAME_PATTERN = r"^[^\x00-\x1f\x7f/\\.\s]([^\x00-\x1f\x7f/\\]{0,98}[^\x00-\x1f\x7f/\\\s])?$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]

# Cells are checked a column at a time when the table is built, which is far faster than here.
_CELL = {"type": ["number", "string", "boolean", "null"]}
Cell = Annotated[Any, WithJsonSchema(_CELL)]
Row = Annotated[Any, WithJsonSchema({"type": "array", "items": _CELL})]
Record = Annotated[Any, WithJsonSchema({"type": "object", "additionalProperties": _CELL})]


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
    dataset_id: str | None = None


class TrainRequest(LabelledData, LearningOptions):
    """The data as `X` and `y`, `records`, `gram` and `y`, or `dataset_id`. The rest is optional."""

    name: Name | None = None
    """Stands for the newest ready model of this name. No slashes; at most 100 characters."""
    holdout: Annotated[float, Field(gt=0, le=0.9)] | None = None
    """A fraction of the rows to keep out of all training, for a true test accuracy."""
    holdout_dataset_id: str | None = None
    """A second labelled data set to test on."""


class CompareRequest(LabelledData):
    methods: Annotated[list[Method], Field(min_length=1)] | None = None
    """Default: all of them."""
    splits: Annotated[int, Field(ge=2, le=100)] = 5
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class DatasetRequest(ColumnOptions):
    name: Name | None = None
    read: ReadOptions = ReadOptions()


class PredictRequest(InlineData):
    model_id: str
    """A model's id or name."""
    scores: bool = False
    probabilities: bool = False
    contributions: bool = False
    """Adds each view's part of the scores."""


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(Reply):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


class Prediction(Reply):
    model_id: str
    classes: list[ClassLabel]
    predictions: list[ClassLabel]
    scores: list[list[float]] | None = None
    probabilities: list[list[float]] | None = None
    contributions: dict[str, list[list[float]]] | None = None
    warnings: list[str] = []


class FitSummary(Reply):
    objective: float
    gap: float
    converged: bool
    seconds: float
    """All of the learning: kernels, tuning and the final fit."""
    solvers: list[str]
    epochs: float
    support_rows: int
    landmarks: int | None
    """Set when the data was too large for an exact fit, and a low-rank one took over."""


class Job(Reply):
    id: str
    status: Status
    progress: float
    stage: str | None = None
    error: str | None = None
    warnings: list[str] = []
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class Model(Job):
    name: str | None
    algorithm: str
    target: str
    classes: list[ClassLabel]
    columns: list[str]
    """The input columns that the model uses."""
    input_columns: list[str]
    """All that it was sent: the width and order of X at prediction."""
    column_types: dict[str, str] = {}
    """Of the used columns that are not numeric."""
    n_rows: int
    params: dict[str, Any]
    fit: FitSummary | None = None
    cv_accuracy: float | None = None
    holdout_accuracy: float | None = None
    request: dict[str, Any] = {}
    """The options that it was trained with, without the data."""


class ModelPage(Reply):
    models: list[Model]
    total: int
    limit: int
    offset: int


class KernelWeight(Reply):
    name: str
    view: str
    spec: dict[str, Any]
    mu: float
    norm: float
    weight: float
    tail_sum: float


class ViewWeight(Reply):
    name: str
    weight: float
    importance: float | None = None
    """The out-of-fold accuracy that is owed to this view."""
    importance_error: float | None = None
    """Its standard error."""


class KernelWeights(Reply):
    model_id: str
    algorithm: str
    p: float
    kernels: list[KernelWeight]
    views: list[ViewWeight]


class ClassResult(Reply):
    label: ClassLabel
    rows: int
    precision: float | None
    recall: float | None


class Histogram(Reply):
    edges: list[float]
    counts: list[int]


class Evaluation(Reply):
    rows: int
    accuracy: float
    interval: tuple[float, float]
    """Clopper-Pearson, at confidence 1 - delta."""
    lower_bound: float
    """The same, one-sided. Exact for a holdout; folds share rows, so for them it is a guide."""
    seen_by_tuning: bool
    """If so, the accuracy is a little optimistic."""
    balanced_accuracy: float
    f1_macro: float
    log_loss: float | None
    classes: list[ClassResult]
    confusion: list[list[int]]
    """True classes down, predicted classes across."""
    margins: Histogram


class Trial(Reply):
    kernel_set: str
    algorithm: str
    alpha: float
    beta: float
    zeta: int
    p: float
    score: float
    merit: float
    """What the choice is made on: the score, with rows counted by their probabilities."""
    chosen: bool


class Tuning(Reply):
    scoring: str
    folds: int
    rows: int
    stopped_by_time_budget: bool
    trials: list[Trial]


class TracePoint(Reply):
    solver: str
    epochs: float
    objective: float
    gap: float


class KernelSpectrum(Reply):
    name: str
    eigenvalues: list[float]
    trace: float
    zeta: int
    tail_sum: float


class MarginBound(Reply):
    rho: float
    delta: float
    radius_squared: float
    norm_squared: float
    rademacher_complexity: float
    empirical_margin_loss: float
    complexity_term: float
    confidence_term: float
    bound: float
    vacuous: bool
    note: str


class Rates(Reply):
    xi: float
    local_rademacher_rate: float
    fast_rate: float
    note: str


class Report(Reply):
    model_id: str
    cross_validation: Evaluation | None
    holdout: Evaluation | None
    views: list[ViewWeight]
    training_margins: Histogram
    tuning: Tuning | None
    convergence: list[TracePoint]
    spectra: list[KernelSpectrum]
    margin_bound: MarginBound
    rates: Rates


class ColumnInfo(Reply):
    name: str
    type: str
    missing: int
    left_out: str | None


class ClassCount(Reply):
    label: ClassLabel
    rows: int


class Dataset(Reply):
    id: str
    name: str | None
    created_at: datetime
    size: int
    read: dict[str, Any]
    """The format, and whatever else was detected."""
    n_rows: int
    target: str | None
    class_counts: list[ClassCount]
    columns: list[ColumnInfo]
    dropped_columns: list[str]
    kernels: list[str]
    """The names of its precomputed kernels."""
    suggested_views: dict[str, list[str]]
    warnings: list[str]


class DatasetPage(Reply):
    datasets: list[Dataset]
    total: int
    limit: int
    offset: int


class MethodResult(Reply):
    method: str
    mean: float
    deviation: float
    seconds: float
    """For one split, tuning included."""
    among_best: bool
    """Not significantly worse than the best, by a corrected paired t-test at 95%."""
    accuracies: list[float]


class Comparison(Job):
    splits: int
    results: list[MethodResult] = []


class Health(Reply):
    status: Literal["ok", "degraded"]
    """Degraded: predictions are served, but no worker is alive to train."""
    version: str
    workers: int
    queued: int
