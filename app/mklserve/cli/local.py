"""The commands on the local data folder, with no server."""

import io
from pathlib import Path
from typing import IO

from mklserve.cli.backend import Options, Progress
from mklserve.data.limits import enforce
from mklserve.options import parse
from mklserve.schemas import (
    CompareRequest,
    Comparison,
    KernelWeights,
    Model,
    Prediction,
    PredictRequest,
    Report,
    TrainRequest,
)
from mklserve.service import models, training
from mklserve.service.context import Context
from mklserve.service.planning import plan_training
from mklserve.settings import load_settings


class Local:
    def __init__(self) -> None:
        self._context = Context(load_settings())

    def _open(self, path: Path) -> IO[bytes]:
        if not path.is_file():  # A pipe such as /dev/stdin, which the readers could not seek in.
            return io.BytesIO(path.read_bytes())
        enforce(
            path.stat().st_size / 2**20, self._context.settings.max_upload_mb, "MB", "max_upload_mb"
        )
        return path.open("rb")

    def train(
        self, file: Path, holdout: Path | None, options: Options, progress: Progress
    ) -> Model:
        request = parse(TrainRequest, options)
        with self._open(file) as data, self._open(holdout) if holdout else io.BytesIO() as test:
            work = plan_training(self._context, request, data, test if holdout else None)
        return training.train_here(self._context, work, request.name, progress)

    def compare(self, file: Path, options: Options, progress: Progress) -> Comparison:
        with self._open(file) as data:
            work = training.plan_comparison(self._context, parse(CompareRequest, options), data)
        return training.compare_here(self._context, work, progress)

    def predict(self, model: str, file: Path, options: Options) -> Prediction:
        with self._open(file) as data:
            request = parse(PredictRequest, {**options, "model_id": model})
            return Prediction(**models.predict(self._context, request, data))

    def kernel_weights(self, model: str) -> KernelWeights:
        return models.predictor(self._context, model).kernel_weights()

    def report(self, model: str, rho: float, delta: float) -> Report:
        return models.predictor(self._context, model).report(rho, delta)

    def models(self) -> list[Model]:
        return models.page(self._context, limit=10**9, offset=0).models

    def export(self, model: str, path: Path) -> None:
        path.write_bytes(models.predictor(self._context, model).export())

    def delete(self, model: str) -> None:
        models.delete(self._context, model)
