"""Look-up tables that turn one distance into any weighted sum of decaying kernels.

A distance d is kept as the position 1 + d / unit. The top bits of that float name a knot and the
rest are the fraction to the next, so knots are evenly spaced near zero and geometrically beyond,
and a look-up takes no logarithm. With 512 knots an octave, linear interpolation is within 3e-7 of
exp(-gamma d) for every gamma, and far closer for a very wide kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled, helper
from mklserve.learn.kernels.kernel import Kernel

_KNOT_BITS = 9
_SHIFT32, _SHIFT64 = 23 - _KNOT_BITS, 52 - _KNOT_BITS
_ONE32, _ONE64 = 127 << _KNOT_BITS, 1023 << _KNOT_BITS
_VANISHED = 36.0  # exp(-36) is lost in a float64 beside 1.
_MOST_OCTAVES = 100
_TILE = 256  # Cells at a time, which leaves the first-level cache to the table.


@dataclass(frozen=True)
class Grid:
    unit: float
    last: float  # The largest position; further distances are treated as this one.

    @classmethod
    def covering(cls, kernels: Sequence[Kernel], typical_distance: float) -> "Grid":
        farthest = max(kernel.measure_at(_VANISHED) for kernel in kernels)
        # The exponential kernel has a cusp at zero, which evenly spaced knots would miss.
        nearest = min(k.measure_at(1e-5 if k.type == "exponential" else 0.5) for k in kernels)
        unit = max(min(nearest, typical_distance / 4 or nearest), farthest / 2.0**_MOST_OCTAVES)
        return cls(unit, 2.0 ** np.ceil(np.log2(1 + farthest / unit)))

    def distances(self, knots: Array) -> Array:
        bits = (knots + _ONE32).astype(np.uint32) << np.uint32(_SHIFT32)
        return np.asarray((bits.view(np.float32).astype(np.float64) - 1) * self.unit)


def knots_up_to(position: float) -> Array:
    """Every knot up to the first one past a position."""
    return np.arange((int(np.float32(position).view(np.uint32)) >> _SHIFT32) + 2 - _ONE32)


@compiled
def knots_around(positions: Array, count: int) -> Array:
    """Marks those of the first `count` knots that a matrix of float32 positions can read."""
    is_read = np.zeros(count, dtype=np.bool_)
    for row in positions:
        for bits in row.view(np.uint32):
            knot = (bits >> _SHIFT32) - _ONE32
            is_read[knot] = is_read[knot + 1] = True
    return is_read


@compiled
def fill_table(values: Array, knots: Array, table: Array) -> None:
    """Pair each knot's value with the step to the next, as the look-ups expect."""
    for i, knot in enumerate(knots):
        value, step = values[i], values[min(i + 1, len(values) - 1)] - values[i]
        table[knot, 0] = value if abs(value) >= 1e-20 else 0  # Denormal products are far slower.
        table[knot, 1] = step if abs(step) >= 1e-20 else 0


@compiled
def store_positions(distances: Array, unit: float, last: float, out: Array) -> float:
    """Write the float32 positions of `distances`, and return the largest."""
    per_unit, largest = 1 / unit, 0
    for i in range(len(distances)):
        source, row = distances[i], out[i]
        for j in range(len(source)):
            position = 1 + source[j] * per_unit
            row[j] = position if position < last else last
        for bits in row.view(np.int32):  # Positive floats order as their bits do.
            largest = max(largest, bits)
    return np.int32(largest).view(np.float32)  # type: ignore[return-value]


@helper
def locate(bits: np.uint32) -> tuple[np.uint64, np.float32]:
    """The knot below a float32 position, given as bits, and the fraction to the next."""
    fraction = np.float32(np.int32(bits & ((1 << _SHIFT32) - 1))) * np.float32(0.5**_SHIFT32)
    return np.uint64((bits >> _SHIFT32) - _ONE32), fraction


@helper
def add_looked_up(positions: Array, table: Array, out: Array) -> None:
    """out += table(positions), for one float32 row."""
    bits = positions.view(np.uint32)
    for j in range(len(out)):
        knot, fraction = locate(bits[j])
        out[j] += table[knot, 0] + fraction * table[knot, 1]


@compiled
def look_up_in_place(distances: Array, unit: float, last: float, table: Array) -> None:
    """Replace a block of float64 distances by the table's values."""
    cells, pairs, knots = distances.reshape(-1), table.reshape(-1), np.empty(_TILE, np.uint32)
    steps = pairs[1:]
    for start in range(0, len(cells), _TILE):
        tile = cells[start : start + _TILE]
        _to_fractions(tile, 1 / unit, last, knots)
        for j in range(len(tile)):
            tile[j] = pairs[knots[j]] + tile[j] * steps[knots[j]]


@helper
def _to_fractions(distances: Array, per_unit: float, last: float, knots: Array) -> None:
    """Also writes where each one's pair starts in the table. Apart from the look-up, this loop is
    vectorised."""
    for j in range(len(distances)):
        position = 1 + distances[j] * per_unit
        bits = np.float64(position if position < last else last).view(np.int64)
        knots[j] = 2 * ((bits >> _SHIFT64) - _ONE64)
        distances[j] = (bits & ((1 << _SHIFT64) - 1)) * 0.5**_SHIFT64
