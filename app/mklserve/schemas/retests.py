"""What a ready model makes of new rows."""

from mklserve.schemas.base import ClassLabel, Noticed, Reply
from mklserve.schemas.evidence import Evaluation
from mklserve.schemas.predictions import RowError


class Retest(Evaluation, Noticed):
    model_id: str
    errors: list[RowError] | None = None
    """With on_error set to skip, the rows that were left out."""


class ColumnDrift(Reply):
    name: str
    shift: float
    """From 0 to 1: the largest gap between the shares of new and of training rows that are
    missing, in a category, or below some value."""
    drifted: bool
    sign: str
    """What shows it most clearly."""
    p_value: float
    """For this column alone."""
    training_range: tuple[float | str, float | str] | None = None
    """Of a number or a date: the middle 90% of the training rows."""
    new_range: tuple[float | str, float | str] | None = None


class ClassShare(Reply):
    label: ClassLabel
    predicted: float
    training: float


class Drift(Noticed):
    model_id: str
    rows: int
    drifted: bool
    """Whether any column has, or many rows cannot be read. For rows like those of training that
    is so in under 5% of calls."""
    columns: list[ColumnDrift]
    """Worst first."""
    unfamiliar_share: float
    """About 0.01 for rows like those of training."""
    classes: list[ClassShare]
    errors: list[RowError] | None = None
