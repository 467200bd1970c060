"""A scoring function in pieces: a tree of cuts sends each row to its region's own expansion."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.kernels.kernel import Kernel


@dataclass(frozen=True)
class Cuts:
    """Cut 0 is the root. A child that is not negative is a later cut; any other is ~region."""

    features: Array
    fill: Array  # For missing values.
    directions: Array  # cuts x features
    thresholds: Array
    children: Array  # cuts x 2: at or below the threshold, and above it.

    def __post_init__(self) -> None:
        cuts = np.arange(len(self.children))[:, None]
        if np.any((self.children >= 0) & (self.children <= cuts)):
            raise ValueError("The cuts form no tree")

    def regions_of(self, rows: Matrix) -> Array:
        values = dense(rows[:, self.features])
        values = np.where(np.isnan(values), self.fill, values)
        at = np.zeros(len(values), dtype=np.int64)
        while len(moving := np.flatnonzero(at >= 0)):
            cut = at[moving]
            heights = np.einsum("rf,rf->r", values[moving], self.directions[cut])
            at[moving] = self.children[cut, (heights > self.thresholds[cut]).astype(int)]
        return ~at


@dataclass(frozen=True)
class Patchwork:
    cuts: Cuts
    regions: Sequence[Expansion]  # All with the same kernel weights.

    @property
    def kernels(self) -> list[Kernel]:
        """With the widths of the first region."""
        return self.regions[0].kernels

    def pieces(self, rows: Matrix) -> Iterator[tuple[Expansion, Array]]:
        """Each region that is needed, and the rows that fall in it."""
        region_of = self.cuts.regions_of(rows)
        order = np.argsort(region_of, kind="stable")
        needed, starts = np.unique(region_of[order], return_index=True)
        for region, members in zip(needed, np.split(order, starts[1:]), strict=True):
            yield self.regions[region], members

    def scores(self, rows: Matrix) -> Array:
        return self._gather(Expansion.scores, rows)

    def view_scores(self, rows: Matrix) -> dict[str, Array]:
        def stacked(expansion: Expansion, some: Matrix) -> Array:
            return np.stack([*expansion.view_scores(some).values()], axis=1)

        views = dict.fromkeys(kernel.group for kernel in self.kernels)
        return dict(zip(views, self._gather(stacked, rows).swapaxes(0, 1), strict=True))

    def _gather(self, function: Callable[[Expansion, Matrix], Array], rows: Matrix) -> Array:
        pieces = list(self.pieces(rows))
        found = np.concatenate([function(region, rows[members]) for region, members in pieces])
        return np.asarray(found[np.argsort(np.concatenate([members for _, members in pieces]))])


Scorer = Expansion | Patchwork
