"""Uploads that are stored once and trained on many times."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from mklserve.errors import InvalidInputError, NotFoundError, UnavailableError
from mklserve.model.study import Study
from mklserve.options import ReadOptions
from mklserve.schemas import Dataset, DatasetPage, DatasetRequest
from mklserve.service.context import Context
from mklserve.service.description import describe
from mklserve.service.inputs import Uploads, uploaded_study
from mklserve.service.sweeping import finish_deleting
from mklserve.store.files import DamagedFileError
from mklserve.store.jobs import new_id, storable


@dataclass(frozen=True)
class OpenDataset:
    uploads: Uploads
    options: DatasetRequest
    header: bool | None  # As it was found when the target was named, which helps to find it.

    def reading(self, read: ReadOptions) -> ReadOptions:
        return read.model_copy(update={"header": self.header}) if read.header is None else read

    def study(self, context: Context) -> Study:
        return uploaded_study(
            self.uploads, self.options, self.reading(self.options.read), context.limits
        )


def create(
    context: Context, uploads: Uploads, request: DatasetRequest, file_name: str | None = None
) -> Dataset:
    if uploads.file is None:
        raise InvalidInputError("Send the data set as a multipart upload named 'file'.")
    described = describe(
        uploaded_study(uploads, request, request.read, context.limits), request, context.limits
    )
    dataset_id, views = new_id(), uploads.view_files
    files = {"upload": uploads.file, **{f"view-{n}": file for n, file in enumerate(views.values())}}
    files |= {"gene-sets": uploads.gene_sets} if uploads.gene_sets else {}
    context.litter.reserve("datasets", dataset_id, context.settings.sweep_after_seconds)
    checksums = {
        part: context.files.write(f"datasets/{dataset_id}/{part}", file)
        for part, file in files.items()
    }
    context.datasets.add(
        id=dataset_id,
        checksum=checksums.pop("upload"),
        options=request.model_dump(exclude_unset=True),
        summary={
            "name": request.name or (file_name and storable(file_name[:200])),
            "size": sum(file.seek(0, 2) for file in files.values()),
            "checksums": checksums,
            "view_uploads": list(views),
            **described,
        },
    )
    return get(context, dataset_id)


def get(context: Context, dataset_id: str, target: str | None = None) -> Dataset:
    """With `target`, how the data set would be read with that label column."""
    row = _row(context, dataset_id)
    summary = row.summary
    if target is not None:
        with opened(context, dataset_id) as stored:
            options = stored.options.model_copy(update={"target": target})
            summary = {**summary, **describe(stored.study(context), options, context.limits)}
    return Dataset(id=row.id, created_at=row.created_at, **summary)


def page(context: Context, limit: int, offset: int) -> DatasetPage:
    rows, total = context.datasets.page(limit, offset)
    found = [Dataset(id=row.id, created_at=row.created_at, **row.summary) for row in rows]
    return DatasetPage(datasets=found, total=total, limit=limit, offset=offset)


def delete(context: Context, dataset_id: str) -> None:
    if not context.litter.is_owed("datasets", storable(dataset_id)):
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
        uploads = Uploads(files["upload"], views, files.get("gene-sets"))
        yield OpenDataset(uploads, DatasetRequest(**row.options), row.summary["read"].get("header"))


def _row(context: Context, dataset_id: str) -> Any:
    row = context.datasets.get(dataset_id)
    if row is None:
        raise NotFoundError(f"There is no data set {dataset_id[:100]!r}; GET /datasets lists them.")
    return row
