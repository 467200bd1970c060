"""A trained model, ready to predict: what the server caches, and what `mklserve.load` returns."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mklserve.data.encoder import Encoder
from mklserve.data.limits import Limits
from mklserve.data.memory import from_arrow, from_grams, from_records, from_rows
from mklserve.data.readers import read_table
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError, UnreadableModelError
from mklserve.frames import frame_to_arrow
from mklserve.learn import evidence
from mklserve.learn.arrays import Array
from mklserve.learn.calibration import probabilities
from mklserve.learn.expansion import Expansion
from mklserve.options import ReadOptions
from mklserve.schemas import ClassLabel, KernelWeights, Report
from mklserve.store import formats

_TABLE_BYTES = 400_000  # A generous size for one family's look-up table.


class Predictor:
    """Its methods take a data frame, an array, a record, a list of rows or of records, a file's
    path, or for precomputed kernels a dict of matrices."""

    def __init__(self, state: formats.State) -> None:
        self._state = state
        self.model_id: str = state["model_id"]
        self.classes: list[ClassLabel] = state["classes"]
        self.encoder = Encoder.from_state(state["encoder"])
        self._expansion = Expansion.from_state(state["expansion"])
        # Each family keeps its own scaled copy of the support rows.
        copies = 1 + 2 * len(self._expansion.families)
        self.size = _size(state) + copies * (_size(state["expansion"]["support"]) + _TABLE_BYTES)

    def predict(self, data: Any) -> list[ClassLabel]:
        return self.answer(self._table(data))["predictions"]  # type: ignore[no-any-return]

    def predict_proba(self, data: Any) -> Array:
        """Rows x classes."""
        return np.asarray(self.answer(self._table(data), with_probabilities=True)["probabilities"])

    def scores(self, data: Any) -> Array:
        """Rows x classes."""
        return np.asarray(self.answer(self._table(data), with_scores=True)["scores"])

    def answer(
        self,
        table: Table,
        with_scores: bool = False,
        with_probabilities: bool = False,
        with_contributions: bool = False,
    ) -> dict[str, Any]:
        """The fields of a Prediction, with arrays for its matrices."""
        sharpness = self._state["sharpness"]
        if with_probabilities and sharpness is None:
            raise InvalidInputError(
                "This model has no probabilities, because no folds were run to calibrate them. "
                "Train it with evaluate set to true."
            )
        features = self.encoder.encode(table)
        scores = self._expansion.scores(features)
        reply: dict[str, Any] = {
            "model_id": self.model_id,
            "classes": self.classes,
            "predictions": [self.classes[best] for best in scores.argmax(axis=1).tolist()],
        }
        if with_scores:
            reply["scores"] = scores
        if with_probabilities:
            reply["probabilities"] = probabilities(scores, sharpness)
        if with_contributions:
            parts = self._expansion.view_scores(features)
            reply["contributions"] = {
                view: np.ascontiguousarray(part) for view, part in parts.items()
            }
        if table.warnings:
            reply["warnings"] = table.warnings
        return reply

    @property
    def has_probabilities(self) -> bool:
        return self._state["sharpness"] is not None

    def kernel_weights(self) -> KernelWeights:
        return KernelWeights(model_id=self.model_id, **self._state["weights"])

    def report(self, rho: float = 1.0, delta: float = 0.05) -> Report:
        found = evidence.report(self._state["evidence"], self.classes, rho, delta)
        return Report(model_id=self.model_id, views=self._state["weights"]["views"], **found)

    def export(self) -> bytes:
        return formats.dump_export(self._state)

    def read(self, file: Any, options: ReadOptions, limits: Limits) -> Table:
        """Read a file of rows to predict, with what training learned about such files."""
        if options.missing is None and self.encoder.missing is not None:
            options = options.model_copy(update={"missing": self.encoder.missing})
        return read_table(file, options, limits, self.encoder.names)

    def _table(self, data: Any) -> Table:
        limits = Limits()
        if isinstance(data, str | os.PathLike):
            with Path(data).open("rb") as file:
                return self.read(file, ReadOptions(), limits)
        if isinstance(data, Mapping):
            return (
                from_grams(data, limits)
                if self.encoder.gram_sizes
                else from_records([data], limits)
            )
        if hasattr(data, "columns"):
            return from_arrow(frame_to_arrow(data))
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            return from_records(data, limits)
        return from_rows(data, None, limits)


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return 100 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return int(getattr(value, "nbytes", 32))


def load(path: str | os.PathLike[str]) -> Predictor:
    """Open a file from GET /models/{id}/export. No server is needed, and nothing is unpickled."""
    with Path(path).open("rb") as file:
        state = formats.load_export(file)
    try:
        return Predictor(state)
    except (KeyError, TypeError, ValueError) as error:
        raise UnreadableModelError(f"The exported model is damaged: {error!r}.") from None
