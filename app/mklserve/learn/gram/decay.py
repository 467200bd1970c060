"""One decaying kernel, computed from stored positions. A table look-up takes one cell at a time;
this takes a whole vector register, and is as accurate."""

from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import helper
from mklserve.learn.gram.lookup import Grid
from mklserve.learn.kernels.kernel import Kernel

_MOST_HALVINGS = np.float32(40)  # Smaller values would make denormal products, which are slow.
_ONE = np.float32(1)
_EXPONENT_BITS = np.float32(2**23 + 127)  # Less k, its lowest bits are the exponent of 2^-k.
# The series of 2^r - 1, which is within 2e-8 for r between -1/2 and 1/2.
_C1, _C2, _C3, _C4, _C5, _C6, _C7 = np.cumprod(np.log(2) / np.arange(1, 8)).astype(np.float32)


class Decay(NamedTuple):
    """The kernel less its offset is 2^(-rate x) - offset, with x the position less 1, or its
    root."""

    rate: np.float32
    rooted: bool
    offset: np.float32
    spread: np.float32  # 1 - offset, which for a wide kernel float32 could not work out.

    @classmethod
    def of(cls, kernel: Kernel, grid: Grid, offset: float) -> "Decay":
        assert kernel.gamma is not None
        rooted = kernel.type == "exponential"
        rate = kernel.gamma * (np.sqrt(grid.unit) if rooted else grid.unit) / np.log(2)
        return cls(np.float32(rate), rooted, np.float32(offset), np.float32(1 - offset))


NO_DECAY = Decay(np.float32(0), False, np.float32(0), np.float32(0))


@helper
def fill_decayed(positions: Array, decay: Decay, out: Array) -> None:
    # Short loops overlap better than one long chain of steps that wait for each other.
    rate, rooted, offset, spread = decay
    if rooted:
        for j in range(len(out)):
            out[j] = min(rate * np.sqrt(positions[j] - _ONE), _MOST_HALVINGS)
    else:
        for j in range(len(out)):
            out[j] = min(rate * (positions[j] - _ONE), _MOST_HALVINGS)
    for j in range(len(out)):
        whole = np.rint(out[j])
        r = whole - out[j]
        r2 = r * r
        series = r * (_C1 + r * _C2 + r2 * (_C3 + r * _C4 + r2 * (_C5 + r * _C6 + r2 * _C7)))
        power = np.float32(_EXPONENT_BITS - whole).view(np.int32)
        power = np.int32(power << 23).view(np.float32)
        out[j] = power * series + (power - offset if whole > 0 else spread)
