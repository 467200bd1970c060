"""scikit-learn estimators. They only translate: each holds the Model that the server would fit."""

import copy
import io
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from mklserve.data.limits import Limits
from mklserve.data.study.labels import class_positions
from mklserve.errors import InvalidInputError
from mklserve.estimators.given import fold_of_each_row, split_kernels
from mklserve.estimators.solution import SolutionMixin
from mklserve.estimators.validation import new_rows, refuse_scorers, study_of, table_to_score
from mklserve.learn.arrays import Array
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.selection.plan import evaluates
from mklserve.learn.spread import Spread
from mklserve.model import model as models
from mklserve.model.events import concordance_of
from mklserve.model.formats.archive import FORMAT_VERSION, Stored
from mklserve.model.formats.stored import model_from_stored, model_to_stored
from mklserve.model.formats.upgrades import model_of_estimator_1
from mklserve.model.model import Model, fit
from mklserve.model.predicting.answers import Answer
from mklserve.notices import Notice, notice
from mklserve.options import FitOptions, Params, PredictOptions, parse
from mklserve.schemas import (
    ColumnRanking,
    KernelWeights,
    OutOfFoldTable,
    Prediction,
    Report,
    Versus,
)

_RANDOM = 'If new rows are like a random sample of these, set split="random".'
_REMEDIES = {
    **{f"tied_by_{kind}": _RANDOM for kind in ("column", "copies", "time")},
    "tied_by_order": f"If you know the subjects, pass them to fit as groups. {_RANDOM}",
    "view_file_may_be_kernel": 'If it is a kernel matrix, set kernels="precomputed".',
    "classes_weighted": "Or fit without class_weight, and give costs to answer().",
}


@dataclass(frozen=True)
class _OnJoblib(Spread):
    n_jobs: int | None

    def map(
        self,
        function: Callable[[Any], Any],
        parts: Sequence[Any],
        progress: Callable[[float], None],
    ) -> Iterable[Any]:
        return list(Parallel(self.n_jobs)(delayed(function)(part) for part in parts))


