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
from mklserve.notices import Notice, counted
from mklserve.schemas import (
    ColumnRanking,
    Comparison,
    Drift,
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
)
from mklserve.schemas.as_csv import out_of_fold_csv, prediction_csv
from mklserve.sections import accuracy, questions
from mklserve.sections.parts import Cell, Section, decimal, in_decimals, percent, with_bar

_BAR_WIDTH = 24
_FIGURE = re.compile(r"[-−–\d.,%e±() to]*")
_FEWEST_COLUMNS = 20
_NO_FOLDS = "No folds were kept for this model. Train it again, with evaluate set to true."


def show(result: BaseModel, as_json: bool) -> None:
    _tell(getattr(result, "notices", ()))
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        _render(result)


def show_prediction(prediction: Prediction, as_json: bool, with_ids: bool) -> None:
    _tell(prediction.notices)
    warn(f"row {error.row}: {error.detail}" for error in prediction.errors or ())
    if as_json:
        unset = {name for name, value in prediction if value is None}
        print(prediction.model_dump_json(exclude=unset))
    else:
        sys.stdout.writelines(prediction_csv(prediction.model_dump(), with_ids))


def _tell(notices: Sequence[Notice]) -> None:
    """The warnings come last, where a reader at a terminal looks."""
    for each in notices:
        if each.routine:
            print("note:", _text(each.worded(REMEDIES)), file=sys.stderr)
    warn(each.worded(REMEDIES) for each in notices if not each.routine)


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


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of figures are set to the right."""
    cells = [[_cell(cell) for cell in row] for row in rows]
    columns = [
        Column(
            Text(_text(name)),
            justify="right" if all(_FIGURE.fullmatch(row[i].plain) for row in cells) else "left",
            overflow="fold",
        )
        for i, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells:
        table.add_row(*row)
    Console(width=None if sys.stdout.isatty() else 250).print(table)


def _cell(cell: object) -> Text:
    text = Text(_text(cell))
    if isinstance(cell, Cell) and cell.bar is not None:
        block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
        text.append(f" {block * round(_BAR_WIDTH * cell.bar)}", style="cyan")
    return text


def _sections(*sections: Section | None) -> None:
    for section in filter(None, sections):
        Console().print(Text(section.title, style="bold"))
        if section.answer:
            print(_text(section.answer))
        if section.table:
            _table(section.table.header, section.table.rows)
        for text in section.details:
            print(_text(text))
        print()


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
    return _sections(questions.columns(ranking))


@_render.register
def _(model: Model) -> None:
    facts = {
        "id": model.id,
        "name": model.name,
        "algorithm": model.algorithm,
        "data": f"{model.n_rows:,} rows, {len(model.columns):,} columns",
        "target": f"{model.target}, with {len(model.classes)} classes",
        "accuracy": model.headline,
        "fit": model.fit and f"{model.fit.seconds:.2f} s, duality gap {model.fit.gap:.2%}",
    }
    if (decision := model.promotion) and (decision.rule == "if_better" or not decision.promoted):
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
            percent(m.cv_accuracy),
            f"{m.created_at.astimezone():%Y-%m-%d %H:%M}",
        )
        for m in page.models
    )
    _table(("id", "name", "status", "algorithm", "rows", "accuracy", "created"), rows)


@_render.register
def _(weights: KernelWeights) -> None:
    _sections(questions.views(weights.views))
    largest = max(kernel.weight for kernel in weights.kernels)
    rows = (
        (k.name, with_bar(percent(k.weight), k.weight, largest), f"{k.mu:.4g}", f"{k.tail_sum:.4g}")
        for k in weights.kernels
    )
    _table(("kernel", "weight", "mu", "tail sum"), rows)


@_render.register
def _(paired: Versus) -> None:
    rows = (
        (name, decimal(m.model), decimal(m.other), in_decimals(m.difference, m.interval))
        for name, m in (("accuracy", paired.accuracy), ("AUC", paired.auc))
        if m
    )
    _table(("", paired.model_id, paired.other_id, "difference (95% interval)"), rows)
    print(f"\nPaired on {counted(paired.rows, 'held-out sample')}.")


def _in_detail(tests: list[accuracy.Measure]) -> list[Section | None]:
    if not tests:
        return []
    lead = tests[0].figures
    return [accuracy.by_class(lead), accuracy.thresholds(lead), accuracy.by_group(tests)]


@_render.register
def _(report: Report) -> None:
    tests = accuracy.measures_of(report)
    how_good = accuracy.how_good(
        report.headline, tests, 1 - report.margin_bound.delta, report.notes
    )
    _sections(how_good, *questions.questions(report), *_in_detail(tests))


@_render.register
def _(comparison: Comparison) -> None:
    rows = (
        (
            r.method,
            f"{100 * r.mean:.2f} ± {100 * r.deviation:.2f}",
            f"{r.seconds:.2f}",
            "*" if r.among_best else "",
        )
        for r in sorted(comparison.results, key=lambda result: -result.mean)
    )
    _table(("method", "accuracy (%)", "seconds", "best"), rows)
    print(
        f"\n* Not significantly worse than the best, over {comparison.splits} random 80/20 splits."
    )


@_render.register
def _(retest: Retest) -> None:
    tests = [accuracy.measure_of_test(retest)]
    _sections(accuracy.how_good(accuracy.headline(tests), tests, 0.95, []), *_in_detail(tests))


@_render.register
def _(drift: Drift) -> None:
    moved = sum(column.drifted for column in drift.columns)
    if drift.errors:
        print(f"{counted(len(drift.errors), 'row')} could not be read.")
    if moved or not drift.drifted:
        print(f"Drift in {counted(moved, 'column')}." if moved else "No drift was found.")
    print(f"Of {counted(drift.rows, 'row')}, {drift.unfamiliar_share:.1%} are unfamiliar.\n")
    shown = drift.columns[: max(moved, _FEWEST_COLUMNS)]
    columns = ((c.name, f"{c.shift:.2f}", c.sign if c.drifted else "") for c in shown)
    _table(("column", "shift", "drift in"), columns)
    print()
    classes = ((c.label, percent(c.predicted), percent(c.training)) for c in drift.classes)
    _table(("class", "predicted", "in training"), classes)


@_render.register
def _(page: NamePage) -> None:
    _table(
        ("name", "model", ""),
        ((n.name, n.model_id, "pinned" if n.pinned else "") for n in page.names),
    )


@_render.register
def _(state: NameState) -> None:
    verb = "is pinned to" if state.pinned else "stands for"
    print(f"{_text(state.name)} {verb} {state.model_id or 'no model'}.\n")
    rows = ((f"{e.since.astimezone():%Y-%m-%d %H:%M}", e.model_id, e.cause) for e in state.history)
    _table(("since", "model", "cause"), rows)
    for held in (held for entry in state.history for held in entry.held_back):
        print(
            f"{held.at.astimezone():%Y-%m-%d %H:%M} {held.model_id} was held back.",
            _text(held.reason),
        )
