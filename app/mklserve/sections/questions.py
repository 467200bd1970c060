"""A study's questions, each with the sentence that answers it."""

from collections.abc import Iterator, Sequence

from mklserve.catalog import NEGLIGIBLE
from mklserve.notices import counted
from mklserve.schemas import (
    ColumnRanking,
    CovariateResult,
    Evaluation,
    KernelWeights,
    LearningPoint,
    PanelResult,
    PermutationResult,
    Report,
    SignalProfile,
    ViewWeight,
)
from mklserve.sections.accuracy import by_event, over_time
from mklserve.sections.parts import (
    NOT_KNOWN,
    Cell,
    Section,
    Table,
    decimal,
    in_decimals,
    in_points,
    joined,
    percent,
    points,
    with_bar,
)

_MOST_NAMED = 12
_NOTABLE_RISE = 0.02  # Of the accuracy, with twice the training rows or with all the columns.
_HOW_VIEWS_ARE_JUDGED = (
    "In brackets is the 95% interval. Each view's figures are on the rows that have it. Verdicts "
    "rest on the Brier score, the squared error of the probabilities, which tells more than "
    f"accuracy on few rows; a rise of {NEGLIGIBLE} counts as negligible. A view is needed if "
    "without it the score surely rises by more, and no other view alone does as well. It is "
    "droppable if the rise is surely negligible, and undecided if the rows are too few to tell. "
    "Views that say the same can each be dropped, but not all. Importance is what this model owes "
    "to a view, with its standard error."
)
_MOST_SIGNALS = 3
_UNSURE = "The rows are too few to tell"


def questions(report: Report) -> list[Section]:
    """Those that were asked."""
    folds = report.cross_validation
    sections = [
        over_time(report.holdout or report.cross_validation),
        by_event(report.holdout or report.cross_validation),
        _covariates(report.covariates) if report.covariates else None,
        views(report.views, folds.accuracy if folds else None),
        *_along_signals(report),
        _panels(report.panels, report.all_columns) if report.panels else None,
        _permutation(report.permutation, folds) if report.permutation else None,
        _learning_curve(report.learning_curve) if report.learning_curve else None,
    ]
    return [section for section in sections if section]


def shown_signals(report: Report) -> list[SignalProfile]:
    """Those that matter most."""
    return sorted(report.signals, key=lambda each: -sum(each.importance or ()))[:_MOST_SIGNALS]


def _along_signals(report: Report) -> Iterator[Section]:
    for number, signal in enumerate(shown_signals(report)):
        reading = "Each class's mean, with one standard deviation to either side as dashes."
        yield Section(f"The classes along {signal.name}", "", None, [reading], f"curves {number}")
        if signal.importance and (top := max(signal.importance)) > 0:
            at = [x for x, y in zip(signal.axis, signal.importance, strict=True) if y > 0.999 * top]
            place = f"From {min(at):g} to {max(at):g}" if len(at) > 1 else f"At {at[0]:g}"
            answer = f"{place}, the signal tells the model most."
            reading = "How much the true class's log odds fall if a stretch has the typical curve."
            title = f"Where {signal.name} matters"
            yield Section(title, answer, None, [reading], f"stretches {number}")


def _covariates(result: CovariateResult) -> Section:
    answer = (
        f"The covariates alone give an AUC of "
        f"{in_decimals(result.auc_alone, result.auc_alone_interval)}, and with the views "
        f"{decimal(result.auc_together)}. The gain is "
        f"{in_decimals(result.gain, result.gain_interval)}"
    )
    answer += (
        "." if result.gain_interval[0] > 0 else ", so the views are not shown to add anything."
    )
    rows = [
        (
            w.column,
            "They never differ in class" if w.auc is None else in_decimals(w.auc, w.interval),
        )
        for w in result.within
    ]
    return Section(
        "Beyond the covariates",
        answer,
        Table(["Among rows that share their", "The model's AUC"], rows) if rows else None,
        [f"The model does not read {joined(result.columns)}. A second model read only those."],
    )


def _verdicts(ranked: Sequence[ViewWeight], whole: float | None) -> str:
    if ranked[0].loss_without is None:
        return (
            "No view was tested on unseen rows. Its weight says little, as noise can earn weight."
        )
    if not any(view.verdict for view in ranked):
        return (
            "These figures are from the folds that chose the settings, so they give no verdicts. "
            "For those, train with nested cross-validation."
        )
    lists = {
        "Needed": [view.name for view in ranked if view.verdict == "needed"],
        "Enough alone": [view.name for view in ranked if view.enough_alone],
        "Could be dropped, one at a time": [v.name for v in ranked if v.verdict == "droppable"],
        "Undecided": [view.name for view in ranked if view.verdict == "undecided"],
    }
    sentences = [
        f"{title}: {joined(names, _MOST_NAMED)}." for title, names in lists.items() if names
    ]
    if lists["Needed"]:
        return " ".join(sentences)
    best = max(ranked, key=lambda view: view.accuracy_alone or 0)
    cheapest = min(ranked, key=lambda view: view.brier_loss_without or 0)
    all_views = f", and all {len(ranked)} together {percent(whole)}" if whole else ""
    known = (
        f"Of single views, {best.name} does best, with {percent(best.accuracy_alone)}{all_views}. "
        f"Leaving out {cheapest.name} costs least. No view is shown to be needed, which does not "
        "show that any can be dropped."
    )
    return " ".join([known, *sentences])


def kernels(weights: KernelWeights) -> Section | None:
    if len(ranked := sorted(weights.kernels, key=lambda kernel: -kernel.weight)) < 2:
        return None
    rows = [
        (k.name, with_bar(percent(k.weight), k.weight, ranked[0].weight), f"{k.mu:.3g}")
        for k in ranked
    ]
    answer = f"{ranked[0].name} has the largest weight, {percent(ranked[0].weight)}."
    reading = "A weight is the kernel's share of the model's norm, and μ its learned multiplier."
    return Section(
        "Kernel weights", answer, Table(["Kernel", "Weight", "μ"], rows, "short"), [reading]
    )


