"""Uploads that are stored once and trained on many times."""

import re
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from mklserve.data.cells import Cells
from mklserve.data.columns import Column, describe_columns
from mklserve.data.limits import Limits
from mklserve.data.prepare import prepare, read_target
from mklserve.data.readers import read_table
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError, LimitExceededError, NotFoundError, UnavailableError
from mklserve.options import ReadOptions
from mklserve.schemas import Dataset, DatasetPage, DatasetRequest
from mklserve.service.context import Context
from mklserve.store.files import DamagedFileError
from mklserve.store.jobs import new_id, storable

_MOST_SUGGESTED_VIEWS = 40


def create(
    context: Context, file: IO[bytes], request: DatasetRequest, file_name: str | None = None
) -> Dataset:
    context.datasets.page(1, 0)  # Fails now if the database is down, not after storing the file.
    described = _describe(
        read_table(file, request.read, context.limits, request.known_names), request, context.limits
    )
    dataset_id, size = new_id(), file.seek(0, 2)
    checksum = context.files.write(f"datasets/{dataset_id}/upload", file)
    context.datasets.add(
        id=dataset_id,
        checksum=checksum,
        options=request.model_dump(exclude_unset=True),
        summary={
            "name": request.name or (file_name and storable(file_name[:200])),
            "size": size,
            **described,
        },
    )
    return get(context, dataset_id)


def get(context: Context, dataset_id: str, target: str | None = None) -> Dataset:
    """With `target`, how the data set would be read with that label column."""
    row = _row(context, dataset_id)
    summary = row.summary
    if target is not None:
        options = stored_options(context, dataset_id).model_copy(update={"target": target})
        table = stored_table(context, dataset_id, options.read)
        summary = {**summary, **_describe(table, options, context.limits)}
    return Dataset(id=row.id, created_at=row.created_at, **summary)


def page(context: Context, limit: int, offset: int) -> DatasetPage:
    rows, total = context.datasets.page(limit, offset)
    found = [Dataset(id=row.id, created_at=row.created_at, **row.summary) for row in rows]
    return DatasetPage(datasets=found, total=total, limit=limit, offset=offset)


def delete(context: Context, dataset_id: str) -> None:
    row = _row(context, dataset_id)
    context.datasets.delete(row.id)
    context.files.clear(f"datasets/{row.id}")


def stored_options(context: Context, dataset_id: str) -> DatasetRequest:
    return DatasetRequest(**_row(context, dataset_id).options)


def stored_table(context: Context, dataset_id: str, options: ReadOptions) -> Table:
    row = _row(context, dataset_id)
    if options.header is None:
        options = options.model_copy(update={"header": row.summary["read"].get("header")})
    try:
        with context.files.read(f"datasets/{row.id}/upload", row.checksum) as file:
            return read_table(file, options, context.limits)
    except DamagedFileError as error:
        _row(context, dataset_id)  # It may have been deleted meanwhile.
        raise UnavailableError(f"The file of data set {row.id} {error}. Upload it again.") from None


def _row(context: Context, dataset_id: str) -> Any:
    row = context.datasets.get(dataset_id)
    if row is None:
        raise NotFoundError(f"There is no data set {dataset_id[:100]!r}; GET /datasets lists them.")
    return row


def _describe(table: Table, options: DatasetRequest, limits: Limits) -> dict[str, Any]:
    target, counts = None, []
    try:
        position, labels = read_target(table, options, limits)
    except (InvalidInputError, LimitExceededError) as error:
        if options.target is not None:
            raise
        # A file whose target was only guessed is kept, so that another can be chosen.
        warnings, everything = [*table.warnings, str(error)], list(range(len(table.names)))
        columns = describe_columns(
            Cells(table), everything, np.arange(table.n_rows), {}, set(), warnings
        )
    else:
        prepared = prepare(
            table, position, labels, np.flatnonzero(labels.codes >= 0), options, limits
        )
        target, columns, warnings = (
            table.names[position],
            prepared.encoder.columns,
            prepared.warnings,
        )
        counts = [
            {"label": c, "rows": int(n)} for c, n in zip(labels.classes, labels.counts, strict=True)
        ]
    return {
        "read": table.options.model_dump(exclude_none=True),
        "n_rows": table.n_rows,
        "target": target,
        "class_counts": counts,
        "columns": [
            {"name": c.name, "type": c.kind, "missing": c.missing, "left_out": c.left_out}
            for c in columns
        ],
        "dropped_columns": [column.name for column in columns if column.left_out],
        "kernels": list(table.grams),
        "suggested_views": _suggest_views(columns),
        "warnings": warnings,
    }


def _suggest_views(columns: Sequence[Column]) -> dict[str, list[str]]:
    """Globs for the columns that share a prefix, if such groups make up most of the table."""
    names = [column.name for column in columns if not column.left_out]
    groups: dict[str, list[str]] = {}
    for name in names:
        match = re.match(r"[^\W_]+[_.:\s-]|[^\W\d_]+(?=\d+$)", name)
        groups.setdefault(match[0] if match else "", []).append(name)
    shared = {prefix: group for prefix, group in groups.items() if prefix and len(group) > 2}
    if not 2 <= len(shared) <= _MOST_SUGGESTED_VIEWS:
        return {}
    rest = [name for prefix, group in groups.items() if prefix not in shared for name in group]
    if len(rest) > len(names) / 3:
        return {}
    views: dict[str, list[str]] = {}
    for prefix in shared:
        glob = f"{prefix}[0-9]*" if prefix[-1].isalpha() else f"{prefix}*"
        views.setdefault(prefix.rstrip("_.: -"), []).append(glob)
    return {**views, "other columns": rest} if rest else views
