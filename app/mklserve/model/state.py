"""What a Model consists of. formats/stored.py says how it is written down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mklserve.data.columns.schema import Schema
from mklserve.learn.arrays import Array
from mklserve.learn.classifier import Classifier
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.notices import Notice
from mklserve.schemas import (
    ClassLabel,
    Evaluation,
    FitSummary,
    KernelSpectrum,
    KernelWeights,
    StudyAnswers,
    TracePoint,
    Tuning,
)


@dataclass(frozen=True)
class Theory:
    convergence: list[TracePoint]
    spectra: list[KernelSpectrum]
    margins: Array  # Of the training rows, sorted.
    radius_squared: float
    norm_squared: float
    q: float


@dataclass(frozen=True)
class ColumnEffects:
    """One entry for each column in each view that has it."""

    columns: Array
    views: Array
    values: Array
    stability: Array | None = None


@dataclass(frozen=True)
class TestedRows:
    ids: Sequence[Any]
    groups: Sequence[str] | None
    folds: Array  # repeats x rows
    labels: Array
    probabilities: Array  # repeats x rows x classes


@dataclass(frozen=True)
class Evidence:
    theory: Theory
    tuning: Tuning | None
    cross_validation: Evaluation | None
    holdout: Evaluation | None
    notes: Sequence[str]
    column_effects: ColumnEffects | None
    out_of_fold: TestedRows | None
    held_out: TestedRows | None = None
    answers: StudyAnswers = field(default_factory=StudyAnswers)


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]  # Of what trained the model.
    sample_ids: Sequence[Any]  # Of the rows that `Familiarity` keeps.
    group_names: Sequence[str]  # Of the whole table.
    trained_groups: Sequence[str]
    absent: Mapping[str, int] = field(default_factory=dict)  # How many rows lacked each view.
    checksum: str | None = None  # Of the features, labels and groups.


@dataclass(frozen=True)
class Summary:
    params: dict[str, Any]  # As finally used.
    fit: FitSummary | None  # Format 1 kept it in the database alone.
    n_rows: int
    notices: Sequence[Notice]


@dataclass(frozen=True)
class ModelState:
    classes: list[ClassLabel]
    schema: Schema
    classifier: Classifier
    familiarity: Familiarity | None
    weights: KernelWeights
    evidence: Evidence
    summary: Summary
    provenance: Provenance | None