def views(weights: Sequence[ViewWeight], whole: float | None = None) -> Section | None:
    """`whole` is the accuracy with all of them."""
    if len(weights) < 2:
        return None
    ranked = sorted(weights, key=lambda view: (-(view.importance or 0), -view.weight))

    def importance(view: ViewWeight) -> Cell | str:
        if view.importance is None:
            return NOT_KNOWN
        text = f"{points(view.importance)} ± {points(view.importance_error or 0)}"
        return with_bar(text, view.importance, ranked[0].importance or 0)

    header = ["View", "Verdict", "Brier rise without it", "Lost without it (points)"]
    header += ["Accuracy alone (%)", "Importance (points)", "Weight"]
    rows = [
        (
            view.name,
            Cell(view.verdict, is_badge=True) if view.verdict else NOT_KNOWN,
            in_decimals(view.brier_loss_without, view.brier_loss_without_interval),
            in_points(view.loss_without, view.loss_without_interval),
            in_points(view.accuracy_alone, view.accuracy_alone_interval),
            importance(view),
            percent(view.weight),
        )
        for view in ranked
    ]
    details = [_HOW_VIEWS_ARE_JUDGED] if any(view.verdict for view in ranked) else []
    return Section(
        "Which views matter",
        _verdicts(ranked, whole),
        Table(header, rows, "cards"),
        details,
        "views",
    )


def _rises(less: PanelResult | LearningPoint, more: PanelResult | LearningPoint) -> bool | None:
    """None for a notable rise in accuracy that stays within the first figure's interval."""
    if more.accuracy - less.accuracy <= _NOTABLE_RISE:
        return False
    return True if more.accuracy > less.interval[1] else None


def _panels(panels: Sequence[PanelResult], whole: PanelResult | None) -> Section:
    chosen = next(panel for panel in panels if panel.chosen)
    answer = f"The model reads {counted(chosen.size, 'column')}"
    details = ["Every fold picked its own columns, so no tested row helped to pick them."]
    if len(panels) > 1:
        answer += ", the fewest that do as well as any other number that was tried"
        details.append(
            "Each line is for one size throughout. The figure to quote is the one at the top, for "
            "which each fold also chose its own size."
        )
    answer += "."
    lines = [(str(panel.size), panel) for panel in panels]
    if whole:
        lines.append((f"all {whole.size:,}", whole))
        details.append(
            "The model on all the columns pools them, as a panel does. One that keeps the views "
            "apart may do better: train it too, and compare the two."
        )
        verdict = {True: "Probably not", False: "Probably", None: _UNSURE}[_rises(chosen, whole)]
        answer = (
            f"{verdict}: {counted(chosen.size, 'column')} gave {percent(chosen.accuracy)}, and all "
            f"{whole.size:,} gave {percent(whole.accuracy)}. {answer}"
        )
    rows = [
        (name, in_points(p.accuracy, p.interval), in_decimals(p.auc, p.auc_interval))
        for name, p in lines
    ]
    table = Table(["Columns", "Accuracy (%)", "AUC"], rows)
    return Section("Would a few columns do", answer, table, details, "panels")


def _permutation(test: PermutationResult, folds: Evaluation | None) -> Section:
    reached = round(test.p_value * (test.count + 1) - 1)
    answer = (
        f"p = {test.p_value:.3g}: {reached} of {counted(test.count, 'shuffle')} reached the true "
        f"labels' AUC of {decimal(test.auc)}."
    )
    if not reached:
        answer += " That is the least p that so many shuffles can give."
    details = ["All of training was repeated on shuffled labels."]
    if folds and folds.design and decimal(folds.auc) != decimal(test.auc):
        why = (
            f"the mean of {folds.design.repeats} draws"
            if folds.design.repeats > 1
            else "of any event"
        )
        details.append(
            "Like each shuffle's, that AUC is from one draw of folds and a mean over the classes. "
            f"The AUC at the top, {decimal(folds.auc)}, is {why}."
        )
    return Section("Could it be chance", answer, details=details, chart="permutation")


def _learning_curve(curve: Sequence[LearningPoint]) -> Section:
    half, last = curve[-3], curve[-1]
    verdict = {True: "Probably", False: "Probably not much", None: _UNSURE}[_rises(half, last)]
    answer = (
        f"{verdict}: from {half.rows:,} to "
        f"{last.rows:,} training rows the accuracy went from {percent(half.accuracy)} to "
        f"{percent(last.accuracy)}."
    )
    rows = [(f"{p.rows:,}", in_points(p.accuracy, p.interval), decimal(p.auc)) for p in curve]
    table = Table(["Training rows", "Accuracy (%)", "AUC"], rows)
    return Section("Would more samples help", answer, table, chart="learning curve")


def columns(ranking: ColumnRanking) -> Section | None:
    if not (ranked := ranking.columns):
        return None
    header = ["Column", "View", "Importance", "Picked in folds"]
    width = 3 if ranked[0].stability is None else 4
    rows = [
        (
            column.name,
            column.view,
            with_bar(decimal(column.importance), column.importance, ranked[0].importance),
            percent(column.stability),
        )[:width]
        for column in ranked
    ]
    reading = (
        f"How much each adds to the right answer on unseen rows: {len(ranked):,} of "
        f"{counted(ranking.total, 'column')}. Correlated columns share the credit, and this is no "
        "test of significance."
    )
    return Section("Top columns", table=Table(header[:width], rows), details=[reading])
