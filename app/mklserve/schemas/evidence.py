"""What a model says of itself: weights, evaluations, tuning and theory."""

from typing import Any

from mklserve.schemas.base import Cell, ClassLabel, Reply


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
    """Its standard error, over rows, folds and the settings that tuning might have chosen."""
    accuracy_alone: float | None = None
    """The out-of-fold accuracy of a model that is fitted on this view alone."""
    accuracy_alone_interval: tuple[float, float] | None = None
    loss_without: float | None = None
    """The out-of-fold accuracy that is lost by a model that is fitted without this view."""
    loss_without_interval: tuple[float, float] | None = None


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


class RocPoint(Reply):
    false_positive_rate: float
    true_positive_rate: float


class PrecisionPoint(Reply):
    recall: float
    precision: float


class CalibrationPoint(Reply):
    probability: float
    """The mean of what the model said for these rows."""
    frequency: float
    """The share of them that are of the class."""
    rows: int


class ClassCurves(Reply):
    label: ClassLabel
    auc: float
    average_precision: float
    roc: list[RocPoint]
    precision_recall: list[PrecisionPoint]
    calibration: list[CalibrationPoint]


class GroupResult(Reply):
    group: str
    rows: int
    accuracy: float


class Evaluation(Reply):
    rows: int
    accuracy: float
    interval: tuple[float, float]
    """Clopper-Pearson on `effective_rows`, at confidence 1 - delta."""
    lower_bound: float
    """The same, one-sided. Exact for a holdout; folds share rows, so for them it is a guide."""
    seen_by_tuning: bool
    """If so, the accuracy is a little optimistic."""
    seen_by_training: bool = False
    """Whether some of these test rows, or their groups, were trained on, which flatters it."""
    balanced_accuracy: float
    f1_macro: float
    log_loss: float | None
    classes: list[ClassResult]
    confusion: list[list[int]]
    """True classes down, predicted classes across."""
    margins: Histogram
    baseline: float | None = None
    """The accuracy of always answering the commonest class."""
    auc: float | None = None
    average_precision: float | None = None
    curves: list[ClassCurves] | None = None
    groups: int | None = None
    by_group: list[GroupResult] | None = None
    """For up to 50 groups."""
    effective_rows: float | None = None
    """How many independent rows would measure the accuracy as precisely."""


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
    balanced: bool = False
    """Whether every class had the same share of the loss, with offsets to restore the priors."""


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
    notes: list[str] = []
    """Where a figure describes something other than the model that is served."""


class ColumnImportance(Reply):
    name: str
    view: str
    importance: float
    """The mean fall in the true class's log odds, out of fold, were the column typical."""


class ColumnRanking(Reply):
    model_id: str
    columns: list[ColumnImportance] | None
    """Most important first. Null if no folds were run."""
    total: int


class OutOfFoldRow(Reply):
    id: Cell
    """The sample's id; without an id column, its row."""
    group: str | None
    fold: int
    label: ClassLabel
    prediction: ClassLabel
    probabilities: list[float]


class OutOfFoldTable(Reply):
    model_id: str
    classes: list[ClassLabel]
    rows: list[OutOfFoldRow] | None
    """Null if no folds were run."""
