"""The paragraph of methods for a paper. It says only what the model has on record."""

from collections import Counter

import numpy as np

from mklserve.catalog import NEGLIGIBLE
from mklserve.learn.kernels.screening import KEPT, SCREENED_BEYOND
from mklserve.model.state import ModelState, doubtful_read
from mklserve.notices import counted
from mklserve.schemas import Evaluation, Report
from mklserve.schemas import Model as Listed
from mklserve.sections.parts import in_decimals, joined, percent

_PAPER = "Li et al., “Multi-Class Learning: From Theory to Algorithm”, NeurIPS 2018"
_MOST_NAMED = 8
_LOGGED = "log-transformed after adding half of each variable's least positive training value"
_OF_SIGNALS = {
    "values": "values",
    "slopes": "first and second differences",
    "shapes": "pooled responses to dilated filters (after MiniRocket and MultiRocket)",
    "quantiles": "quantiles in nested intervals (after QUANT)",
}
_NORMALISATIONS = {
    "counts": f"Counts{{}} were divided by each sample's total and {_LOGGED}.",
    "intensities": f"Intensities{{}} were {_LOGGED}.",
}


def methods_paragraph(state: ModelState, report: Report, listed: Listed | None) -> str:
    params = state.summary.params or (listed.params if listed else {})
    return " ".join(
        [
            *_data(state),
            *_learning(state, report, dict(params)),
            *_testing(state, report),
            *threshold_in_use(state, report.holdout or report.cross_validation),
            *_questions(state, report),
            *_software(state, params.get("seed")),
        ]
    )


def _data(state: ModelState) -> list[str]:
    schema, views = state.schema, state.classifier.views
    counts = state.classifier.router.class_counts
    amounts = {"variable": len(schema.used), "precomputed kernel": len(schema.grams)}
    inputs = joined([counted(amount, noun) for noun, amount in amounts.items() if amount])
    if len(views) > 1:
        inputs += f" in {len(views)} views"
    if 1 < len(views) <= _MOST_NAMED:
        inputs += f" ({joined(list(views))})"
    sentences = [
        f"We trained a classifier of {schema.target} ({len(state.classes)} classes) on "
        f"{counted(state.summary.n_rows, 'sample')} with {inputs}."
    ]
    if counts is not None and len(counts) <= _MOST_NAMED and counts.sum() == state.summary.n_rows:
        sizes = [f"{label} (n = {n:,.0f})" for label, n in zip(state.classes, counts, strict=True)]
        sentences.append(f"The classes were {joined(sizes)}.")
    if event := schema.event:
        early = next(n.fields["count"] for n in state.summary.notices if n.code == "censored_early")
        sentences.append(
            f"The classes were the events by {event.horizon:g} ({event.duration_column}), and no "
            f"event. Samples that were censored before that (n = {early:,}) had no label; the "
            "others were weighted by the inverse of their probability of remaining uncensored "
            "(Kaplan–Meier), in the loss, the calibration and all measures. The C-index is Uno's."
        )
        sentences += [n.message for n in state.summary.notices if n.code == "censored_values"]
    if origin := state.provenance:
        lacking = [f"{view} for {count:,}" for view, count in origin.absent.items()]
        if lacking:
            sentences.append(
                f"Some samples lacked a view ({joined(lacking)}); each was trained on and tested "
                "with the views that it had."
            )
    for kind, how in _NORMALISATIONS.items():
        if names := [block.name for block in schema.measured if block.kind == kind]:
            sentences.append(how.format("" if names == ["all"] else f" ({joined(names)})"))
    if read := [*doubtful_read(schema, state.classifier)]:
        sentences.append(
            f"New samples may have values of {joined(read)} that training lacks. A second model "
            "was fitted without these variables, and answers such samples."
        )
    if unread := [schema.names[p] for p in schema.doubtful if schema.names[p] not in read]:
        sentences.append(f"The model does not read {joined(unread)}, which did not improve it.")
    if any(column.flagged for column in schema.scalars.values()):
        sentences.append("Missing numbers were replaced by the training median and flagged.")
        if state.classifier.donors:
            sentences.append(
                "For new samples, gaps in variables that were nearly complete are imputed several "
                "times, by predictive mean matching."
            )
    return sentences


