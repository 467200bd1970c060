"""The kernels that `auto` chooses among. Each view gets its own.

Widths are relative to the mean distance, so none is near the identity, which would only memorise.
Three ways to measure distance complement each other: whitened, for correlated columns; weighted by
relevance, for useless ones; and Manhattan on ranks, which shrugs off skew and outliers.
"""

from collections.abc import Mapping
from typing import Any

from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.specs import expand
from mklserve.options import DEFAULT_KMER, KernelSpec

_WHITENED = {"type": "rbf", "metric": "whitened"}
_RELEVANT = {"type": "rbf", "metric": "relevance"}
_RANKED = {"type": "laplacian", "metric": "relevance", "scale": "rank"}

Sets = dict[str, list[dict[str, Any]]]

_SETS: Sets = {
    "mixed": [
        {**_WHITENED, "width": [2, 0.5]},
        {**_RELEVANT, "width": [2, 0.5]},
        {**_RANKED, "width": [2, 0.5, 0.25]},
    ],
    "smooth": [{**_WHITENED, "width": [8, 2, 0.5]}, {**_RELEVANT, "width": [8, 2, 0.5]}],
    "local": [
        {**_RELEVANT, "type": "exponential", "width": [2, 0.5]},
        {**_RANKED, "width": [2, 0.5, 0.25]},
    ],
}
# Where learning a metric, or holding three matrices a view, would cost too much.
_PLAIN_SETS: Sets = {
    "mixed": [{"type": "rbf", "width": [2, 0.5]}],
    "smooth": [{"type": "rbf", "width": [8, 2]}],
    "local": [{"type": "exponential", "width": [2, 0.5]}],
}
_SPARSE_SETS: Sets = {**_PLAIN_SETS, "smooth": [{"type": "cosine"}]}
_WIDEST_WITH_METRIC = 1000
_MOST_VIEWS_WITH_METRICS = 16


def default_kernel_sets(
    views: Mapping[str, list[int]], layout: Layout, scale: str
) -> tuple[list[Kernel], dict[str, list[int]]]:
    """All the kernels, and each candidate set as positions among them."""
    kernels: dict[Kernel, int] = {}
    sets: dict[str, list[int]] = {name: [] for name in _SETS}
    for view, columns in views.items() if views else [(None, None)]:
        width, has_sequences = (
            len(layout.features(columns)),
            bool(layout.features(columns, f"{DEFAULT_KMER}-mer")),
        )
        if width <= _WIDEST_WITH_METRIC and len(views) <= _MOST_VIEWS_WITH_METRICS:
            recipes = _SETS
        else:
            recipes = _SPARSE_SETS if layout.sparse else _PLAIN_SETS
        for name, recipe in recipes.items():
            fields = [
                *(recipe if width or not has_sequences else []),
                *[{"type": "spectrum"}] * has_sequences,
            ]
            specs = [
                KernelSpec(**(f if scale == "auto" else {**f, "scale": "auto"}), view=view)
                for f in fields
            ]
            sets[name] += [
                kernels.setdefault(kernel, len(kernels))
                for kernel in expand(specs, views, layout, scale)
            ]
    return list(kernels), sets
