"""Labelled rows that a model did not train on, encoded as any rows to predict would be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.schema import Schema
from mklserve.data.study.ids import sample_ids
from mklserve.data.study.labels import class_positions, read_labels
from mklserve.data.study.roles import grouping_of
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Absences, Array, Matrix, among
from mklserve.learn.classifier import Classifier
from mklserve.learn.held_out import HeldOut
from mklserve.learn.samples import Tie
from mklserve.model.events import FollowUp, read_outcomes
from mklserve.model.predicting.answers import skipped_rows
from mklserve.model.predicting.reading import blocks_of, subset
from mklserve.model.predicting.screening import screened_rows
from mklserve.model.state import Assessment
from mklserve.notices import Notice, listing, notice
from mklserve.options import PredictOptions, Selector
from mklserve.schemas import ClassLabel


@dataclass(frozen=True)
class Holdout:
    features: Matrix
    absent: Absences
    labels: Array  # Positions among the model's classes, and then among `unseen`.
    unseen: Sequence[ClassLabel] = ()
    groups: Array | None = None
    group_names: Sequence[str] = ()
    rows: Array | None = None  # In the table that it was taken from.
    ids: Sequence[Any] = ()
    censoring_weights: Array | None = None
    follow_up: FollowUp | None = None

    def assess(
        self,
        classifier: Classifier,
        was_trained_on: bool = False,
        is_drawn: bool = False,
        tie: Tie | None = None,
        costs: Array | None = None,
    ) -> Assessment:
        """`is_drawn` is for a part that we took from the training table, keeping to `tie`."""
        blocks = blocks_of(self.features)
        scored = [classifier.score(self.features[b], among(self.absent, b)) for b in blocks]
        scores, probabilities = np.vstack([each.scores for each in scored])[None], None
        if not np.isfinite(scores).all():
            raise InvalidInputError("A held-out row has values too large for the model's kernels.")
        if classifier.calibration:
            probabilities = np.vstack([each.probabilities() for each in scored])[None]
        answers = HeldOut.of_one_split(self.labels, self.groups, scores, probabilities, is_drawn)
        answers = replace(answers, censoring_weights=self.censoring_weights)
        if is_drawn and tie:
            answers = replace(answers, tie=tie, stratified=tie.kind != "time")
        return Assessment(
            answers,
            self.ids or [*range(1, len(self.labels) + 1)],
            self.group_names,
            self.unseen,
            seen_by_training=was_trained_on,
            optimistic=was_trained_on,
            risks=self.follow_up.risks(answers, classifier) if self.follow_up else None,
            costs=costs,
        )


def second_table(
    table: Table,
    schema: Schema,
    classifier: Classifier | None,
    classes: Sequence[ClassLabel],
    options: PredictOptions,
    warnings: list[Notice],
    target: Selector | None = None,
    group_column: Selector | None = None,
    rows: Array | None = None,
) -> tuple[Holdout, Mapping[int, str]]:
    """Also gives why any row was skipped. The labels and groups are where training had them,
    unless they are named. `rows` leaves out all others."""
    index, read = ColumnIndex(table.own_names), options.read
    position = table.roles.get("target")
    if target is not None:
        position = index.require(target, "target")
    elif position is None and table.target_position is not None:
        position = table.target_position
    elif position is None:
        wanted = schema.target if table.origin.named else schema.target_position
        position = index.require(wanted, "The test rows' target")
    cells = Cells(table, schema.reading(read).missing)
    labels, outcomes = read_labels(cells, position), None
    if event := schema.event:
        duration = index.require(event.duration_column, "The test rows' duration_column")
        outcomes = read_outcomes(cells, labels, duration, event, read.decimal, warnings)
        labels = outcomes.labels
    positions = np.array(class_positions(labels.classes, classes), dtype=int)
    if not (positions >= 0).any():
        raise InvalidInputError(f"The test rows have none of the classes {listing(classes)}.")
    if unseen := [label for label, at in zip(labels.classes, positions, strict=True) if at < 0]:
        positions[positions < 0] = len(classes) + np.arange(len(unseen))
        warnings.append(notice("test_classes_unseen", labels=unseen))
    found, rows_given = screened_rows(schema, classifier, table, options), rows is not None
    found = found.mapped(lambda features, _: schema.clipped(features))
    labelled = np.setdiff1d(np.flatnonzero(labels.codes >= 0), list(found.errors))
    if not len(rows := labelled if rows is None else np.intersect1d(rows, labelled)):
        raise InvalidInputError(f"No row can be read. {next(iter(found.errors.values()), '')}")
    early = np.setdiff1d(outcomes.early if outcomes else rows[:0], list(found.errors), True)
    if not rows_given and (count := table.n_rows - len(labelled) - len(found.errors) - len(early)):
        warnings.append(notice("test_rows_unlabelled", count=count))
    warnings += [
        each.about("In the test rows")
        for each in found.warnings
        if each.code != "samples_not_predicted"  # The same files may hold the training rows.
    ]
    warnings += skipped_rows(table, found.errors)
    absent = among(found.absent, rows)
    warnings += [
        notice("test_view_absent", view=view, count=int(lacking.sum()), rows=len(rows))
        for view, lacking in absent.items()
    ]
    group = table.roles.get("group", index.find(schema.group_column or ""))
    group = group if group_column is None else index.require(group_column, "group_column")
    grouping = None if group is None else grouping_of(table, group)
    holdout = Holdout(
        subset(found.features, rows),
        absent,
        positions[labels.codes[rows]],
        unseen,
        grouping.codes[rows] if grouping else None,
        grouping.names if grouping else (),
        rows,
        sample_ids(table, found.match.id_position if found.match else None, rows),
    )
    if outcomes:
        follow_up = outcomes.follow_up(rows, early, found.features[early], found.absent)
        holdout = replace(holdout, censoring_weights=outcomes.weights(rows), follow_up=follow_up)
    return holdout, found.errors
