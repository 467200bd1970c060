"""One row's part of the Crammer-Singer dual, shared by the exact and the low-rank solver.

Row i of A is bound_i (e_y - s) for an s in the simplex. Its `gradient` is the row's scores with 1
taken off its own class. The row is optimal when s lies on the largest entries of the gradient.
Source: Crammer and Singer, "On the Algorithmic Implementation of Multiclass Kernel-based Vector
Machines", JMLR 2001.
"""

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled, helper


@helper
def inspect_row(gradient: Array, row: Array, label: int, bound: float) -> tuple[float, float, int]:
    """The row's violation of optimality, its share of the duality gap, and how many s_c > 0."""
    highest, lowest_held, average, held = -1e300, 1e300, 0.0, 0
    for c in range(len(row)):
        highest = max(highest, gradient[c])
        mass = (bound if c == label else 0.0) - row[c]
        if mass > 0:
            lowest_held = min(lowest_held, gradient[c])
            average += mass * gradient[c]
            held += 1
    return max(highest - lowest_held, 0.0), bound * highest - average, held


@compiled
def optimise_row(
    gradient: Array, row: Array, label: int, bound: float, curvature: float, change: Array
) -> None:
    """Move `row` to its optimum by a projection on the simplex, and write the `change`."""
    radius = max(curvature * bound, 1e-9)  # A row that is zero in feature space has no curvature.
    heights, level = change, -1e300
    for c in range(len(row)):
        heights[c] = gradient[c] + radius * ((1.0 if c == label else 0.0) - row[c] / bound)
        level = max(level, heights[c] - radius)
    total, above = 0.0, len(row) + 1
    while True:  # The level only rises, so this ends within one pass a class.
        total, count = 0.0, 0
        for height in heights:
            if height > level:
                total += height - level
                count += 1
        if count >= above or count <= 1:
            break
        level, above = level + (total - radius) / count, count
    for c in range(len(row)):
        share = max(heights[c] - level, 0.0) / total
        updated = bound * ((1.0 if c == label else 0.0) - share)
        change[c], row[c] = updated - row[c], updated
