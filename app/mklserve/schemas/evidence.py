"""What a model says of itself: weights, evaluations, tuning and theory."""

from typing import Any, Literal

from mklserve.catalog import RARE_RATIO
from mklserve.schemas.base import Cell, ClassLabel, Noticed, Open, Reply


class KernelWeight(Reply):
    name: str
    view: str
    spec: dict[str, Any]
    mu: float
    norm: float
    weight: float
    tail_sum: float
    coefficient: float | None = None
    """What the kernel, as it was given, is multiplied by. Null if each region has its own."""
    importance: float | None = None
    """The out-of-fold accuracy that is owed to this kernel. One that only memorises gets none."""
    importance_error: float | None = None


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
    brier_loss_without: float | None = None
    """The rise in the Brier score without it, on which the verdict rests."""
    brier_loss_without_interval: tuple[float, float] | None = None
    verdict: Open[Literal["needed", "droppable", "undecided"]] | None = None
    """Null where the figures are optimistic, as with `nested` set to false on few rows."""
    enough_alone: bool | None = None
    """Whether a model on it alone does as well as one on all views. Null if that is unsure."""


class KernelWeights(Noticed):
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
    average_precision: float | None = None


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
    auc: float | None = None


class Tie(Reply):
    """What makes rows alike beyond their class, and was kept from both sides of every split."""

    kind: Open[Literal["column", "stem", "copies", "time", "order"]]
    column: str | None
    of_subjects: bool = True
    """False if the column may be an ordinary category."""


class Design(Reply):
    """How an evaluation was made."""

    kind: Open[Literal["nested", "cross-validation", "split", "holdout"]]
    """A split tests the final fit's method on some folds of a large table, and not on all."""
    folds: int
    repeats: int = 1
    stratified: bool
    grouped: bool
    tie: Tie | None = None


class Tradeoff(Reply):
    """The figure that was asked for is at least reached. The interval of the other allows for the
    threshold being set on these same rows."""

    specificity: float
    sensitivity: float
    interval: tuple[float, float]
    """Of the sensitivity."""
    specificity_interval: tuple[float, float] | None = None


class CostPoint(Tradeoff):
    costs: dict[str, float]
    """To predict or to train with. Among more than two classes they act a little otherwise than a
    threshold does."""


class OperatingPoint(Tradeoff):
    label: ClassLabel
    threshold: float
    """A row is called positive if the class's probability is above this."""
    by_costs: CostPoint | None = None


class RiskThird(Reply):
    name: Open[Literal["low", "middle", "high"]]
    risk: float
    """The mean of what the model said."""
    incidence: list[float]
    """The share that was seen to have had an event, at each of `times`."""
    at_risk: list[int]


class EventKind(Reply):
    label: ClassLabel
    auc: float | None
    """Of this kind of event by the horizon, against all other rows."""
    auc_interval: tuple[float, float] | None
    incidence: list[float]
    """The share that has had it at each of `times`, with the other kinds as competing events."""


class Survival(Reply):
    """Of the risk of any event. It includes the rows that were censored before the horizon."""

    horizon: float
    censored_early: int
    c_index: float | None
    c_index_interval: tuple[float, float] | None
    times: list[float]
    thirds: list[RiskThird]
    kinds: list[EventKind] = []


class WithinGroups(Reply):
    """Whether there is signal in these groups, which says less than how a new group would do."""

    auc: float
    """Among rows of the same group."""
    interval: tuple[float, float]


