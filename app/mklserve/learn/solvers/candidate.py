"""One point of a search: everything that decides which optimum a fit goes to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.tails import Spectrum
from mklserve.learn.solvers.objective import Objective


@dataclass(frozen=True)
class Candidate:
    kernel_set: str
    algorithm: str
    alpha: float
    beta: float
    zeta: int
    p: float
    balanced: bool = False  # Whether every class has the same share of the loss.

    def bounds(self, usual: Array, labels: Array) -> Array:
        if not self.balanced:
            return usual
        totals = np.bincount(labels, usual)
        return np.asarray(usual / totals[labels] / np.count_nonzero(totals))

    def objective(
        self, spectra: Sequence[Spectrum], members: Sequence[int] | None = None
    ) -> Objective:
        """Kernels other than `members` take no part."""
        tails = np.zeros(len(spectra))
        for position in range(len(spectra)) if members is None else members:
            tails[position] = spectra[position].mean_tail(self.zeta)
        return Objective.of(self.algorithm, tails, self.alpha, self.beta, self.p)
