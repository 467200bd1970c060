"""What a Model consists of. stored.py says how it is written down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mklserve.data.columns.schema import Schema
from mklserve.learn.arrays import Array
from mklserve.learn.classifier import Classifier
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.evidence.weights import Theory
from mklserve.schemas import ClassLabel, Evaluation, FitSummary, KernelWeights, Tuning


@dataclass(frozen=True)
class ColumnEffects:
    """One entry for each column in each view that has it."""

    columns: Array
    views: Array
    values: Array


@dataclass(frozen=True)
class TestedRows:
    ids: Sequence[object]
    groups: Sequence[str] | None
    folds: Array
    labels: Array
    probabilities: Array


@dataclass(frozen=True)
class Evidence:
    theory: Theory
    tuning: Tuning | None
    cross_validation: Evaluation | None
    holdout: Evaluation | None
    notes: Sequence[str]
    column_effects: ColumnEffects | None
    out_of_fold: TestedRows | None


@dataclass(frozen=True)
class Provenance:
    versions: Mapping[str, str]  # Of what trained the model.
    sample_ids: Sequence[object]  # Of the rows that `Familiarity` keeps.
    group_names: Sequence[str]


@dataclass(frozen=True)
class Summary:
    params: Mapping[str, object]  # As finally used.
    fit: FitSummary | None  # Format 1 kept it in the database alone.
    n_rows: int
    warnings: Sequence[str]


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
