"""The commands on the local data folder, with no server."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from mklserve.cli.backend import Options, Paths, Progress
from mklserve.data.limits import enforce
from mklserve.options import parse
from mklserve.schemas import (
    ColumnRanking,
    CompareRequest,
    Comparison,
    Drift,
    DriftRequest,
    EvaluateRequest,
    KernelWeights,
    Model,
    NamedModel,
    NameState,
    OutOfFoldTable,
    Prediction,
    PredictRequest,
    Report,
    Retest,
    TrainRequest,
)
from mklserve.service import jobs, models, names, prediction
from mklserve.service.context import Context
from mklserve.service.models import ready_model, report_page
from mklserve.service.planning import plan_comparison, plan_training
from mklserve.service.uploads import Uploads
from mklserve.settings import load_settings


class Local:
    def __init__(self) -> None:
        self._context = Context(load_settings())

    @contextmanager
    def _uploads(self, paths: Paths) -> Iterator[Uploads]:
        with ExitStack() as stack:

            def opened(path: Path) -> IO[bytes]:
                if not path.is_file():  # A pipe such as /dev/stdin, which a reader cannot seek in.
                    return io.BytesIO(path.read_bytes())
                limit = self._context.settings.max_upload_mb
                enforce(path.stat().st_size / 2**20, limit, "MB", "max_upload_mb")
                return stack.enter_context(path.open("rb"))

            yield Uploads(
                opened(paths.file) if paths.file else None,
                {name: opened(path) for name, path in paths.view_files.items()},
                opened(paths.gene_sets) if paths.gene_sets else None,
                opened(paths.holdout_file) if paths.holdout_file else None,
            )

    def train(self, paths: Paths, options: Options, progress: Progress) -> Model:
        request = parse(TrainRequest, options)
        with self._uploads(paths) as uploads:
            work = plan_training(self._context, request, uploads)
        return jobs.train_here(self._context, work, request.name, progress)

    def compare(self, paths: Paths, options: Options, progress: Progress) -> Comparison:
        with self._uploads(paths) as uploads:
            work = plan_comparison(self._context, parse(CompareRequest, options), uploads)
        return jobs.compare_here(self._context, work, progress)

    def predict(self, model: str, paths: Paths, options: Options) -> Prediction:
        request = parse(PredictRequest, {**options, "model_id": model})
        with self._uploads(paths) as uploads:
            return Prediction(**prediction.predict(self._context, request, uploads).as_json())

    def kernel_weights(self, model: str) -> KernelWeights:
        return ready_model(self._context, model).kernel_weights()

    def report(self, model: str, rho: float, delta: float) -> Report:
        return ready_model(self._context, model).report(rho, delta)

    def report_html(self, model: str) -> str:
        return report_page(self._context, model)

    def columns(self, model: str, view: str | None, limit: int | None) -> ColumnRanking:
        return ready_model(self._context, model).columns(view, limit)

    def out_of_fold(self, model: str) -> OutOfFoldTable:
        return ready_model(self._context, model).out_of_fold()

    def models(self, light: bool) -> list[Model]:
        return models.page(self._context, limit=10**9, offset=0, light=light).models

    def export(self, model: str, path: Path) -> None:
        path.write_bytes(ready_model(self._context, model).export())

    def delete(self, model: str) -> None:
        models.delete(self._context, model)

    def import_model(self, path: Path, name: str | None, **options: Any) -> Model:
        request = parse(NamedModel, {"name": name, **options})
        with self._uploads(Paths(path)) as uploads:
            return models.import_model(self._context, uploads.file, request)

    def evaluate(self, model: str, paths: Paths, options: Options) -> Retest:
        with self._uploads(paths) as uploads:
            return prediction.evaluate(
                self._context, model, parse(EvaluateRequest, options), uploads
            )

    def drift(self, model: str, paths: Paths, options: Options) -> Drift:
        with self._uploads(paths) as uploads:
            return prediction.drift(self._context, model, parse(DriftRequest, options), uploads)

    def names(self) -> list[NameState]:
        return names.page(self._context, limit=10**9, offset=0).names

    def name(self, name: str) -> NameState:
        return names.get(self._context, name)

    def pin(self, name: str, model: str) -> NameState:
        return names.pin(self._context, name, model)

    def unpin(self, name: str) -> None:
        names.unpin(self._context, name)

    def rollback(self, name: str) -> NameState:
        return names.roll_back(self._context, name)
