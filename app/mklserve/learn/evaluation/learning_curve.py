"""Would more samples help? The model's own recipe, on parts of each fold's training rows."""

from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.outer_folds import Answers, Recipe
from mklserve.learn.samples import Samples
from mklserve.learn.splits import hold_out, stratified_order

SHARES = (0.25, 0.5, 0.75)
_FEWEST_GROUPS = 20  # With fewer, a part has some rows of every group.


@dataclass(frozen=True)
class OnFewerRows:
    recipe: Recipe
    share: float
    seed: int

    def __call__(self, samples: Samples, train: Array, held: Array) -> Answers:
        return self.recipe(samples, self.rows(samples, train), held)

    def rows(self, samples: Samples, train: Array) -> Array:
        rng = np.random.default_rng([self.seed, *train[:8].tolist()])
        labels, groups = samples.labels[train], samples.groups_of(train)
        if groups is None or len(np.unique(groups)) >= _FEWEST_GROUPS:
            return np.sort(train[hold_out(labels, groups, 1 - self.share, rng)[0]])
        order = stratified_order(groups * samples.n_classes + labels, rng)
        return np.sort(train[order[: max(round(self.share * len(train)), len(np.unique(groups)))]])
