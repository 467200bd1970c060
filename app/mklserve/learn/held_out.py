"""The one record of what was answered for rows by models that did not train on them.

Splits --a recipe, in each fold--> Answers --gather--> HeldOut --plain functions--> figures
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Array, part_of
from mklserve.learn.samples import Samples, Tie
from mklserve.learn.splits import Splits

# A split tests the final fit's method on some folds of a large table, and not on all.
DesignKind = Literal["nested", "cross-validation", "split", "holdout"]


@dataclass(frozen=True)
class Variant:
    """Another model that answered the same rows, for a comparison."""

    kind: Literal["views", "panel", "all columns", "covariates", "with covariates"]
    numbers: tuple[int, ...] = ()  # The views that it reads, or the panel's size.


@dataclass(frozen=True)
class Answers:
    """Of one fold."""

    rows: Array
    scores: Array
    probabilities: Array
    variants: Mapping[Variant, Array] = field(default_factory=dict)  # Their probabilities.
    panels: Mapping[int, Array] = field(default_factory=dict)  # The features picked, by size.


@dataclass(frozen=True)
class HeldOut:
    """A figure is the mean over the repeats, which are draws of the folds."""

    kind: DesignKind
    stratified: bool
    rows: Array
    labels: Array  # A class that training never saw has a number past the scores' last.
    groups: Array | None
    folds: Array  # repeats x rows
    scores: Array  # repeats x rows x classes
    probabilities: Array | None
    # Whether each row's class was in its models' training rows. If not, the AUC ignores the row.
    taught: Array
    variants: Mapping[Variant, Array] = field(default_factory=dict)
    panels: Sequence[Mapping[int, Array]] = ()  # As each fold picked them.
    tie: Tie | None = None  # What its splits kept together.
    censoring_weights: Array | None = None

    @classmethod
    def gather(
        cls, kind: DesignKind, samples: Samples, draws: Sequence[tuple[Splits, Sequence[Answers]]]
    ) -> "HeldOut":
        """Every draw must test the same rows."""
        (splits, (first, *_)), n_repeats = draws[0], len(draws)
        rows = np.sort(splits.rows[splits.tested])
        shape = n_repeats, len(rows), samples.n_classes
        folds, taught = np.empty(shape[:2], dtype=np.int64), np.ones(len(rows), dtype=bool)
        scores, probabilities = np.empty(shape), np.empty(shape)
        variants = {variant: np.empty(shape) for variant in first.variants}
        for repeat, (splits, answers) in enumerate(draws):
            for fold in splits.folds:
                tested, trained = splits.rows[splits.tests(fold)], splits.rows[splits.trains(fold)]
                at = np.searchsorted(rows, tested)
                folds[repeat, at] = fold
                taught[at] &= np.isin(samples.labels[tested], samples.labels[trained])
            for part in answers:
                at = np.searchsorted(rows, part.rows)
                scores[repeat, at], probabilities[repeat, at] = part.scores, part.probabilities
                for variant, values in variants.items():
                    values[repeat, at] = part.variants[variant]
        panels = [part.panels for _, answers in draws for part in answers if part.panels]
        return cls(
            kind,
            not splits.is_forward and samples.folds is None,
            rows,
            samples.labels[rows],
            samples.groups_of(rows),
            folds,
            scores,
            probabilities,
            taught,
            variants,
            panels,
            samples.tie,
            part_of(samples.censoring_weights, rows),
        )

    @classmethod
    def of_one_split(
        cls,
        labels: Array,
        groups: Array | None,
        scores: Array,
        probabilities: Array | None,
        stratified: bool,
    ) -> "HeldOut":
        """A holdout. A class that training lacks is one more that a row must be told from."""
        rows, taught = np.arange(len(labels)), np.ones(len(labels), dtype=bool)
        folds = np.zeros((1, len(labels)), dtype=np.int64)
        return cls(
            "holdout", stratified, rows, labels, groups, folds, scores, probabilities, taught
        )

    def among(self, samples: Array) -> "HeldOut":
        """Only the answers for the samples that are marked, without the variants."""
        at = np.flatnonzero(samples[self.rows])
        return replace(
            self,
            rows=self.rows[at],
            labels=self.labels[at],
            groups=part_of(self.groups, at),
            folds=self.folds[:, at],
            scores=self.scores[:, at],
            probabilities=None if self.probabilities is None else self.probabilities[:, at],
            taught=self.taught[at],
            variants={},
            censoring_weights=part_of(self.censoring_weights, at),
        )

    @property
    def weights(self) -> Array:
        """What each row counts for in a figure: 1 on average."""
        given = self.censoring_weights
        return np.ones(len(self.labels)) if given is None else np.asarray(given / given.mean())

    @property
    def ranking(self) -> Array:
        """The probabilities, or the scores of a model that has none."""
        return self.scores if self.probabilities is None else self.probabilities
