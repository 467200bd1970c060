"""scikit-learn estimators: thin wrappers over `train`."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.calibration import probabilities
from mklserve.learn.evidence import report
from mklserve.learn.expansion import Expansion
from mklserve.learn.layout import Layout
from mklserve.learn.memory import DEFAULT_BUDGET_MB
from mklserve.learn.plan import Plan, make_plan
from mklserve.learn.precomputed import check_gram
from mklserve.learn.samples import Samples
from mklserve.learn.train import class_weights, train
from mklserve.names import listing
from mklserve.options import LearningOptions, parse
from mklserve.schemas import KernelWeights, Report

_TABLE_CHECKS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": np.float64,
    "ensure_all_finite": "allow-nan",
}
_PARAMS = ("alpha", "beta", "zeta", "p", "solver", "tol", "max_epochs", "seed")
_OPTIONS = ("algorithm", "views", "scale", "evaluate", "scoring", "folds", "time_budget")


class MKLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Multi-class multiple kernel learning, by any of the algorithms or by the best of them.

    The parameters are the fields of POST /train, described in docs/api.md. `alpha` and `beta` are
    tuned by cross-validation when they are None, and a list of values is searched. With
    `kernels="precomputed"`, X is one Gram matrix, or a stack, list or dict of them.
    `memory_mb` is the room for kernel matrices; beyond it the fit is low-rank.

    Attributes
    ----------
    classes_ : the labels, in the order of every per-class result.
    kernel_names_, weights_, mu_, norms_, tail_sums_ : one entry for each kernel.
    algorithm_, params_ : as finally used.
    objective_, gap_, converged_ : the evidence of the final fit.
    """

    def __init__(
        self,
        kernels: Any = "auto",
        *,
        algorithm: str = "auto",
        views: Any = None,
        scale: str = "auto",
        alpha: Any = None,
        beta: Any = None,
        zeta: Any = 2,
        p: Any = None,
        solver: str | None = None,
        tol: float = 0.01,
        max_epochs: int | None = None,
        class_weight: Any = None,
        evaluate: bool | None = None,
        scoring: str = "accuracy",
        folds: int = 5,
        time_budget: float | None = None,
        memory_mb: float = DEFAULT_BUDGET_MB,
        seed: int = 0,
    ) -> None:
        self._keep(locals())

    def _keep(self, arguments: Mapping[str, Any]) -> None:
        """scikit-learn wants each argument stored as given, under its own name."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.sparse = tags.input_tags.allow_nan = not self._precomputed
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _options(self) -> LearningOptions:
        fields = {name: getattr(self, name) for name in _OPTIONS}
        fields["kernels"] = [{"type": "precomputed"}] if self._precomputed else self.kernels
        fields["params"] = {name: getattr(self, name, None) for name in _PARAMS}
        weights = self.class_weight
        fields["params"]["class_weight"] = (
            {str(k): v for k, v in weights.items()} if isinstance(weights, Mapping) else weights
        )
        return parse(LearningOptions, _plain(fields))

    def fit(self, X: Any, y: Any) -> Self:
        options = self._options()
        if self._precomputed:
            X, y, layout = self._gram_training_data(X, y)
        else:
            X, y = validate_data(self, X, y, **_TABLE_CHECKS)
            names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
            X, layout = _canonical(X), Layout.of_numbers(list(names), sparse.issparse(X))
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InvalidInputError("y has only one class; training needs at least two.")
        samples = Samples(
            X, labels, len(self.classes_), layout.indicators, self._class_weights(labels)
        )
        trained = train(samples, make_plan(options, layout), int(self.memory_mb * 2**20))

        self._expansion, self._sharpness = trained.expansion, trained.sharpness
        self._weights, self._evidence = trained.weights, trained.evidence
        self.algorithm_, self.params_ = trained.algorithm, trained.params
        self.objective_, self.gap_, self.converged_ = (
            trained.fit[n] for n in ("objective", "gap", "converged")
        )
        kernels = trained.weights["kernels"]
        self.kernel_names_ = [kernel["name"] for kernel in kernels]
        self.weights_, self.mu_, self.norms_, self.tail_sums_ = (
            np.array([kernel[name] for kernel in kernels])
            for name in ("weight", "mu", "norm", "tail_sum")
        )
        for message in trained.warnings:
            warnings.warn(
                message,
                ConvergenceWarning if "not converge" in message else UserWarning,
                stacklevel=2,
            )
        return self

    def _gram_training_data(self, X: Any, y: Any) -> tuple[Array, Array, Layout]:
        grams, y = _named_grams(X), column_or_1d(y, warn=True)
        for name, gram in grams.items():
            check_gram(name, gram)
            if len(gram) != len(y):
                raise InvalidInputError(
                    f"Kernel {name!r} has {len(gram)} rows but y has {len(y)} labels."
                )
        self._gram_names, self.n_features_in_ = list(grams), len(y)
        return np.hstack(list(grams.values())), y, Layout.of_grams(grams, len(y), np.arange(len(y)))

    def _class_weights(self, labels: Array) -> Array:
        given, classes = self.class_weight, self.classes_.tolist()
        if isinstance(given, Mapping):
            if unknown := [label for label in given if label not in classes]:
                raise InvalidInputError(f"class_weight: there is no class {listing(unknown)}.")
            given = {classes.index(label): weight for label, weight in given.items()}
        return class_weights(given, labels, len(classes))

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if not self._precomputed:
            return _canonical(validate_data(self, X, reset=False, **_TABLE_CHECKS))
        grams = _named_grams(X)
        if not isinstance(X, Mapping) and len(grams) == len(self._gram_names):
            grams = dict(zip(self._gram_names, grams.values(), strict=True))
        for name in self._gram_names:
            if name not in grams or grams[name].shape[1] != self.n_features_in_:
                raise InvalidInputError(
                    f"Each of the kernels {listing(self._gram_names)} must have the shape "
                    f"rows x {self.n_features_in_}, with one column for each training row."
                )
        return np.hstack([grams[name] for name in self._gram_names])

    def class_scores(self, X: Any) -> Array:
        """Rows x classes, even for two classes."""
        features = self._features(X)
        return self._expansion.scores(features)

    def decision_function(self, X: Any) -> Array:
        """Rows x classes; for two classes, the second's score minus the first's."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self.class_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _calibrates(self) -> bool:
        if hasattr(self, "_sharpness"):
            return self._sharpness is not None
        try:
            return Plan(self._options(), [], {}, []).evaluates
        except InvalidInputError:  # `fit` reports it.
            return False

    @available_if(_calibrates)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Calibrated on out-of-fold scores. Available when anything is tuned, or `evaluate` is
        true."""
        scores = self.class_scores(X)
        assert self._sharpness is not None
        return probabilities(scores, self._sharpness)

    def kernel_weights(self) -> KernelWeights:
        """As GET /models/{id}/kernel-weights gives them."""
        check_is_fitted(self)
        return KernelWeights(model_id="", **self._weights)

    def report(self, rho: float = 1.0, delta: float = 0.05) -> Report:
        """As GET /models/{id}/report gives it."""
        check_is_fitted(self)
        found = report(self._evidence, self.classes_.tolist(), rho, delta)
        return Report(model_id="", views=self._weights["views"], **found)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold the same plain values as model files, so they outlast a refactoring too."""
        state = dict(super().__getstate__())
        return (
            {**state, "_expansion": self._expansion.to_state()} if "_expansion" in state else state
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_expansion" in state:
            self._expansion = Expansion.from_state(state["_expansion"])


class ConvMKL(MKLClassifier):
    """Conv-MKL (Algorithm 1 of Li et al., 2018): each kernel is divided by its mean tail sum.

    See `MKLClassifier` for the parameters and attributes.
    """

    algorithm: ClassVar[str] = "conv-mkl"

    def __init__(
        self,
        kernels: Any = "auto",
        *,
        views: Any = None,
        scale: str = "auto",
        alpha: Any = None,
        zeta: Any = 2,
        p: Any = None,
        solver: str | None = None,
        tol: float = 0.01,
        max_epochs: int | None = None,
        class_weight: Any = None,
        evaluate: bool | None = None,
        scoring: str = "accuracy",
        folds: int = 5,
        time_budget: float | None = None,
        memory_mb: float = DEFAULT_BUDGET_MB,
        seed: int = 0,
    ) -> None:
        self._keep(locals())


class SMSDMKL(MKLClassifier):
    """SMSD-MKL (Algorithm 2 of Li et al., 2018): each kernel's norm costs `beta` times its mean
    tail sum, which can drop it altogether.

    See `MKLClassifier` for the parameters and attributes.
    """

    algorithm: ClassVar[str] = "smsd-mkl"

    def __init__(
        self,
        kernels: Any = "auto",
        *,
        views: Any = None,
        scale: str = "auto",
        alpha: Any = None,
        beta: Any = None,
        zeta: Any = 2,
        p: Any = None,
        solver: str | None = None,
        tol: float = 0.01,
        max_epochs: int | None = None,
        class_weight: Any = None,
        evaluate: bool | None = None,
        scoring: str = "accuracy",
        folds: int = 5,
        time_budget: float | None = None,
        memory_mb: float = DEFAULT_BUDGET_MB,
        seed: int = 0,
    ) -> None:
        self._keep(locals())


def _plain(value: Any) -> Any:
    """NumPy values, tuples and ranges, as a parameter grid makes them, become what JSON would
    give."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def _canonical(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        return X
    matrix = sparse.csr_array(X, copy=True)
    matrix.sum_duplicates()
    return matrix


def _named_grams(X: Any) -> dict[str, Array]:
    if not isinstance(X, Mapping):
        X = {f"K{m}": gram for m, gram in enumerate(X if np.ndim(X) == 3 else [X])}
    return {str(name): check_array(gram, dtype=np.float64) for name, gram in X.items()}
