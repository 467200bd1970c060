"""What a Model consists of. formats/stored.py says how it is written down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mklserve.data.columns.schema import Schema
from mklserve.learn.arrays import Array
from mklserve.learn.classifier import Classifier
from mklserve.learn.evaluation.survival import Risks
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.held_out import HeldOut
from mklserve.model.kept_rows import KeptRows
from mklserve.notices import Notice
from mklserve.schemas import (
    ClassLabel,
    Evaluation,
    FitSummary,
    KernelSpectrum,
    KernelWeights,
    OneColumn,
    SignalProfile,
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
class Assessment:
    """One test of a model. Its figures are derived from `answers` whenever they are asked for."""

    answers: HeldOut | None  # None if an earlier format kept only the figures.
    ids: Sequence[Any] = ()
    group_names: Sequence[str] = ()
    unseen: Sequence[ClassLabel] = ()  # Classes of these rows that training lacks.
    seen_by_tuning: bool = False
    seen_by_training: bool = False
    optimistic: bool = False  # Whether either of those inflates the figures.
    recorded: Evaluation | None = None  # By formats up to 3, which kept too little to derive it.
    risks: Risks | None = None  # If the target is an event.
    costs: Array | None = None  # With which the model picks its labels.

    @property
    def called(self) -> Array:
        """Repeats x rows x classes: each row is given the class that is highest here."""
        assert self.answers is not None
        scores = self.answers.scores if self.costs is None else self.answers.ranking * self.costs
        return np.asarray(scores)

    @property
    def choices(self) -> Array:
        """Repeats x rows. Every count of mistakes uses these."""
        return np.asarray(self.called.argmax(axis=2))

    def group_of(self, row: int) -> str | None:
        groups = self.answers.groups if self.answers else None
        return None if groups is None else self.group_names[groups[row]]


@dataclass(frozen=True)
class Evidence:
    theory: Theory
    tuning: Tuning | None
    cross_validation: Assessment | None
    holdout: Assessment | None
    notes: Sequence[str]
    column_effects: ColumnEffects | None
    answers: StudyAnswers = field(default_factory=StudyAnswers)
    seen_before: Assessment | None = None
    one_column: OneColumn | None = None
    signals: Sequence[SignalProfile] = ()


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]  # Of what trained the model.
    sample_ids: Sequence[Any]  # Of the rows that `Familiarity` keeps.
    group_names: Sequence[str]  # Of the whole table.
    trained_groups: Sequence[str]
    absent: Mapping[str, int] = field(default_factory=dict)  # How many rows lacked each view.
    checksum: str | None = None  # Of the features, labels and groups.
    kept_rows: KeptRows | None = None
    sketches: Array | None = None  # Of all the training rows.
    labels: Array | None = None  # Likewise.
    rows: Array | None = None  # Their positions in the table.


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
    costs: Array | None = None  # Of missing each class, for requests that give none.


def doubtful_read(schema: Schema, classifier: Classifier) -> dict[str, str]:
    """The doubtful columns that the model reads where it knows their value, and why each is so."""
    positions = (
        int(schema.owners[known.features[0]]) for known in classifier.known if classifier.fallback
    )
    return {schema.names[position]: schema.doubtful[position] for position in positions}
