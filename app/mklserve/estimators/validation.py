"""From the X and y of scikit-learn's conventions to tables, with the checks that it expects."""

import os
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.data.readers.gmt import GeneSets, read_gene_sets
from mklserve.data.study.labels import plain_label
from mklserve.data.tables.annotated import is_annotated
from mklserve.data.tables.inline import from_grams
from mklserve.data.tables.python import (
    cells_of,
    file_of,
    form_of,
    id_table,
    matrices_of,
    table_of,
    view_tables,
)
from mklserve.data.tables.spelling import numbered_names
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.estimators.given import grams_of, split_kernels
from mklserve.model.training.study import Study
from mklserve.notices import listing
from mklserve.options import PredictOptions, ReadOptions, parse


def study_of(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Study:
    """Sets the estimator's `classes_`, and what scikit-learn keeps of X."""
    files: dict[str, Table] = {}
    y = X.obs[y] if is_annotated(X) and isinstance(y, str) else y
    y, durations = _events_and_durations(y)
    labels, y = y, _checked_labels(estimator, y)
    if estimator._precomputed:
        estimator._kernels_last = _has_kernels_last(X, len(y))
        X = _named_grams(X, estimator._kernels_last)
        estimator._gram_names, estimator.n_features_in_ = list(X), len(y)
    form = form_of(X, X if estimator._precomputed else (), to_train=True)
    if split_kernels(estimator.kernels)[1]:
        estimator.X_fit_ = X
        table = _through_functions(estimator, X)
    elif form == "kernels":
        table = _gram_table(X)
    elif form == "views":
        files, ids = view_tables(X, labels)
        table = id_table(ids)
        vars(estimator).pop("feature_names_in_", None)
        if not estimator._precomputed:
            estimator.n_features_in_ = sum(len(view.names) - 1 for view in files.values())
    elif is_annotated(X):
        table = read_table(file_of(X), parse(ReadOptions, estimator.read or {}), Limits())
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    else:
        table = _table(estimator, X, reset=True, checks_names=True)

    estimator.classes_, codes = np.unique(y, return_inverse=True)
    classes = [plain_label(label) for label in estimator.classes_.tolist()]
    table = table.with_role("target", "y", pa.DictionaryArray.from_arrays(codes, classes))
    if durations is not None:
        table = table.with_role("duration", "duration", cells_of(durations))
    if groups is not None:
        table = table.with_role("group", "groups", cells_of(groups))
    if sample_weight is not None:
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        table = table.with_role("weight", "sample_weight", cells_of(weights))
    return Study(table, files, _gene_sets(estimator.gene_sets))


def _events_and_durations(y: Any) -> tuple[Any, Any]:
    """scikit-survival's y is an array of records: whether the event was seen, and when."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields and len(fields) != 2:
        raise InvalidInputError("A structured y needs two fields: the event, and then its time.")
    return (y[fields[0]], y[fields[1]]) if fields else (y, None)


def refuse_scorers() -> None:
    """Where the durations are in X, a scorer sees only y, and would take censoring for a class.
    scikit-learn gives an estimator no way to decline a scorer, so the callers are looked up."""
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    if "_get_response_values" in callers:
        raise InvalidInputError(
            "A scikit-learn scorer cannot judge an event by a horizon, because y does not say how "
            "long each row was followed. Give no scoring, and the C-index is used."
        )


def table_to_score(estimator: Any, X: Any, y: Any) -> Table:
    y, durations = _events_and_durations(y)
    table = new_rows(estimator, X, PredictOptions()).with_role("target", "y", cells_of(y))
    return (
        table if durations is None else table.with_role("duration", "duration", cells_of(durations))
    )


def new_rows(estimator: Any, X: Any, options: PredictOptions) -> Table:
    model = estimator.model_
    if getattr(estimator, "_is_from_export", False):
        return cast(Table, model.table_of(X, options))
    if split_kernels(estimator.kernels)[1]:
        return _through_functions(estimator, X)
    if estimator._precomputed:
        grams, names = (
            _named_grams(X, getattr(estimator, "_kernels_last", False)),
            estimator._gram_names,
        )
        if not isinstance(X, Mapping):
            if len(grams) != len(names):
                raise InvalidInputError(
                    f"X has {len(grams)} kernels, but the model needs {listing(names)}."
                )
            grams = dict(zip(names, grams.values(), strict=True))
        X = grams if form_of(grams, grams) == "views" else _gram_table(grams)
    may_be_broken = options.on_error == "skip" and isinstance(X, list)
    if isinstance(X, Table) or form_of(X) == "views" or is_annotated(X) or may_be_broken:
        table: Table = model.table_of(X, options)
        return table
    roles = (estimator.id_column, estimator.group_column, estimator.weight_column, estimator.drop)
    schema = model.state.schema
    may_differ = options.allow_absent_views or any(role is not None for role in roles)
    leaves_out = any(column.left_out for column in schema.columns)
    may_differ |= bool(
        leaves_out or schema.counts or schema.panel or schema.doubtful or schema.signals
    ) and hasattr(X, "columns")
    if schema.view_files:  # Its views in one table, which may hold the ids too.
        return table_of(X)
    return _table(estimator, X, reset=False, checks_names=not may_differ)


def _through_functions(estimator: Any, X: Any) -> Table:
    """X need only be a table if some other kernel reads it."""
    specs, functions = split_kernels(estimator.kernels)
    kernels = _gram_table(grams_of(functions, X, estimator.X_fit_))
    return kernels if len(specs) == len(functions) else replace(table_of(X), grams=kernels.grams)


def _checked_labels(estimator: Any, y: Any) -> np.ndarray:
    if y is None:
        raise InvalidInputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    labels = check_array(
        column_or_1d(y, warn=True),
        ensure_2d=False,
        dtype=None,
        input_name="y",
        ensure_min_samples=0,
    )
    check_classification_targets(labels)
    return np.asarray(labels)


def _table(estimator: Any, X: Any, reset: bool, checks_names: bool) -> Table:
    if (isinstance(X, list) and X and isinstance(X[0], Mapping)) or getattr(X, "ndim", 2) == 3:
        return table_of(X)
    if not (hasattr(X, "columns") or _is_mixed(X)):
        checks = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}
        return table_of(_canonical(validate_data(estimator, X, reset=reset, **checks)))
    table = table_of(X)
    if checks_names:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    if hasattr(estimator, "feature_names_in_") and all(
        isinstance(n, str) for n in getattr(X, "columns", [0])
    ):
        return table
    return replace(
        table, names=numbered_names(len(table.names)), origin=replace(table.origin, named=False)
    )


def _is_mixed(X: Any) -> bool:
    """Whether rows hold text or booleans, which have kinds of their own."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.dtype.kind in "US"
    rows = X if isinstance(X, list | tuple | np.ndarray) else ()
    cells = (cell for row in rows if isinstance(row, list | tuple | np.ndarray) for cell in row)
    return any(isinstance(cell, str | bool) for cell in cells)


def _canonical(X: Any) -> Any:
    if not sparse.issparse(X):
        return np.asarray(X)
    matrix = sparse.csr_array(X, copy=True)
    matrix.sum_duplicates()
    return matrix


def _has_kernels_last(X: Any, n_rows: int) -> bool:
    """Whether a stack is n x n x m, and not m x n x n. Where m is n, its symmetry tells."""
    if not isinstance(X, np.ndarray) or X.ndim != 3 or X.shape[:2] != (n_rows, n_rows):
        return False
    return X.shape[2] != n_rows or not np.allclose(X, X.transpose(0, 2, 1), atol=1e-3)


def _named_grams(X: Any, kernels_last: bool) -> dict[str, Any]:
    if isinstance(X, Mapping):
        return {str(name): gram for name, gram in X.items()}
    if isinstance(X, np.ndarray) and X.ndim == 3:
        X = list(np.moveaxis(X, 2, 0) if kernels_last else X)
    return {f"K{m}": gram for m, gram in enumerate(X if matrices_of(X) else [X])}


def _gram_table(grams: Mapping[str, Any]) -> Table:
    return from_grams(
        {n: check_array(gram, dtype=np.float64) for n, gram in grams.items()}, Limits()
    )


def _gene_sets(given: Any) -> GeneSets | None:
    if not isinstance(given, str | os.PathLike):
        return given and {str(name): [*map(str, members)] for name, members in given.items()}
    with Path(given).open("rb") as file:
        return read_gene_sets(file, Limits())
