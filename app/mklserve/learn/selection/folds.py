"""Cross-validation in which all settings, and all searches, share each fold's matrices."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array, among
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.tails import spectra
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.parallel import map_threads
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.workspace import Candidate, Optimum, Workspace
from mklserve.learn.splits import Splits
from mklserve.options import as_list

# A fold only has to rank candidates, which needs far less precision than the final fit.
TOLERANCE = 0.1
_TAIL_ROWS, _INNER_TAIL_ROWS = 128, 64
_TRAINED_SHARE = 0.8  # A fold's fit stands for one on a quarter more rows.
_REMEMBERED_CELLS = 2_000_000


def make_workspace(
    samples: Samples,
    kernels: Sequence[Kernel],
    train: Array,
    held_out: Array,
    zeta: int,
    is_inner: bool = False,
) -> Workspace:
    families = fit_families(kernels, samples, train)
    bank = KernelBank(families, samples.features[held_out], among(samples.absent, held_out))
    problem = ExactProblem(bank, samples.labels[train], samples.n_classes, samples.bounds(train), 0)
    if is_inner:
        bank.forget_rows()
    tail_rows = max(_INNER_TAIL_ROWS if is_inner else _TAIL_ROWS, 8 * zeta)
    return Workspace(problem, spectra(bank, zeta, min(len(train), tail_rows)))


@dataclass(frozen=True)
class Setting:
    """A candidate, with its tuned parameters in units that suit any rows and kernels."""

    candidate: Candidate
    cost: float | None = None  # For alpha: the C of an SVM whose kernel has a variance of 1.
    penalty: float | None = None  # For beta, in the units of the kernels' tail sums.

    def resolved(self, workspace: Workspace, members: Sequence[int], n_rows: float) -> Candidate:
        """For a fit on `n_rows` rows like the workspace's, and on these of its kernels."""
        candidate, alpha, beta = self.candidate, self.candidate.alpha, self.candidate.beta
        if self.penalty is not None:
            tails = [workspace.spectra[m].mean_tail(candidate.zeta) for m in members]
            size = math.sqrt(sum(tails) / len(tails) or 1)
            unit = 1 / size if ALGORITHMS[candidate.algorithm].penalty == "tail" else size
            beta = self.penalty * unit
        if self.cost is not None:
            alpha = workspace.strength(candidate, members) / (self.cost * n_rows)
        return replace(candidate, alpha=alpha, beta=beta)

    def without_beta(self) -> "Setting":
        return Setting(replace(self.candidate, beta=0.0), self.cost)


@dataclass(frozen=True)
class Fold:
    """The matrices of some training rows, which score all the other rows."""

    train: Array
    held_out: Array
    workspace: Workspace
    is_shared: bool
    # Each fit's start is kept with it, so that the start's id() is never reused.
    _fits: dict[Hashable, tuple[Optimum | None, Optimum]] = field(default_factory=dict)

    def fit(
        self, setting: Setting, members: Sequence[int], start: Optimum | None, counted: Array | None
    ) -> Optimum:
        """A fit is cached for other searches, which reuse it only with the same setting and
        start."""
        key = setting, tuple(members), id(start), None if counted is None else counted.tobytes()
        if key in self._fits:
            return self._fits[key][1]
        candidate = setting.resolved(self.workspace, members, len(self.train) / _TRAINED_SHARE)
        counted = None if counted is None else counted[self.train]
        optimum = self.workspace.fit(candidate, members, start, TOLERANCE, counted)
        cells = len(self._fits) * (optimum.coefficients.size + optimum.held_out_scores.size)
        if self.is_shared and cells < _REMEMBERED_CELLS:
            self._fits[key] = start, optimum
        return optimum


class FoldStore:
    """Makes the matrices of each set of training rows once, however many searches need them."""

    def __init__(self, samples: Samples, plan: Plan, rows: Array) -> None:
        self.samples, self.plan, self._rows = samples, plan, rows
        self._folds: dict[bytes, Fold] = {}

    def folds(self, splits: Splits, is_inner: bool = False) -> list[Fold]:
        """An inner fold only ranks settings, and may do so for two outer folds."""
        zeta = max(as_list(self.plan.options.params.zeta))

        def fold_of(trains: Array) -> Fold:
            if (key := trains.tobytes()) not in self._folds:
                train, held_out = self._rows[trains], self._rows[~trains]
                workspace = make_workspace(
                    self.samples, self.plan.kernels, train, held_out, zeta, is_inner
                )
                self._folds[key] = Fold(train, held_out, workspace, is_inner)
            return self._folds[key]

        return map_threads(fold_of, map(splits.trains, splits.folds))

    def keep_only(self, needed: Iterable[Splits]) -> None:
        keys = {splits.trains(fold).tobytes() for splits in needed for fold in splits.folds}
        self._folds = {key: fold for key, fold in self._folds.items() if key in keys}


class CrossValidation:
    """Results come back in the order of `rows`, which are those that the splits test."""

    def __init__(self, store: FoldStore, splits: Splits, is_inner: bool = False) -> None:
        self.samples, self.plan, self.splits = store.samples, store.plan, splits
        self.folds = store.folds(splits, is_inner)
        self.rows, self.fold_of = splits.rows[splits.tested], splits.fold_of[splits.tested]
        self.trained = splits.rows[splits.may_train]
        # The final fit may have more rows; holding alpha * n fixed holds each row's cost fixed.
        self._growth = len(self.samples) / len(splits.rows)
        self._tested = [splits.tests(fold)[~splits.trains(fold)] for fold in splits.folds]

    def final_candidate(self, setting: Setting, members: Sequence[int]) -> Candidate:
        """For the fit that these folds stand for."""
        return setting.resolved(self.folds[0].workspace, members, len(self.trained) * self._growth)

    def run(
        self,
        setting: Setting,
        members: Sequence[int],
        starts: Sequence[Optimum] | None,
        counted: Array | None = None,
    ) -> list[Optimum]:
        """Fit a setting on its kernels in each fold, warm from another's optima. `counted` marks
        the samples to train on, if not all."""
        candidate = replace(setting.candidate, alpha=setting.candidate.alpha * self._growth)
        setting = replace(setting, candidate=candidate)
        return map_threads(
            lambda k: self.folds[k].fit(setting, members, starts[k] if starts else None, counted),
            range(len(self.folds)),
        )

    def tested_in(self, number: int) -> Array:
        """Marks the held-out rows that the fold of this number tests."""
        return np.asarray(self._tested[number])

    def scores(self, optima: Sequence[Optimum]) -> Array:
        """Each row's scores from the fold that tests it."""
        return self._gather([optimum.held_out_scores for optimum in optima])

    def part_scores(self, optima: Sequence[Optimum], parts: Iterable[Array]) -> Array:
        """Parts x rows x classes: the share of `scores` that each part's marked kernels give."""

        def of_part(marked: Array) -> Array:
            return self._gather(
                [
                    fold.workspace.bank.held_out_scores(o.weights * marked, o.coefficients)
                    for fold, o in zip(self.folds, optima, strict=True)
                ]
            )

        return np.array(map_threads(of_part, parts))

    def _gather(self, by_fold: Sequence[Array]) -> Array:
        scores = np.empty((len(self.rows), self.samples.n_classes))
        for fold, tested, part in zip(self.splits.folds, self._tested, by_fold, strict=True):
            scores[self.fold_of == fold] = part[tested]
        return scores
