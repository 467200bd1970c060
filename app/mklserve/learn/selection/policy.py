"""What a search may try, and how much better a setting must be for it to move there.

A small study starts from a setting that suits most, and leaves it only for a gain beyond chance.
So does a table with a rare class, whose few cases are all that there is to choose by.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.catalog import RARE_RATIO
from mklserve.learn.arrays import Array
from mklserve.learn.gram.footprint import exact_size
from mklserve.learn.kernels.defaults import LINEAR, SIGNAL
from mklserve.learn.kernels.kernel import families
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, algorithms, may_use_regions, tunes, tunes_p

_USUAL_COST, _SMALL_STUDY_COST, _RARE_CLASS_COST = 2.0, 1.25, 0.35
_LEAST_GAIN = 1e-4
_SMALL_STUDY_GAIN, _RARE_CLASS_GAIN = 0.1, 0.15  # Over the root of the number of rows.
_OF_SIGNALS, _MOST_SIGNALS_UNSEARCHED = (5.0, 0.2), 600  # The cost and the gain.
_UNEVEN = 1.1  # The largest class over the smallest.
_DOMINANT = 2.0  # The largest class over the second largest.


@dataclass(frozen=True)
class SearchPolicy:
    kernel_sets: Sequence[str]
    algorithms: Sequence[str]  # The first is tuned, and the others get to challenge it.
    first_cost: float | None  # None if the user gave alpha.
    least_gain: float  # In merit.
    starts_balanced: bool  # Whether all classes have the same share of the loss throughout.
    tries_balanced: bool  # Whether they have in a last challenger.
    tries_sparse_p: bool
    drops_memorisers: bool  # Kernels too narrow to generalise. The default sets have none.
    # If not, a refit on the same kernels starts from the full model's cost.
    refits_start_afresh: bool
    ranks_rare_class: bool = False  # Whether merit is a proper score, since accuracy says little.


def choose_policy(
    plan: Plan, kernel_sets: Sequence[str], labels: Array, is_small_study: bool
) -> SearchPolicy:
    options, counts = plan.options, np.sort(np.bincount(labels, minlength=2))
    tunes_cost = options.params.alpha is None
    may_balance = (
        tunes_cost
        and options.params.class_weight is None
        and options.params.balanced is None
        and options.kernels == "auto"
        and options.scoring in ("accuracy", "auc", "log_loss")
    )
    is_rare = counts[-1] >= RARE_RATIO * counts[-2]
    is_signal = SIGNAL in kernel_sets and len(labels) <= _MOST_SIGNALS_UNSEARCHED and not is_rare
    if is_small_study or is_signal:
        cost, gain = _OF_SIGNALS if is_signal else (_SMALL_STUDY_COST, _SMALL_STUDY_GAIN)
        is_uneven = bool(counts[-1] >= _UNEVEN * counts[0])
        return SearchPolicy(
            kernel_sets,
            algorithms(options)[: 1 if tunes_cost else None],
            cost if tunes_cost else None,
            gain / math.sqrt(len(labels)),
            # Signals are nearly always separable, so balancing would only add noisy offsets.
            starts_balanced=may_balance and is_uneven and not is_signal,
            tries_balanced=False,
            tries_sparse_p=tunes_p(options) and len(plan.views) > 1,
            drops_memorisers=False,
            refits_start_afresh=True,
        )
    if may_balance and is_rare:
        return SearchPolicy(
            kernel_sets,
            algorithms(options)[:1],
            _RARE_CLASS_COST,
            _RARE_CLASS_GAIN / math.sqrt(len(labels)),
            starts_balanced=True,
            tries_balanced=False,
            tries_sparse_p=tunes_p(options) and len(plan.views) > 1,
            drops_memorisers=False,
            refits_start_afresh=False,
            ranks_rare_class=True,
        )
    # The paper's kernels with one of its algorithms stay as the paper has them.
    tunes_papers = options.kernels == "paper" and options.algorithm == "auto"
    is_given = isinstance(options.kernels, list) or tunes_papers
    return SearchPolicy(
        kernel_sets,
        algorithms(options),
        _USUAL_COST if tunes_cost else None,
        _LEAST_GAIN,
        starts_balanced=False,
        tries_balanced=may_balance and bool(counts[-1] >= _DOMINANT * counts[-2]),
        tries_sparse_p=tunes_p(options),
        drops_memorisers=tunes(options) and is_given and len(plan.kernels) > len(plan.views),
        refits_start_afresh=False,
    )


def affordable_sets(plan: Plan, samples: Samples, budget: int) -> list[str]:
    """An exact fit on fewer kernels beats a low-rank one on more, unless all are nearly linear."""
    names = plan.joint_sets
    sizes = (exact_size(len(samples), len(families(plan.kernels_of(name)))) for name in names)
    exact = [name for name, size in zip(names, sizes, strict=True) if size <= budget]
    affordable = names if may_use_regions(plan, samples) or {*exact} <= {LINEAR} else exact
    return affordable if tunes(plan.options) else affordable[:1]
