"""How good a model is: on the whole, for each class, and for each group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mklserve.notices import counted
from mklserve.schemas import Evaluation, OneColumn, Report, Tie
from mklserve.sections.parts import (
    Section,
    Table,
    decimal,
    in_decimals,
    in_points,
    joined,
    label_text,
    percent,
    with_bar,
)

WIDEST_CONFUSION = 12
# For each kind of tie: whom a figure holds for if the splits kept to it, and if they did not.
_WHOM = {
    "column": ("on new subjects ({})", "on further rows of these subjects"),
    "stem": ("on new subjects (a part of {})", "on further rows of these subjects"),
    "copies": ("on rows that are no copies of these", "on further copies of these rows"),
    "time": ("on later rows ({})", "on further rows from the same times"),
    "order": ("on new stretches of the file", "on further rows from among these"),
}


class Measure(NamedTuple):
    name: str
    figures: Evaluation
    trust: str  # What it is fit for.


def measure_of_test(figures: Evaluation) -> Measure:
    if figures.seen_by_training:
        trust = (
            "Some of these rows, or their groups, were also trained on, so the figure is "
            "optimistic and not fit to publish."
        )
    else:
        trust = "No part of training saw these rows, so the figure is fit to publish."
    return Measure("test", figures, trust)


def _measure_of_folds(figures: Evaluation, was_tuned: bool) -> Measure:
    if figures.optimistic:
        trust = (
            "The settings were chosen on these same rows, so the figure is optimistic. For one to "
            "publish, train with nested cross-validation, or keep rows out for a test."
        )
    elif figures.seen_by_tuning:
        trust = (
            "The settings were chosen on some of these rows, but they are too many for that to "
            "move the figure by half a point."
        )
    else:
        trust = "Each row was tested by a model that was neither trained nor tuned on it."
    is_nested = was_tuned and not figures.seen_by_tuning
    name = "nested cross-validated" if is_nested else "cross-validated"
    return Measure(f"optimistic {name}" if figures.optimistic else name, figures, trust)


def measures(
    folds: Evaluation | None, holdout: Evaluation | None, was_tuned: bool
) -> list[Measure]:
    """The one to quote comes first."""
    tests = [measure_of_test(holdout)] if holdout else []
    if folds:
        tests.append(_measure_of_folds(folds, was_tuned))
    return sorted(tests, key=lambda measure: measure.figures.seen_by_training)


def measures_of(report: Report) -> list[Measure]:
    return measures(report.cross_validation, report.holdout, report.tuning is not None)


def _tie_of(figures: Evaluation) -> Tie | None:
    return figures.design.tie if figures.design else None


def headline(
    tests: list[Measure],
    seen_before: Evaluation | None = None,
    one_column: OneColumn | None = None,
    doubtful: Mapping[str, str] | None = None,
    is_adapted: bool = False,
) -> str:
    """At most two sentences. `doubtful` has the columns that the model reads only where it knows
    their value, and why."""
    if not tests:
        return "Its accuracy was not measured, because no folds were run and no rows were held out."
    doubtful, folds = doubtful if doubtful and seen_before else {}, tests[-1].figures
    caveats = ["that was before it was adapted"] if is_adapted else []
    if seen_before:
        caveats.append(f"it is {percent(seen_before.accuracy)}{_whom(folds, doubtful)[1]}")
    if one_column:
        caveats.append(
            f"the column {one_column.column} alone gives {percent(one_column.accuracy)}, so check "
            "that it is known before the answer is"
        )
    return _result(tests[0], doubtful if tests[0].figures is folds else {}, caveats)


def holds_for(figures: Evaluation, doubtful: Mapping[str, str]) -> str | None:
    return _whom(figures, doubtful)[0].strip() or None


def _whom(figures: Evaluation, doubtful: Mapping[str, str]) -> tuple[str, str]:
    """Whom a figure holds for, and whom the one on random folds does."""
    tie, new, known = _tie_of(figures), "", ""
    if tie and tie.kind == "column" and not tie.of_subjects:
        doubtful = {str(tie.column): "names", **doubtful}
    elif tie:
        new, known = (f" {words.format(tie.column)}" for words in _WHOM[tie.kind])
        doubtful = {name: why for name, why in doubtful.items() if name != tie.column}
    if doubtful:
        names, adjectives = [*doubtful], {"names": "new", "time": "later", "counter": "later"}
        unknown = " or ".join(f"{adjectives[why]} {name}" for name, why in doubtful.items())
        if len(names) > 2:
            names = [names[0], f"{len(names) - 1} other columns"]
            unknown = f"new value of {' or '.join(names)}"
        new += f" {'with' if new else 'for'} a {unknown}"
        known += f" {'with' if known else 'for'} a known {joined(names)}"
    return new, known


def _result(
    measure: Measure, doubtful: Mapping[str, str] | None = None, caveats: Sequence[str] = ()
) -> str:
    """The figure, and then one sentence with all that qualifies it."""
    figures, whom = measure.figures, _whom(measure.figures, doubtful or {})[0]
    accuracy = (
        f"{percent(figures.accuracy)} {measure.name} accuracy{whom}, against "
        f"{percent(figures.baseline)} for always answering the commonest class"
    )
    area, rare = in_decimals(figures.auc, figures.auc_interval), figures.rare_class
    clauses, doubt = [f"the model has {accuracy}", *caveats], ", which is not clearly better"
    if figures.survival and figures.auc is not None:
        opening = f"{area} is the AUC for an event by {figures.survival.horizon:g}"
        doubt += " than chance"
    elif rare and rare.average_precision is not None:
        number = figures.classes.index(rare)
        called = [row[number] for row in figures.confusion]
        opening = (
            f"{percent(rare.recall)} of the class {label_text(rare.label)} is found "
            f"({called[number]:,} of {rare.rows:,}), with "
            f"{counted(sum(called) - called[number], 'false alarm')}, and the AUC is {area}"
        )
        doubt += " than chance"
    else:
        opening, clauses = accuracy, [*caveats]
    first, second = opening + ("" if figures.beats_baseline else doubt), "; ".join(clauses)
    return f"{first}. {second[0].upper()}{second[1:]}." if second else f"{first}."


def _precision(measure: Measure, confidence: float) -> str:
    figures, (low, high) = measure.figures, measure.figures.interval
    tested = counted(figures.rows, "row")
    if figures.groups:
        tested += f" in {counted(figures.groups, 'group')}"
    sentences = [
        f"As far as {tested} can tell, the true accuracy is between {percent(low)} and "
        f"{percent(high)} ({100 * confidence:.4g}% interval).",
        measure.trust,
        f"With every class counting alike, it is {percent(figures.balanced_accuracy)}.",
    ]
    if figures.auc is not None:
        sentences.append(f"The AUC is {in_decimals(figures.auc, figures.auc_interval)}.")
    if (rare := figures.rare_class) and rare.average_precision is not None:
        sentences.append(
            f"The average precision for {label_text(rare.label)} is "
            f"{decimal(rare.average_precision, 2)}, against {decimal(rare.rows / figures.rows, 2)} "
            "by chance."
        )
    if within := figures.within_groups:
        area = in_decimals(within.auc, within.interval)
        sentences.append(f"That is for a new group; among the rows of one group it is {area}.")
    return " ".join(sentences)


def how_good(answer: str, tests: list[Measure], confidence: float, notes: list[str]) -> Section:
    details = [_precision(first, confidence) for first in tests[:1]]
    details += [f"{_result(other)} {_precision(other, confidence)}" for other in tests[1:]]
    return Section("How good it is", answer, details=[*details, *notes])


def by_class(figures: Evaluation) -> Section:
    """With the confusion matrix, if that is narrow."""
    answered = figures.classes if len(figures.classes) <= WIDEST_CONFUSION else []
    header = [
        "Class",
        "Rows",
        "Recall",
        "Precision",
        "Average precision",
        *(f"as {label_text(c.label)}" for c in answered),
    ]
    rows = [
        [
            label_text(each.label),
            str(each.rows),
            percent(each.recall),
            percent(each.precision),
            decimal(each.average_precision),
            *map(str, counts[: len(answered)]),
        ]
        for each, counts in zip(figures.classes, figures.confusion, strict=True)
    ]
    reading = (
        "Recall is the share of a class that was found, and precision the share of its predictions "
        "that were right."
    )
    return Section("Accuracy by class", table=Table(header, rows, "short"), details=[reading])


def by_group(tests: list[Measure]) -> Section | None:
    if (measure := next((each for each in tests if each.figures.by_group), None)) is None:
        return None
    rows = [
        (g.group, str(g.rows), with_bar(percent(g.accuracy), g.accuracy, 1), decimal(g.auc))
        for g in sorted(measure.figures.by_group or (), key=lambda group: group.accuracy)
    ]
    table = Table(["Group", "Rows", "Accuracy", "AUC"], rows, "short")
    return Section(
        "Accuracy by group", table=table, details=[f"The {measure.name} accuracy of each."]
    )


def thresholds(figures: Evaluation) -> Section | None:
    if not figures.operating_points:
        return None
    rows = [
        (
            label_text(point.label),
            percent(point.specificity),
            in_points(point.sensitivity, point.interval),
            decimal(point.threshold),
            f"{next(iter(point.by_costs.costs.values())):.3g}" if point.by_costs else "",
        )
        for point in figures.operating_points
    ]
    reading = (
        "A row is called positive if the class's probability is above the threshold, which was set "
        "on these same rows. Given as that class's cost, the last figure has about the same effect."
    )
    table = Table(["Class", "Specificity", "Sensitivity (%)", "Threshold", "Cost"], rows, "short")
    return Section("Sensitivity and specificity", table=table, details=[reading])


def over_time(figures: Evaluation | None) -> Section | None:
    if not (survival := figures and figures.survival):
        return None
    low, high = survival.thirds[0], survival.thirds[-1]
    answer = (
        f"By {survival.horizon:g}, {percent(high.incidence[-1])} of the third with the highest "
        f"risk had an event, and {percent(low.incidence[-1])} of that with the lowest. The C-index "
        f"is {in_decimals(survival.c_index, survival.c_index_interval)}."
    )
    step = len(survival.times) // 4
    header = [
        "Third",
        "Predicted",
        "Observed",
        *(f"At risk at {t:g}" for t in survival.times[::step]),
    ]
    rows = [
        [
            each.name,
            percent(each.risk),
            percent(each.incidence[-1]),
            *map(str, each.at_risk[::step]),
        ]
        for each in survival.thirds
    ]
    reading = (
        "Each risk is from a model that had not trained on its row. Censored before the horizon: "
        f"{counted(survival.censored_early, 'row')}."
    )
    return Section("Events over time", answer, Table(header, rows), [reading], "incidence")


def by_event(figures: Evaluation | None) -> Section | None:
    if not (survival := figures and figures.survival) or len(survival.kinds) < 2:
        return None
    rows = [
        (label_text(k.label), percent(k.incidence[-1]), in_decimals(k.auc, k.auc_interval))
        for k in survival.kinds
    ]
    table = Table(["Event", f"Incidence by {survival.horizon:g}", "AUC"], rows, "short")
    reading = "Each AUC compares the rows that had this event by then with all the others."
    return Section("Each kind of event", "", table, [reading], "kinds of event")
