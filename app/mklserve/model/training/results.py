"""What a fit and its search have to say for themselves, as replies."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from mklserve.learn.selection.search import SearchRecord
from mklserve.learn.solvers.solve import Fit
from mklserve.model.state import Theory
from mklserve.schemas import FitSummary, KernelSpectrum, KernelWeight, TracePoint, Trial, Tuning


def kernel_weights(
    fit: Fit, zeta: int, importance: Sequence[tuple[float, float]]
) -> list[KernelWeight]:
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
            importance=importance[m][0] if importance else None,
            importance_error=importance[m][1] if importance else None,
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
        [TracePoint(**check._asdict()) for check in fit.checks],
        spectra,
        np.sort(fit.margins).astype(np.float32),
        fit.largest_diagonal,
        float(fit.solution.mu @ fit.solution.theta_norms**2),
        min(fit.objective.q, 1e9),
    )


def fit_summary(fit: Fit, tol: float, seconds: float) -> FitSummary:
    certificate, regions = fit.solution.certificate, fit.expansion.regions
    return FitSummary(
        objective=certificate.primal,
        gap=certificate.gap,
        converged=certificate.gap <= tol,
        solvers=fit.solvers,
        epochs=sum({point.solver: point.epochs for point in fit.checks}.values()),
        support_rows=sum(len(region.coefficients) for region in regions),
        method=fit.method,
        landmarks=fit.landmarks,
        regions=len(regions) if fit.method == "regions" else None,
        seconds=seconds,
    )


def tuning(search: SearchRecord, scoring: str) -> Tuning:
    return Tuning(
        scoring=scoring,
        chosen_by=search.chosen_by,
        folds=search.folds,
        rows=search.rows,
        stopped_by_time_budget=search.ran_out_of_time,
        trials=[
            Trial(**asdict(t.candidate), score=t.score, merit=t.merit, chosen=n == search.chosen)
            for n, t in enumerate(search.trials)
        ],
    )
