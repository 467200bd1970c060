"""What the final fit has to say for itself: its kernel weights, its spectra and its margins."""

from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.solvers.solve import Fit
from mklserve.schemas import KernelSpectrum, KernelWeight, TracePoint


@dataclass(frozen=True)
class Theory:
    convergence: list[TracePoint]
    spectra: list[KernelSpectrum]
    margins: Array  # Of the training rows, sorted.
    radius_squared: float
    norm_squared: float
    q: float


def kernel_weights(fit: Fit, zeta: int) -> list[KernelWeight]:
    mu = fit.solution.mu
    norms = mu * fit.solution.theta_norms
    return [
        KernelWeight(
            name=kernel.name,
            view=kernel.group,
            spec=kernel.spec(),
            mu=mu[m],
            norm=norms[m],
            weight=norms[m] / (norms.sum() or 1),
            tail_sum=fit.spectra[m].mean_tail(zeta) * len(fit.margins),
        )
        for m, kernel in enumerate(fit.expansion.kernels)
    ]


def theory(fit: Fit, zeta: int) -> Theory:
    n_rows = len(fit.margins)
    spectra = [
        KernelSpectrum(
            name=kernel.name,
            # A low-rank fit knows the spectrum on its landmarks, and it grows with the rows.
            eigenvalues=(spectrum.leading * n_rows / spectrum.n_rows).tolist(),
            trace=spectrum.trace * n_rows / spectrum.n_rows,
            zeta=spectrum.usable_zeta(zeta),
            tail_sum=spectrum.mean_tail(zeta) * n_rows,
        )
        for kernel, spectrum in zip(fit.expansion.kernels, fit.spectra, strict=True)
    ]
    return Theory(
        fit.trace,
        spectra,
        np.sort(fit.margins).astype(np.float32),
        fit.largest_diagonal,
        float(fit.solution.mu @ fit.solution.theta_norms**2),
        min(fit.objective.q, 1e9),
    )
