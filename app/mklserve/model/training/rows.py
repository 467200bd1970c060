"""Which rows of a table train and which are held out, with their labels, groups and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.data.columns.schema import Event
from mklserve.data.limits import Limits
from mklserve.data.study.labels import (
    Labels,
    check_labels,
    class_positions,
    read_labels,
)
from mklserve.data.study.roles import Grouping, Roles, read_weights
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.samples import Samples, Tie
from mklserve.learn.selection.plan import evaluates, tunes
from mklserve.learn.splits import hold_out, hold_out_latest
from mklserve.model.events import Outcomes, check_horizon, read_outcomes, settled
from mklserve.notices import Notice, listing, notice
from mklserve.options import MOST_FOLDS, FitOptions, as_list


@dataclass(frozen=True)
class Ties:
    """For all the rows of a table."""

    tie: Tie | None = None
    grouping: Grouping | None = None
    times: Array | None = None
    may_be_overruled: bool = True  # By a tie that is found in the features.


@dataclass(frozen=True)
class Division:
    labels: Labels
    train: Array
    held_out: Array
    weights: Array | None
    ties: Ties = Ties()
    outcomes: Outcomes | None = None  # If the target is an event.


def labelled_rows(
    cells: Cells, roles: Roles, options: FitOptions, limits: Limits, warnings: list[Notice]
) -> Division:
    """All that have a label and a weight, with none held out yet."""
    table, labels = cells.table, read_labels(cells, roles.target)
    outcomes = None
    target, decimal = table.names[roles.target], options.read.decimal
    if roles.duration is not None:
        if labels.why_not_classes():
            check_labels(labels, cells, roles.target, limits)
        asked = Event(
            table.names[roles.duration], options.horizon, as_list(options.censored) or None
        )
        event = settled(asked, target, labels, cells, roles.duration)
        outcomes = read_outcomes(cells, labels, roles.duration, event, decimal, warnings)
        check_horizon(outcomes, warnings)
        labels = outcomes.labels
    check_labels(labels, cells, roles.target, limits)
    rows, weights = np.flatnonzero(labels.codes >= 0), None
    if roles.weight is not None:
        weights = read_weights(cells, roles.weight, rows, options.read.decimal)
        if weightless := int(np.sum(weights[rows] == 0)):
            warnings.append(notice("rows_weightless", count=weightless))
        rows = rows[weights[rows] > 0]
    return Division(labels, rows, rows[:0], weights, outcomes=outcomes)


def divide(labelled: Division, ties: Ties, options: FitOptions) -> Division:
    if not options.holdout:
        return replace(labelled, ties=ties)
    labels, rows, rng = labelled.labels, labelled.train, np.random.default_rng(options.params.seed)
    groups = ties.grouping.codes[rows] if ties.grouping else None
    if ties.times is None:
        parts = hold_out(labels.codes[rows], groups, options.holdout, rng)
    else:
        parts = hold_out_latest(ties.times[rows], groups, options.holdout)
    train, held_out = (np.sort(rows[part]) for part in parts)
    if not len(held_out) or len(train) < len(labels.classes):
        raise InvalidInputError(
            f"holdout: a fraction of {options.holdout:g} of {len(rows)} rows"
            f"{', in whole groups,' if ties.grouping else ''} leaves no row to test on, or not one "
            "of each class to train on."
        )
    return replace(labelled, train=train, held_out=held_out, ties=ties)


def given_folds(options: FitOptions, n_rows: int, rows: Array, ties: Ties) -> Array | None:
    """Those of the training `rows`, numbered from 0."""
    if not isinstance(options.folds, list):
        return None
    if len(options.folds) != n_rows:
        raise InvalidInputError(f"folds has {len(options.folds)} entries, for {n_rows} rows.")
    given = np.array(options.folds)[rows]
    folds = np.unique(np.append(-1, given), return_inverse=True)[1][1:] - 1
    if not 2 <= folds.max() + 1 <= MOST_FOLDS:
        raise InvalidInputError(f"folds must name 2 to {MOST_FOLDS} folds, not {folds.max() + 1}.")
    if ties.times is not None or (options.repeats or 1) > 1:
        raise InvalidInputError("Folds that are given leave no room for time_column or repeats.")
    groups = ties.grouping.codes[rows] if ties.grouping else rows
    if len(np.unique(np.c_[groups, folds], axis=0)) > len(np.unique(groups)):
        raise InvalidInputError("folds puts the rows of one group into several folds.")
    return np.asarray(folds)


def require_two_classes(labels: Array) -> None:
    if len(present := np.unique(labels)) < 2:
        raise InvalidInputError(
            f"Only {'one class' if len(present) else 'no class'} is left to train on: the other "
            "rows have a weight of zero, have no value in any view, or are held out."
        )


def check_ties(samples: Samples, classes: Sequence[object], options: FitOptions) -> list[Notice]:
    """Raises if no folds can keep to them; returns what is worth knowing of them."""
    tie, labels, groups, warnings = samples.tie, samples.labels, samples.groups, []
    if not (tunes(options) or evaluates(options)):
        return []
    if samples.times is not None and np.ptp(samples.times) == 0:
        raise InvalidInputError(
            "The training rows are all of one time, so none is later to test on."
        )
    if groups is None:
        return []
    if (count := len(np.unique(groups))) < 2:
        raise InvalidInputError(notice("one_group", column=tie and tie.column))
    if count < options.n_folds:
        warnings.append(notice("groups_few", groups=count, folds=options.n_folds))
    spread = np.bincount(np.unique(np.c_[labels, groups], axis=0)[:, 0])
    if lone := [classes[label] for label in np.flatnonzero(spread == 1).tolist()]:
        warnings.append(notice("class_in_one_group", labels=lone))
    return warnings


def class_weights(options: FitOptions, division: Division, rows: Array) -> Array:
    given, classes = options.params.class_weight, division.labels.classes
    if given == "balanced":
        repeats = None if division.weights is None else division.weights[rows]
        counts = np.bincount(division.labels.codes[rows], repeats, len(classes))
        return np.asarray(counts.sum() / (len(classes) * np.where(counts > 0, counts, 1)))
    weights = np.ones(len(classes))
    if isinstance(given, Mapping):
        positions = class_positions(list(given), classes)
        if unknown := [name for name, at in zip(given, positions, strict=True) if at < 0]:
            raise InvalidInputError(
                f"params.class_weight: there is no class {listing(unknown)}; there are "
                f"{listing(classes)}."
            )
        weights[positions] = list(given.values())
    return weights
