"""Fits on each view alone and without each view.

In folds they say what a view gives and what it costs to lose. On all rows they are the models that
answer for a row that lacks views.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.solvers.workspace import Candidate, Optimum, Workspace

Pattern = tuple[int, ...]  # The views that are present, by their numbers.
Refits = Mapping[Pattern, Candidate]  # The setting of each refit that was tuned.

# Refitting all the kernel weights for each absent view takes time quadratic in the number of views,
# and removing a view of little weight hardly changes them.
_MOST_REWEIGHED = 8


def patterns(n_views: int) -> list[Pattern]:
    """Each view alone, then each view absent. With two views those are the same."""
    alone = [(view,) for view in range(n_views)]
    return list(dict.fromkeys([*alone, *(without(view, n_views) for view in range(n_views))]))


def without(view: int, n_views: int) -> Pattern:
    return tuple(other for other in range(n_views) if other != view)


def without_light_views(view_of: Array, norms: Array) -> dict[Pattern, int]:
    """The refits in which the other views keep their weights, and the view that each lacks."""
    heaviest = np.argsort(-np.bincount(view_of, norms), kind="stable")
    return {without(view, len(heaviest)): view for view in heaviest[_MOST_REWEIGHED:].tolist()}


def refit_all(
    workspace: Workspace,
    full: Optimum,
    tuned: Refits,
    view_of: Array,
    sets: Mapping[str, Array],
    has_view: Array,
    tol: float,
) -> dict[Pattern, Optimum]:
    """`view_of` gives each of the workspace's kernels its view, and `sets` mark some of them."""
    light, found = without_light_views(view_of, full.norms), {}
    for pattern in patterns(len(has_view)):
        counted = np.asarray(has_view[list(pattern)].any(axis=0))
        if pattern in light and pattern not in tuned:
            found[pattern] = workspace.fit_without(full, view_of == light[pattern], tol, counted)
            continue
        candidate = tuned.get(pattern, full.candidate)
        members = np.flatnonzero(sets[candidate.kernel_set] & np.isin(view_of, pattern)).tolist()
        start = full if candidate.kernel_set == full.candidate.kernel_set else None
        # Reset beta for a single view, since it could zero all of that view's kernels.
        for beta in dict.fromkeys([candidate.beta * (len(pattern) > 1 or pattern in tuned), 0.0]):
            found[pattern] = workspace.fit(
                replace(candidate, beta=beta), members, start, tol, counted
            )
            if found[pattern].mu.any():
                break
    return found
