"""What a user can ask for. The API, the command line and the estimators all check against these."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from mklserve.errors import InvalidInputError

AlgorithmName = Literal["auto", "conv-mkl", "smsd-mkl", "ufo-mkl", "l1-mkl", "l2-mkl"]
KernelTypeName = Literal[
    "rbf",
    "laplacian",
    "exponential",
    "linear",
    "polynomial",
    "cosine",
    "chi2",
    "jaccard",
    "tanimoto",
    "intersection",
    "spectrum",
    "precomputed",
]
Scale = Literal["auto", "standard", "minmax", "rank", "none"]
Scoring = Literal["accuracy", "balanced_accuracy", "f1_macro"]
ColumnKind = Literal["numeric", "categorical", "boolean", "date", "sequence"]
FileFormat = Literal["csv", "xlsx", "parquet", "libsvm", "arff", "json", "npz"]

DEFAULT_KMER = 3

Selector = StrictStr | StrictInt
Selectors = Annotated[list[Selector], Field(min_length=1)] | StrictStr
Label = Annotated[str, Field(min_length=1, max_length=200)]

Value = TypeVar("Value")
OneOrMany: TypeAlias = Value | Annotated[list[Value], Field(min_length=1)]
Positive = Annotated[float, Field(ge=1e-15, le=1e15, strict=True)]
NonNegative = Annotated[float, Field(ge=0, le=1e15, strict=True)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class KernelSpec(Strict):
    """One kernel, or one for each value where a parameter is a list."""

    type: KernelTypeName
    name: Label | None = None
    """For a precomputed kernel, its key in `gram`."""
    columns: Selectors | None = None
    """Names, globs or positions from 0. Default: each view in turn, or else all columns."""
    view: Label | None = None
    gamma: OneOrMany[Positive] | None = None
    """As in scikit-learn. Default: 1 / the number of features (1 for chi2)."""
    width: OneOrMany[Positive] | None = None
    """In place of gamma: a multiple of the mean distance between training rows."""
    degree: OneOrMany[Annotated[int, Field(ge=1, le=20, strict=True)]] | None = None
    coef0: OneOrMany[NonNegative] | None = None
    k: OneOrMany[Annotated[int, Field(ge=1, le=12, strict=True)]] | None = None
    """The length of the words that a spectrum kernel counts. Default: 3."""
    scale: Scale = "auto"
    metric: Literal["relevance", "whitened"] | None = None
    """A distance learned from the training labels."""
    center: bool = False


class Params(Strict):
    """A value fixes a parameter; a list is searched by cross-validation."""

    alpha: OneOrMany[Positive] | None = None
    """The weight of the norm. Tuned when left out."""
    beta: OneOrMany[NonNegative] | None = None
    """The weight of the tail sums in SMSD-MKL and UFO-MKL. Tuned when left out."""
    zeta: OneOrMany[Annotated[int, Field(ge=0, le=256, strict=True)]] = 2
    """How many leading eigenvalues a tail sum leaves out."""
    p: OneOrMany[Annotated[float, Field(ge=1, le=2, strict=True)]] | None = None
    """The norm over kernels: 1 keeps few, 2 keeps all."""
    solver: Literal["dual", "mirror"] | None = None
    tol: Annotated[float, Field(ge=1e-9, lt=1)] = 0.01
    """The relative duality gap at which a fit stops."""
    max_epochs: Annotated[int, Field(ge=1, le=10**8)] | None = None
    """Default: 300 for mirror, 3000 for dual."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    class_weight: (
        Literal["balanced"] | dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] | None
    ) = None


class LearningOptions(Strict):
    algorithm: AlgorithmName = "auto"
    kernels: Literal["auto", "paper"] | Annotated[list[KernelSpec], Field(min_length=1)] = "auto"
    views: dict[Label, Selectors] | None = None
    """View name to columns. Views may overlap."""
    scale: Scale = "auto"
    params: Params = Params()
    evaluate: bool | None = None
    """Run folds for accuracy, probabilities and importance. Default: if anything is tuned."""
    scoring: Scoring = "accuracy"
    """The metric that tuning maximises."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    time_budget: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """Seconds after which the search tries nothing new. The final fit still runs."""


class ReadOptions(Strict):
    """Settles what a file leaves open. Everything left out is detected."""

    format: FileFormat | None = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n\x00]$')] | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    encoding: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,30}$")] | None = None
    sheet: str | None = None
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    missing: list[str] | None = None
    """The texts that mean a missing value, in place of NA, N/A, NaN, null and ?."""


class ColumnOptions(Strict):
    target: Selector | None = None
    """The label column, by name or position. If left out, the choice is reported."""
    drop: list[Selector] = []
    """Columns to leave out."""
    keep: list[Selector] = []
    """Columns to use even if they look like identifiers or are constant."""
    types: dict[str, ColumnKind] = {}
    """Column name or glob to type, in place of the detected one."""

    @property
    def known_names(self) -> list[str]:
        """What the header must hold. Digits may be a position, and so say nothing."""
        named = isinstance(self.target, str) and not self.target.lstrip("-").isdigit()
        return [str(self.target)] if named else []


def as_list(value: object) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


Options = TypeVar("Options", bound=BaseModel)


def parse(model: type[Options], fields: object) -> Options:
    """Validate, with an error that names each wrong field."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors())) from None


def explain(errors: list[Any]) -> str:
    """One sentence a field. Of a union's alternatives, the one that got furthest speaks."""

    def path(error: Mapping[str, Any]) -> str:
        steps = [step for step in error["loc"] if not _is_union_tag(step)]
        text = "".join(f"[{s}]" if isinstance(s, int) else f".{s:.60}" for s in steps)
        return text.lstrip(".")

    by_path: dict[str, Mapping[str, Any]] = {}
    for error in errors[:100]:
        known = by_path.get(path(error))
        if known is None or known["type"].endswith("_type"):
            by_path[path(error)] = error
    sentences = []
    for where, error in by_path.items():
        if any(other.startswith((f"{where}.", f"{where}[")) for other in by_path):
            continue
        if error["type"] == "extra_forbidden":
            sentences.append(f"Unknown field '{where}'.")
            continue
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        given = error.get("input")
        if isinstance(given, str | int | float):
            message += f", not {given!r:.60}"
        sentences.append(f"{where}: {message}." if where else f"{message}.")
    return " ".join(sentences[:5])


def _is_union_tag(step: object) -> bool:
    tags = ("str", "int", "float", "bool")
    return isinstance(step, str) and (step in tags or "[" in step or "constrained-" in step)
