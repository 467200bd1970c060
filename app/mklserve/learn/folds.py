"""Cross-validation in which all settings share each fold's matrices, tail sums and warm starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.ascent import ExactProblem
from mklserve.learn.bank import KernelBank
from mklserve.learn.basis import fit_families
from mklserve.learn.dual import solve_dual
from mklserve.learn.kernels import Kernel
from mklserve.learn.parallel import map_threads
from mklserve.learn.samples import Samples, stratified_folds
from mklserve.learn.setting import Setting
from mklserve.learn.tails import spectra

# A fold only has to rank settings, which needs far less precision than the final fit.
_TAIL_ROWS = 128
_TOLERANCE = 0.1
_MOST_EPOCHS = 100


@dataclass(frozen=True)
class FoldModel:
    setting: Setting
    mu: Array
    weights: Array
    coefficients: Array
    held_out_scores: Array


class _Fold:
    def __init__(
        self, samples: Samples, kernels: Sequence[Kernel], train: Array, held_out: Array, zeta: int
    ) -> None:
        self.bank = KernelBank(fit_families(kernels, samples, train), samples.features[held_out])
        size = min(len(train), max(_TAIL_ROWS, 8 * zeta))
        self.spectra = spectra(self.bank, zeta, size)
        grams = (self.bank.gram(only, min(size, _TAIL_ROWS)) for only in np.eye(len(kernels)))
        self._variances = np.array(
            [max(np.mean(g.diagonal()) - g.mean(), 1e-9 * abs(g.mean())) for g in grams]
        )
        bounds = samples.bounds(train)
        self.problem = ExactProblem(self.bank, samples.labels[train], samples.n_classes, bounds, 0)

    def fit(self, setting: Setting, members: Sequence[int], start: FoldModel | None) -> FoldModel:
        objective, problem = setting.objective(self.spectra, members), self.problem
        mu, problem.coefficients = objective.uniform_mu(), np.zeros_like(problem.coefficients)
        if not mu.any():
            return FoldModel(setting, mu, mu, problem.coefficients, 0 * self._held_out_scores())
        if start and start.mu.any():
            if (start.setting.p, start.setting.algorithm) == (setting.p, setting.algorithm):
                mu = start.mu * start.setting.alpha / setting.alpha
            # Scaling A down as the kernel grows keeps it feasible, and keeps its scores.
            growth = self.variance(mu * objective.scales) / self.variance(start.weights)
            problem.coefficients = start.coefficients / max(1, growth)
        mu = solve_dual(problem, objective, mu, _TOLERANCE, _MOST_EPOCHS, first_target=0).mu
        weights = mu * objective.scales
        return FoldModel(setting, mu, weights, problem.coefficients, self._held_out_scores())

    def variance(self, weights: Array) -> float:
        """Of the rows, in the feature space of a weighted sum of kernels."""
        return float(weights @ self._variances) or 1

    def _held_out_scores(self) -> Array:
        return self.problem.scores[self.bank.n_rows :].copy()


class CrossValidation:
    """Folds over `rows`, which are in random order. Results come back in that order."""

    def __init__(
        self,
        samples: Samples,
        rows: Array,
        kernels: Sequence[Kernel],
        n_folds: int,
        zeta: int,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.labels, self.kernels = rows, samples.labels[rows], kernels
        self.n_folds = min(n_folds, len(rows))
        # The final fit may have more rows; holding alpha * n fixed holds each row's cost fixed.
        self._alpha_factor = len(samples) / len(rows)
        self._fold_of = stratified_folds(self.labels, self.n_folds, rng)
        self._folds = map_threads(
            lambda k: _Fold(
                samples, kernels, rows[self._fold_of != k], rows[self._fold_of == k], zeta
            ),
            range(self.n_folds),
        )

    def strength(self, setting: Setting, members: Sequence[int]) -> float:
        """The mean variance of the evenly weighted kernel, times alpha: alpha's natural unit."""
        fold = self._folds[0]
        objective = replace(setting, alpha=1).objective(fold.spectra, members)
        return fold.variance(objective.uniform_mu() * objective.scales)

    def mean_tail(self, setting: Setting, members: Sequence[int]) -> float:
        found = self._folds[0].spectra
        return (
            float(np.mean([found[position].mean_tail(setting.zeta) for position in members])) or 1
        )

    def run(
        self, setting: Setting, members: Sequence[int], starts: Sequence[FoldModel] | None
    ) -> list[FoldModel]:
        """Fit a setting on its kernels in each fold, warm from another setting's models."""
        setting = replace(setting, alpha=setting.alpha * self._alpha_factor)
        return map_threads(
            lambda k: self._folds[k].fit(setting, members, starts[k] if starts else None),
            range(self.n_folds),
        )

    def scores(self, models: Sequence[FoldModel]) -> Array:
        """Each row's scores from the fold that did not train on it."""
        return self._gather([model.held_out_scores for model in models])

    def view_scores(self, models: Sequence[FoldModel]) -> Mapping[str, Array]:
        groups = np.array([kernel.group for kernel in self.kernels])

        def of_view(view: str) -> Array:
            return self._gather(
                [
                    fold.bank.scores(model.weights * (groups == view), model.coefficients)[
                        fold.bank.n_rows :
                    ]
                    for fold, model in zip(self._folds, models, strict=True)
                ]
            )

        views = list(dict.fromkeys(kernel.group for kernel in self.kernels))
        return dict(zip(views, map_threads(of_view, views), strict=True))

    def _gather(self, by_fold: Sequence[Array]) -> Array:
        scores = np.empty((len(self.rows), by_fold[0].shape[1]))
        for k, part in enumerate(by_fold):
            scores[self._fold_of == k] = part
        return scores
