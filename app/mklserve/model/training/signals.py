"""Which columns are signals, the views that they make, and their curves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from mklserve.data.columns.axis import axis_of, parts_of
from mklserve.data.columns.base import Survey
from mklserve.data.columns.schema import Schema, Signal
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, dense
from mklserve.learn.kernels.signals import FEWEST_POINTS, end_early
from mklserve.learn.samples import Samples
from mklserve.model.state import ColumnEffects
from mklserve.model.training.study import OTHER_COLUMNS
from mklserve.notices import listing, notice
from mklserve.options import FitOptions
from mklserve.schemas import ClassCurve, ClassLabel, SignalProfile

_FEWEST_FOUND, _JUDGED_ROWS, _SHOWN_POINTS = 20, 100, 200
_MOST_ROWS = 10_000  # A row's shapes take 50 kB.
_JUDGED_POINTS = 10_000
_ROUGHEST = 0.55
_ALL = "all"


def with_signals(
    schema: Schema,
    views: dict[str, list[int]],
    implied: set[str],
    survey: Survey,
    positions: Sequence[int],
    options: FitOptions,
) -> tuple[Schema, dict[str, list[int]]]:
    """Each signal becomes a view, unless the user has named the views or it fills its own."""
    given, used = options.measurements, set(schema.used)
    scopes = {n: [c for c in cs if c in used] for n, cs in (views or {_ALL: schema.used}).items()}
    told = given if isinstance(given, dict) else dict.fromkeys(scopes, given)
    rows = survey.rows[:: -(-len(survey.rows) // _JUDGED_ROWS)]

    def values_of(columns: Sequence[int]) -> Array:
        return survey.cells.rough_numbers([positions[c] for c in columns], rows)

    def runs_in(view: str) -> dict[str, list[int]]:
        columns = scopes[view]
        if told.get(view) == "signal" and not (view == OTHER_COLUMNS and isinstance(given, str)):
            return dict(_runs(schema, columns)) or {view: _declared(schema, view, columns)}
        if told.get(view) is None and _may_guess(options, len(survey.rows)):
            return _smooth(dict(_runs(schema, columns)), values_of)
        return {}

    runs, parted = _as_views({view: runs_in(view) for view in scopes}, scopes, views, implied)
    signals = [
        Signal(name, run, end_early(values_of(run[-1:])))
        for name, run in runs
        if told.get(name) in (None, "signal")
    ]
    if guessed := [s.name for s in signals if given != "signal" and not told.get(s.name)]:
        survey.warnings.append(notice("signals_detected", views=guessed))
    return replace(schema, signals=signals), parted


def _may_guess(options: FitOptions, n_rows: int) -> bool:
    has_defaults = options.kernels == "auto" and options.scale == "auto"
    return has_defaults and not (options.as_given or options.panel) and n_rows <= _MOST_ROWS


def _as_views(
    found: Mapping[str, dict[str, list[int]]],
    scopes: Mapping[str, list[int]],
    views: Mapping[str, list[int]],
    implied: set[str],
) -> tuple[list[tuple[str, list[int]]], dict[str, list[int]]]:
    """The runs that were `found` in each view, under their final names; and the new views."""
    named, parted = list[tuple[str, list[int]]](), dict[str, list[int]]()
    for view, runs in found.items():
        rest = sorted({*scopes[view]}.difference(*runs.values()))
        if runs and (rest or len(runs) > 1) and (view in implied or not views):
            taken = {*scopes, *parted}
            runs = {n if n not in taken else f"{view}: {n}": run for n, run in runs.items()}
            parted |= runs | ({view if views else OTHER_COLUMNS: rest} if rest else {})
        else:
            runs = {view if len(runs) == 1 else f"{view}: {n}": run for n, run in runs.items()}
            parted |= {view: views[view]} if views else {}
        named += runs.items()
    return named, parted


def _runs(schema: Schema, columns: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
    """The numeric columns whose headings are numbered alike, by what the headings share."""
    numeric = [column for column in columns if schema.columns[column].kind == "numeric"]
    names = {column: schema.columns[column].own_name for column in numeric}
    stems = {column: parts[0] for column, name in names.items() if (parts := parts_of(name))}
    for stem, members in groupby(sorted(stems, key=stems.__getitem__), stems.__getitem__):
        run = list(members)
        if len(run) >= FEWEST_POINTS and axis_of([names[column] for column in run]) is not None:
            yield stem.strip(" _.-") or "signal", run


def _declared(schema: Schema, view: str, columns: Sequence[int]) -> list[int]:
    if words := [schema.names[c] for c in columns if schema.columns[c].kind != "numeric"]:
        raise InvalidInputError(
            f"measurements: {view!r} cannot be a signal, because {listing(words)} holds no "
            "numbers. Give the signal's own columns a view."
        )
    if len(columns) < FEWEST_POINTS:
        raise InvalidInputError(
            f"measurements: {view!r} has {len(columns)} columns that vary, and a signal needs at "
            f"least {FEWEST_POINTS}."
        )
    return list(columns)


def _smooth(
    runs: Mapping[str, list[int]], values_of: Callable[[Sequence[int]], Array]
) -> dict[str, list[int]]:
    """Runs of one length are sensors of one recording, so a noisy one goes with the others."""
    lengths = set()
    for run in (run for run in runs.values() if len(run) >= _FEWEST_FOUND):
        margin = max(0, len(run) - _JUDGED_POINTS) // 2
        if roughness(values_of(run[margin : len(run) - margin])) <= _ROUGHEST:
            lengths.add(len(run))
    return {name: run for name, run in runs.items() if len(run) in lengths}


def roughness(values: Array) -> float:
    """How much neighbouring columns differ, over how much random pairs do. It is near 1 for columns
    in no order."""
    values = values[:, np.sum(np.isfinite(values), axis=0) > len(values) / 2]
    gaps = ~np.isfinite(values)
    centred = np.where(gaps, 0, values - np.mean(values, axis=0, where=~gaps))
    spreads = centred.std(axis=0)
    if (standard := centred[:, spreads > 0] / spreads[spreads > 0]).shape[1] < FEWEST_POINTS:
        return 1.0
    shuffled = standard[:, np.random.default_rng(0).permutation(standard.shape[1])]
    near, far = (np.median(np.diff(each).var(axis=0)) for each in (standard, shuffled))
    return float(near / far) if far else 1.0


def signal_profiles(
    schema: Schema, samples: Samples, classes: Sequence[ClassLabel], effects: ColumnEffects | None
) -> Iterator[SignalProfile]:
    """For the report: each class's curve, and how much each stretch matters."""
    for signal in schema.signals:
        axis = axis_of([schema.columns[column].own_name for column in signal.columns])
        axis = np.arange(1, len(signal.columns) + 1) if axis is None else axis
        shown = slice(None, None, -(-len(axis) // _SHOWN_POINTS))
        columns = np.array(signal.columns)[shown]
        features = np.searchsorted([*schema.scalars], columns)
        values, curves = np.ma.masked_invalid(dense(samples.features[:, features])), []
        for label in np.unique(samples.labels).tolist():
            own = values[samples.labels == label]
            mean, spread = (each.filled(0).tolist() for each in (own.mean(0), own.std(0)))
            curves.append(ClassCurve(label=classes[label], mean=mean, spread=spread))
        importance = None
        if effects:
            totals = np.bincount(effects.columns, effects.values, len(schema.columns))
            importance = totals[columns].tolist()
        yield SignalProfile(
            name=signal.name, axis=axis[shown].tolist(), classes=curves, importance=importance
        )
