"""What a model expects, and the reply of POST /predict."""

from mklserve.schemas.base import Cell, ClassLabel, Noticed, Reply


class InputColumn(Reply):
    name: str
    type: str
    unit: str | None
    categories: list[str] | None
    example: float | str | None
    """A usual value."""


class Inputs(Noticed):
    model_id: str
    columns: list[InputColumn]
    kernels: dict[str, int]
    """Each precomputed kernel, and the number of its columns."""
    view_files: list[str]
    has_probabilities: bool
    has_sets: bool


class Reason(Reply):
    column: str
    value: Cell
    effect: float
    """How far the label's score would fall against its best rival's, were this value typical."""


class RowError(Reply):
    row: int
    """As in `rows` for a file; otherwise counted from 1."""
    detail: str


class Prediction(Noticed):
    """With on_error set to skip, every list has null for a row that is in `errors`."""

    model_id: str
    classes: list[ClassLabel]
    predictions: list[ClassLabel | None]
    scores: list[list[float] | None] | None = None
    probabilities: list[list[float] | None] | None = None
    contributions: dict[str, list[list[float] | None]] | None = None
    ids: list[Cell] | None = None
    """If the input has the model's id column."""
    rows: list[int] | None = None
    """If a file was sent: each prediction's row in it, as a spreadsheet numbers it."""
    absent_views: list[list[str] | None] | None = None
    unfamiliar: list[bool | None] | None = None
    """Whether the row is further from the training rows than 99% of out-of-fold rows were."""
    row_warnings: list[list[str] | None] | None = None
    """If any of `warnings` is about some of the rows: what each row should know."""
    sets: list[list[ClassLabel] | None] | None = None
    """The labels that cannot be ruled out at the coverage that was asked for."""
    reasons: list[list[Reason] | None] | None = None
    errors: list[RowError] | None = None