@dataclass(repr=False, eq=False)
class MKLClassifier(SolutionMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Multi-class multiple kernel learning, by any of the algorithms or by the best of them.

    X may be an array, a sparse matrix, or a data frame with text, categories, booleans, dates and
    gaps; or a dict of those, one for each view. With `kernels="precomputed"` it is one Gram matrix,
    a list or dict of them, or an array of shape (n, n, m), which cross-validation can split.

    Parameters
    ----------
    kernels : "auto", "paper", "precomputed", or a list of specs and of functions k(X, X_fit).
    algorithm : "conv-mkl", "smsd-mkl" or a baseline. "auto" takes the better of those two.
    alpha : The weight of the norm. As for beta and p, None is tuned and a list is searched.
    beta : The weight of the tail sums, in SMSD-MKL.
    zeta : How many leading eigenvalues a tail sum leaves out.
    p : The norm over kernels. 1 keeps few kernels, and 2 is their unweighted sum.
    solver : "dual" or "mirror".
    tol : The relative duality gap at which a fit stops.
    max_epochs : The most passes over the rows.
    class_weight : "balanced", or a weight for each label.
    balanced : Whether each class has the same share of the loss, with offsets to restore priors.
    kernel_set : Which of the default sets of kernels to use.
    views : Each view's name and columns.
    scale : How columns are scaled for a kernel that does not say.
    folds : Their number, a scikit-learn splitter, a list of splits, or each row's fold.
    scoring : The metric that tuning optimises.
    evaluate : Whether to run folds, for accuracy and probabilities. Default: if anything is tuned.
    nested : Whether to repeat the search inside each fold. Default: on few rows.
    repeats : How often the outer folds are drawn.
    holdout : A share of the rows to keep for a test.
    time_budget : Seconds after which the search tries nothing new.
    as_given : Whether to take every column as it is, and guess nothing.
    drop, keep : Columns to leave out, and to use whatever they look like.
    types : Each column's type, in place of the detected one.
    measurements : "counts", "intensities", "signal" or "plain", for all views or for each.
    read : How text is read: see docs/data.md.
    gene_sets : A GMT file's path, or a dict of names and members. Each set is a view.
    id_column, group_column, weight_column, time_column : The columns that have those roles.
    split : "random" says that the rows are independent.
    duration_column, horizon, censored : For an event in time, which y names: docs/outcomes.md.
    costs : The cost of missing each label.
    covariates : Columns that the model does not read, and is judged against.
    panel : The most columns that the model may read.
    permutations : How often to shuffle the labels, for a p-value.
    learning_curve : Whether to fit on parts of the rows too.
    out_of_range : "refuse", "missing" or "answer", for values far from those of training.
    memory_mb : The room for kernel matrices.
    n_jobs : How many draws of folds, or regions, joblib fits at once. It never changes the model.
    seed, random_state : Of the folds. The second wins, unless it is None.

    Attributes
    ----------
    classes_ : The labels, in the order of every per-class result.
    kernel_names_, weights_, mu_, norms_, tail_sums_ : One entry for each kernel.
    coefficients_ : What each kernel, as it was given, is multiplied by.
    support_, dual_coef_, intercept_ : The support rows of X, their coefficients for each class,
        and each class's offset. A model in regions has no such form, and says so.
    algorithm_, params_ : As finally used.
    objective_, gap_, converged_, n_iter_ : Of the final fit.
    doubtful_ : The columns that are read only where training knew their value.
    notices_, warnings_ : All that the service would say, and the messages that need attention.
    model_ : The fitted `mklserve.Model`.
    """

    kernels: Any = "auto"
    _: KW_ONLY
    algorithm: str = "auto"
    alpha: Any = None
    beta: Any = None
    zeta: Any = 2
    p: Any = None
    solver: str | None = None
    tol: float = 0.01
    max_epochs: int | None = None
    class_weight: Any = None
    balanced: bool | None = None
    kernel_set: str | None = None
    views: Any = None
    scale: str = "auto"
    folds: Any = 5
    scoring: str = "accuracy"
    evaluate: bool | None = None
    nested: bool | None = None
    repeats: int | None = None
    holdout: float | None = None
    time_budget: float | None = None
    as_given: bool = False
    drop: Any = None
    keep: Any = None
    types: Any = None
    measurements: Any = None
    read: Any = None
    gene_sets: Any = None
    id_column: str | int | None = None
    group_column: str | int | None = None
    weight_column: str | int | None = None
    time_column: str | int | None = None
    split: str = "auto"
    duration_column: str | int | None = None
    horizon: float | None = None
    censored: Any = None
    costs: Any = None
    covariates: Any = None
    panel: Any = None
    permutations: int | None = None
    learning_curve: bool = False
    out_of_range: str = "refuse"
    memory_mb: float = DEFAULT_BUDGET_MB
    n_jobs: int | None = None
    seed: int = 0
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.sparse = tags.input_tags.allow_nan = not self._precomputed
        if self.horizon is not None:  # As in scikit-survival: its y holds no classes.
            tags.estimator_type = None
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _options(self, folds: Any = 5, **params: Any) -> FitOptions:
        def given(names: Iterable[str]) -> dict[str, Any]:
            return {n: value for n in names if (value := getattr(self, n, None)) is not None}

        fields = given(FitOptions.model_fields) | {"params": given(Params.model_fields) | params}
        fields |= {"folds": folds, "kernels": split_kernels(fields.get("kernels", "auto"))[0]}
        if self._precomputed:
            fields["kernels"] = [{"type": "precomputed"}]
        return parse(FitOptions, _plain(fields))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one of `groups` are never on both sides of a split."""
        study = study_of(self, X, y, sample_weight, groups)
        labels = study.table.column(study.table.roles["target"]).indices.to_numpy()
        folds = fold_of_each_row(self.folds, labels, groups)
        options = self._options(folds, class_weight=self._class_weight(), seed=self._seed())
        self._hold(fit(study, options, int(self.memory_mb * 2**20), _OnJoblib(self.n_jobs)))
        _issue(self.notices_)
        return self

    def _hold(self, model: Model) -> None:
        self.model_ = model
        if model.state.schema.event:
            self.classes_ = np.array(model.classes, dtype=object)
        weights, summary = self.model_.state.weights, self.model_.state.summary
        assert summary.fit is not None
        self.algorithm_, self.params_ = weights.algorithm, dict(summary.params)
        self.objective_, self.gap_ = summary.fit.objective, summary.fit.gap
        self.converged_ = summary.fit.converged
        self.warnings_ = [each.message for each in summary.notices if not each.routine]
        self.kernel_names_ = [kernel.name for kernel in weights.kernels]
        self.weights_, self.mu_, self.norms_, self.tail_sums_ = np.array(
            [(kernel.weight, kernel.mu, kernel.norm, kernel.tail_sum) for kernel in weights.kernels]
        ).T

    def combined_kernel(self, X: Any) -> Array:
        """The learned kernel between the rows of X and the support rows."""
        expansion, rows = self._expansion(), self._respond(X).rows
        features = self.model_.state.schema.clipped(rows.features[:])
        return expansion.kernel_values(features, rows.absent)

    @property
    def notices_(self) -> list[Notice]:
        return list(self._fitted().state.summary.notices)

    @property
    def doubtful_(self) -> list[str]:
        return self._fitted().doubtful

    def _seed(self) -> Any:
        state = self.seed if self.random_state is None else self.random_state
        is_generator = isinstance(state, np.random.RandomState)
        return check_random_state(state).randint(2**31) if is_generator else state

    def _class_weight(self) -> Any:
        """A fold of an outer cross-validation may lack a class, so that is no error here."""
        if not isinstance(given := self.class_weight, Mapping):
            return given
        classes = self.classes_.tolist()
        positions = class_positions(_plain(list(given)), classes)
        if unknown := [label for label, at in zip(given, positions, strict=True) if at < 0]:
            _issue([notice("class_weight_ignored", labels=_plain(unknown))])
        return {
            str(classes[at]): w for at, w in zip(positions, given.values(), strict=True) if at >= 0
        }

    def _respond(self, X: Any, **fields: Any) -> Answer:
        if self._fitted().state.schema.event and self.duration_column is not None:
            refuse_scorers()
        options = parse(PredictOptions, {"out_of_range": self.out_of_range, **fields})
        answer = self.model_.respond(new_rows(self, X, options), options)
        _issue(answer.warnings)
        return answer

    def class_scores(self, X: Any) -> Array:
        """Rows x classes, even for two classes."""
        return np.asarray(self._respond(X).by_row["scores"])

    def decision_function(self, X: Any) -> Array:
        """Rows x classes; for two classes, the second's score minus the first's."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        choices = self._respond(X).choices
        return np.asarray(self.classes_[choices])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. For an event it is the C-index up to the horizon, as in the report."""
        if (event := self._fitted().state.schema.event) is None:
            return float(super().score(X, y, sample_weight))
        if sample_weight is not None:
            raise InvalidInputError("The C-index takes no sample_weight.")
        if self.model_.has_probabilities:
            risks = 1 - self.predict_proba(X)[:, -1]
        else:
            risks = (scores := self.class_scores(X))[:, :-1].max(axis=1) - scores[:, -1]
        return concordance_of(table_to_score(self, X, y), event, risks)

    def _calibrates(self) -> bool:
        if hasattr(self, "model_"):
            return self.model_.has_probabilities
        try:
            return evaluates(self._options(class_weight=None))
        except InvalidInputError:  # `fit` reports it.
            return False

    @available_if(_calibrates)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Calibrated on out-of-fold scores. Available when anything is tuned, or `evaluate` is
        true."""
        return np.asarray(self._respond(X, probabilities=True).by_row["probabilities"])

    def answer(self, X: Any, **options: Any) -> Prediction:
        """As POST /predict gives it, with that request's fields: `coverage=0.9`, `explain=3`, …"""
        return Prediction(**self._respond(X, **_plain(options)).as_json())

    def adapt(self, X: Any) -> Self:
        """A copy that reads the scale of this cohort, as POST /models/{id}/adapt makes."""
        other = copy.copy(self)
        other.model_ = self._fitted().adapt(new_rows(self, X, PredictOptions()))
        other.warnings_ = [each.message for each in other.notices_ if not each.routine]
        return other

    def kernel_weights(self) -> KernelWeights:
        """As GET /models/{id}/kernel-weights gives them."""
        return self._fitted().kernel_weights()

    def report(
        self,
        rho: float = 1.0,
        delta: float = 0.05,
        specificity: float = 0.95,
        sensitivity: float | None = None,
    ) -> Report:
        """As GET /models/{id}/report gives it."""
        return self._fitted().report(rho, delta, specificity, sensitivity)

    def versus(self, other: "MKLClassifier") -> Versus:
        """As GET /models/{id}/versus/{other} gives it."""
        return self._fitted().versus(other._fitted())

    def columns(self, view: str | None = None, limit: int | None = None) -> ColumnRanking:
        """As GET /models/{id}/columns gives them."""
        return self._fitted().columns(view, limit)

    def out_of_fold(self, repeat: int = 1) -> OutOfFoldTable:
        """As GET /models/{id}/out-of-fold gives it."""
        return self._fitted().out_of_fold(repeat)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Save a file that `mklserve.load` opens."""
        if split_kernels(self.kernels)[1]:
            raise InvalidInputError(
                "A kernel that is a function cannot be exported, since an export holds no code. "
                "Save the estimator with joblib.dump, or give the kernel's matrix."
            )
        Path(path).write_bytes(self._fitted().export())

    def __getstate__(self) -> Stored:
        """Pickles hold the same plain values as model files, so they outlast a refactoring too."""
        state = {**super().__getstate__(), "_format_version": FORMAT_VERSION}
        return (
            {**state, "model_": model_to_stored(self.model_.state)} if "model_" in state else state
        )

    def __setstate__(self, state: Stored) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version == 1 and "_expansion" in state:
            state["model_"] = model_of_estimator_1(state)
        if version <= 3:  # It was false wherever it had been left out.
            state["nested"] = state.get("nested") or None
        if "model_" in state:
            state["model_"] = Model(model_from_stored(state["model_"]))

        super().__setstate__(state)


@dataclass(repr=False, eq=False)
class ConvMKL(MKLClassifier):
    """Conv-MKL (Algorithm 1 of Li et al., 2018): each kernel is divided by its mean tail sum.

    See `MKLClassifier` for the parameters and attributes.
    """

    algorithm: ClassVar[str] = "conv-mkl"  # type: ignore[misc]
    beta: ClassVar[None] = None  # type: ignore[misc]


@dataclass(repr=False, eq=False)
class SMSDMKL(MKLClassifier):
    """SMSD-MKL (Algorithm 2 of Li et al., 2018): each kernel's norm costs `beta` times its mean
    tail sum, which can drop it altogether.

    See `MKLClassifier` for the parameters and attributes.
    """

    algorithm: ClassVar[str] = "smsd-mkl"  # type: ignore[misc]


def from_export(export: bytes) -> MKLClassifier:
    """Users' joblib files call this by its name, so it can never move."""
    model = models.from_export(io.BytesIO(export), Limits())
    estimator, schema = MKLClassifier(), model.state.schema
    estimator.horizon = schema.event.horizon if schema.event else None
    is_mixed = len({*map(type, model.classes)}) > 1
    estimator.classes_ = np.array(model.classes, dtype=object if is_mixed else None)
    estimator._is_from_export = True
    estimator._hold(model)
    return estimator


def _issue(notices: Iterable[Notice]) -> None:
    for each in notices:
        # In scikit-learn, neither a NaN in a row nor class_weight is cause for a warning.
        if not each.routine and each.code not in ("cells_empty", "classes_weighted"):
            kind = ConvergenceWarning if each.code == "not_converged" else UserWarning
            warnings.warn(each.worded(_REMEDIES), kind, stacklevel=3)


def _plain(value: Any) -> Any:
    """NumPy values, tuples and ranges, as a parameter grid makes them, become what JSON would
    give."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
