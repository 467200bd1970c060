"""MATLAB files, as multi-view data sets are shared: a matrix for each view, and a label vector."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.data.limits import enforce
from mklserve.data.readers.decoders import OBJECT, decode, require_hdf5
from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_grams, from_rows
from mklserve.data.tables.table import Matrix, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice

IS_TEXT = False

_LABELS = re.compile(r"(?i)y(_?(tr|te|val).*|\d)?|gt|gnd|.*(label|truth|class|target).*")


def recognises(source: Source) -> bool:
    return source.head.startswith(b"MATLAB ") and source.head[126:] in (b"IM", b"MI")


def read(source: Source) -> Table:
    if is_hdf5 := source.head.startswith(b"MATLAB 7.3"):
        require_hdf5("a MATLAB 7.3 file, which is HDF5")
    variables = decode("matlab", "MATLAB", source.file, source.limits, is_hdf5=is_hdf5)
    vectors = {name: found for name, value in variables.items() if (found := _vector(value))}
    views = _views(variables, vectors)
    stacks = {n: v for n, v in variables.items() if getattr(v, "ndim", 0) == 3 and v.size}
    grams = _kernels(stacks, source)
    sizes = [{*each.shape} for each in (*views.values(), *grams.values())]
    objects = [name for name, value in variables.items() if value is OBJECT]
    lacks_labels = not any(map(_LABELS.fullmatch, vectors)) and not source.expected.names
    if objects and (not sizes or (lacks_labels and any(map(_LABELS.fullmatch, objects)))):
        raise InvalidInputError(notice("matlab_objects", variables=objects))
    if not sizes:
        raise InvalidInputError(f"The MATLAB file has no matrix among {listing(variables)}.")
    shared = set.intersection(*sizes)
    if grams and not views:  # Those of new rows are not square.
        shared = {len(gram) for gram in grams.values()}
    fitting = [name for name, vector in vectors.items() if len(vector) in shared]
    named = [name for name in fitting if _LABELS.fullmatch(name)] or fitting
    if len(named) > 1:
        named = [name for name in named if name.lower() == "y"] or named
    if not shared or len(named) > 1 or (not named and any(map(_LABELS.fullmatch, vectors))):
        shapes = [f"{n} is {' x '.join(map(str, v.shape))}" for n, v in (views | stacks).items()]
        shapes += [f"{name} has {len(vector)}" for name, vector in vectors.items()]
        raise InvalidInputError(
            "The MATLAB file needs views and one label vector with the same number of samples, "
            f"but {', '.join(shapes[:12])}."
        )
    if views:
        n_rows = len(vectors[named[0]]) if named else _rows_without_labels(views, shared, source)
        across = _has_samples_across(views, n_rows, source)
        table = _side_by_side(views, n_rows, across, source).read_as(transpose=across)
    if grams:
        kernels = from_grams(grams, source.limits, named=False)
        table = replace(table, grams=kernels.grams) if views else kernels
    table = table.noting(notice("matlab_objects", variables=objects)) if objects else table
    return table.with_role("target", named[0], vectors[named[0]]) if named else table


def _kernels(stacks: dict[str, Any], source: Source) -> dict[str, Any]:
    """As papers on multiple kernel learning share them: samples x samples x kernels."""
    count = sum(stack.shape[2] for stack in stacks.values())
    enforce(count, source.limits.max_kernels, "kernels", "max_kernels")
    return {
        f"{name}{m + 1}": stack[:, :, m].astype(np.float64)
        for name, stack in stacks.items()
        for m in range(stack.shape[2])
    }


def _is_matrix(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 2 and 0 not in value.shape


def _vector(value: Any) -> list[Any] | None:
    if isinstance(value, list) and value:
        if all(isinstance(cell, str) for cell in value):
            return value
        copies = [_vector(cell) for cell in value]  # Some files repeat the labels for each view.
        return copies[0] if all(copy == copies[0] for copy in copies) else None
    if (
        not isinstance(value, np.ndarray)
        or value.ndim != 2
        or min(value.shape) != 1
        or value.size == 1
    ):
        return None
    return [int(v) if float(v).is_integer() else v for v in value.ravel().tolist()]


def _views(variables: dict[str, Any], vectors: dict[str, list[Any]]) -> dict[str, Matrix]:
    others = {name: value for name, value in variables.items() if name not in vectors}
    cells = [v for v in others.values() if isinstance(v, list) and v and all(map(_is_matrix, v))]
    if not cells:
        found = {n: v for n, v in others.items() if _is_matrix(v) and v.shape != (1, 1)}
        for name in filter(_LABELS.fullmatch, found):
            raise InvalidInputError(
                f"{listing([name])} is a matrix; give one label for each sample."
            )
        return found
    views = max(cells, key=lambda cell: sum(view.size for view in cell))
    titles = (
        v for v in vectors.values() if len({*v}) == len(v) == len(views) and str in map(type, v)
    )
    names = next(titles, [f"view{number}" for number in range(1, len(views) + 1)])
    return dict(zip(names, views, strict=True))


def _rows_without_labels(views: dict[str, Matrix], sizes: set[int], source: Source) -> int:
    """The model's number of columns settles which way round they are; or else rows are rows."""
    known = len(source.expected.names)
    heights = Counter(view.shape[0] for view in views.values())

    def merit(size: int) -> tuple[bool, int]:
        return sum(sum(view.shape) - size for view in views.values()) == known, heights[size]

    if source.options.transpose:
        return max(sizes, key=lambda size: -heights[size])
    return max(sizes, key=merit)


def _has_samples_across(views: dict[str, Matrix], n_rows: int, source: Source) -> bool:
    """It settles which way round a square view is."""
    if any(view.shape != (n_rows, n_rows) for view in views.values()):
        return any(view.shape[0] != n_rows for view in views.values())
    if source.options.transpose is None and any((view != view.T).sum() for view in views.values()):
        raise InvalidInputError(notice("orientation_unknown", size=n_rows))
    return bool(source.options.transpose)


def _side_by_side(views: dict[str, Matrix], n_rows: int, across: bool, source: Source) -> Table:
    blocks = [
        view.T if view.shape[0] != n_rows or (across and view.shape[1] == n_rows) else view
        for view in views.values()
    ]
    source.limits.check_shape(n_rows, sum(b.shape[1] for b in blocks), sum(b.size for b in blocks))
    if len(blocks) == 1:
        return from_rows(blocks[0], None, source.limits)
    is_sparse = any(map(sparse.issparse, blocks))
    block = sparse.hstack([*map(sparse.csr_array, blocks)]) if is_sparse else np.hstack(blocks)
    names: list[str] = []
    positions = {}
    for name, part in zip(views, blocks, strict=True):
        positions[name] = range(len(names), len(names) + part.shape[1])
        names += [f"{name}_{number}" for number in range(1, part.shape[1] + 1)]
    return replace(from_rows(block, names, source.limits), views=positions)
