"""The whole of training: search, evaluate, and fit the model on all rows."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.calibration import fit_sharpness
from mklserve.learn.evidence import evaluation, fit_evidence, kernel_weights
from mklserve.learn.expansion import Expansion
from mklserve.learn.fit import fit
from mklserve.learn.importance import view_importance
from mklserve.learn.memory import DEFAULT_BUDGET_MB, plan_footprint
from mklserve.learn.objective import ALGORITHMS
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.plan import Plan
from mklserve.learn.samples import Samples
from mklserve.learn.search import Search, fixed_setting
from mklserve.learn.setting import Setting

Progress = Callable[[float, str], None]

_REPORTED_EIGENVALUES = 5
_SEARCH_SHARE = 0.75


@dataclass(frozen=True)
class Trained:
    expansion: Expansion
    sharpness: float | None  # Of the probabilities; None unless folds were run.
    algorithm: str
    params: dict[str, Any]
    fit: dict[str, Any]
    weights: dict[str, Any]
    evidence: dict[str, Any]
    warnings: list[str]


def class_weights(given: str | Mapping[int, float] | None, labels: Array, n_classes: int) -> Array:
    if given == "balanced":
        counts = np.maximum(np.bincount(labels, minlength=n_classes), 1)
        return np.asarray(len(labels) / (n_classes * counts))
    weights = given if isinstance(given, Mapping) else {}
    return np.array([weights.get(position, 1.0) for position in range(n_classes)])


def train(
    samples: Samples,
    plan: Plan,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    progress: Progress = lambda fraction, stage: None,
) -> Trained:
    """`budget` is the memory for kernel matrices, in bytes."""
    start, params = time.perf_counter(), plan.options.params
    with single_threaded_blas():
        searched = plan.tunes or plan.evaluates
        folds = _Folds(samples, plan, budget, progress) if searched else None
        setting = folds.setting if folds else fixed_setting(plan, samples, budget)
        kernels = plan.kernels_of(setting.kernel_set)
        landmarks = plan_footprint(len(samples), samples.n_classes, kernels, budget).landmarks
        done = _SEARCH_SHARE * searched
        result = fit(
            samples,
            kernels,
            setting,
            params,
            ["dual"] if landmarks else _solvers(plan, setting),
            landmarks,
            _REPORTED_EIGENVALUES if plan.evaluates else 0,
            lambda fraction: progress(done + (0.99 - done) * fraction, "fitting"),
        )

    warnings = list(result.warnings)
    if landmarks:
        warnings.append(
            f"The kernel matrices of {len(samples):,} rows do not fit in {budget / 2**20:,.0f} "
            f"MB, so this is a low-rank (Nyström) model on {landmarks} landmark rows, fitted by "
            "the dual solver."
        )
    certificate = result.solution.certificate
    used = {
        **params.model_dump(),
        **{name: value for name, value in asdict(setting).items() if name != "algorithm"},
        "solver": result.solvers[-1],
    }
    summary = {
        "objective": certificate.primal,
        "gap": certificate.gap,
        "converged": certificate.gap <= params.tol,
        "solvers": result.solvers,
        "epochs": sum({point["solver"]: point["epochs"] for point in result.trace}.values()),
        "support_rows": len(result.expansion.coefficients),
        "landmarks": landmarks,
        "seconds": time.perf_counter() - start,
    }
    evidence = {
        **fit_evidence(result, setting),
        "cross_validation": folds and folds.evaluation,
        "tuning": folds and folds.tuning,
    }
    weights = kernel_weights(result, setting, plan.views, folds.importance if folds else {})
    sharpness = folds.sharpness if folds else None
    return Trained(
        result.expansion, sharpness, setting.algorithm, used, summary, weights, evidence, warnings
    )


class _Folds:
    """What cross-validation found. The folds' matrices are freed before the final fit needs
    room."""

    def __init__(self, samples: Samples, plan: Plan, budget: int, progress: Progress) -> None:
        search = Search(
            samples, plan, budget, lambda fraction: progress(_SEARCH_SHARE * fraction, "searching")
        )
        best = search.run()
        self.setting = best.setting
        self.tuning = search.record(best) if plan.tunes else None
        self.sharpness: float | None = None
        self.evaluation: dict[str, Any] | None = None
        self.importance: dict[str, tuple[float, float]] = {}
        if plan.evaluates:
            scores, labels = search.folds.scores(best.models), search.folds.labels
            self.sharpness = fit_sharpness(scores, labels)
            self.evaluation = evaluation(scores, labels, self.sharpness, seen_by_tuning=plan.tunes)
            rng = np.random.default_rng(plan.options.params.seed)
            self.importance = view_importance(search.folds.view_scores(best.models), labels, rng)


def _solvers(plan: Plan, setting: Setting) -> list[str]:
    if named := plan.options.params.solver:
        return [named]
    mirrors = plan.options.algorithm != "auto" and ALGORITHMS[setting.algorithm].solver == "mirror"
    return ["mirror", "dual"] if mirrors and setting.p > 1 else ["dual"]
