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
    Drift,
    KernelWeights,
    Model,
    NameState,
    OutOfFoldTable,
    Prediction,
    PredictRequest,
    Report,
    Retest,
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
    def report_html(self, model: str) -> str: ...
    def columns(self, model: str, view: str | None, limit: int | None) -> ColumnRanking: ...
    def out_of_fold(self, model: str) -> OutOfFoldTable: ...
    def models(self, light: bool) -> list[Model]: ...
    def export(self, model: str, path: Path) -> None: ...
    def delete(self, model: str) -> None: ...
    def import_model(self, path: Path, name: str | None, **options: Any) -> Model: ...
    def evaluate(self, model: str, paths: Paths, options: Options) -> Retest: ...
    def drift(self, model: str, paths: Paths, options: Options) -> Drift: ...
    def names(self) -> list[NameState]: ...
    def name(self, name: str) -> NameState: ...
    def pin(self, name: str, model: str) -> NameState: ...
    def unpin(self, name: str) -> None: ...
    def rollback(self, name: str) -> NameState: ...


class Remote:
    """Options are checked before a large file is sent."""

    def __init__(self, url: str) -> None:
        self._client = client = Client(url, retries=2)
        self.kernel_weights, self.report = client.kernel_weights, client.report
        self.report_html = client.report_html
        self.columns, self.out_of_fold = client.columns, client.out_of_fold
        self.models, self.export, self.delete = client.models, client.export, client.delete
        self.names, self.name, self.import_model = client.names, client.name, client.import_model
        self.pin, self.unpin, self.rollback = client.pin, client.unpin, client.rollback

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

    def evaluate(self, model: str, paths: Paths, options: Options) -> Retest:
        return self._client.evaluate(model, paths.file, **_beside(paths), **options)

    def drift(self, model: str, paths: Paths, options: Options) -> Drift:
        return self._client.drift(model, paths.file, **_beside(paths), **options)


def _beside(paths: Paths) -> Options:
    return {"view_files": paths.view_files, "gene_sets": paths.gene_sets}


def _forward(progress: Progress) -> OnProgress:
    return lambda job: progress(job.progress, job.stage or job.status)
