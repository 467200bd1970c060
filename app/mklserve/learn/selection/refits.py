"""The chosen candidate, fitted again on each view alone and without each view.

In the folds these fits say what a view gives and what it costs to lose. On all rows they are the
models that answer for a row that lacks views.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.solvers.workspace import Optimum, Workspace

Pattern = tuple[int, ...]  # The views that are present, by their numbers.

# Weighing all the other views anew for each of many would take time in the square of their number,
# and the loss of a light view hardly moves them.
_MOST_REWEIGHED = 8


def patterns(n_views: int) -> list[Pattern]:
    """Each view alone, then each view absent. With two views those are the same."""
    alone = [(view,) for view in range(n_views)]
    return list(dict.fromkeys([*alone, *(without(view, n_views) for view in range(n_views))]))


def without(view: int, n_views: int) -> Pattern:
    return tuple(other for other in range(n_views) if other != view)


@dataclass(frozen=True)
class Refitter:
    views: Sequence[str]
    factors: dict[Pattern, float]  # What alpha is multiplied by.

    @classmethod
    def keeping_cost(
        cls,
        views: Sequence[str],
        kernels: Sequence[Kernel],
        members: Sequence[int],
        strength: Callable[[Sequence[int]], float],
    ) -> "Refitter":
        """Fewer kernels are weaker together, so alpha follows them to keep the tuned cost."""
        view_of, whole = _view_numbers(views, kernels), strength(members)
        return cls(
            views,
            {
                pattern: strength(_present(members, view_of, pattern)) / whole
                for pattern in patterns(len(views))
            },
        )

    def run(
        self,
        workspace: Workspace,
        kernels: Sequence[Kernel],
        members: Sequence[int],
        full: Optimum,
        has_view: Array,
        tol: float,
    ) -> dict[Pattern, Optimum]:
        view_of, n_views = _view_numbers(self.views, kernels), len(self.views)
        heaviest = np.argsort(-np.bincount(view_of, full.norms, n_views), kind="stable")
        light = {without(view, n_views): view for view in heaviest[_MOST_REWEIGHED:]}
        found = {}
        for pattern in patterns(n_views):
            counted = np.asarray(has_view[list(pattern)].any(axis=0))
            if pattern in light:
                found[pattern] = workspace.fit_without(
                    full, view_of == light[pattern], tol, counted
                )
                continue
            candidate = replace(
                full.candidate, alpha=full.candidate.alpha * self.factors.get(pattern, 1)
            )
            present = _present(members, view_of, pattern)
            optimum = (
                workspace.fit(candidate, present, full, tol, counted) if len(pattern) > 1 else None
            )
            # A beta that drops weak views in company would leave them no model of their own.
            if optimum is None or not optimum.mu.any():
                optimum = workspace.fit(replace(candidate, beta=0.0), present, full, tol, counted)
            found[pattern] = optimum
        return found


def _view_numbers(views: Sequence[str], kernels: Sequence[Kernel]) -> Array:
    numbers = {view: number for number, view in enumerate(views)}
    return np.array([numbers[kernel.group] for kernel in kernels])


def _present(members: Sequence[int], view_of: Array, pattern: Pattern) -> list[int]:
    wanted = set(pattern)
    return [member for member in members if view_of[member] in wanted]
