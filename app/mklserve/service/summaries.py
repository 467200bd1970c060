"""The JSON that a model's row shows."""

from collections.abc import Sequence
from typing import Any

from mklserve.data.columns.schema import Schema
from mklserve.model.evaluating.evaluation import evaluate_both
from mklserve.model.report.replies import headline_of
from mklserve.model.state import ModelState, doubtful_read
from mklserve.notices import Notice, as_fields
from mklserve.schemas import ClassLabel
from mklserve.sections.accuracy import holds_for


def data_summary(
    schema: Schema, classes: Sequence[ClassLabel], n_rows: int, warnings: Sequence[Notice]
) -> dict[str, Any]:
    return {
        "target": schema.target,
        "classes": classes,
        **read_columns(schema),
        "input_columns": schema.names,
        "doubtful": [schema.names[position] for position in schema.doubtful],
        "id_column": schema.id_column,
        "measurements": schema.measurements,
        "n_rows": n_rows,
        **as_fields(warnings),
    }


def read_columns(schema: Schema) -> dict[str, Any]:
    """A panel's are known only once it is trained."""
    read = [schema.columns[position] for position in schema.read]
    return {
        "columns": [column.name for column in read],
        "column_types": {column.name: column.kind for column in read if column.kind != "numeric"},
    }


def fit_summary(state: ModelState) -> dict[str, Any]:
    cross_validation, holdout = evaluate_both(state.evidence, state.classes)
    quoted = holdout or cross_validation
    return {
        "algorithm": state.weights.algorithm,
        "params": state.summary.params,
        "fit": state.summary.fit and state.summary.fit.model_dump(),
        "headline": headline_of(state),
        "horizon": state.schema.event.horizon if state.schema.event else None,
        "holds_for": quoted and holds_for(quoted, doubtful_read(state.schema, state.classifier)),
        "cv_accuracy": cross_validation and cross_validation.accuracy,
        "holdout_accuracy": holdout and holdout.accuracy,
        "optimistic": quoted and quoted.optimistic,
        "cv_design": cross_validation
        and cross_validation.design
        and cross_validation.design.model_dump(),
        "cv_optimistic": cross_validation and cross_validation.optimistic,
    }
