"""What a model expects of a row, for someone who is about to type one."""

import math

import numpy as np

from mklserve.data.columns import Column
from mklserve.data.columns.base import WordColumn
from mklserve.learn.arrays import Array, dense
from mklserve.learn.kernels.scaling import medians
from mklserve.model.state import ModelState
from mklserve.schemas import InputColumn, Inputs

_SAMPLE_ROWS = 50


def inputs_of(state: ModelState) -> Inputs:
    schema, calibration = state.schema, state.classifier.calibration
    known = (
        state.familiarity.reference
        if state.familiarity
        else state.classifier.expansion.regions[0].support
    )
    usual = medians(dense(known[:_SAMPLE_ROWS])) if known.shape[0] else np.zeros(0)
    if schema.adaptation:
        scalars = slice(len(schema.scalars))
        usual[scalars] = schema.adaptation.undone(usual[scalars], scalars)
    for block in schema.counts if len(usual) else ():
        usual[schema.features_of[block.name]] *= block.total
    place, read = {position: i for i, position in enumerate(schema.scalars)}, {*schema.read}
    columns = [
        InputColumn(
            name=column.name,
            type=column.kind,
            unit=getattr(column, "unit", None),
            categories=_categories(column),
            example=_example(column, usual, place.get(position)),
        )
        for position, column in enumerate(schema.columns)
        if position in read
    ]
    return Inputs(
        model_id=state.weights.model_id,
        columns=columns,
        kernels={name: gram.size for name, gram in schema.grams.items()},
        view_files=list(schema.view_files),
        has_probabilities=calibration is not None,
        has_sets=calibration is not None and calibration.own_chances is not None,
    )


def _categories(column: Column) -> list[str] | None:
    if isinstance(column, WordColumn) and column.kind == "categorical":
        return [word for word in column.words if word]
    return ["true", "false"] if column.kind == "boolean" else None


def _example(column: Column, usual: Array, place: int | None) -> float | str | None:
    if categories := _categories(column):
        return categories[0]
    if place is None or place >= len(usual):
        return None
    return as_given(column, float(usual[place]))


def as_given(column: Column, value: float) -> float | str:
    """A feature's value as someone would write it."""
    if column.kind == "date":
        return str(np.datetime64(math.floor(value), "D"))
    return float(f"{value:.4g}")