def _learning(state: ModelState, report: Report, params: dict[str, object]) -> list[str]:
    kinds = Counter(kernel.spec["type"] for kernel in state.weights.kernels)
    algorithm = state.weights.algorithm.upper().replace("CONV", "Conv")
    source = f" ({_PAPER})" if state.weights.algorithm in ("conv-mkl", "smsd-mkl") else ""
    symbols = {"alpha": "α", "beta": "β", "p": "p", "zeta": "ζ"}
    values = [
        f"{s} = {v:.3g}" for n, s in symbols.items() if isinstance(v := params.get(n), int | float)
    ]
    sentences = [
        f"We used multiple kernel learning with {algorithm}{source}, on "
        f"{counted(kinds.total(), 'base kernel')} "
        f"({joined([f'{count} {kind}' for kind, count in kinds.items()])})"
        + (f", with {joined(values)}." if values else ".")
    ]
    if read := dict.fromkeys(
        k.spec["features"] for k in state.weights.kernels if "features" in k.spec
    ):
        sentences.append(
            f"Kernels on signals read their {joined([_OF_SIGNALS[each] for each in read])}, with "
            "all thresholds and scales fitted inside each fold."
        )
    if any(notice.code == "columns_screened" for notice in state.summary.notices):
        sentences.append(
            f"On views of more than {SCREENED_BEYOND:,} variables each kernel read {KEPT:,}, "
            "picked inside every fold by their variance or by their correlation with the class."
        )
    if tuning := report.tuning:
        sentences.append(
            f"The setting was chosen among {len(tuning.trials)} by {tuning.folds}-fold "
            f"cross-validation on {counted(tuning.rows, 'sample')}, for "
            f"{(tuning.chosen_by or tuning.scoring).replace('_', ' ')}"
            + (", within a time budget." if tuning.stopped_by_time_budget else ".")
        )
    if params.get("balanced"):
        sentences.append(
            "Each class had the same share of the training loss, and offsets then restored the "
            "classes' real shares."
        )
    if (fit := state.summary.fit) and fit.method in ("regions", "low-rank"):
        how = f"separately in {fit.regions} regions of the data"
        how = how if fit.regions else f"on a low-rank approximation with {fit.landmarks} landmarks"
        sentences.append(f"The final model was fitted {how}.")
    return sentences


def _result(found: Evaluation) -> str:
    low, high = found.interval
    interval = "Clopper–Pearson interval"
    if (found.effective_rows or found.rows) < found.rows:
        interval += " on the effective sample size"
    result = (
        f"{found.accuracy:.1%} (95% {interval} {low:.1%} to {high:.1%}), against "
        f"{found.baseline or 0:.1%} for always predicting the commonest class"
    )
    if found.auc is None or found.auc_interval is None:
        return result
    mean = "mean one-versus-rest " if len(found.classes) > 2 and not found.survival else ""
    return f"{result}, and the {mean}AUC was {in_decimals(found.auc, found.auc_interval)}"


def _design(state: ModelState, report: Report, found: Evaluation) -> str:
    design, samples = found.design, counted(found.rows, "sample")
    if design is None:  # An earlier release kept no record of it.
        nested = "nested " if report.tuning and not found.seen_by_tuning else ""
        return f"In {nested}cross-validation on {samples}"
    split = ["was stratified by class" if design.folds == 1 else "were stratified by class"]
    if not design.stratified and design.kind != "split" and not design.grouped:
        split = ["were given"]
    if design.grouped:
        tie = design.tie and (design.tie.column or f"tied by {design.tie.kind}")
        split.append(
            f"kept each of {found.groups} groups ({tie or state.schema.group_column}) whole"
        )
    if design.tie and design.tie.kind == "time":
        split = [f"tested only samples later ({design.tie.column}) than those trained on"]
    if design.kind == "split":
        parts = "one part" if design.folds == 1 else f"{design.folds} parts"
        how = f"that {joined(split)}" if design.stratified or design.tie else "drawn at random"
        return f"On {samples} that were left out of a fit by the same method, in {parts} {how}"
    nested = "nested " if design.kind == "nested" else ""
    repeated = f", repeated {design.repeats} times" if design.repeats > 1 else ""
    return (
        f"In {nested}{design.folds}-fold cross-validation on {samples}{repeated}, with folds that "
        f"{joined(split)}"
    )


