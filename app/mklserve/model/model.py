"""The only fitted thing: the server caches it, `load` returns it, and an estimator holds one."""

import io
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mklserve.data.limits import Limits
from mklserve.data.readers import read_table, read_view_file
from mklserve.data.readers.source import Expected
from mklserve.data.tables.inline import from_grams, from_records
from mklserve.data.tables.pairing import Names
from mklserve.data.tables.python import file_of, form_of, matrices_of, table_of, view_tables
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import has_features_down
from mklserve.learn.arrays import Array
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.spread import HERE, Spread
from mklserve.model.evaluating.operating import Aim
from mklserve.model.evaluating.versus import versus
from mklserve.model.formats import archive
from mklserve.model.formats.checks import check_model
from mklserve.model.formats.joblib_files import read_safely
from mklserve.model.formats.stored import model_from_stored, model_to_stored
from mklserve.model.predicting.adapting import adapted
from mklserve.model.predicting.answers import Answer, respond
from mklserve.model.predicting.broken_rows import without_broken_grams, without_broken_rows
from mklserve.model.predicting.inputs import inputs_of
from mklserve.model.predicting.reading import expected_by, expected_of_view, with_view_files
from mklserve.model.report import replies
from mklserve.model.state import ModelState
from mklserve.model.training.fit import fit_prepared
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, PredictOptions, ReadOptions, parse
from mklserve.schemas import (
    ClassLabel,
    ColumnRanking,
    Inputs,
    KernelWeights,
    OutOfFoldTable,
    Prediction,
    Report,
    Versus,
)
from mklserve.schemas import Model as Listed

_SCORES, _PROBABILITIES = PredictOptions(), PredictOptions(probabilities=True)


