"""The solution of a fitted estimator, under the names that scikit-learn's SVC uses."""

import math

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mklserve.learn.arrays import Array
from mklserve.learn.gram.expansion import Expansion
from mklserve.model.model import Model


class SolutionMixin:
    model_: Model

    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _expansion(self) -> Expansion:
        scorer = self._fitted().state.classifier.expansion
        if not isinstance(scorer, Expansion):
            raise AttributeError(
                "This model was fitted in regions, and each has coefficients of its own. Raise "
                "memory_mb, or fix alpha, for a model with one set."
            )
        return scorer

    @property
    def coefficients_(self) -> Array:
        return self._expansion().weights.copy()

    @property
    def dual_coef_(self) -> Array:
        return self._expansion().coefficients.T.copy()

    @property
    def intercept_(self) -> Array:
        n_classes = self._expansion().coefficients.shape[1]
        calibration = self.model_.state.classifier.calibration
        return calibration.offsets.copy() if calibration else np.zeros(n_classes)

    @property
    def support_(self) -> Array:
        samples, origin = self._expansion().families[0].rows, self.model_.state.provenance
        if samples is None or origin is None or origin.rows is None:
            raise AttributeError("Models of releases before 5 did not record their support rows.")
        return np.asarray(origin.rows[samples])

    @property
    def n_iter_(self) -> int:
        """Passes over the rows."""
        summary = self._fitted().state.summary.fit
        return math.ceil(summary.epochs) if summary else 0
