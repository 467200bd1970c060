"""Would a few columns do? Every fit picks its own (kernels/panel.py), so no test row helps."""

from collections.abc import Mapping

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.measures import brier
from mklserve.learn.evaluation.views import NEGLIGIBLE
from mklserve.options import LearningOptions, as_list


def sizes(options: LearningOptions) -> list[int]:
    return sorted(set(as_list(options.panel)))


def fewest_as_good(by_size: Mapping[int, Array], labels: Array) -> int:
    """The smallest panel whose Brier score is negligibly worse than the best."""
    scores = {size: brier(chances, labels).value for size, chances in by_size.items()}
    return min(size for size, score in scores.items() if score <= min(scores.values()) + NEGLIGIBLE)
