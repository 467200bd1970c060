"""An event by a horizon, as classes with weights.

A row that was censored before the horizon has no label. The others count by one over their chance
of being followed for long enough (Uno et al., 2007; Vock et al., 2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.leaks import follows_target, may_follow_target
from mklserve.data.columns.schema import Event
from mklserve.data.study.labels import (
    CENSORING_NAME,
    Labels,
    class_positions,
    read_labels,
    says_censored,
)
from mklserve.data.study.roles import numbers_in
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Absences, Array, Matrix, among
from mklserve.learn.classifier import Classifier
from mklserve.learn.evaluation.survival import Risks, Times, concordance
from mklserve.learn.held_out import HeldOut
from mklserve.notices import Notice, listing, notice

NO_EVENT = "no event"  # The last class.
_BLANK = ""  # Among the censored values, it stands for an empty target.
_CENSORED = (0, False, "censored", NO_EVENT)
_FEWEST_ROWS = 5  # With an event, and without.
_FEW_LACKING, _LACKING_SHARE = 3, 0.05
_PROBED_ROWS, _FEWEST_COMPARED = 500, 30


@dataclass(frozen=True)
class Outcomes:
    """Of every row of a table."""

    labels: Labels
    times: Times
    horizon: float
    early: Array  # The rows that were censored before the horizon.
    event: Event
    what: Labels  # The target's own.

    def weights(self, rows: Array) -> Array:
        """From these labelled rows alone, and from their share of the early ones."""
        share, known = len(rows) / self.labels.counts.sum(), np.append(rows, self.early)
        counts = np.append(np.ones(len(rows)), np.full(len(self.early), share))
        ends = np.minimum(self.times.durations[rows], self.horizon)
        weights = 1 / self.times.take(known).followed(ends, counts)
        return np.asarray(weights / weights.mean())

    def follow_up(
        self, rows: Array, early: Array, features: Matrix, absent: Absences
    ) -> "FollowUp":
        """`features` are those of `early`, and `absent` is of the whole table."""
        times = self.times.take(rows), self.times.take(early)
        return FollowUp(self.horizon, *times, features, among(absent, early))


@dataclass(frozen=True)
class FollowUp:
    """What the curves and the C-index need beside the answers for some labelled rows."""

    horizon: float
    labelled: Times
    early: Times
    early_features: Matrix
    early_absent: Absences

    def risks(self, answers: HeldOut, classifier: Classifier) -> Risks | None:
        """No model trained on an early row, so the served one answers those."""
        if answers.probabilities is None:
            return None
        count = round(len(self.early.durations) * len(answers.rows) / len(self.labelled.durations))
        chances, groups = answers.probabilities[0], answers.groups
        if count:
            early = classifier.score(self.early_features, self.early_absent).probabilities()
            chances = np.vstack([chances, early[:count]])
        tested, lost = self.labelled.take(answers.rows), self.early.take(np.arange(count))
        times = Times(
            np.append(tested.durations, lost.durations), np.append(tested.had_event, lost.had_event)
        )
        if groups is not None:
            groups = np.append(groups, groups.max() + 1 + np.arange(count))
        return Risks(times, self.horizon, 1 - chances[:, -1], groups)


def read_outcomes(
    cells: Cells,
    what: Labels,
    position: int,
    event: Event,
    decimal: str | None,
    warnings: list[Notice],
) -> Outcomes:
    """`what` are the target's own labels, and `position` is that of the durations."""
    if _BLANK in (event.censored or ()):
        what = _with_blanks(what, cells, position)
    name, is_known = event.duration_column, what.codes >= 0
    durations = numbers_in(cells, position, np.flatnonzero(is_known), decimal)
    lacking = np.flatnonzero(is_known & ~((durations >= 0) & np.isfinite(durations)))
    if len(lacking) > max(_FEW_LACKING, _LACKING_SHARE * is_known.sum()):
        raise InvalidInputError(
            f"duration_column: {name!r} is negative, missing or no number in {len(lacking)} rows: "
            f"{listing((lacking + 1).tolist())}. Give the time to the event or to the last contact."
        )
    if len(lacking):
        warnings.append(notice("durations_lacking", column=name, rows=(lacking + 1).tolist()))
    is_known[lacking] = False
    had_event = is_known & ~np.isin(what.codes, _censored_codes(what, event.censored))
    times = Times(np.where(is_known, durations, 0), had_event)
    if event.horizon is None:
        offers = _horizons(times.take(np.flatnonzero(is_known)))
        raise InvalidInputError(f"duration_column needs a horizon, in its own unit. {offers}")
    is_case = had_event & (durations <= event.horizon)
    is_free = is_known & ~is_case & (durations >= event.horizon)
    kinds, codes = np.unique(what.codes[is_case]), np.full(len(durations), -1)
    codes[is_case], codes[is_free] = np.searchsorted(kinds, what.codes[is_case]), len(kinds)
    labels = Labels([*(what.classes[kind] for kind in kinds), NO_EVENT], codes, are_classes=True)
    early = np.random.default_rng(0).permutation(np.flatnonzero(is_known & (codes < 0)))
    return Outcomes(labels, times, event.horizon, early, event, what)


def _with_blanks(what: Labels, cells: Cells, durations: int) -> Labels:
    codes = np.where(_are_blank(what, cells, durations), len(what.classes), what.codes)
    return Labels([*what.classes, _BLANK], codes)


def _are_blank(what: Labels, cells: Cells, durations: int) -> Array:
    """The rows that have a duration, but no target."""
    return np.asarray((what.codes < 0) & (cells.categories(durations)[1] >= 0))


