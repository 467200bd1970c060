"""Jobs, models and data sets as the service lists them, and its own state."""

from datetime import datetime
from typing import Any, Literal

from mklserve.notices import Notice
from mklserve.reading_plan import ReadingPlan
from mklserve.schemas.base import (
    ClassLabel,
    Noticed,
    Open,
    PromotionRule,
    Reply,
    Status,
)
from mklserve.schemas.evidence import Design


class Problem(Reply):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    notice: Notice | None = None
    """The cause, if an option would settle it."""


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
    """Set for a low-rank fit."""
    method: str | None = None
    """exact; or for more rows than one matrix holds: working set, regions or low-rank."""
    regions: int | None = None


class Job(Noticed):
    id: str
    status: Status
    progress: float
    stage: str | None = None
    error: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class FileNames(Reply):
    """What the uploads were called."""

    file: str | None = None
    view_files: dict[str, str] = {}
    gene_sets: str | None = None
    holdout_file: str | None = None


class Promotion(Reply):
    rule: Open[PromotionRule]
    promoted: bool
    """Whether its name came to stand for it when it became ready."""
    reason: str
    rival_id: str | None = None
    """The model that the name stood for then."""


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
    doubtful: list[str] = []
    """Those of `columns` that are read only where training knew their value. A row need not have
    them."""
    id_column: str | None = None
    n_rows: int
    params: dict[str, Any]
    fit: FitSummary | None = None
    headline: str | None = None
    """The figure to quote, in a sentence that says whom it holds for."""
    cv_accuracy: float | None = None
    holdout_accuracy: float | None = None
    optimistic: bool | None = None
    """Whether holdout_accuracy, or else cv_accuracy, is inflated by rows that were seen."""
    cv_design: Design | None = None
    """How cv_accuracy was measured."""
    cv_optimistic: bool | None = None
    """Whether it is inflated by the tuning that saw its rows."""
    horizon: float | None = None
    """If it predicts an event."""
    holds_for: str | None = None
    """Whom the accuracy holds for, such as "on new subjects (patient)", if not for any new row."""
    measurements: dict[str, str] = {}
    """What each view's numbers were taken for: counts, intensities, signal or plain."""
    dataset_id: str | None = None
    """The stored upload that it was trained on."""
    request: dict[str, Any] = {}
    """The options that it was trained with, without the data."""
    promotion: Promotion | None = None
    imported: bool = False
    adapted_from: str | None = None
    files: FileNames | None = None
    """Null unless all its data came in files."""


class ModelPage(Noticed):
    models: list[Model]
    total: int
    limit: int
    offset: int


class HeldBack(Reply):
    model_id: str
    at: datetime
    reason: str


class NameChange(Reply):
    model_id: str | None
    since: datetime
    cause: Open[Literal["trained", "imported", "pinned", "unpinned", "rolled back", "deleted"]]
    held_back: list[HeldBack] = []
    """The models that did not take over the name in this time. At most the latest 100."""


class NameState(Noticed):
    name: str
    model_id: str | None
    pinned: bool
    history: list[NameChange]
    """What the name has stood for, oldest first."""
    rollback_to: str | None = None
    """The model that a rollback would pin."""
    in_line: list[str] = []
    """Unless it is pinned, it stands for the first of these that has not been deleted. At most
    100."""


class NamePage(Noticed):
    names: list[NameState]
    total: int
    limit: int
    offset: int


class ColumnInfo(Reply):
    name: str
    type: str
    missing: int
    left_out: str | None
    view: str | None = None
    """Its view, or else the one that is suggested for it."""
    file: str | None = None
    """The view file that it is from."""
    doubtful: bool = False
    reason: str | None = None
    """Why it is left out or doubtful, in a sentence."""


class ViewInfo(Reply):
    name: str
    columns: int


class ClassCount(Reply):
    label: ClassLabel
    rows: int


class ViewFileInfo(Reply):
    name: str
    columns: int
    transposed: bool
    matched: int
    """The samples of `file` that it has."""
    lacking: int
    unlabelled: int
    """Its samples that `file` does not have."""
    column: str | None = None
    """The column of `file` that it was joined on."""
    file_column: str | None = None
    """Its own column of ids; null if they are its header."""


class Dataset(Noticed):
    id: str
    name: str | None
    created_at: datetime
    size: int
    read: dict[str, Any]
    """The format, and whatever else was detected."""
    plan: ReadingPlan | None = None
    """How each file is read, pivoted and joined. A model reads new files by it."""
    n_rows: int
    target: str | None
    class_counts: list[ClassCount]
    columns: list[ColumnInfo]
    dropped_columns: list[str]
    doubtful: list[str] = []
    kernels: list[str]
    """The names of its precomputed kernels."""
    suggested_views: dict[str, list[str]]
    id_column: str | None = None
    view_files: list[ViewFileInfo] = []
    files: FileNames | None = None
    options: dict[str, Any] = {}
    """Those that it was stored with."""
    group_column: str | None = None
    views: list[ViewInfo] = []
    """Those that a model would have."""
    measurements: dict[str, str] = {}
    """What the numbers of each view, or else of each file, are taken for."""
    estimated_seconds: float | None = None
    """Of training on one core, to within a factor of about three."""
    own_columns: list[str] = []
    """Those of `file`, which can be the target, the id or the group."""
    free_name: str | None = None
    """A name for a model, after the file, that no other has. Only a preview gives it."""
    problem: str | None = None
    """Why it cannot be trained on with these options. It is the last of `notices` too."""


class DatasetPage(Noticed):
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


class Health(Noticed):
    status: Open[Literal["ok", "degraded"]]
    """Degraded: predictions are served, but nothing can be trained; see `problems`."""
    version: str
    workers: int
    queued: int
    problems: list[str] = []
