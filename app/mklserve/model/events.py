"""An event by a horizon, as classes with weights.

A row that was censored before the horizon has no label. The others count by one over their chance
of being followed for long enough (Uno et al., 2007; Vock et al., 2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.data.columns.schema import Event
from mklserve.data.study.labels import Labels, class_positions
from mklserve.data.study.roles import numbers_in
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Absences, Array, Matrix, among
from mklserve.learn.classifier import Classifier
from mklserve.learn.evaluation.survival import Risks, Times
from mklserve.learn.held_out import HeldOut
from mklserve.notices import Notice, listing, notice

NO_EVENT = "no event"  # The last class.
_CENSORED = (0, False, "censored")
_FEWEST_ROWS = 5  # With an event, and without.
_FEW_LACKING, _LACKING_SHARE = 3, 0.05


@dataclass(frozen=True)
class Outcomes:
    """Of every row of a table."""

    labels: Labels
    times: Times
    horizon: float
    early: Array  # The rows that were censored before the horizon.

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
    return Outcomes(labels, times, event.horizon, early)


def _censored_codes(what: Labels, given: Sequence[object] | None) -> list[int]:
    codes = [at for at in class_positions(given or _CENSORED, what.classes) if at >= 0]
    if not codes and len(what.classes) > 1:
        raise InvalidInputError(
            f"censored: say which of the target's values {listing(what.classes)} means that no "
            f"event was seen. It has none of {listing(given or _CENSORED)}."
        )
    return codes


def check_horizon(outcomes: Outcomes, warnings: list[Notice]) -> None:
    counts, horizon = outcomes.labels.counts, outcomes.horizon
    if min(counts[:-1].sum(), counts[-1]) < _FEWEST_ROWS:
        known = np.append(np.flatnonzero(outcomes.labels.codes >= 0), outcomes.early)
        raise InvalidInputError(
            f"horizon: by {horizon:g} there are {counts[:-1].sum()} events, and {counts[-1]} rows "
            f"were followed that long without one. At least {_FEWEST_ROWS} of each are needed. "
            f"{_horizons(outcomes.times.take(known))}"
        )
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
