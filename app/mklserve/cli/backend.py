"""What the commands need, and how a server provides it. local.py provides it without one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mklserve.client import Client, OnProgress
from mklserve.options import parse
from mklserve.schemas import (
    ColumnRanking,
    CompareRequest,
    Comparison,
    KernelWeights,
    Model,
    OutOfFoldTable,
    Prediction,
    PredictRequest,
    Report,
    TrainRequest,
)

Options = dict[str, Any]
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class Paths:
    file: Path | None
    view_files: Mapping[str, Path] = field(default_factory=dict)
    gene_sets: Path | None = None
    holdout_file: Path | None = None


class Backend(Protocol):
    def train(self, paths: Paths, options: Options, progress: Progress) -> Model: ...
    def compare(self, paths: Paths, options: Options, progress: Progress) -> Comparison: ...
    def predict(self, model: str, paths: Paths, options: Options) -> Prediction: ...
    def kernel_weights(self, model: str) -> KernelWeights: ...
    def report(self, model: str, rho: float, delta: float) -> Report: ...
    def columns(self, model: str, view: str | None, limit: int | None) -> ColumnRanking: ...
    def out_of_fold(self, model: str) -> OutOfFoldTable: ...
    def models(self, light: bool) -> list[Model]: ...
    def export(self, model: str, path: Path) -> None: ...
    def delete(self, model: str) -> None: ...


class Remote:
    """Options are checked before a large file is sent."""

    def __init__(self, url: str) -> None:
        self._client = client = Client(url, retries=2)
        self.kernel_weights, self.report = client.kernel_weights, client.report
        self.columns, self.out_of_fold = client.columns, client.out_of_fold
        self.models, self.export, self.delete = client.models, client.export, client.delete

    def train(self, paths: Paths, options: Options, progress: Progress) -> Model:
        parse(TrainRequest, options)
        model = self._client.train(
            paths.file, holdout_data=paths.holdout_file, wait=False, **_beside(paths), **options
        )
        try:
            return self._client.wait(model.id, _forward(progress))
        except KeyboardInterrupt:
            self._client.cancel(model)
            raise

    def compare(self, paths: Paths, options: Options, progress: Progress) -> Comparison:
        parse(CompareRequest, options)
        return self._client.compare(
            paths.file, progress=_forward(progress), **_beside(paths), **options
        )

    def predict(self, model: str, paths: Paths, options: Options) -> Prediction:
        parse(PredictRequest, {**options, "model_id": model})
        return self._client.predict(model, paths.file, **_beside(paths), **options)


def _beside(paths: Paths) -> Options:
    return {"view_files": paths.view_files, "gene_sets": paths.gene_sets}


def _forward(progress: Progress) -> OnProgress:
    return lambda job: progress(job.progress, job.stage or job.status)
