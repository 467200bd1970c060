"""Whether test rows were also trained on, which flatters a model."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.parallel import spans
from mklserve.model.evaluating.holdout import Holdout
from mklserve.notices import listing

NOTABLE_SHARE = 0.05  # So few known rows hardly move an accuracy.
_CELLS_AT_ONCE = 10**6


def shared_groups(tested: Holdout, trained: Collection[str]) -> list[str]:
    used = () if tested.groups is None else np.unique(tested.groups).tolist()
    shared = [tested.group_names[group] for group in used if tested.group_names[group] in trained]
    message = f"The holdout shares the groups {listing(shared)} with training, which flatters it."
    return [message] if shared else []


def shared_rows(tested: Holdout, trained: Matrix) -> list[str]:
    """In data of few categories, rows are equal by chance too: as often as within training."""
    known = _fingerprints(trained)
    counts = np.unique(known, return_counts=True)[1]
    by_chance = counts[counts > 1].sum() / len(known)
    noise = 3 * np.sqrt(by_chance * (1 - by_chance) / len(tested.labels))
    share = np.isin(_fingerprints(tested.features), known).mean()
    message = f"{share:.0%} of the holdout's rows equal a training row, which flatters it."
    return [message] if share > by_chance + noise + NOTABLE_SHARE else []


def share_among(rows: Matrix, others: Sequence[Matrix]) -> float:
    width = min(other.shape[1] for other in others)
    if not width:
        return 0.0
    known = np.concatenate([_fingerprints(other[:, :width]) for other in others])
    return float(np.isin(_fingerprints(rows[:, :width]), known).mean())


def _fingerprints(rows: Matrix) -> Array:
    """Equal for equal rows, whether dense or sparse: sums of integers have no rounding."""
    odd = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) | 1

    def of_block(block: Matrix) -> Array:
        bits = np.nan_to_num(block.data, nan=np.pi).astype(np.float64).view(np.uint64)
        terms = (bits ^ (bits >> np.uint64(31))) * odd[block.indices]
        return np.asarray(np.diff(np.append(np.uint64(0), np.cumsum(terms))[block.indptr]))

    blocks = spans(rows.shape[0], _CELLS_AT_ONCE * rows.shape[0] // max(rows.size, 1))
    found = [of_block(sparse.csr_array(rows[block])) for block in blocks]
    return np.concatenate([np.zeros(0, np.uint64), *found])
