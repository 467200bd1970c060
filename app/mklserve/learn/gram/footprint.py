"""How much memory a fit takes, known before anything is allocated."""

from collections.abc import Sequence
from dataclasses import dataclass

from mklserve.learn.kernels.kernel import Kernel, families

DEFAULT_BUDGET_MB = 3000
_FEWEST_LANDMARKS, _MOST_LANDMARKS = 128, 2000


@dataclass(frozen=True)
class Footprint:
    landmarks: int | None  # None for an exact fit.
    size: int  # In bytes.


def exact_size(n_rows: int, n_families: int) -> int:
    """One float32 matrix a family, and one for their combination."""
    return 4 * n_rows**2 * (n_families + 1)


def plan_footprint(
    n_rows: int, n_classes: int, kernels: Sequence[Kernel], budget: int
) -> Footprint:
    """Exact if the kernel matrices fit the budget; otherwise as many landmarks as do."""
    n_families = len(families(kernels))
    per_row = 8 * (6 * n_classes + 2 * len(kernels)) + 4 * n_classes * len(kernels) * (
        n_rows < 10**5
    )
    if exact_size(n_rows, n_families) <= budget or n_rows <= _FEWEST_LANDMARKS:
        return Footprint(None, exact_size(n_rows, n_families) + n_rows * per_row)

    def size(landmarks: int) -> int:
        return 4 * n_rows * landmarks + exact_size(landmarks, n_families + 8)

    fewest = min(n_rows, max(_FEWEST_LANDMARKS, n_classes))
    choices = range(min(_MOST_LANDMARKS, n_rows), fewest, -8)
    landmarks = next((count for count in choices if size(count) <= budget), fewest)
    return Footprint(landmarks, size(landmarks) + n_rows * 8 * 6 * n_classes)
