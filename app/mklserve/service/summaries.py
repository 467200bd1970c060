"""The JSON that a model's row shows."""

from collections.abc import Sequence
from typing import Any

from mklserve.data.columns.schema import Schema
from mklserve.model.state import ModelState
from mklserve.model.training.fit import baseline_warnings
from mklserve.notices import Notice, as_fields
from mklserve.schemas import ClassLabel


def data_summary(
    schema: Schema, classes: Sequence[ClassLabel], n_rows: int, warnings: Sequence[Notice]
) -> dict[str, Any]:
    used = [schema.columns[position] for position in schema.used]
    return {
        "target": schema.target,
        "classes": classes,
        "columns": [column.name for column in used],
        "input_columns": schema.names,
        "column_types": {column.name: column.kind for column in used if column.kind != "numeric"},
        "id_column": schema.id_column,
        "n_rows": n_rows,
        **as_fields(warnings),
    }


def fit_summary(state: ModelState) -> dict[str, Any]:
    cross_validation, holdout = state.evidence.cross_validation, state.evidence.holdout
    quoted = holdout or cross_validation
    return {
        "algorithm": state.weights.algorithm,
        "params": state.summary.params,
        "fit": state.summary.fit and state.summary.fit.model_dump(),
        "cv_accuracy": cross_validation and cross_validation.accuracy,
        "holdout_accuracy": holdout and holdout.accuracy,
        "optimistic": quoted and (quoted.seen_by_tuning or quoted.seen_by_training),
        "beats_baseline": not baseline_warnings(state.evidence),
    }