class Model:
    """Where a method takes `data`, it may be a data frame, an array, a record, a list of rows or of
    records, a file's path, an AnnData or MuData object, or a dict of views or of precomputed
    kernels."""

    def __init__(self, state: ModelState) -> None:
        self.state = state
        self.model_id: str = state.weights.model_id
        self.classes: list[ClassLabel] = state.classes

    def predict(self, data: Any) -> list[ClassLabel]:
        choices = self.respond(self.table_of(data), _SCORES).choices
        return [self.classes[choice] for choice in choices.tolist()]

    def predict_proba(self, data: Any) -> Array:
        """Rows x classes."""
        return np.asarray(self.respond(self.table_of(data), _PROBABILITIES).by_row["probabilities"])

    def scores(self, data: Any) -> Array:
        """Rows x classes."""
        return np.asarray(self.respond(self.table_of(data), _SCORES).by_row["scores"])

    def answer(
        self,
        table: Any,
        *,
        view_files: Mapping[str, str | os.PathLike[str]] | None = None,
        **options: Any,
    ) -> Prediction:
        """The reply of POST /predict for any `data`. `options` are that request's other fields."""
        asked = parse(PredictOptions, options)
        schema, files = self.state.schema, {}
        read = schema.reading(asked.read)
        for name, path in (view_files or {}).items():
            expected = expected_of_view(schema, name, asked.on_error == "skip")
            with Path(path).open("rb") as file:
                files[name] = read_view_file(file, read, Limits(), expected)
        return Prediction(**self.respond(self.table_of(table, asked, files), asked).as_json())

    def adapt(self, data: Any) -> "Model":
        """A new model that reads the scale of this cohort, whose rows need no labels."""
        return Model(adapted(self.state, self.table_of(data), _SCORES))

    def respond(self, table: Table, options: PredictOptions) -> Answer:
        return respond(self.state, table, options)

    @property
    def has_probabilities(self) -> bool:
        return self.state.classifier.calibration is not None

    @property
    def doubtful(self) -> list[str]:
        """The columns that are read only where training knew their value."""
        return [self.state.schema.names[position] for position in self.state.schema.doubtful]

    def kernel_weights(self) -> KernelWeights:
        return replies.kernel_weights(self.state)

    def report(
        self,
        rho: float = 1.0,
        delta: float = 0.05,
        specificity: float = 0.95,
        sensitivity: float | None = None,
    ) -> Report:
        return replies.report(self.state, rho, delta, Aim(specificity, sensitivity))

    def versus(self, other: "Model") -> Versus:
        """The paired differences from another model, on the samples that both held out."""
        return versus(self.state, other.state)

    def columns(self, view: str | None = None, limit: int | None = None) -> ColumnRanking:
        """The columns by their importance."""
        return replies.column_ranking(self.state, view, limit)

    def out_of_fold(self, repeat: int = 1) -> OutOfFoldTable:
        return replies.out_of_fold(self.state, repeat)

    def inputs(self) -> Inputs:
        return inputs_of(self.state)

    def report_html(self, listed: Listed | None = None) -> str:
        """One self-contained page. `listed` adds what only a server knows, such as its name."""
        from mklserve.model.report.page import render  # Jinja is needed for nothing else.

        return render(self.state, listed)

    def export(self) -> bytes:
        return archive.dump_export(model_to_stored(self.state))

    def read(
        self, file: IO[bytes], options: ReadOptions, limits: Limits, keeps_broken_rows: bool = False
    ) -> Table:
        """Read a file of rows to predict, with what training learned about such files."""
        schema = self.state.schema
        options, expected = schema.reading(options), expected_by(schema, keeps_broken_rows)
        table = read_table(file, options, limits, expected)
        if schema.plan.table.transposed and options.transpose is None:
            known = [*schema.names, *(column.key for column in schema.columns if column.key)]
            if has_features_down(table, Names(known)):
                turned = options.model_copy(update={"transpose": True})
                return read_table(file, turned, limits, Expected(known))
        return table

    def table_of(
        self, data: Any, options: PredictOptions = _SCORES, files: Mapping[str, Table] | None = None
    ) -> Table:
        schema, files = self.state.schema, files or {}
        form, skips = form_of(data, schema.grams), options.on_error == "skip"
        if data is None or isinstance(data, Table):
            table = data
        elif form == "file":
            with file_of(data) as file:
                table = self.read(file, options.read, Limits(), skips)
        elif form == "kernels" or (form == "views" and schema.grams and not schema.view_files):
            grams = matrices_of(data)
            table = (
                without_broken_grams(schema, grams, Limits())
                if skips
                else from_grams(grams, Limits())
            )
        elif skips and isinstance(data, list) and not (form == "views" and schema.view_files):
            are_records = any(isinstance(row, Mapping) for row in data)
            table = without_broken_rows(schema, data, are_records, None, Limits())
        elif form == "views":
            table, files = None, {**view_tables(data)[0], **files}
        else:
            table = from_records([data], Limits()) if form == "record" else table_of(data)
        return with_view_files(schema, table, files, Limits(), skips)

    def __getstate__(self) -> archive.Stored:
        """Pickles hold the same plain values as model files, so they outlast a refactoring too."""
        return {"_state": model_to_stored(self.state)}

    def __setstate__(self, pickled: archive.Stored) -> None:
        Model.__init__(self, model_from_stored(pickled["_state"]))


def fit(
    data: Table | Study,
    options: FitOptions,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    spread: Spread = HERE,
) -> Model:
    """`budget` is the memory for kernel matrices, in bytes."""
    study = data if isinstance(data, Study) else Study(data)
    return Model(fit_prepared(prepare(study, options, Limits()), budget, spread=spread))


def load(path: str | os.PathLike[str]) -> Model:
    """Open an export, or a model's file from a server's storage. Nothing in the file is run."""
    with Path(path).open("rb") as file:
        if not file.peek(1).startswith(pickle.PROTO):
            return from_export(file, Limits())
        found = read_safely(file)
    if isinstance(found, bytes):
        return from_export(io.BytesIO(found), Limits())
    return _checked(found, Limits())


def from_export(file: IO[bytes], limits: Limits) -> Model:
    return _checked(archive.load_export(file, limits), limits)


def _checked(stored: archive.Stored, limits: Limits) -> Model:
    state = model_from_stored(stored)
    check_model(state, limits)
    return Model(state)
