"""From what a Python program has to the body of a request: keyword arguments for httpx."""

import io
import json
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet

from mklserve.column_names import view_name
from mklserve.data.tables.annotated import annotated_file, is_annotated
from mklserve.data.tables.frames import frame_to_arrow, has_ids
from mklserve.data.tables.python import ID_COLUMN, form_of, matrices_of, view_tables
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError

Upload = tuple[str, tuple[str, IO[bytes]]]
Kernels = Callable[[Any], Collection[str]]  # Which entries of a dict are precomputed kernels.


def study_body(
    data: Any, y: Any, options: dict[str, Any], holdout: Any = None, kernels: Kernels | None = None
) -> dict[str, Any]:
    """Of labelled rows: to train on, unless a model's `kernels` are given."""
    fields = dict(options) if y is None else {**options, "y": y}
    params = fields.get("params")
    if isinstance(params, Mapping) and isinstance(weights := params.get("class_weight"), Mapping):
        by_text = {str(label): weight for label, weight in weights.items()}
        fields["params"] = {**params, "class_weight": by_text}
    named = (kernels or _square_ones)(data) if isinstance(data, Mapping) else ()
    if form_of(data, named, to_train=not kernels) == "views":
        views, ids = view_tables(data, y)
        given = {"kernels": [{"type": "precomputed"}]} if named and not kernels else {}
        data, fields = [{ID_COLUMN: name} for name in ids], {**given, **fields, "view_files": views}
    if data is None and fields.get("view_files") and y is not None:
        data = [{"id": name} for name in _ids_for(y, fields["view_files"])]
    return body_of(data, fields, lambda _: named, holdout, to_train=not kernels)


def body_of(
    data: Any, fields: dict[str, Any], kernels: Kernels, holdout: Any = None, to_train: bool = False
) -> dict[str, Any]:
    fields = dict(fields)
    if isinstance(costs := fields.get("costs"), Mapping):
        fields["costs"] = {str(label): cost for label, cost in costs.items()}
    views, gene_sets = fields.pop("view_files", None) or {}, fields.pop("gene_sets", None)
    form = form_of(data, kernels(data) if isinstance(data, Mapping) else (), to_train)
    if form == "views":
        data, views = None, view_tables(data)[0]
    views = views.items() if isinstance(views, Mapping) else [(view_name(str(p)), p) for p in views]
    uploads: list[Upload] = [
        ("view_files", (_file_name(name, view), _content(view, True))) for name, view in views
    ]
    if gene_sets is not None:
        uploads.append(("gene_sets", (_called(gene_sets), _gmt(gene_sets))))
    with_index = bool(views) or fields.get("id_column") is not None
    if holdout is not None:
        uploads.append(("holdout_file", (_called(holdout), _content(holdout, with_index))))
    if form == "file" or hasattr(data, "columns") or hasattr(data, "tocsr"):
        uploads.append(("file", (_called(data), _content(data, with_index))))
    elif form in ("record", "kernels"):
        fields = {"records": [data], **fields} if form == "record" else {"gram": data, **fields}
    elif data is not None:
        is_records = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
        # An array of bits is numbers to the estimators too.
        is_bits = str(getattr(data, "dtype", "")) == "bool"
        fields = {"records" if is_records else "X": data.astype(int) if is_bits else data, **fields}
    document = json.dumps(fields, default=_plain)
    if uploads:
        return {"files": uploads, "data": {"spec": document}}
    return {"content": document, "headers": {"Content-Type": "application/json"}}


def _called(data: Any) -> str:
    return Path(data).name if isinstance(data, str | os.PathLike) else "frame"


def _file_name(view: str, data: Any) -> str:
    """The server names a view by its file."""
    return _called(data) if view_name(_called(data)) == view else f"{view}.view"


def export_body(path: str | os.PathLike[str], fields: dict[str, Any]) -> dict[str, Any]:
    return {"files": {"file": _content(path, False)}, "data": {"spec": json.dumps(fields)}}


def _square_ones(data: Any) -> Collection[str]:
    """To train on, matrices are kernels if each has a column for each of its rows."""
    matrices = matrices_of(data)
    widths = {n: m.shape[1] if hasattr(m, "shape") else len(m[0]) for n, m in matrices.items()}
    heights = {n: m.shape[0] if hasattr(m, "shape") else len(m) for n, m in matrices.items()}
    return matrices if widths == heights else ()


def _ids_for(y: Any, views: Any) -> list[Any]:
    """Labels without a table are in the order of their own index, or else of the first view's."""
    for source in (y, *(views.values() if isinstance(views, Mapping) else ())):
        if has_ids(source):
            return list(source.index.tolist())
    raise InvalidInputError(
        "With view_files, give a table that has the samples' ids, or y with an index of them."
    )


def _plain(value: Any) -> Any:
    """For json.dumps: arrays, series, our own option classes and dates."""
    if hasattr(value, "columns"):
        return (value.to_numpy().ravel() if value.shape[1] == 1 else value.to_numpy()).tolist()
    for method in ("tolist", "to_list", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, range):
        return list(value)
    if type(value).__name__ == "NAType":
        return None
    raise InvalidInputError(f"A {type(value).__name__} cannot be sent as JSON.")


def _content(data: Any, with_index: bool) -> IO[bytes]:
    if isinstance(data, str | os.PathLike):
        try:
            return io.BytesIO(Path(data).read_bytes())
        except OSError as error:
            raise InvalidInputError(f"Cannot read {data}: {error.strerror}.") from None
    if is_annotated(data):
        return annotated_file(data)
    if hasattr(data, "tocsr"):
        return _libsvm(data.tocsr().copy())
    if isinstance(data, Table):
        data = pyarrow.table([*map(data.column, range(len(data.names)))], names=list(data.names))
    if with_index and has_ids(data) and data.index.name not in data.columns:
        data = data.reset_index(names=data.index.name or "id", allow_duplicates=True)
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(frame_to_arrow(data), buffer)
    return buffer


def _libsvm(matrix: Any) -> IO[bytes]:
    """The format that keeps it sparse. The last column is always written, to give the width."""
    matrix.sum_duplicates()
    lines = []
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        stored = zip(
            matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True
        )
        pairs = sorted(({matrix.shape[1] - 1: 0.0} | dict(stored)).items())
        lines.append(" ".join(["0", *(f"{i + 1}:{float(v)!r}" for i, v in pairs)]) + "\n")
    return io.BytesIO("".join(lines).encode())


def _gmt(sets: Any) -> IO[bytes]:
    if not isinstance(sets, Mapping):
        return _content(sets, False)
    lines = (
        "\t".join([str(name), "", *map(str, members)]) + "\n" for name, members in sets.items()
    )
    return io.BytesIO("".join(lines).encode())
