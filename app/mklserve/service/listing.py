"""Models as the database lists them. It loads none, and so needs none of the learning core."""

from typing import Any

from mklserve.schemas import Job, Model, ModelPage, Noticed
from mklserve.service.context import Context
from mklserve.store.jobs import JobRow

_LEFT_OUT_WHEN_LIGHT: dict[str, object] = {
    "columns": [],
    "input_columns": [],
    "column_types": {},
    "request": {},
}


def fields_of(row: JobRow) -> dict[str, Any]:
    shown = {name: getattr(row, name) for name in Job.model_fields.keys() - Noticed.model_fields}
    return {**row.summary, **shown, "name": row.name}


def page(
    context: Context,
    limit: int,
    offset: int,
    name: str | None = None,
    status: str | None = None,
    light: bool = False,
) -> ModelPage:
    rows, total = context.jobs.page(limit, offset, name, status)
    found = [Model(**fields_of(row) | (_LEFT_OUT_WHEN_LIGHT if light else {})) for row in rows]
    return ModelPage(models=found, total=total, limit=limit, offset=offset)