class Evaluation(Reply):
    rows: int
    accuracy: float
    interval: tuple[float, float]
    """Clopper-Pearson on `effective_rows`, at confidence 1 - delta."""
    lower_bound: float
    """The same, one-sided. Exact for a holdout; folds share rows, so for them it is a guide."""
    seen_by_tuning: bool
    """Whether the settings were chosen on these rows."""
    seen_by_training: bool = False
    """Whether some of these test rows, or their groups, were also trained on."""
    optimistic: bool = False
    """Whether training saw these rows, or tuning did and they are few enough for that to matter."""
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
    """Of two classes, the rarer one's. Of more, the mean."""
    curves: list[ClassCurves] | None = None
    groups: int | None = None
    by_group: list[GroupResult] | None = None
    """For up to 50 groups."""
    effective_rows: float | None = None
    """How many independent rows would measure the accuracy as precisely."""
    design: Design | None = None
    auc_interval: tuple[float, float] | None = None
    auc_effective_rows: float | None = None
    within_groups: WithinGroups | None = None
    """For up to 50 groups."""
    operating_points: list[OperatingPoint] | None = None
    survival: Survival | None = None

    @property
    def rare_class(self) -> ClassResult | None:
        """The second commonest class, if the commonest is so common that accuracy says little."""
        *_, second, first = sorted(self.classes, key=lambda each: each.rows)
        return second if first.rows >= RARE_RATIO * second.rows > 0 else None

    @property
    def beats_baseline(self) -> bool:
        """Where accuracy says little, it is enough to rank the rows better than chance."""
        by_rank = (self.rare_class or self.survival) and (self.auc_interval or (0, 1))[0] > 0.5
        return bool(by_rank) or self.interval[0] > (self.baseline or 0)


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
    chosen_by: str | None = None
    """What the trials' merit measures. With a rare class that is the log loss."""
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


class WithinCovariate(Reply):
    column: str
    auc: float | None
    """Among rows that share its value. Null if those never differ in class."""
    interval: tuple[float, float] | None


class CovariateResult(Reply):
    columns: list[str]
    auc_alone: float
    auc_alone_interval: tuple[float, float]
    auc_together: float
    gain: float
    gain_interval: tuple[float, float]
    within: list[WithinCovariate]


class PanelResult(Reply):
    size: int
    accuracy: float
    interval: tuple[float, float]
    auc: float | None
    auc_interval: tuple[float, float] | None
    chosen: bool


class PermutationResult(Reply):
    count: int
    p_value: float
    auc: float
    """Of the true labels, on the first draw of the folds; each shuffle also gets one draw."""
    shuffled_aucs: list[float]


class LearningPoint(Reply):
    rows: int
    """Trained on, in the mean."""
    accuracy: float
    interval: tuple[float, float]
    auc: float | None


class StudyAnswers(Reply):
    """Each is null unless it was asked for."""

    covariates: CovariateResult | None = None
    panels: list[PanelResult] | None = None
    all_columns: PanelResult | None = None
    """Beside the panels, a model that reads every column, on the same folds."""
    permutation: PermutationResult | None = None
    learning_curve: list[LearningPoint] | None = None


class PairedDifference(Reply):
    model: float
    other: float
    difference: float
    """The model's, less the other's."""
    interval: tuple[float, float]


class Versus(Noticed):
    model_id: str
    other_id: str
    rows: int
    """The samples that both have held out."""
    grouped: bool
    accuracy: PairedDifference
    auc: PairedDifference | None


class OneColumn(Reply):
    column: str
    accuracy: float
    """Of that column alone, in the same folds."""


class ClassCurve(Reply):
    label: ClassLabel
    mean: list[float]
    spread: list[float]
    """The standard deviation."""


class SignalProfile(Reply):
    """At up to 200 places along a signal."""

    name: str
    axis: list[float]
    classes: list[ClassCurve]
    importance: list[float] | None
    """As a column's, for each point. Null if no folds were run."""


class Report(StudyAnswers, Noticed):
    model_id: str
    cross_validation: Evaluation | None
    holdout: Evaluation | None
    headline: str = ""
    """The figure to quote, in a sentence that says whom it holds for."""
    seen_before: Evaluation | None = None
    """With a tie that was found, or doubtful columns: the figures for more rows of the same
    subjects, and for values that training knew."""
    one_column: OneColumn | None = None
    """A column that alone does about as well as the whole model."""
    views: list[ViewWeight]
    signals: list[SignalProfile] = []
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
    stability: float | None = None
    """With `panel`, the share of outer folds that picked it."""


class ColumnRanking(Noticed):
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


class OutOfFoldTable(Noticed):
    model_id: str
    classes: list[ClassLabel]
    rows: list[OutOfFoldRow] | None
    """Null if no folds were run."""
    repeats: int = 1
    """How often the folds were drawn. These rows are of one draw; the report is their mean."""
