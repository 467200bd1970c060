"""What a model answers for a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from mklserve.data.study.ids import sample_ids
from mklserve.data.study.labels import class_positions
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, among
from mklserve.learn.classifier import Scored
from mklserve.model.predicting.reading import NewRows, read_rows
from mklserve.model.predicting.reasons import reasons
from mklserve.model.state import ModelState
from mklserve.notices import counted, listing
from mklserve.options import PredictOptions

_FAR = 10**2  # Ten times the distance at which a row is unfamiliar.


@dataclass(frozen=True)
class Answer:
    state: ModelState
    table: Table
    options: PredictOptions
    rows: NewRows
    verdict: Scored
    choices: Array  # Each row's position among the classes.
    remoteness: Array | None
    errors: Mapping[int, str]
    warnings: Sequence[str]

    def as_json(self) -> dict[str, Any]:
        """The fields of a Prediction. Its matrices stay arrays, unless some rows are null."""
        classes, options = self.state.classes, self.options
        by_row: dict[str, Any] = {"predictions": [classes[best] for best in self.choices.tolist()]}
        if options.scores:
            by_row["scores"] = self.verdict.scores
        if options.probabilities:
            by_row["probabilities"] = self.verdict.probabilities()
        if self.remoteness is not None:
            by_row["unfamiliar"] = (self.remoteness > 1).tolist()
        answered = (
            np.delete(np.arange(len(self.choices)), list(self.errors))
            if self.errors
            else slice(None)
        )
        if absent := among(self.rows.absent, answered):
            lacking = np.array(list(absent.values())).T.tolist()
            by_row["absent_views"] = [[*compress(absent, row)] for row in lacking]
        if options.coverage:
            kept = self.verdict.sets(options.coverage, self.choices).tolist()
            by_row["sets"] = [[*compress(classes, row)] for row in kept]
        if options.explain:
            by_row["reasons"] = reasons(
                self.state, self.rows, self.verdict, self.choices, options.explain
            )
        reply = {name: self._nulled(values) for name, values in by_row.items()}
        if options.contributions:
            parts = self.state.classifier.contributions(self.rows.features, self.verdict)
            reply["contributions"] = {view: self._nulled(part) for view, part in parts.items()}
        return {
            "model_id": self.state.weights.model_id,
            "classes": classes,
            **reply,
            **self._about_rows(),
        }

    def _nulled(self, values: Any) -> Any:
        if not self.errors:
            return values
        listed = values.tolist() if isinstance(values, np.ndarray) else values
        return [None if row in self.errors else value for row, value in enumerate(listed)]

    def _about_rows(self) -> dict[str, Any]:
        table, match, reply = self.table, self.rows.match, dict[str, Any]()
        if match and match.id_position is not None:
            reply["ids"] = sample_ids(match.table, match.id_position, np.arange(table.n_rows))
        if table.file_rows is not None:
            reply["rows"] = table.file_rows.tolist()
        if self.options.on_error == "skip":
            numbers = reply.get("rows") or range(1, table.n_rows + 1)
            reply["errors"] = [
                {"row": numbers[r], "detail": self.errors[r]} for r in sorted(self.errors)
            ]
        return {**reply, "warnings": self.warnings} if self.warnings else reply


def respond(state: ModelState, table: Table, options: PredictOptions) -> Answer:
    if (
        options.probabilities or options.coverage or options.costs
    ) and state.classifier.calibration is None:
        raise InvalidInputError(
            "This model has no probabilities, because no folds were run to calibrate them. "
            "Train it with evaluate set to true."
        )
    if (
        options.coverage
        and state.classifier.calibration
        and state.classifier.calibration.own_chances is None
    ):
        raise InvalidInputError(
            "coverage: this model is from a release that kept nothing to make sets from. Train it "
            "again."
        )
    rows = read_rows(state.schema, table, options)
    verdict, errors = state.classifier.judge(rows.features, rows.absent), rows.errors
    if not np.isfinite(verdict.scores).all():
        overflowed = np.flatnonzero(~np.isfinite(verdict.scores).all(axis=1))
        complaint = "has values too large for this model's kernels."
        if options.on_error == "fail":
            raise InvalidInputError(f"Row {overflowed[0] + 1} {complaint}")
        errors = {**dict.fromkeys(overflowed.tolist(), f"The row {complaint}"), **errors}
        verdict.scores[overflowed] = 0
    remoteness = _remoteness(state, rows, verdict)
    warnings = [*rows.warnings, *_doubts(state, table, rows, verdict, remoteness, errors)]
    choices = _choices(state, verdict, options.costs)
    return Answer(state, table, options, rows, verdict, choices, remoteness, errors, warnings)


def _choices(state: ModelState, verdict: Scored, costs: Mapping[str, float] | None) -> Array:
    if not costs:
        return np.asarray(verdict.scores.argmax(axis=1))
    positions, by_class = class_positions(list(costs), state.classes), np.ones(len(state.classes))
    if unknown := [label for label, at in zip(costs, positions, strict=True) if at < 0]:
        raise InvalidInputError(
            f"costs: there is no class {listing(unknown)}; there are {listing(state.classes)}."
        )
    by_class[positions] = list(costs.values())
    return np.asarray((verdict.probabilities() * by_class).argmax(axis=1))


def _remoteness(state: ModelState, rows: NewRows, verdict: Scored) -> Array | None:
    if state.familiarity is None:
        return None
    if not rows.absent:
        return state.familiarity.remoteness(rows.features)
    remoteness, schema = np.empty(len(verdict.scores)), state.schema
    for route, some in verdict.routes:
        present = [column for view in route.views for column in schema.views[view].columns]
        hidden = tuple(np.flatnonzero(~np.isin(schema.owners, present)).tolist())
        remoteness[some] = state.familiarity.remoteness(rows.features[some], hidden)
    return remoteness


def _doubts(
    state: ModelState,
    table: Table,
    rows: NewRows,
    verdict: Scored,
    remoteness: Array | None,
    errors: Mapping[int, str],
) -> list[str]:
    def numbered(some: Any) -> list[int]:
        found = [row for row in np.arange(table.n_rows)[some].tolist() if row not in errors]
        return [row + 1 if table.file_rows is None else int(table.file_rows[row]) for row in found]

    warnings = []
    if remoteness is not None and remoteness.max() > _FAR and (far := numbered(remoteness > _FAR)):
        warnings.append(
            "Far from every training row, so that the answer is a guess: "
            f"{counted(len(far), 'row')} ({listing(far)}). Check the units, and the order of the "
            "columns."
        )
    if not rows.absent:
        return warnings
    for route, some in verdict.routes:
        if not route.terms and (blank := numbered(some)):
            warnings.append(
                f"With no value in any view, the answer is the class priors for "
                f"{counted(len(blank), 'row')} ({listing(blank)})."
            )
    if state.classifier.router is None and len(state.schema.views) > 1:
        warnings.append(
            f"Some rows lack {listing(rows.absent)}, which were filled with typical values. That "
            "can be far off: train with evaluate set to true, for a model that does without them."
        )
    return warnings
