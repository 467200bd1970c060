"""A trained scoring function: scores(x) = Σ_m weight_m K_m(x, support) A."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix
from mklserve.learn.gram.bank import centered
from mklserve.learn.gram.families import Family
from mklserve.learn.gram.lookup import fill_table, knots_up_to, look_up_in_place
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.parallel import map_threads, single_threaded_blas, spans

_BLOCK_ENTRIES = 120_000  # A block of kernel values stays in cache, and memory stays flat.
_BLOCKS_AT_ONCE = 8  # A large batch takes turns on the thread pool with other requests.


@dataclass(frozen=True)
class Expansion:
    families: Sequence[Family]  # Their reference rows are the support rows.
    weights: Array
    coefficients: Array
    column_means: dict[int, Array]  # Of the centred kernels.

    @property
    def support(self) -> Matrix:
        return self.families[0].reference

    @property
    def regions(self) -> Sequence["Expansion"]:
        """It is a `Patchwork` of one piece."""
        return [self]

    def pieces(self, rows: Matrix) -> Iterator[tuple["Expansion", Array]]:
        yield self, np.arange(rows.shape[0])

    def compacted(self) -> "Expansion":
        return compact([self])[0]

    @cached_property
    def kernels(self) -> list[Kernel]:
        placed = {p: k for f in self.families for p, k in zip(f.positions, f.kernels, strict=True)}
        return [placed[position] for position in range(len(placed))]

    @cached_property
    def _tables(self) -> dict[int, Array]:
        """One table a family, however many kernels it has."""
        tables = {}
        for number, family in enumerate(self.families):
            if family.tabulated and self.weights[family.positions].any():
                knots = knots_up_to(family.grid.last)
                distances, tables[number] = family.grid.distances(knots), np.empty((len(knots), 2))
                values = np.array([kernel.profile(distances) for kernel in family.kernels])
                fill_table(self.weights[family.positions] @ values, knots, tables[number])
        return tables

    def _terms(
        self, rows: Matrix, absent: Absences = NONE_ABSENT
    ) -> Iterator[tuple[Family, Array]]:
        for number, family in enumerate(self.families):
            first = family.positions[0]
            if number in self._tables:
                values = family.measure(rows, absent)
                look_up_in_place(values, family.grid.unit, family.grid.last, self._tables[number])
                yield family, values
            elif self.weights[first]:
                values = family.values(rows, absent)
                if first in self.column_means:
                    values = centered(values, self.column_means[first])
                yield family, self.weights[first] * values

    def kernel_values(self, rows: Matrix, absent: Absences = NONE_ABSENT) -> Array:
        """The learned kernel between `rows` and the support rows."""
        terms = (values for _, values in self._terms(rows, absent))
        if (total := next(terms, None)) is None:
            return np.zeros((rows.shape[0], len(self.coefficients)))
        for values in terms:
            total += values
        return total

    def scores(self, rows: Matrix) -> Array:
        """Not finite for a row whose values are too large for the kernels."""
        return self._in_blocks(lambda block: self.kernel_values(block) @ self.coefficients, rows)

    def view_scores(self, rows: Matrix) -> dict[str, Array]:
        """Each view's part of the scores. The parts add up to `scores`."""
        views = list(dict.fromkeys(kernel.group for kernel in self.kernels))

        def parts(block: Matrix) -> Array:
            found = np.zeros((block.shape[0], len(views), self.coefficients.shape[1]))
            for family, values in self._terms(block):
                found[:, views.index(family.view)] += values @ self.coefficients
            return found

        stacked = self._in_blocks(parts, rows)
        return {view: stacked[:, position] for position, view in enumerate(views)}

    def _in_blocks(self, function: Callable[[Matrix], Array], rows: Matrix) -> Array:
        def quietly(block: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                return function(rows[block])

        blocks = spans(rows.shape[0], max(16, _BLOCK_ENTRIES // max(1, len(self.coefficients))))
        if rows.shape[0] == 1:
            result = quietly(blocks[0])
        else:
            with single_threaded_blas():
                turns = (blocks[turn] for turn in spans(len(blocks), _BLOCKS_AT_ONCE))
                result = np.concatenate([p for turn in turns for p in map_threads(quietly, turn)])
        return result


def compact(expansions: Sequence[Expansion]) -> list[Expansion]:
    """Expansions over the same families, without the rows that none of them needs."""
    families, means = expansions[0].families, expansions[0].column_means
    centring = any(e.weights[position] for e in expansions for position in means)  # Needs all rows.
    kept = np.flatnonzero(np.any([e.coefficients.any(axis=1) for e in expansions], 0) | centring)
    width = max((f.scaler.features.max() + 1 for f in families if not f.precomputed), default=0)
    support = expansions[0].support[kept][:, :width]
    families = [family.keeping(kept, support) for family in families]
    return [Expansion(families, e.weights, e.coefficients[kept], means) for e in expansions]
