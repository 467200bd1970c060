"""A trained scoring function: scores(x) = Σ_m weight_m K_m(x, support) A."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.bank import centered
from mklserve.learn.basis import Family
from mklserve.learn.kernels import Kernel
from mklserve.learn.parallel import map_threads, single_threaded_blas, spans
from mklserve.learn.scaling import Scaler
from mklserve.learn.tables import look_up_in_place, with_slopes
from mklserve.matrices import pack_matrix, unpack_matrix

_BLOCK_ENTRIES = 250_000  # A block of kernel values stays in cache, and memory stays flat.
_BLOCKS_AT_ONCE = 8  # A large batch takes turns on the thread pool with other requests.


@dataclass(frozen=True)
class Expansion:
    families: Sequence[Family]  # Their reference rows are the support rows.
    weights: Array
    coefficients: Array
    column_means: dict[int, Array]  # Of the centred kernels.

    def compacted(self) -> "Expansion":
        """Without the rows that have no coefficient, unless centring needs them all."""
        centring = any(self.weights[position] for position in self.column_means)
        kept = np.flatnonzero(self.coefficients.any(axis=1) | centring)
        support = self.families[0].reference[kept]
        if self.kernels[0].type == "precomputed":
            support = np.empty((len(kept), 0))
        families = [family.keeping(kept, support) for family in self.families]
        return Expansion(families, self.weights, self.coefficients[kept], self.column_means)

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
                distances = family.grid.distances(family.grid.last)
                values = np.array([kernel.profile(distances) for kernel in family.kernels])
                tables[number] = with_slopes(self.weights[family.positions] @ values)
        return tables

    def _terms(self, rows: Matrix) -> Iterator[tuple[Family, Array]]:
        for number, family in enumerate(self.families):
            first = family.positions[0]
            if number in self._tables:
                values = family.measure(rows)
                look_up_in_place(values, family.grid.unit, family.grid.last, self._tables[number])
                yield family, values
            elif self.weights[first]:
                values = family.kernels[0].profile(family.measure(rows))
                if first in self.column_means:
                    values = centered(values, self.column_means[first])
                yield family, self.weights[first] * values

    def kernel_values(self, rows: Matrix) -> Array:
        """The learned kernel between `rows` and the support rows."""
        terms = self._terms(rows)
        _, total = next(terms, (None, np.zeros((rows.shape[0], len(self.coefficients)))))
        for _, values in terms:
            total += values
        return total

    def scores(self, rows: Matrix) -> Array:
        return self._in_blocks(lambda block: self.kernel_values(block) @ self.coefficients, rows)

    def view_scores(self, rows: Matrix) -> dict[str, Array]:
        """Each view's part of the scores. The parts add up to `scores`."""
        views = list(dict.fromkeys(kernel.group for kernel in self.kernels))

        def parts(block: Matrix) -> Array:
            found = np.zeros((block.shape[0], len(views), self.coefficients.shape[1]))
            for family, values in self._terms(block):
                found[:, views.index(family.kernels[0].group)] += values @ self.coefficients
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
        if not np.isfinite(result).all():
            row = np.argwhere(~np.isfinite(result))[0, 0]
            raise InvalidInputError(f"Row {row + 1} has values too large for this model's kernels.")
        return result

    def to_state(self) -> dict[str, Any]:
        """Arrays and built-in values only."""
        return {
            "support": pack_matrix(self.families[0].reference),
            "weights": self.weights,
            "coefficients": self.coefficients,
            "column_means": {str(position): means for position, means in self.column_means.items()},
            "families": [
                {
                    "positions": family.positions,
                    # The scaler holds the features.
                    "kernels": [asdict(replace(kernel, features=())) for kernel in family.kernels],
                    "scaler": asdict(family.scaler),
                    "typical_distance": family.typical_distance,
                }
                for family in self.families
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Expansion":
        support = unpack_matrix(state["support"])
        families = [
            Family(
                family["positions"],
                [Kernel(**kernel) for kernel in family["kernels"]],
                Scaler(**family["scaler"]),
                support,
                family["typical_distance"],
            )
            for family in state["families"]
        ]
        means = {int(position): values for position, values in state["column_means"].items()}
        return cls(families, state["weights"], state["coefficients"], means)
