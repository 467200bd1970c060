"""Would a few columns do? Every fit picks its own (kernels/panel.py), so no test row helps."""

from collections.abc import Mapping

from mklserve.catalog import NEGLIGIBLE
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.measures import brier
from mklserve.learn.held_out import HeldOut, Variant
from mklserve.options import LearningOptions, as_list

ALL_COLUMNS = Variant("all columns")


def sizes(options: LearningOptions) -> list[int]:
    return sorted(set(as_list(options.panel)))


def by_size(held_out: HeldOut) -> dict[int, Array]:
    """The probabilities of each panel."""
    return {v.numbers[0]: each for v, each in held_out.variants.items() if v.kind == "panel"}


def fewest_as_good(panels: Mapping[int, Array], held_out: HeldOut) -> int:
    """The smallest panel whose Brier score is negligibly worse than the best."""
    truth = held_out.labels, held_out.weights
    scores = {size: brier(each, *truth).value for size, each in panels.items()}
    return min(size for size, score in scores.items() if score <= min(scores.values()) + NEGLIGIBLE)
