"""What the commands need, and how a server provides it. local.py provides it without one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from mklserve.client import Client, OnProgress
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

Options = dict[str, Any]
Progress = Callable[[float, str], None]


class Backend(Protocol):
    def train(
        self, file: Path, holdout: Path | None, options: Options, progress: Progress
    ) -> Model: ...
    def compare(self, file: Path, options: Options, progress: Progress) -> Comparison: ...
    def predict(self, model: str, file: Path, options: Options) -> Prediction: ...
    def kernel_weights(self, model: str) -> KernelWeights: ...
    def report(self, model: str, rho: float, delta: float) -> Report: ...
    def models(self) -> list[Model]: ...
    def export(self, model: str, path: Path) -> None: ...
    def delete(self, model: str) -> None: ...


class Remote:
    """Options are checked before a large file is sent."""

    def __init__(self, url: str) -> None:
        self._client = client = Client(url, retries=2)
        self.kernel_weights, self.report, self.models = (
            client.kernel_weights,
            client.report,
            client.models,
        )
        self.export, self.delete = client.export, client.delete

    def train(
        self, file: Path, holdout: Path | None, options: Options, progress: Progress
    ) -> Model:
        parse(TrainRequest, options)
        model = self._client.train(file, holdout_data=holdout, wait=False, **options)
        try:
            return self._client.wait(model.id, _forward(progress))
        except KeyboardInterrupt:
            self._client.cancel(model)
            raise

    def compare(self, file: Path, options: Options, progress: Progress) -> Comparison:
        parse(CompareRequest, options)
        return self._client.compare(file, progress=_forward(progress), **options)

    def predict(self, model: str, file: Path, options: Options) -> Prediction:
        parse(PredictRequest, {**options, "model_id": model})
        return self._client.predict(model, file, **options)


def _forward(progress: Progress) -> OnProgress:
    return lambda job: progress(job.progress, job.stage or job.status)
