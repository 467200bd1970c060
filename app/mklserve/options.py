"""What a user can ask for. The API, the command line and the estimators all check against these."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    ValidationError,
)

from mklserve.catalog import ALGORITHMS, COLUMN_KINDS, FILE_FORMATS
from mklserve.errors import InvalidInputError

if TYPE_CHECKING:
    AlgorithmName = str
    ColumnKind = str
    FileFormat = str
else:
    AlgorithmName = Literal["auto", *ALGORITHMS]
    ColumnKind = Literal[*COLUMN_KINDS]
    FileFormat = Literal[*FILE_FORMATS]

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
Scale = Literal["auto", "standard", "log", "minmax", "rank", "tfidf", "none"]
MOST_FOLDS = 20
FoldCount = Annotated[int, Field(ge=2, le=MOST_FOLDS)]
Measurement = Literal["counts", "intensities", "signal", "plain"]
OutOfRange = Literal["refuse", "missing", "answer"]
Scoring = Literal["accuracy", "balanced_accuracy", "f1_macro", "auc", "log_loss"]

DEFAULT_KMER = 3

Selector = StrictStr | StrictInt
Selectors = Annotated[list[Selector], Field(min_length=1)] | StrictStr
Label = Annotated[str, Field(min_length=1, max_length=200)]

Value = TypeVar("Value")
OneOrMany: TypeAlias = Value | Annotated[list[Value], Field(min_length=1)]
Positive = Annotated[float, Field(ge=1e-15, le=1e15, strict=True)]
NonNegative = Annotated[float, Field(ge=0, le=1e15, strict=True)]


def _keys_as_text(value: object) -> object:
    """In Python a label may be a number or a boolean, which JSON would make text."""
    return {str(k): v for k, v in value.items()} if isinstance(value, Mapping) else value


Costs = Annotated[dict[str, Annotated[float, Field(ge=0, le=1e12)]], BeforeValidator(_keys_as_text)]


class Lasting(BaseModel):
    model_config = ConfigDict(defer_build=True)  # Most processes use few of these classes.

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the fields that were added since."""
        fields = type(self).model_fields.items()
        defaults = {n: f.get_default(call_default_factory=True) for n, f in fields}
        values = {**defaults, **state["__dict__"]}
        super().__setstate__({**state, "__dict__": values})


class Strict(Lasting):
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
    terms: Literal["words", "letters"] | None = None
    """Makes it a kernel on text columns: their words and word pairs, or their runs of letters."""
    features: Literal["values", "slopes", "shapes", "quantiles"] | None = None
    """Takes its columns for a signal, in their order, and says what it reads of that."""
    scale: Scale = "auto"
    metric: Literal["relevance", "whitened", "correlation"] | None = None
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
    kernel_set: Label | None = None
    """Which of the default sets of kernels to use. Tuned when left out."""
    balanced: bool | None = None
    """Whether each class has the same share of the loss. Offsets then restore the real shares."""


class LearningOptions(Strict):
    algorithm: AlgorithmName = "auto"
    kernels: Literal["auto", "paper"] | Annotated[list[KernelSpec], Field(min_length=1)] = "auto"
    views: dict[Label, Selectors] | None = None
    """View name to columns. Views may overlap."""
    scale: Scale = "auto"
    params: Params = Params()
    evaluate: bool | None = None
    """Run folds for accuracy, probabilities and importance. Default: if anything is tuned."""
    nested: bool | None = None
    """Repeat the whole search inside each fold, for figures that tuning has not seen. Default: if
    the rows are few enough for that to matter. False gives quick, optimistic figures."""
    repeats: Annotated[int, Field(ge=1, le=100)] | None = None
    """How often the outer folds are drawn anew. Default: by the number of rows if `nested` or
    a question is set, and else once."""
    covariates: Selectors | None = None
    """Columns such as age or site. The model does not read them, and is judged against them."""
    panel: OneOrMany[Annotated[int, Field(ge=1, le=1000, strict=True)]] | None = None
    """The most columns that the model may read. Of a list, the fewest that do as well as any."""
    permutations: Annotated[int, Field(ge=0, le=10**6)] | None = None
    """How many times to shuffle the labels, for a p-value."""
    learning_curve: bool = False
    """Also fit on parts of the rows."""
    scoring: Scoring = "accuracy"
    """The metric that tuning optimises."""
    folds: FoldCount = 5
    time_budget: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """Seconds that all searches share; then they try nothing new. The final fit still runs."""

    @property
    def asked(self) -> list[str]:
        """The fields that are set and need outer folds."""
        names = ("nested", "covariates", "panel", "permutations", "learning_curve", "repeats")
        return [name for name in names if getattr(self, name)]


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
    transpose: bool | None = None
    """Whether the samples are the file's columns."""
    long: Literal[False] | None = None
    """False keeps the rows of a table that seems to have one for each sample and assay."""
    value: Label | None = None
    """Of such a table: the column that holds the measurement."""
    layer: Label | None = None
    """Of AnnData and MuData: raw, or a key of layers or of obsm, to read in place of X."""