def _censored_codes(what: Labels, given: Sequence[object] | None) -> list[int]:
    codes = class_positions([*(given or _CENSORED), NO_EVENT], what.classes)
    return sorted({at for at in codes if at >= 0})


def settled(event: Event, target: str, what: Labels, cells: Cells, durations: int) -> Event:
    """The event, with the values that mean censored in this table. Raises if they are ambiguous."""
    given, codes = event.censored, _censored_codes(what, event.censored)
    kinds = [label for at, label in enumerate(what.classes) if at not in codes]
    blanks = int(_are_blank(what, cells, durations).sum())
    if not given and CENSORING_NAME.search(target) and not says_censored(what):
        raise InvalidInputError(notice("censored_by_heading", column=target, labels=what.classes))
    if _BLANK in (given or ()):
        given = [value for value in given or () if value != _BLANK]
    elif blanks and not codes and len(kinds) == 1:  # Only the events were filled in.
        return replace(event, censored=[*(given or _CENSORED), _BLANK])
    elif not codes and len(kinds) > 1:
        raise InvalidInputError(notice("censored_unclear", column=target, labels=what.classes))
    elif blanks > max(_FEW_LACKING, _LACKING_SHARE * len(what.codes)):
        raise InvalidInputError(notice("target_blank", column=target, count=blanks))
    positions = class_positions(given or (), what.classes)
    absent = [value for value, at in zip(given or (), positions, strict=True) if at < 0]
    if absent and len(kinds) > 1:  # One of the kinds may be that value, spelt otherwise.
        raise InvalidInputError(notice("censored_absent", values=absent, labels=what.classes))
    return event


def answering_columns(cells: Cells, outcomes: Outcomes, positions: Sequence[int]) -> dict[int, str]:
    """The columns that repeat the target or the duration, and so give the answer away."""
    rows, found = np.flatnonzero(outcomes.what.codes >= 0), {}
    what, had_event = outcomes.what.codes[rows], outcomes.times.had_event[rows].astype(int)
    probed = rows[:: max(1, len(rows) // _PROBED_ROWS)]
    values = cells.rough_numbers(positions, probed)
    for position, is_copy in zip(
        positions, _follow(values, outcomes.times.durations[probed]), strict=True
    ):
        if is_copy:
            found[position] = "duration copy"
    may_follow = may_follow_target(values, outcomes.times.had_event[probed].astype(int))
    for position in np.array(positions)[may_follow | np.isnan(values).all(axis=0)].tolist():
        codes = cells.categories(position)[1][rows]
        if any(follows_target(codes, y, len(positions), False) for y in (what, had_event)):
            found.setdefault(position, "recoded")
    return found


def _follow(values: Array, durations: Array) -> Array:
    """For each column, whether it rises or falls with the durations, as they do in another unit,
    rounded or not. A few slips do not hide that."""
    known = ~np.isnan(values)
    ordered = values[np.argsort(durations, kind="stable")]
    lag = max(5, len(durations) // 20)
    steps = ordered[lag:] - ordered[:-lag]
    ups, downs = np.sum(steps > 0, axis=0), np.sum(steps < 0, axis=0)
    is_telling = (np.maximum(ups, downs) >= 2 * lag) & (known.sum(axis=0) >= _FEWEST_COMPARED)
    return np.asarray(is_telling & (np.minimum(ups, downs) <= 0.02 * (ups + downs)))


def check_horizon(outcomes: Outcomes, warnings: list[Notice]) -> None:
    counts, horizon = outcomes.labels.counts, outcomes.horizon
    if min(counts[:-1].sum(), counts[-1]) < _FEWEST_ROWS:
        known = np.append(np.flatnonzero(outcomes.labels.codes >= 0), outcomes.early)
        raise InvalidInputError(
            f"horizon: by {horizon:g} there are {counts[:-1].sum()} events, and {counts[-1]} rows "
            f"were followed that long without one. At least {_FEWEST_ROWS} of each are needed. "
            f"{_horizons(outcomes.times.take(known))}"
        )
    what, codes = outcomes.what, _censored_codes(outcomes.what, outcomes.event.censored)
    values, count = [what.classes[at] for at in codes], int(np.isin(what.codes, codes).sum())
    if count:
        warnings.append(notice("censored_values", values=values, count=count))
    warnings.append(notice("censored_early", count=len(outcomes.early), horizon=horizon))


def _horizons(times: Times) -> str:
    if not len(ends := times.durations[times.had_event]):
        return "No row has an event."
    rounded = sorted({float(f"{value:.2g}") for value in np.quantile(ends, [0.25, 0.5, 0.75])})
    offers = [
        f"{at:g} ({np.sum(ends <= at)} events, {np.sum(times.durations > at)} followed longer)"
        for at in rounded
    ]
    return f"Try {' or '.join(offers)}."


def concordance_of(table: Table, event: Event, risks: Array) -> float:
    """Of risks that were predicted for every row of a table, whose target came beside it."""
    cells, target, position = Cells(table), table.roles["target"], table.roles.get("duration")
    if position is None:
        position = ColumnIndex(table.names).require(event.duration_column, "duration_column")
    outcomes = read_outcomes(cells, read_labels(cells, target), position, event, None, [])
    rows = np.append(np.flatnonzero(outcomes.labels.codes >= 0), outcomes.early)
    if not (found := concordance(Risks(outcomes.times.take(rows), outcomes.horizon, risks[rows]))):
        raise InvalidInputError("No row has an event by the horizon, so none can be compared.")
    return found[0].value
