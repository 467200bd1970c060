"""The one mechanism behind a study's questions: recipes x draws of the folds, to held-out answers.

A recipe is a way from training rows to answers for other rows. It is a pure function of the samples
and the splits, so its draws may run anywhere and in any order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from mklserve.learn.arrays import Array
from mklserve.learn.held_out import Answers, HeldOut
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.splits import Splits
from mklserve.learn.spread import Spread

Recipe = Callable[[Samples, Splits], list[Answers]]


class Run(NamedTuple):
    recipe: Recipe
    labels: Array  # In place of the samples' own, which a permutation shuffles.
    draws: Sequence[Splits]


def cross_predict(
    samples: Samples,
    runs: Sequence[Run],
    by_fold: bool,
    spread: Spread,
    progress: Callable[[float], None],
) -> Iterator[HeldOut]:
    """One result for each run. `by_fold` makes each fold a part of its own, which suits folds that
    share no work; otherwise each draw is."""

    def pieces(splits: Splits) -> list[Splits]:
        return [splits.only([fold]) for fold in splits.folds] if by_fold else [splits]

    parts = [
        (r.recipe, r.labels, piece) for r in runs for draw in r.draws for piece in pieces(draw)
    ]
    answered = iter(spread.map(partial(_answer, samples), parts, progress))
    for run in runs:
        draws = [(draw, [*chain(*islice(answered, len(pieces(draw))))]) for draw in run.draws]
        yield HeldOut.gather("nested", replace(samples, labels=run.labels), draws)


def _answer(samples: Samples, part: tuple[Recipe, Array, Splits]) -> list[Answers]:
    recipe, labels, splits = part
    with single_threaded_blas():
        return recipe(replace(samples, labels=labels), splits)
