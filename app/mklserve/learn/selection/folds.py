"""Cross-validation in which all candidates share each fold's matrices and tail sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array, among
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.tails import spectra
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.parallel import map_threads
from mklserve.learn.samples import Samples
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.workspace import Candidate, Optimum, Workspace
from mklserve.learn.splits import assign_folds

# A fold only has to rank candidates, which needs far less precision than the final fit.
TOLERANCE = 0.1
_TAIL_ROWS = 128


@dataclass(frozen=True)
class Fold:
    train: Array
    held_out: Array
    workspace: Workspace


def make_workspace(
    samples: Samples, kernels: Sequence[Kernel], train: Array, held_out: Array, zeta: int
) -> Workspace:
    families = fit_families(kernels, samples, train)
    bank = KernelBank(families, samples.features[held_out], among(samples.absent, held_out))
    problem = ExactProblem(bank, samples.labels[train], samples.n_classes, samples.bounds(train), 0)
    return Workspace(problem, spectra(bank, zeta, min(len(train), max(_TAIL_ROWS, 8 * zeta))))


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
        self._alpha_factor = len(samples) / len(rows)
        self.fold_of = assign_folds(self.labels, samples.groups_of(rows), n_folds, rng)

        def make(number: int) -> Fold:
            train, held_out = rows[self.fold_of != number], rows[self.fold_of == number]
            return Fold(train, held_out, make_workspace(samples, kernels, train, held_out, zeta))

        self.folds = map_threads(make, range(self.fold_of.max() + 1))

    def at_this_size(self, candidate: Candidate) -> Candidate:
        """The final fit may have more rows; holding alpha * n fixed holds each row's cost fixed."""
        return replace(candidate, alpha=candidate.alpha * self._alpha_factor)

    def strength(self, candidate: Candidate, members: Sequence[int]) -> float:
        return self.folds[0].workspace.strength(candidate, members)

    def mean_tail(self, candidate: Candidate, members: Sequence[int]) -> float:
        found = self.folds[0].workspace.spectra
        return float(np.mean([found[m].mean_tail(candidate.zeta) for m in members])) or 1

    def run(
        self,
        candidate: Candidate,
        members: Sequence[int],
        starts: Sequence[Optimum] | None,
        counted: Array | None = None,
    ) -> list[Optimum]:
        """Fit a candidate on its kernels in each fold, warm from another's optima. `counted` marks
        the samples to train on, if not all."""
        candidate = self.at_this_size(candidate)
        return map_threads(
            lambda k: self.folds[k].workspace.fit(
                candidate,
                members,
                starts[k] if starts else None,
                TOLERANCE,
                None if counted is None else counted[self.folds[k].train],
            ),
            range(len(self.folds)),
        )

    def scores(self, optima: Sequence[Optimum]) -> Array:
        """Each row's scores from the fold that did not train on it."""
        return self._gather([optimum.held_out_scores for optimum in optima])

    def view_scores(self, optima: Sequence[Optimum], views: Sequence[str]) -> Array:
        """Views x rows x classes: each view's part of `scores`."""
        groups = np.array([kernel.group for kernel in self.kernels])

        def of_view(view: str) -> Array:
            return self._gather(
                [
                    fold.workspace.bank.held_out_scores(
                        o.weights * (groups == view), o.coefficients
                    )
                    for fold, o in zip(self.folds, optima, strict=True)
                ]
            )

        return np.array(map_threads(of_view, views))

    def _gather(self, by_fold: Sequence[Array]) -> Array:
        scores = np.empty((len(self.rows), by_fold[0].shape[1]))
        for number, part in enumerate(by_fold):
            scores[self.fold_of == number] = part
        return scores
