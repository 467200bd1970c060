"""The one mechanism behind a study's questions.

    outer folds x recipes --fit each, tuning inside--> held-out probabilities

A recipe is a way from training rows to answers for other rows. Each of its fits is a pure function
of the samples, the recipe and the fold, so the fits may run anywhere and in any order.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.samples import Samples
from mklserve.learn.splits import assign_folds
from mklserve.learn.spread import Spread
from mklserve.options import LearningOptions

_ROWS_WORTH_REPEATING, _MOST_REPEATS = 800, 5


@dataclass(frozen=True)
class Answers:
    by_row: Mapping[Hashable, Array]  # Each has a row for each held-out row.
    picked: Mapping[int, Array] = field(default_factory=dict)  # Each panel's features.


Recipe = Callable[[Samples, Array, Array], Answers]  # Samples, rows to train on, rows to answer.


class Run(NamedTuple):
    """A recipe on every fold."""

    recipe: Recipe
    labels: Array
    fold_of: Array  # repeats x rows


class Part(NamedTuple):
    """A recipe on one fold."""

    recipe: Recipe
    labels: Array
    is_held: Array


@dataclass(frozen=True)
class HeldOut:
    by_row: Mapping[Hashable, Array]  # repeats x rows x classes
    picked: Sequence[Mapping[int, Array]]  # By each fold.


def repeats(options: LearningOptions, samples: Samples) -> int:
    """With no more groups than folds, every draw would be the same."""
    groups = samples.groups
    if groups is not None and len(np.unique(groups)) <= options.folds:
        return 1
    return options.repeats or int(np.clip(_ROWS_WORTH_REPEATING // len(samples), 1, _MOST_REPEATS))


def draw_folds(
    labels: Array, groups: Array | None, n_folds: int, n_repeats: int, rng: np.random.Generator
) -> Array:
    return np.array([assign_folds(labels, groups, n_folds, rng) for _ in range(n_repeats)])


def fit_part(samples: Samples, part: Part) -> Answers:
    train, held = np.flatnonzero(~part.is_held), np.flatnonzero(part.is_held)
    return part.recipe(replace(samples, labels=part.labels), train, held)


def hold_out_all(
    samples: Samples, runs: Sequence[Run], spread: Spread, progress: Callable[[float], None]
) -> Iterable[HeldOut]:
    """One result for each run, as it ends."""

    def folds(run: Run) -> list[tuple[int, Array]]:
        return [(r, own == f) for r, own in enumerate(run.fold_of) for f in np.unique(own)]

    parts = [Part(run.recipe, run.labels, held) for run in runs for _, held in folds(run)]
    answered = iter(spread.map(partial(fit_part, samples), parts, progress))
    for run in runs:
        by_row: dict[Hashable, Array] = {}
        picked = []
        for (repeat, held), answers in zip(folds(run), answered, strict=False):
            for name, values in answers.by_row.items():
                if name not in by_row:
                    by_row[name] = np.empty((*run.fold_of.shape, samples.n_classes))
                by_row[name][repeat, held] = values
            picked.append(answers.picked)
        yield HeldOut(by_row, picked)
