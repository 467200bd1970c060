"""What only Python can give: kernels as functions, and folds as scikit-learn's splitters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, dense

KernelFunction = Callable[[Any, Any], Any]


def split_kernels(kernels: Any) -> tuple[Any, dict[str, KernelFunction]]:
    """The specs, in which each function has become a precomputed kernel; and those, by name."""
    listed = [kernels] if callable(kernels) else kernels
    if not isinstance(listed, list | tuple) or not any(map(callable, listed)):
        return kernels, {}
    specs, functions = [], dict[str, KernelFunction]()
    for number, kernel in enumerate(listed):
        if callable(kernel):
            name = getattr(kernel, "__name__", "")
            name = name if name.isidentifier() and name not in functions else f"K{number}"
            functions[name] = kernel
        specs.append({"type": "precomputed", "name": name} if callable(kernel) else kernel)
    return specs, functions


def grams_of(functions: dict[str, KernelFunction], X: Any, trained: Any) -> dict[str, Array]:
    return {name: np.asarray(dense(function(X, trained))) for name, function in functions.items()}


def fold_of_each_row(folds: Any, y: Array, groups: Any) -> Any:
    """A number of folds, or a fold for each row, stays as it is."""
    is_splitter = hasattr(folds, "get_n_splits")
    if not is_splitter:
        folds = folds if isinstance(folds, str) or not np.iterable(folds) else list(folds)
        if not isinstance(folds, list) or all(map(np.isscalar, folds)):
            return folds
    rows, fold_of = np.arange(len(y)), np.full(len(y), -1)
    for fold, (train, test) in enumerate(check_cv(folds).split(rows[:, None], y, groups)):
        if np.any(fold_of[test] >= 0) or not np.array_equal(
            np.sort([*rows[train], *rows[test]]), rows
        ):
            raise InvalidInputError(
                "folds: each split must train on all the rows that it does not test, and no row "
                "may be tested twice. To repeat folds set repeats, and for later rows time_column."
            )
        fold_of[test] = fold
    return fold_of
