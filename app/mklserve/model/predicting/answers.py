"""What a model answers for a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np

from mklserve.data.study.ids import sample_ids
from mklserve.data.study.labels import class_positions
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix, among
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.routing import Scored
from mklserve.model.predicting.reading import NewRows, blocks_of
from mklserve.model.predicting.reasons import reasons
from mklserve.model.predicting.screening import screened_rows
from mklserve.model.state import ModelState
from mklserve.notices import Notice, as_fields, listing, notice
from mklserve.options import PredictOptions
from mklserve.schemas import ClassLabel

_FAR = 10**2  # Ten times the distance at which a row is unfamiliar.


@dataclass(frozen=True)
class Answer:
    state: ModelState
    table: Table
    options: PredictOptions
    rows: NewRows
    # Each has an entry for each row: `choices` (positions among the classes) and `scores`; and
    # where there are any, `remoteness`, `probabilities`, `sets`, `reasons` and `contributions`.
    by_row: Mapping[str, Any]

    @property
    def errors(self) -> Mapping[int, str]:
        return self.rows.errors

    @property
    def warnings(self) -> Sequence[Notice]:
        return self.rows.warnings

    @property
    def choices(self) -> Array:
        return np.asarray(self.by_row["choices"])

    @property
    def remoteness(self) -> Array | None:
        return self.by_row.get("remoteness")

    @property
    def answered(self) -> Array | slice:
        """The rows that were not skipped."""
        return (
            np.delete(np.arange(len(self.choices)), [*self.errors]) if self.errors else slice(None)
        )

    def as_json(self) -> dict[str, Any]:
        """The fields of a Prediction. Its matrices stay arrays, unless some rows are null."""
        classes, options = self.state.classes, self.options
        by_row: dict[str, Any] = {"predictions": [classes[best] for best in self.choices.tolist()]}
        for name in ("scores", "probabilities"):
            if getattr(options, name):
                by_row[name] = self.by_row[name]
        if self.remoteness is not None:
            by_row["unfamiliar"] = (self.remoteness > 1).tolist()
        if any(rows[self.answered].any() for rows in self.rows.absent.values()):
            by_row["absent_views"] = self._absent_views()
        if self.rows.marks:
            by_row["row_warnings"] = self._row_warnings()
        if options.coverage:
            by_row["sets"] = [[*compress(classes, row)] for row in self.by_row["sets"].tolist()]
        if options.explain:
            by_row["reasons"] = self.by_row["reasons"]
        reply = {name: self._nulled(values) for name, values in by_row.items()}
        if options.contributions:
            parts = np.ascontiguousarray(self.by_row["contributions"].swapaxes(0, 1))
            views = self.state.classifier.views
            reply["contributions"] = dict(zip(views, map(self._nulled, parts), strict=True))
        return {
            "model_id": self.state.weights.model_id,
            "classes": classes,
            **reply,
            **self._about_rows(),
        }

    def _row_warnings(self) -> list[list[str]]:
        found: list[list[str]] = [[] for _ in self.choices]
        for rows, text in self.rows.marks:
            for row in rows.tolist():
                found[row].append(text)
        return found

    def _absent_views(self) -> list[list[str]]:
        """Rows that lack the same views share one list."""
        absent = self.rows.absent
        distinct, which = np.unique([*absent.values()], axis=1, return_inverse=True)
        lists = [[*compress(absent, lacking)] for lacking in distinct.T]
        return [lists[number] for number in which.ravel().tolist()]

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
            reply["errors"] = row_errors(table, self.errors)
        return reply | as_fields(self.warnings)


def row_errors(table: Table, errors: Mapping[int, str]) -> list[dict[str, Any]]:
    return [{"row": table.row_number(row), "detail": errors[row]} for row in sorted(errors)]


def skipped_rows(table: Table, errors: Mapping[int, str]) -> list[Notice]:
    """For a reply that sums the rows up, in which a skipped one would not show."""
    rows = [table.row_number(row) for row in sorted(errors)]
    return [notice("test_rows_skipped", rows=rows, detail=errors[min(errors)])] if rows else []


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
    rows = screened_rows(state.schema, state.classifier, table, options)
    first, *others = (_answer(state, rows, block, options) for block in blocks_of(rows.features))
    by_row = {name: _joined([part[name] for part in (first, *others)]) for name in first}
    if len(overflowed := np.flatnonzero(by_row.pop("overflowed"))):
        complaint = "has values too large for this model's kernels."
        if options.on_error == "fail":
            raise InvalidInputError(f"Row {overflowed[0] + 1} {complaint}")
        errors = dict.fromkeys(overflowed.tolist(), f"The row {complaint}")
        rows = replace(rows, errors={**errors, **rows.errors})
    return Answer(state, table, options, _with_doubts(state, table, rows, by_row), by_row)


def _answer(
    state: ModelState, rows: NewRows, block: slice, options: PredictOptions
) -> dict[str, Any]:
    sent = rows.features[block]
    features = state.schema.clipped(sent) if rows.needs_clipping else sent
    scored = state.classifier.score(features, among(rows.absent, block))
    overflowed = ~np.isfinite(scored.scores).all(axis=1)
    scored.scores[overflowed] = 0
    choices = _choices(state, scored, options.costs)
    by_row: dict[str, Any] = {"overflowed": overflowed, "scores": scored.scores, "choices": choices}
    if state.classifier.known:
        by_row["has_new_values"] = state.classifier.has_new_values(features)
    if state.familiarity:
        by_row["remoteness"] = _remoteness(state, state.familiarity, sent, scored)
    if options.probabilities:
        by_row["probabilities"] = scored.probabilities()
    if options.coverage:
        by_row["sets"] = scored.sets(options.coverage, choices)
    if options.explain:
        given = (features, scored, choices, options.explain)
        by_row["reasons"] = reasons(state, rows, block.start, *given)
    if options.contributions:
        parts = state.classifier.contributions(features, scored)
        by_row["contributions"] = np.stack([*parts.values()], axis=1)
    return by_row


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return [*chain(*parts)] if isinstance(parts[0], list) else np.concatenate(parts)


def _choices(state: ModelState, scored: Scored, given: Mapping[str, float] | None) -> Array:
    costs = state.costs if given is None else costs_by_class(given, state.classes)
    return np.asarray(
        (scored.scores if costs is None else scored.probabilities() * costs).argmax(1)
    )


def costs_by_class(
    costs: Mapping[str, float] | None, classes: Sequence[ClassLabel]
) -> Array | None:
    if not costs:
        return None
    positions, by_class = class_positions(list(costs), classes), np.ones(len(classes))
    if unknown := [label for label, at in zip(costs, positions, strict=True) if at < 0]:
        raise InvalidInputError(
            f"costs: there is no class {listing(unknown)}; there are {listing(classes)}."
        )
    by_class[positions] = list(costs.values())
    return by_class


def _remoteness(
    state: ModelState, familiarity: Familiarity, features: Matrix, scored: Scored
) -> Array:
    if all(len(route.pattern) == len(state.classifier.views) for route in scored.routes):
        return familiarity.remoteness(features)
    remoteness, schema = np.empty(len(scored.scores)), state.schema
    reads = np.array(
        [np.isin(schema.owners, schema.views[v].columns) for v in state.classifier.views]
    )
    for pattern, some, _ in scored.routes:
        hidden = np.asarray(~reads[list(pattern)].any(axis=0))
        remoteness[some] = familiarity.remoteness(features[some], hidden)
    return remoteness


def _with_doubts(
    state: ModelState, table: Table, rows: NewRows, by_row: Mapping[str, Any]
) -> NewRows:
    if "has_new_values" in by_row and len(new := np.flatnonzero(by_row["has_new_values"])):
        names = [
            state.schema.names[state.schema.owners[k.features[0]]] for k in state.classifier.known
        ]
        rows = rows.marking(table, new, "answered_without", columns=names)
    if (remoteness := by_row.get("remoteness")) is not None and remoteness.max() > 1:
        rows = rows.marking(table, np.flatnonzero(remoteness > _FAR), "rows_far")
        odd = np.setdiff1d(np.flatnonzero(remoteness > 1), [*rows.errors])
        if len(odd) > max(2, table.n_rows / 2):
            rows = rows.marking(
                table, odd, "rows_mostly_unfamiliar", count=len(odd), total=table.n_rows
            )
    if not rows.absent:
        return rows
    lacks = np.array([*rows.absent.values()])
    if len(lacks) == len(state.classifier.views):
        rows = rows.marking(table, np.flatnonzero(lacks.all(axis=0)), "answered_by_priors")
    if not state.classifier.refits and len(state.schema.views) > 1:
        lacking = np.flatnonzero(lacks.any(axis=0))
        rows = rows.marking(table, lacking, "views_filled", views=list(rows.absent))
    return rows
