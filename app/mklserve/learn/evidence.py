"""What a fit has to say for itself, as plain values that are stored with the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mklserve.learn import bounds, scoring
from mklserve.learn.arrays import Array
from mklserve.learn.calibration import log_loss, probabilities
from mklserve.learn.fit import Fit
from mklserve.learn.objective import margins
from mklserve.learn.setting import Setting

_BOUND_NOTE = (
    "The bound holds for a kernel, a norm and a rho fixed in advance. Here the kernel weights and "
    "the norm were learned, and r² is the largest on the training rows or landmarks, so it is a "
    "guide."
)
_RATES_NOTE = (
    "Rates, not guarantees: their constants are unknown and are set to 1, and the theory takes its "
    "norm over classes where the algorithms take it over kernels."
)


def kernel_weights(
    fit: Fit, setting: Setting, views: Sequence[str], importance: Mapping[str, tuple[float, float]]
) -> dict[str, Any]:
    mu = fit.solution.mu
    norms = mu * fit.solution.theta_norms
    shares = norms / (norms.sum() or 1)
    kernels = [
        {
            "name": kernel.name,
            "view": kernel.group,
            "spec": kernel.spec(),
            "mu": float(mu[m]),
            "norm": float(norms[m]),
            "weight": float(shares[m]),
            "tail_sum": fit.spectra[m].mean_tail(setting.zeta) * len(fit.margins),
        }
        for m, kernel in enumerate(fit.expansion.kernels)
    ]
    totals = dict.fromkeys(views, 0.0)
    for kernel, share in zip(fit.expansion.kernels, shares, strict=True):
        totals[kernel.group] = totals.get(kernel.group, 0) + float(share)
    measured = ("importance", "importance_error")
    return {
        "algorithm": setting.algorithm,
        "p": setting.p,
        "kernels": kernels,
        "views": [
            {
                "name": view,
                "weight": total,
                **dict(zip(measured, importance.get(view, (None, None)), strict=True)),
            }
            for view, total in totals.items()
        ],
    }


def fit_evidence(fit: Fit, setting: Setting) -> dict[str, Any]:
    n_rows = len(fit.margins)
    return {
        "convergence": fit.trace,
        "margins": np.sort(fit.margins).astype(np.float32),
        "radius_squared": fit.largest_diagonal,
        "norm_squared": float(fit.solution.mu @ fit.solution.theta_norms**2),
        "q": min(fit.objective.q, 1e9),
        "spectra": [
            {
                "name": kernel.name,
                # A low-rank fit knows the spectrum on its landmarks, and it grows with the rows.
                "eigenvalues": (spectrum.leading * n_rows / spectrum.n_rows).tolist(),
                "trace": spectrum.trace * n_rows / spectrum.n_rows,
                "zeta": spectrum.usable_zeta(setting.zeta),
                "tail_sum": spectrum.mean_tail(setting.zeta) * n_rows,
            }
            for kernel, spectrum in zip(fit.expansion.kernels, fit.spectra, strict=True)
        ],
    }


def evaluation(
    scores: Array, labels: Array, sharpness: float | None, seen_by_tuning: bool
) -> dict[str, Any]:
    """Of rows that the scores' model did not train on. Label -1 is a class that it never saw."""
    rows, known = len(labels), labels >= 0
    scores, labels = scores[known], labels[known]
    return {
        "rows": rows,
        "seen_by_tuning": seen_by_tuning,
        "confusion": scoring.hard_confusion(labels, scores),
        "log_loss": sharpness and log_loss(probabilities(scores, sharpness), labels),
        "margins": _histogram(margins(scores, labels)),
    }


def report(
    evidence: Mapping[str, Any], classes: Sequence[Any], rho: float, delta: float
) -> dict[str, Any]:
    training = evidence["margins"]
    bound = bounds.margin_bound(
        training, len(classes), evidence["radius_squared"], evidence["norm_squared"], rho, delta
    )
    return {
        **{name: evidence[name] for name in ("tuning", "convergence", "spectra")},
        **{
            name: _explained(evidence[name], classes, delta) if evidence.get(name) else None
            for name in ("cross_validation", "holdout")
        },
        "training_margins": _histogram(training),
        "margin_bound": {**bound, "note": _BOUND_NOTE},
        "rates": {
            **bounds.rates(len(training), len(classes), evidence["q"], delta),
            "note": _RATES_NOTE,
        },
    }


def accuracy(evaluated: Mapping[str, Any]) -> float:
    return float(np.trace(evaluated["confusion"]) / evaluated["rows"])


def _explained(
    evaluated: Mapping[str, Any], classes: Sequence[Any], delta: float
) -> dict[str, Any]:
    matrix = evaluated["confusion"]
    right, rows = int(np.trace(matrix)), evaluated["rows"]
    per_class = zip(classes, np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0), strict=True)
    return {
        **evaluated,
        "accuracy": accuracy(evaluated),
        "interval": bounds.accuracy_interval(right, rows, delta),
        "lower_bound": bounds.accuracy_floor(right, rows, delta),
        **{name: scoring.score(matrix, name) for name in ("balanced_accuracy", "f1_macro")},
        "confusion": matrix.tolist(),
        "classes": [
            {
                "label": label,
                "rows": int(actual),
                "precision": hits / predicted if predicted else None,
                "recall": hits / actual if actual else None,
            }
            for label, hits, actual, predicted in per_class
        ],
    }


def _histogram(values: Array) -> dict[str, Any]:
    """About 30 bins, with an edge at 0 so that no bin mixes errors with right answers."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 1)
    width = 2.0 ** np.ceil(np.log2((high - low) / 40))
    edges = np.arange(np.floor(low / width), np.floor(high / width) + 2) * width
    return {"edges": edges.tolist(), "counts": np.histogram(values, edges)[0].tolist()}