class ColumnOptions(Strict):
    target: Selector | None = None
    """The label column, by name or position. If left out, the choice is reported."""
    id_column: Selector | None = None
    """Names each sample, and is never a feature. Default: the identifier that is detected."""
    group_column: Selector | None = None
    """Rows of one group, such as a patient's, are never on both sides of a split."""
    time_column: Selector | None = None
    """Dates or numbers. The model is tested on later rows than it trained on."""
    duration_column: Selector | None = None
    """When the target's event happened, or how long the row was followed. It is never a feature."""
    horizon: Positive | None = None
    """In the durations' unit. The classes are each kind of event by then, and "no event"."""
    censored: OneOrMany[StrictBool | StrictInt | float | StrictStr] | None = None
    """The target's values that mean no event was seen. Default: 0, false or "censored"."""
    split: Literal["auto", "random"] = "auto"
    """auto keeps rows together that are tied, as one patient's visits are. random says that new
    rows are like a random sample of these."""
    weight_column: Selector | None = None
    """A weight of 2 counts a row twice in the loss."""
    drop: list[Selector] = []
    """Columns to leave out."""
    keep: list[Selector] = []
    """Columns to use as ordinary ones, even if they look like identifiers or are doubtful."""
    as_given: bool = False
    """Guess nothing: every column is a feature as it is typed, the rows are independent, and no
    new row is refused for its range."""
    types: dict[str, ColumnKind] = {}
    """Column name or glob to type, in place of the detected one."""
    measurements: Measurement | dict[Label, Measurement] | None = None
    """What the numbers are, for all views or for each. Default: detected."""

    @property
    def looks_for_ties(self) -> bool:
        return self.split == "auto" and not self.as_given

    @property
    def known_names(self) -> list[str]:
        """What the header must hold. Digits may be a position, and so say nothing."""
        given = (
            self.target,
            self.id_column,
            self.group_column,
            self.weight_column,
            self.time_column,
            self.duration_column,
        )
        return [name for name in given if isinstance(name, str) and not name.lstrip("-").isdigit()]


class FitOptions(ColumnOptions, LearningOptions):
    """All that decides which model a table gives."""

    read: ReadOptions = Field(default_factory=ReadOptions)
    folds: FoldCount | list[Annotated[int, Field(ge=-1, le=10**6)]] = 5  # type: ignore[assignment]
    """How many to draw. Or each row's fold, with -1 for a row that is never tested."""
    holdout: Annotated[float, Field(gt=0, le=0.9)] | None = None
    """A fraction of the rows to keep out of all training, for a true test accuracy."""
    out_of_range: OutOfRange = "refuse"
    """As at prediction, for the rows of a second file to test on."""
    costs: Costs | None = None
    """As at prediction. The model keeps them, for every request that has none of its own."""

    @property
    def n_folds(self) -> int:
        return len({*self.folds} - {-1}) if isinstance(self.folds, list) else self.folds

    @property
    def looks_for_ties(self) -> bool:
        return super().looks_for_ties and not isinstance(self.folds, list)


class PredictOptions(Strict):
    """All that decides what a model answers for a table."""

    read: ReadOptions = Field(default_factory=ReadOptions)
    scores: bool = False
    probabilities: bool = False
    contributions: bool = False
    """Adds each view's part of the scores."""
    coverage: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Adds sets of labels that hold the true one for this share of rows."""
    explain: Annotated[int, Field(ge=1, le=100)] | None = None
    """Adds this many reasons for each row."""
    costs: Costs | None = None
    """Label to the cost of missing it, 1 by default. The label is that of least expected cost."""
    allow_absent_views: bool = False
    """Lets a table lack all the columns of a view."""
    id_column: Selector | None = None
    """The column whose cells come back as `ids`. Default: the one that training had."""
    find_ids: bool = False
    """Gives a file's column of ids back even if training had none of that name."""
    on_error: Literal["fail", "skip"] = "fail"
    """With skip, a row that cannot be read is listed in errors, and its prediction is null."""
    out_of_range: OutOfRange = "refuse"
    """For values far from those of training, on which an answer would rest: refuse the row, take
    them as missing, or answer anyway."""


def as_list(value: object) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


Options = TypeVar("Options", bound=BaseModel)


def parse(model: type[Options], fields: object) -> Options:
    """Validate, with an error that names each wrong field."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors())) from None


_IN_WORDS = {
    "name": "A name has up to 100 characters, no slash, no leading dot and no space at either end",
    "delimiter": "A delimiter is one character, other than a quote or a line break",
    "encoding": "An encoding has a name such as utf-8 or cp1252",
}


def explain(errors: list[Any]) -> str:
    """One sentence for each wrong field. For a union, it gives the error of the alternative that
    matched best."""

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
        if error["type"] == "string_pattern_mismatch":
            message = _IN_WORDS.get(where.rpartition(".")[2], message)
        given = error.get("input")
        if isinstance(given, str | int | float):
            message += f", not {given!r:.60}"
        sentences.append(f"{where}: {message}." if where else f"{message}.")
    return " ".join(sentences[:5])


def _is_union_tag(step: object) -> bool:
    tags = ("str", "int", "float", "bool")
    return isinstance(step, str) and (step in tags or "[" in step or "constrained-" in step)
