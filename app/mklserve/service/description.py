"""How an upload is read, for someone who is about to train on it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.base import Column, Survey
from mklserve.data.columns.detection import describe_columns
from mklserve.data.columns.guesses import decoy_columns
from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, LimitExceededError, MKLServeError
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.notices import ROLES, as_fields, notice
from mklserve.options import FitOptions
from mklserve.schemas import DatasetRequest
from mklserve.service.resources import estimated_seconds

_MOST_SUGGESTED_VIEWS = 40


@dataclass(frozen=True)
class Description:
    facts: dict[str, Any]  # The JSON of a Dataset, less what the store adds.
    problem: MKLServeError | None


def describe(study: Study, request: DatasetRequest, limits: Limits) -> Description:
    """Even where it cannot be trained on, so that other options can be chosen."""
    options = FitOptions(**{n: value for n, value in request if n in FitOptions.model_fields})
    table, problem, in_view = study.table, None, dict[int, str]()
    doubtful: Mapping[int, str] = {}
    try:
        table = study.joined(options, limits)
        of_test_rows = study.view_files if table.view_files else {}
        prepared = prepare(replace(study, table=table, view_files=of_test_rows), options, limits)
    except (InvalidInputError, LimitExceededError) as error:
        if study.view_files and not table.view_files and not _is_settled_by_ids(error):
            raise
        problem = error
        warnings, cells = table.notices, Cells(table, options.read.missing)
        survey = Survey(cells, np.arange(table.n_rows), options.read, limits, warnings=warnings)
        about = dict.fromkeys(table.annotations, "annotation")
        columns: Sequence[Column] = describe_columns(
            survey, range(len(table.names)), table.declared, about
        )
        found: dict[str, Any] = {
            "target": None,
            "class_counts": [],
            "views": [],
            "estimated_seconds": None,
        }
    else:
        columns, warnings = prepared.schema.columns, list(prepared.warnings)
        counts = np.bincount(prepared.samples.labels, minlength=len(prepared.classes)).tolist()
        schema, named = prepared.schema, prepared.options.views or {}
        views = {} if study.gene_sets or options.panel else named
        in_view = {int(p): view for view, some in reversed(views.items()) for p in some}
        read, doubtful = {*schema.used}, schema.doubtful
        found = {
            "views": [{"name": n, "columns": len(read.intersection(c))} for n, c in named.items()],
            "measurements": schema.measurements,
            "estimated_seconds": estimated_seconds(prepared.samples, prepared.plan),
            "group_column": schema.group_column,
            "target": prepared.schema.target,
            "id_column": prepared.schema.id_column,
            "class_counts": [
                {"label": c, "rows": n} for c, n in zip(prepared.classes, counts, strict=True)
            ],
        }
    suggested = {} if table.view_files or study.gene_sets else _suggest_views(columns, table)
    names = ColumnIndex([column.name for column in columns])
    view_of = {p: view for view, some in suggested.items() for p in names.select(some, "views")}
    if not options.views:  # A column of free text is a view, but no reason to suggest no others.
        in_view |= view_of
    decoys = {*decoy_columns(table)}
    facts = {
        **found,
        "problem": problem and str(problem),
        "own_columns": list(table.own_names),
        "read": table.origin.read.model_dump(exclude_none=True),
        "plan": asdict(table.plan(options.read)),
        "n_rows": table.n_rows,
        "columns": [
            {
                "name": c.name,
                "type": c.kind,
                "missing": c.missing,
                "left_out": c.left_out,
                "view": in_view.get(position) or c.source or view_of.get(position),
                "file": c.source,
                "doubtful": position in doubtful,
                "reason": (why := c.left_out or doubtful.get(position)) and ROLES[why].reason,
            }
            for position, c in enumerate(columns)
        ],
        "dropped_columns": [column.name for column in columns if column.left_out],
        "doubtful": [columns[position].name for position in doubtful],
        "kernels": list(table.grams),
        "suggested_views": suggested,
        "view_files": [
            {
                "name": name,
                "columns": len({*file.columns.values()} - decoys),
                "transposed": file.join.file_column is None,
                "column": file.join.column,
                "file_column": file.join.file_column,
                "matched": int(file.has.sum()),
                "lacking": int((~file.has).sum()),
                "unlabelled": len(file.unmatched),
            }
            for name, file in table.view_files.items()
        ],
        **as_fields(warnings),
    }
    if problem:  # It stays the last of the notices.
        told = as_fields([problem.notice or notice("cannot_train", cause=str(problem))])
        facts |= {name: facts[name] + last for name, last in told.items()}
    return Description(facts, problem)


def _is_settled_by_ids(error: MKLServeError) -> bool:
    """The upload is then kept, so that its columns can be shown and the ids chosen."""
    return bool(
        error.notice and error.notice.code in ("join_ambiguous", "join_ids_repeat", "no_common_id")
    )


def _suggest_views(columns: Sequence[Column], table: Table) -> dict[str, list[str]]:
    """Globs for the columns that share a prefix, if such groups make up most of the table."""
    if table.views:  # The file states its own.
        return {}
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
