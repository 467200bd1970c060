"""Uploads that are stored once and trained on many times."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any, TypeVar

from mklserve.data.tables.table import Table
from mklserve.errors import ConflictError, InvalidInputError, NotFoundError, UnavailableError
from mklserve.model.formats.archive import FORMAT_VERSION
from mklserve.notices import notice
from mklserve.options import ColumnOptions, ReadOptions
from mklserve.schemas import (
    ColumnInfo,
    Dataset,
    DatasetPage,
    DatasetRequest,
    FileNames,
    PreviewRequest,
)
from mklserve.service.context import Context
from mklserve.service.description import describe
from mklserve.service.names import free_name
from mklserve.service.sweeping import finish_deleting
from mklserve.service.uploads import Uploads, refuse_guesses, uploaded_study
from mklserve.store.files import DamagedFileError
from mklserve.store.jobs import new_id, storable

Request = TypeVar("Request", bound=ColumnOptions)

_LEFT_OUT_WHEN_LIGHT: dict[str, object] = {
    "columns": [],
    "dropped_columns": [],
    "own_columns": [],
    "views": [],
    "suggested_views": {},
}


@dataclass(frozen=True)
class OpenDataset:
    uploads: Uploads
    options: DatasetRequest
    header: bool | None  # As it was found when the target was named, which helps to find it.
    # The encoding that was detected at upload, if today's detection would not find it.
    encoding: str | None = None

    def completing(self, request: Request) -> Request:
        """With the stored options, where it has none of its own."""
        inherited = self.options.model_fields_set - request.model_fields_set - {"name"}
        return request.model_copy(update={name: getattr(self.options, name) for name in inherited})

    def reading(self, read: ReadOptions) -> ReadOptions:
        found = {"header": self.header, "encoding": self.encoding}
        return read.model_copy(update={n: v for n, v in found.items() if getattr(read, n) is None})


def create(context: Context, uploads: Uploads, request: DatasetRequest) -> Dataset:
    if uploads.file is None:
        raise InvalidInputError("Send the data set as a multipart upload named 'file'.")
    study = uploaded_study(uploads, request, request.read, context.limits)
    refuse_guesses(study)
    described = describe(study, request, context.limits)
    if described.problem and request.target is not None:
        raise described.problem
    dataset_id, views = new_id(), uploads.view_files
    files = {"upload": uploads.file, **{f"view-{n}": file for n, file in enumerate(views.values())}}
    files |= {"gene-sets": uploads.gene_sets} if uploads.gene_sets else {}
    context.orphans.reserve("datasets", dataset_id, context.settings.sweep_after_seconds)
    checksums = {
        part: context.files.write(f"datasets/{dataset_id}/{part}", file)
        for part, file in files.items()
    }
    context.datasets.add(
        id=dataset_id,
        checksum=checksums.pop("upload"),
        options=request.model_dump(exclude_unset=True),
        summary={
            "name": request.name or (uploads.names.file and uploads.names.file[:200]),
            "files": uploads.names.model_dump(),
            "size": sum(file.seek(0, 2) for file in files.values()),
            "checksums": checksums,
            "format": FORMAT_VERSION,
            "view_uploads": list(views),
            **described.facts,
        },
    )
    return get(context, dataset_id)


def get(context: Context, dataset_id: str, target: str | None = None) -> Dataset:
    """With `target`, how the data set would be read with that label column."""
    if target is None:
        return _dataset(_row(context, dataset_id))
    return preview(context, dataset_id, DatasetRequest(target=target), must_train=True)


def preview(
    context: Context, dataset_id: str, request: DatasetRequest, must_train: bool = False
) -> Dataset:
    with opened(context, dataset_id) as stored:
        options = stored.completing(request)
        study = uploaded_study(
            stored.uploads, options, stored.reading(options.read), context.limits
        )
    if isinstance(request, PreviewRequest) and request.holdout_dataset_id:
        study = replace(
            study, holdout=stored_holdout(context, request.holdout_dataset_id, study.table)
        )
    described, row = describe(study, options, context.limits), _row(context, dataset_id)
    if described.problem and must_train:
        raise described.problem
    return _dataset(row, **described.facts, free_name=free_name(context, row.summary["name"] or ""))


def stored_holdout(context: Context, dataset_id: str, training: Table) -> Table:
    """An upload of test rows. It is read with its own options, but pivoted as `training` was."""
    with opened(context, dataset_id) as stored:
        read = stored.reading(stored.options.read)
        if training.origin.pivot or training.origin.read.long is False:
            read = read.model_copy(update={"long": False})
        return uploaded_study(stored.uploads, stored.options, read, context.limits).table


def _dataset(row: Any, **changes: Any) -> Dataset:
    facts = {**row.summary, **changes}
    # One at a time, so that other threads have their turn.
    facts["columns"] = [ColumnInfo(**column) for column in facts["columns"]]
    return Dataset(id=row.id, created_at=row.created_at, options=row.options, **facts)


def page(context: Context, limit: int, offset: int, light: bool = False) -> DatasetPage:
    rows, total = context.datasets.page(limit, offset)
    found = [_dataset(row, **_LEFT_OUT_WHEN_LIGHT if light else {}) for row in rows]
    return DatasetPage(datasets=found, total=total, limit=limit, offset=offset)


def delete(context: Context, dataset_id: str, unless_used: bool = False) -> None:
    if unless_used and context.jobs.mention(dataset_id, _row(context, dataset_id).created_at):
        raise ConflictError(f"A model was trained or tested on data set {dataset_id}.")
    if not context.orphans.is_owed("datasets", storable(dataset_id)):
        context.datasets.delete(_row(context, dataset_id).id)
    finish_deleting(context, "datasets", dataset_id)


@contextmanager
def opened(context: Context, dataset_id: str) -> Iterator[OpenDataset]:
    row = _row(context, dataset_id)
    checksums = {"upload": row.checksum, **row.summary.get("checksums", {})}
    with ExitStack() as stack:
        try:
            files: dict[str, IO[bytes]] = {
                part: stack.enter_context(context.files.read(f"datasets/{row.id}/{part}", checksum))
                for part, checksum in checksums.items()
            }
        except DamagedFileError as error:
            _row(context, dataset_id)  # It may have been deleted meanwhile.
            raise UnavailableError(
                f"The file of data set {row.id} {error}. Upload it again."
            ) from None
        names = [view["name"] for view in row.summary.get("view_files", [])]
        names = row.summary.get("view_uploads", names)  # They differ where one is a zip.
        views = {name: files[f"view-{n}"] for n, name in enumerate(names)}
        called = FileNames(**row.summary.get("files", {}))
        uploads = Uploads(files["upload"], views, files.get("gene-sets"), None, called)
        header, encoding = map(row.summary["read"].get, ("header", "encoding"))
        kept = encoding if encoding in ("cp1251", "cp932") else None
        options = row.options
        if "format" not in row.summary and options.get("target") is None and row.summary["target"]:
            # An upload keeps the target that it was stored with, even if none would be guessed.
            options = {**options, "target": row.summary["target"]}
        yield OpenDataset(uploads, DatasetRequest(**options), header, kept)


def _row(context: Context, dataset_id: str) -> Any:
    row = context.datasets.get(dataset_id)
    if row is None:
        raise NotFoundError(notice("dataset_unknown", id=dataset_id[:100]))
    return row
