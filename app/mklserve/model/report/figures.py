"""The charts of a report."""

import numpy as np

from mklserve.data.tables.spelling import cell_text
from mklserve.learn.arrays import Absences, Array, dense
from mklserve.learn.evidence.embedding import kernel_pca
from mklserve.learn.parallel import single_threaded_blas
from mklserve.model.report.answer_figures import answer_charts
from mklserve.model.report.charts import N_COLOURS, Axis, Chart, Series
from mklserve.model.state import ModelState
from mklserve.schemas import CalibrationPoint, ClassCurves, Evaluation, Histogram, Report

_DIAGONAL = Series("", [0, 1], [0, 1], "guide")
_FEWEST_MAPPED, _FEWEST_POOLED = 3, 10


def all_charts(state: ModelState, report: Report, tested: Evaluation | None) -> dict[str, Chart]:
    curves = tested.curves or [] if tested else []
    if len(curves) > N_COLOURS:
        curves = sorted(curves, key=lambda curve: curve.auc)[:N_COLOURS]
    charts = {
        **answer_charts(report),
        "roc": _roc(curves),
        "calibration": _calibration(curves),
        **_maps(state),
        "margins": _margins(tested.margins if tested else report.training_margins),
        "spectra": _spectra(state, report),
        "convergence": _convergence(state, report),
    }
    return {name: chart for name, chart in charts.items() if chart}


def _unit(title: str) -> Axis:
    return Axis(title, 0, 1)


def _roc(curves: list[ClassCurves]) -> Chart | None:
    series = [
        Series(
            f"{cell_text(curve.label)} (AUC {curve.auc:.3f})",
            [point.false_positive_rate for point in curve.roc],
            [point.true_positive_rate for point in curve.roc],
            number=number,
        )
        for number, curve in enumerate(curves)
    ]
    axes = _unit("false positive rate"), _unit("true positive rate")
    return Chart("ROC curve of each class", *axes, [_DIAGONAL, *series]) if series else None


def _pooled(points: list[CalibrationPoint]) -> Array:
    """Neighbouring bins are joined until each has enough rows to show anything. Its rows are
    the probabilities, the frequencies and the counts."""
    pools = [np.zeros(3)]
    for point in points:
        if pools[-1][2] >= _FEWEST_POOLED:
            pools.append(np.zeros(3))
        pools[-1] += point.rows * np.array([point.probability, point.frequency, 1])
    sums = np.array(pools).T
    return np.vstack([sums[:2] / sums[2], sums[2]])


def _calibration(curves: list[ClassCurves]) -> Chart | None:
    series = []
    for number, curve in enumerate(curves):
        if curve.calibration:
            stated, seen, rows = _pooled(curve.calibration)
            hints = [
                f"{share:.0%} of {count:,.0f}" for share, count in zip(seen, rows, strict=True)
            ]
            series.append(Series(cell_text(curve.label), stated, seen, "both", number, hints))
    axes = _unit("stated probability"), _unit("share that was of the class")
    return Chart("Calibration of each class", *axes, [_DIAGONAL, *series]) if series else None


def _maps(state: ModelState) -> dict[str, Chart]:
    known, origin = state.familiarity, state.provenance
    if not known or not origin or known.labels is None or state.schema.grams:
        return {}
    if len(known.labels) < _FEWEST_MAPPED:
        return {}
    expansion = state.classifier.expansion.regions[0]
    with single_threaded_blas():
        places, shares = kernel_pca(expansion, known.reference, _absent(state))
    axes = [
        Axis.around(f"component {n + 1} ({shares[n]:.0%} of the variance)", places[:, n], form="")
        for n in (0, 1)
    ]
    ids = np.array([*map(cell_text, origin.sample_ids)] or [""] * len(places), dtype=object)

    def coloured(by: str, codes: Array, names: list[str]) -> Chart:
        series = [
            Series(
                names[code],
                places[codes == code, 0],
                places[codes == code, 1],
                "dots",
                number,
                [f"{sample}: {names[code]}" for sample in ids[codes == code]],
            )
            for number, code in enumerate(np.unique(codes).tolist())
        ]
        return Chart(f"Map of the samples, by {by}", axes[0], axes[1], series)

    maps = {"map": coloured("class", known.labels, [*map(cell_text, state.classes)])}
    if known.groups is not None:
        maps["map by group"] = coloured("group", known.groups, list(origin.group_names))
    return maps


def _absent(state: ModelState) -> Absences:
    assert state.familiarity is not None
    place, absent = {position: i for i, position in enumerate(state.schema.scalars)}, {}
    for view, parts in state.schema.views.items():
        if features := [place[position] for position in parts.columns if position in place]:
            absent[view] = np.isnan(dense(state.familiarity.reference[:, features])).all(axis=1)
    return {view: np.asarray(rows) for view, rows in absent.items() if rows.any()}


def _margins(margins: Histogram) -> Chart:
    edges, counts = np.array(margins.edges), np.array(margins.counts)
    series = [
        Series(
            name, np.c_[edges[:-1], edges[1:]][side].ravel(), np.repeat(counts[side], 2), "bars", n
        )
        for n, (name, side) in enumerate(
            {"right": edges[:-1] >= 0, "wrong": edges[:-1] < 0}.items()
        )
        if counts[side].any()
    ]
    rows = Axis("rows", 0, 1.05 * max(1, counts.max()), ".0f")
    return Chart("Histogram of margins", Axis.around("margin", edges), rows, series)


def _spectra(state: ModelState, report: Report) -> Chart | None:
    weights = {kernel.name: kernel.weight for kernel in state.weights.kernels}
    some = [spectrum for spectrum in report.spectra if spectrum.trace > 0 and spectrum.eigenvalues]
    series = [
        Series(
            spectrum.name,
            np.arange(1, len(spectrum.eigenvalues) + 1),
            np.maximum(np.array(spectrum.eigenvalues) / spectrum.trace, 1e-8),
            "both",
            number,
        )
        for number, spectrum in enumerate(
            sorted(some, key=lambda s: -weights.get(s.name, 0))[:N_COLOURS]
        )
    ]
    if not series:
        return None
    ranks = Axis.around("eigenvalue", np.hstack([s.x for s in series]), ".0f")
    shares = Axis.around("share of the trace", np.hstack([s.y for s in series]), is_log=True)
    return Chart("Leading eigenvalues of the heaviest kernels", ranks, shares, series)


def _convergence(state: ModelState, report: Report) -> Chart | None:
    gaps = np.clip([point.gap for point in report.convergence], 1e-10, 1e10)
    if not len(gaps):
        return None
    checks, series = np.arange(1, len(gaps) + 1), []
    if isinstance(tol := state.summary.params.get("tol"), float):
        series.append(Series("", [1, len(gaps)], [tol, tol], "guide"))
    series.append(Series("", checks, gaps, "both"))
    heights = Axis.around("duality gap", np.hstack([s.y for s in series]), is_log=True)
    return Chart("Duality gap at each check", Axis.around("check", checks, ".0f"), heights, series)
