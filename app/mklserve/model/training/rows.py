"""Which rows of a table train and which are held out, with their labels, groups and weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mklserve.data.limits import Limits
from mklserve.data.study.labels import (
    Labels,
    check_labels,
    class_positions,
    label_warnings,
    read_labels,
)
from mklserve.data.study.roles import Grouping, Roles, read_groups, read_weights
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.selection.plan import evaluates, tunes
from mklserve.learn.splits import hold_out
from mklserve.notices import Notice, listing, notice
from mklserve.options import FitOptions


@dataclass(frozen=True)
class Division:
    labels: Labels
    train: Array
    held_out: Array
    grouping: Grouping | None
    weights: Array | None


def divide(
    cells: Cells, roles: Roles, options: FitOptions, limits: Limits, warnings: list[Notice]
) -> Division:
    table, labels = cells.table, read_labels(cells, roles.target)
    check_labels(labels, table.names[roles.target], limits)
    warnings += label_warnings(labels, table, roles.target)
    rows, weights = np.flatnonzero(labels.codes >= 0), None
    if roles.weight is not None:
        weights = read_weights(cells, roles.weight, rows, options.read.decimal)
        if weightless := int(np.sum(weights[rows] == 0)):
            warnings.append(notice("rows_weightless", count=weightless))
        rows = rows[weights[rows] > 0]
    grouping = None if roles.group is None else read_groups(table, roles.group, rows)
    train, held_out = rows, rows[:0]
    if options.holdout:
        groups, rng = (
            grouping.codes[rows] if grouping else None,
            np.random.default_rng(options.params.seed),
        )
        parts = hold_out(labels.codes[rows], groups, options.holdout, rng)
        train, held_out = (np.sort(rows[part]) for part in parts)
        if not len(held_out) or len(train) < len(labels.classes):
            raise InvalidInputError(
                f"holdout: a fraction of {options.holdout:g} of {len(rows)} rows"
                f"{', in whole groups,' * bool(grouping)} leaves no row to test on, or not one of "
                "each class to train on."
            )
    return Division(labels, train, held_out, grouping, weights)


def check_training_rows(division: Division, rows: Array, options: FitOptions) -> list[Notice]:
    """Raises if these rows cannot be trained on; returns what is worth knowing of their groups."""
    labels, classes = division.labels.codes[rows], division.labels.classes
    if len(present := np.unique(labels)) < 2:
        raise InvalidInputError(
            f"Only {'one class' if len(present) else 'no class'} is left to train on: the other "
            "rows have a weight of zero, have no value in any view, or are held out."
        )
    if division.grouping is None or not (tunes(options) or evaluates(options)):
        return []
    groups, warnings = division.grouping.codes[rows], []
    if (count := len(np.unique(groups))) < 2:
        raise InvalidInputError(
            "The training rows are in only 1 group, but folds that keep groups whole need 2."
        )
    if count < options.folds:
        warnings.append(notice("groups_few", groups=count, folds=options.folds))
    spread = np.bincount(np.unique(np.c_[labels, groups], axis=0)[:, 0])
    if lone := [classes[label] for label in np.flatnonzero(spread == 1)]:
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
