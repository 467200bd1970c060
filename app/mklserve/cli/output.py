"""How results look in a terminal or a pipe. A user's text is never taken as markup or a formula."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatch

from pydantic import BaseModel
from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mklserve.cli.arguments import REMEDIES
from mklserve.notices import counted
from mklserve.schemas import (
    ColumnRanking,
    Comparison,
    Drift,
    Evaluation,
    KernelWeights,
    Model,
    ModelPage,
    NamePage,
    NameState,
    OutOfFoldTable,
    Prediction,
    Report,
    Retest,
    Versus,
    ViewWeight,
)
from mklserve.schemas.as_csv import out_of_fold_csv, prediction_csv

_BAR_WIDTH = 24
_WIDEST_CONFUSION = 12
_MOST_COLUMNS = 20
_NO_FOLDS = "No folds were kept for this model. Train it again, with evaluate set to true."


def show(result: BaseModel, as_json: bool) -> None:
    warn(each.worded(REMEDIES) for each in getattr(result, "notices", ()))
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        _render(result)


def show_prediction(prediction: Prediction, as_json: bool, with_ids: bool) -> None:
    warn(each.worded(REMEDIES) for each in prediction.notices)
    warn(f"row {error.row}: {error.detail}" for error in prediction.errors or ())
    if as_json:
        unset = {name for name, value in prediction if value is None}
        print(prediction.model_dump_json(exclude=unset))
    else:
        sys.stdout.writelines(prediction_csv(prediction.model_dump(), with_ids))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print("warning:", _text(warning), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda fraction, stage: bar.update(task, completed=fraction, description=stage)


def _text(value: object) -> str:
    """Control characters could rewrite the terminal."""
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text)


def _table(
    header: Sequence[str], rows: Iterable[Sequence[object]], numeric: Iterable[int] = ()
) -> None:
    right = set(numeric)
    columns = (
        Column(Text(_text(name)), justify="right" if i in right else "left", overflow="fold")
        for i, name in enumerate(header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(_text(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 250).print(table)


def _bar(share: float, largest: float) -> Text:
    unicode = "utf" in (sys.stdout.encoding or "").lower()
    return Text(
        ("█" if unicode else "#") * round(_BAR_WIDTH * share / (largest or 1)), style="cyan"
    )


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


@singledispatch
def _render(result: BaseModel) -> None:
    raise TypeError(type(result))


@_render.register
def _(table: OutOfFoldTable) -> None:
    if table.rows is None:
        warn([_NO_FOLDS])
    sys.stdout.writelines(out_of_fold_csv(table))


@_render.register
def _(ranking: ColumnRanking) -> None:
    if not ranking.columns:
        return warn([_NO_FOLDS if ranking.columns is None else "The model has no columns."])
    largest = ranking.columns[0].importance
    rows = (
        (
            c.name,
            c.view,
            f"{c.importance:.3f}",
            _bar(max(c.importance, 0), abs(largest)),
            _percent(c.stability),
        )
        for c in ranking.columns
    )
    picked = "picked in folds" * (ranking.columns[0].stability is not None)
    return _table(("column", "view", "importance", "", picked), rows, (2, 4))


def _how_tested(model: Model) -> str:
    if model.cv_design and model.cv_design.kind == "nested":
        return "nested cross-validation"
    return "cross-validated" + "; optimistic, as tuning saw these rows" * bool(model.cv_optimistic)


@_render.register
def _(model: Model) -> None:
    facts = {
        "id": model.id,
        "name": model.name,
        "algorithm": model.algorithm,
        "data": f"{model.n_rows:,} rows, {len(model.columns):,} columns",
        "target": f"{model.target}, with {len(model.classes)} classes",
        "accuracy": model.cv_accuracy and f"{model.cv_accuracy:.1%} ({_how_tested(model)})",
        "holdout": _percent(model.holdout_accuracy),
        "fit": model.fit and f"{model.fit.seconds:.2f} s, duality gap {model.fit.gap:.2%}",
    }
    if (decision := model.promotion) and not (decision.promoted and decision.rule == "always"):
        facts["promoted"] = f"{'Yes' if decision.promoted else 'No'}. {decision.reason}"
    for name, value in facts.items():
        if value:
            print(f"{name:10} {_text(value)}")


@_render.register
def _(page: ModelPage) -> None:
    if not page.models:
        print("There are no models yet. Try: mklserve train FILE", file=sys.stderr)
        return
    rows = (
        (
            m.id,
            m.name,
            m.status,
            m.algorithm,
            m.n_rows,
            _percent(m.cv_accuracy),
            f"{m.created_at.astimezone():%Y-%m-%d %H:%M}",
        )
        for m in page.models
    )
    _table(("id", "name", "status", "algorithm", "rows", "accuracy", "created"), rows, (4, 5))


def _within(value: float | None, interval: tuple[float, float] | None) -> str:
    if value is None or interval is None:
        return ""
    return f"{100 * value:.1f} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"


def _render_views(views: Sequence[ViewWeight]) -> None:
    rows = (
        (
            view.name,
            _percent(view.weight),
            ""
            if view.importance is None
            else f"{100 * view.importance:.1f} ± {100 * (view.importance_error or 0):.1f}",
            _within(view.accuracy_alone, view.accuracy_alone_interval),
            _within(view.loss_without, view.loss_without_interval),
            (view.verdict or "first look") + ", enough alone" * bool(view.enough_alone),
        )
        for view in views
    )
    header = (
        "view",
        "weight",
        "importance (points)",
        "accuracy alone (%)",
        "loss without (points)",
        "verdict",
    )
    _table(header, rows, range(1, 5))


@_render.register
def _(weights: KernelWeights) -> None:
    if len(weights.views) > 1:
        _render_views(weights.views)
        print()
    largest = max(kernel.weight for kernel in weights.kernels)
    rows = (
        (k.name, _percent(k.weight), _bar(k.weight, largest), f"{k.mu:.4g}", f"{k.tail_sum:.4g}")
        for k in weights.kernels
    )
    _table(("kernel", "weight", "", "mu", "tail sum"), rows, (1, 3, 4))


def _render_evaluation(title: str, found: Evaluation, confidence: float) -> None:
    low, high = found.interval
    caveat = "; tuning saw them, so it is a little optimistic" if found.seen_by_tuning else ""
    caveat += "; some of them or their groups were trained on" * found.seen_by_training
    interval = f"{confidence:.4g}% interval {low:.1%} to {high:.1%}"
    print(f"{title} accuracy: {found.accuracy:.1%} ({interval})")
    groups = f" in {found.groups:,} groups" if found.groups else ""
    print(f"Measured on {found.rows:,} rows{groups}{caveat}.")
    auc = "" if found.auc is None else f" The AUC is {_area(found.auc, found.auc_interval)}."
    if within := found.within_groups:
        auc += f" Within these groups it is {_area(within.auc, within.interval)}."
    print(f"Always answering the commonest class gives {_percent(found.baseline)}.{auc}\n")
    narrow = len(found.classes) <= _WIDEST_CONFUSION
    header = [
        "class",
        "rows",
        "precision",
        "recall",
        *(f"as {_text(c.label)}" for c in found.classes if narrow),
    ]
    rows = (
        (c.label, c.rows, _percent(c.precision), _percent(c.recall), *(counts if narrow else ()))
        for c, counts in zip(found.classes, found.confusion, strict=True)
    )
    _table(header, rows, range(1, len(header)))
    print()
    if points := found.operating_points:
        sensitivities = (
            (
                p.label,
                _percent(p.specificity),
                _within(p.sensitivity, p.interval),
                f"{p.threshold:.3f}",
            )
            for p in points
        )
        _table(("class", "specificity", "sensitivity (%)", "above"), sensitivities, (1, 2, 3))
        print()
    if found.by_group and len(found.by_group) <= _WIDEST_CONFUSION:
        by_group = ((g.group, g.rows, _percent(g.accuracy), _area(g.auc)) for g in found.by_group)
        _table(("group", "rows", "accuracy", "AUC"), by_group, (1, 2, 3))
        print()


def _area(auc: float | None, interval: tuple[float, float] | None = None) -> str:
    span = f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
    return "" if auc is None else f"{auc:.3f}{span}"


def _render_answers(report: Report) -> None:
    if found := report.covariates:
        print(f"The covariates' own AUC is {_area(found.auc_alone, found.auc_alone_interval)}.")
        print(f"The views add {_area(found.gain, found.gain_interval)}.")
        for within in found.within:
            print(
                f"Within {_text(within.column)}:",
                _area(within.auc, within.interval) or "one class each",
            )
        print()
    if report.panels:
        sizes = (
            (p.size, _within(p.accuracy, p.interval), _area(p.auc), "served" * p.chosen)
            for p in report.panels
        )
        _table(("columns", "accuracy (%)", "AUC", ""), sizes, (0, 1, 2))
        print()
    if report.learning_curve:
        rows = (
            (p.rows, _within(p.accuracy, p.interval), _area(p.auc)) for p in report.learning_curve
        )
        _table(("training rows", "accuracy (%)", "AUC"), rows, (0, 1, 2))
        print()
    if test := report.permutation:
        print(f"Against {test.count:,} shuffles of the labels, p = {test.p_value:.3g}.\n")


@_render.register
def _(found: Versus) -> None:
    measures = {"accuracy": found.accuracy, "AUC": found.auc}
    rows = (
        (name, _area(m.model), _area(m.other), _area(m.difference, m.interval))
        for name, m in measures.items()
        if m
    )
    _table(("", found.model_id, found.other_id, "difference (95% interval)"), rows, (1, 2, 3))
    print(f"\nPaired on {counted(found.rows, 'held-out sample')}.")


@_render.register
def _(report: Report) -> None:
    bound = report.margin_bound
    for title, found in (("Holdout", report.holdout), ("Cross-validated", report.cross_validation)):
        if found:
            _render_evaluation(title, found, 100 * (1 - bound.delta))
    if not (report.holdout or report.cross_validation):
        print("No accuracy was measured. Train with evaluate or a holdout.\n")
    if len(report.views) > 1:
        _render_views(report.views)
        print()
    _render_answers(report)
    for note in report.notes:
        print(note)
    if report.tuning:
        print(f"Tuning tried {len(report.tuning.trials)} settings, in {report.tuning.folds} folds.")
    print(f"The fit ended at a duality gap of {report.convergence[-1].gap:.2%}.")
    print(
        f"Margin bound at rho = {bound.rho:g}: error <= {bound.empirical_margin_loss:.3f} + "
        f"{bound.complexity_term:.3f} + {bound.confidence_term:.3f} = {bound.bound:.3f}"
        + (", which is vacuous." if bound.vacuous else ".")
    )


@_render.register
def _(comparison: Comparison) -> None:
    rows = (
        (
            r.method,
            f"{100 * r.mean:.2f} ± {100 * r.deviation:.2f}",
            f"{r.seconds:.2f}",
            "*" * r.among_best,
        )
        for r in sorted(comparison.results, key=lambda result: -result.mean)
    )
    _table(("method", "accuracy (%)", "seconds", "best"), rows, (1, 2))
    print(
        f"\n* Not significantly worse than the best, over {comparison.splits} random 80/20 splits."
    )


@_render.register
def _(found: Retest) -> None:
    _render_evaluation("Test", found, 95)


@_render.register
def _(drift: Drift) -> None:
    moved = sum(column.drifted for column in drift.columns)
    print(f"Drift in {counted(moved, 'column')}." if moved else "No drift was found.")
    print(f"Of {counted(drift.rows, 'row')}, {drift.unfamiliar_share:.1%} are unfamiliar.\n")
    shown = drift.columns[:_MOST_COLUMNS]
    columns = ((c.name, f"{c.shift:.2f}", c.sign * c.drifted) for c in shown)
    _table(("column", "shift", "drift in"), columns, (1,))
    print()
    classes = ((c.label, _percent(c.predicted), _percent(c.training)) for c in drift.classes)
    _table(("class", "predicted", "in training"), classes, (1, 2))


@_render.register
def _(page: NamePage) -> None:
    _table(("name", "model", ""), ((n.name, n.model_id, "pinned" * n.pinned) for n in page.names))


@_render.register
def _(state: NameState) -> None:
    verb = "is pinned to" if state.pinned else "stands for"
    print(f"{_text(state.name)} {verb} {state.model_id or 'no model'}.\n")
    rows = ((f"{e.since.astimezone():%Y-%m-%d %H:%M}", e.model_id, e.cause) for e in state.history)
    _table(("since", "model", "cause"), rows)
