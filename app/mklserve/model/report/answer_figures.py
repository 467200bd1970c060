"""The charts of a study's questions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mklserve.model.report.charts import N_COLOURS, Axis, Chart, Series
from mklserve.schemas import (
    LearningPoint,
    PanelResult,
    PermutationResult,
    Report,
    SignalProfile,
    Survival,
    ViewWeight,
)
from mklserve.sections.questions import shown_signals

_MOST_VIEWS = 12  # Their names would overlap beyond it.


def answer_charts(report: Report) -> dict[str, Chart | None]:
    panels = [*(report.panels or ()), *filter(None, [report.all_columns])]
    curve = report.learning_curve or []
    tested = report.holdout or report.cross_validation
    return {
        "incidence": _incidence(tested.survival) if tested and tested.survival else None,
        "kinds of event": _kinds(tested.survival) if tested and tested.survival else None,
        **{
            name: chart
            for pair in enumerate(shown_signals(report))
            for name, chart in _signal(*pair)
        },
        "views": _views([view for view in report.views if view.verdict]),
        "panels": _accuracies("columns", [panel.size for panel in panels], panels),
        "permutation": _permutation(report.permutation) if report.permutation else None,
        "learning curve": _accuracies("training rows", [point.rows for point in curve], curve),
    }


def _incidence(survival: Survival) -> Chart:
    curves = {f"{third.name} risk": third.incidence for third in survival.thirds}
    return _over_time("Observed incidence, by thirds of risk", survival.times, curves)


def _kinds(survival: Survival) -> Chart | None:
    curves = {str(kind.label): kind.incidence for kind in survival.kinds}
    title = "Observed incidence of each kind of event"
    return _over_time(title, survival.times, curves) if len(curves) > 1 else None


def _over_time(title: str, times: list[float], curves: dict[str, list[float]]) -> Chart:
    steps = np.repeat(times, 2)[1:]
    series = [
        Series(name, steps, 100 * np.repeat(curve, 2)[:-1], number=number)
        for number, (name, curve) in enumerate(curves.items())
    ]
    shares = Axis.around("had an event (%)", np.hstack([each.y for each in series]))
    return Chart(title, Axis("time", 0, steps[-1]), shares, series)


def _signal(number: int, signal: SignalProfile) -> Iterator[tuple[str, Chart]]:
    along, series = Axis.around(signal.name, signal.axis), []
    for colour, curve in enumerate(signal.classes[:N_COLOURS]):
        mean, spread = np.array(curve.mean), np.array(curve.spread)
        series += [
            Series("", signal.axis, mean + side * spread, "guide", colour) for side in (-1, 1)
        ]
        series.append(Series(str(curve.label), signal.axis, mean, number=colour))
    values = Axis.around("value", np.hstack([each.y for each in series]))
    yield f"curves {number}", Chart(f"Mean curves of {signal.name}", along, values, series)
    if signal.importance:
        sizes = Axis.around("importance", [0, *signal.importance], ".2g")
        line = [Series("", signal.axis, signal.importance)]
        yield f"stretches {number}", Chart(f"Importance along {signal.name}", along, sizes, line)


def _views(views: Sequence[ViewWeight]) -> Chart | None:
    shown = sorted(views, key=lambda view: -(view.loss_without or 0))[:_MOST_VIEWS]
    if not shown:
        return None
    series = [Series("", [0, 0], [-len(shown), 1], "guide")]
    for number, view in enumerate(shown):
        span, loss = 100 * np.array(view.loss_without_interval), 100 * (view.loss_without or 0)
        series.append(
            Series(view.name, [span[0], loss, span[1]], [-number] * 3, "interval", number)
        )
    losses = Axis.around(
        "accuracy lost without the view (points)", np.hstack([s.x for s in series])
    )
    table: list[list[object]] = [
        ["view", "verdict", "loss without", "low", "high", "accuracy alone", "low", "high"],
        *(
            [
                v.name,
                v.verdict,
                v.loss_without,
                *(v.loss_without_interval or ()),
                v.accuracy_alone,
                *(v.accuracy_alone_interval or ()),
            ]
            for v in views
        ),
    ]
    places = Axis("", -len(shown), 1, "")
    chart = Chart("Paired differences, with 95% intervals", losses, places, series, table)
    if len(shown) < len(views):
        return replace(chart, caveat=f"The figure shows {len(shown)} of the {len(views)} views.")
    return chart


def _accuracies(
    by: str, sizes: Sequence[int], points: Sequence[PanelResult | LearningPoint]
) -> Chart | None:
    if len(points) < 2:
        return None
    heights = 100 * np.array([(p.interval[0], p.accuracy, p.interval[1]) for p in points])
    series = [
        Series("", [size] * 3, own, "interval") for size, own in zip(sizes, heights, strict=True)
    ]
    return Chart(
        f"Accuracy against {by}, with 95% intervals",
        Axis.around(by, sizes, ".0f"),
        Axis.around("accuracy (%)", heights),
        [Series("", sizes, heights[:, 1]), *series],
        [
            [by, "accuracy", "low", "high", "AUC"],
            *([n, p.accuracy, *p.interval, p.auc] for n, p in zip(sizes, points, strict=True)),
        ],
    )


def _permutation(test: PermutationResult) -> Chart:
    counts, edges = np.histogram(test.shuffled_aucs, np.linspace(0, 1, 51))
    bars, top = np.c_[edges[:-1], edges[1:]][counts > 0].ravel(), 1.05 * counts.max()
    series = [
        Series("shuffled labels", bars, np.repeat(counts[counts > 0], 2), "bars"),
        Series("true labels", [test.auc] * 2, [0, top], number=1),
    ]
    areas = Axis.around("AUC", [*bars, test.auc])
    table = [("labels", "AUC"), ("true", test.auc), *(("shuffled", a) for a in test.shuffled_aucs)]
    return Chart(
        "The AUC on shuffled labels", areas, Axis("shuffles", 0, top, ".0f"), series, table
    )
