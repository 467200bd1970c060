"""The paragraph of methods for a paper. It says only what the model has on record."""

from collections import Counter

from mklserve.model.state import ModelState
from mklserve.notices import counted
from mklserve.schemas import Evaluation, Report
from mklserve.schemas import Model as Listed

_PAPER = "Li et al., “Multi-Class Learning: From Theory to Algorithm”, NeurIPS 2018"
_MOST_NAMED = 8


def methods_paragraph(state: ModelState, report: Report, listed: Listed | None) -> str:
    params = state.summary.params or (listed.params if listed else {})
    return " ".join(
        [
            *_data(state),
            *_learning(state, report, dict(params)),
            *_testing(state, report),
            *_software(state, params.get("seed")),
        ]
    )


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _data(state: ModelState) -> list[str]:
    schema, views, counts = state.schema, state.classifier.views, state.classifier.class_counts
    inputs = [counted(len(schema.used), "variable")] * bool(schema.used)
    inputs += [counted(len(schema.grams), "precomputed kernel")] * bool(schema.grams)
    named = f" ({_joined(list(views))})" * (len(views) <= _MOST_NAMED)
    sentences = [
        f"We trained a classifier of {schema.target} ({len(state.classes)} classes) on "
        f"{counted(state.summary.n_rows, 'sample')} with {_joined(inputs)}"
        + f" in {len(views)} views{named}" * (len(views) > 1)
        + "."
    ]
    if counts is not None and len(counts) <= _MOST_NAMED and counts.sum() == state.summary.n_rows:
        sizes = [f"{label} (n = {n:,.0f})" for label, n in zip(state.classes, counts, strict=True)]
        sentences.append(f"The classes were {_joined(sizes)}.")
    if any(column.flagged for column in schema.scalars.values()):
        sentences.append("Missing numbers were replaced by the training median and flagged.")
    return sentences


def _learning(state: ModelState, report: Report, params: dict[str, object]) -> list[str]:
    kinds = Counter(kernel.spec["type"] for kernel in state.weights.kernels)
    algorithm = state.weights.algorithm.upper().replace("CONV", "Conv")
    source = f" ({_PAPER})" * (state.weights.algorithm in ("conv-mkl", "smsd-mkl"))
    symbols = {"alpha": "α", "beta": "β", "p": "p", "zeta": "ζ"}
    values = [
        f"{s} = {v:.3g}" for n, s in symbols.items() if isinstance(v := params.get(n), int | float)
    ]
    sentences = [
        f"We used multiple kernel learning with {algorithm}{source}, on "
        f"{counted(kinds.total(), 'base kernel')} "
        f"({_joined([f'{count} {kind}' for kind, count in kinds.items()])})"
        + (f", with {_joined(values)}." if values else ".")
    ]
    if tuning := report.tuning:
        sentences.append(
            f"The setting was chosen among {len(tuning.trials)} by {tuning.folds}-fold "
            f"cross-validation on {counted(tuning.rows, 'sample')}, for "
            f"{tuning.scoring.replace('_', ' ')}"
            + ", within a time budget" * tuning.stopped_by_time_budget
            + "."
        )
    if (fit := state.summary.fit) and fit.method in ("regions", "low-rank"):
        how = f"separately in {fit.regions} regions of the data"
        how = how if fit.regions else f"on a low-rank approximation with {fit.landmarks} landmarks"
        sentences.append(f"The final model was fitted {how}.")
    return sentences


def _result(found: Evaluation) -> str:
    low, high = found.interval
    interval = "Clopper–Pearson interval" + " on the effective sample size" * (
        (found.effective_rows or found.rows) < found.rows
    )
    return (
        f"{found.accuracy:.1%} (95% {interval} {low:.1%} to {high:.1%}), against "
        f"{found.baseline or 0:.1%} for always predicting the commonest class"
    )


def _testing(state: ModelState, report: Report) -> list[str]:
    sentences, rows = [], state.evidence.out_of_fold
    if found := report.cross_validation:
        count = f"{len({*rows.folds.tolist()})}-fold " if rows else ""
        nested = "nested " * bool(report.tuning and not found.seen_by_tuning)
        split = "stratified by class"
        if found.groups:
            split = f"that kept each of {found.groups} groups ({state.schema.group_column}) whole"
        sentences += [
            f"In {nested}{count}cross-validation on {counted(found.rows, 'sample')}, with folds "
            f"{split}, the accuracy was {_result(found)}.",
            "Scaling and learned distances were fitted inside each fold.",
        ]
        if found.seen_by_tuning:
            sentences.append("The same folds chose the setting, so this estimate is optimistic.")
    if found := report.holdout:
        rows_tested = counted(found.rows, "held-out sample")
        seen = "which no step of training used"
        if found.seen_by_training:
            seen = "which were not independent of the training samples"
        sentences.append(f"On {rows_tested}, {seen}, the accuracy was {_result(found)}.")
    return sentences or ["Its accuracy was not measured."]


def _software(state: ModelState, seed: object) -> list[str]:
    versions = state.provenance.versions if state.provenance else {"mklserve": "1"}
    used = _joined([f"{name} {version}" for name, version in versions.items()])
    return [
        f"The analysis used {used}" + ("." if seed is None else f", with the random seed {seed}.")
    ]