def _testing(state: ModelState, report: Report) -> list[str]:
    sentences = []
    if found := report.cross_validation:
        kind = found.design.kind if found.design else None
        sentences.append(f"{_design(state, report, found)}, the accuracy was {_result(found)}.")
        if kind == "nested":
            sentences.append(
                "Scaling, learned distances, tuning and calibration were repeated inside each "
                "outer fold, and the intervals allow for the correlation between folds."
            )
        elif kind != "split":
            sentences.append("Scaling and learned distances were fitted inside each fold.")
        if found.seen_by_tuning and found.optimistic:
            chooser = "The same folds" if kind == "cross-validation" else "Some of the same samples"
            sentences.append(f"{chooser} chose the setting, so this estimate is optimistic.")
        elif found.seen_by_tuning:
            sentences.append("Some of these samples also chose the setting.")
    if found := report.holdout:
        rows_tested = counted(found.rows, "held-out sample")
        seen = "which no step of training used"
        if found.seen_by_training:
            seen = "which were not independent of the training samples"
        sentences.append(f"On {rows_tested}, {seen}, the accuracy was {_result(found)}.")
    return sentences or ["Its accuracy was not measured."]


def threshold_in_use(state: ModelState, tested: Evaluation | None) -> list[str]:
    """If the model has costs: what they are, and what they do for the costliest class."""
    if state.costs is None or np.ptp(state.costs) == 0:
        return []
    costs = [
        f"{cost:.3g} for {label}" for label, cost in zip(state.classes, state.costs, strict=True)
    ]
    sentences = [
        "The decision threshold was moved: each sample gets the class of least expected cost, "
        f"where a miss costs {joined(costs)}. The accuracy and the counts of errors use that rule."
    ]
    if tested:
        aim, matrix = int(state.costs.argmax()), np.array(tested.confusion)
        others = np.delete(matrix, aim, axis=0)
        sentences.append(
            f"For {state.classes[aim]}, it gave a sensitivity of "
            f"{percent(tested.classes[aim].recall)} and a specificity of "
            f"{percent(1 - others[:, aim].sum() / max(1, others.sum()))}."
        )
    return sentences


def _questions(state: ModelState, report: Report) -> list[str]:
    sentences = []
    if found := report.covariates:
        sentences.append(
            f"The covariates ({joined(found.columns)}) were not read by the model. Alone they "
            f"gave an AUC of {found.auc_alone:.3f}; joining both models by logistic regression on "
            f"inner out-of-fold predictions changed it by "
            f"{in_decimals(found.gain, found.gain_interval)}."
        )
    if any(view.verdict for view in report.views):
        sentences.append(
            "Each view was judged by paired differences in the Brier score on the outer folds, "
            "between the full model and separately tuned models with that view alone and without "
            "it."
        )
    if report.panels:
        sizes = joined([str(panel.size) for panel in report.panels])
        sentences.append(
            f"Panels of {sizes} variables were picked by forward selection for ridge regression on "
            f"ranks, anew inside every inner and outer fold. The final model reads "
            f"{counted(len(state.schema.read), 'variable')}."
        )
        if len(report.panels) > 1:
            sentences.append(
                f"Its size was the smallest whose Brier score was within {NEGLIGIBLE} of the best."
            )
    if test := report.permutation:
        is_grouped = state.schema.group_column
        how = ", within or between groups as their labels allowed" if is_grouped else ""
        sentences.append(
            f"Repeating the procedure on {test.count:,} permutations of the labels{how} gave "
            f"p = {test.p_value:.3g} for the AUC."
        )
    if report.learning_curve:
        rows = joined([f"{point.rows:,}" for point in report.learning_curve])
        sentences.append(f"The learning curve repeated it on about {rows} training samples.")
    return sentences


def _software(state: ModelState, seed: object) -> list[str]:
    versions = state.provenance.versions if state.provenance else {"mklserve": "1"}
    used = joined([f"{name} {version}" for name, version in versions.items()])
    sentences = [
        f"The analysis used {used}" + ("." if seed is None else f", with the random seed {seed}.")
    ]
    if state.provenance and (checksum := state.provenance.checksum):
        sentences.append(f"The SHA-256 of the encoded training data begins with {checksum}.")
    return sentences
