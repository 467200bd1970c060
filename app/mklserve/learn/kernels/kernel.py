"""Base kernels. Each is a scalar function, its profile, of one pairwise measure of two rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklserve.learn.arrays import Array


@dataclass(frozen=True)
class KernelType:
    measure: str
    parameters: tuple[str, ...] = ()
    decays: bool = False  # exp(-gamma * distance), so kernels on one distance can share a table.
    needs_raw_values: bool = False  # Counts and bits lose their meaning when scaled.
    needs_non_negative: bool = False


KERNEL_TYPES = {
    "rbf": KernelType("sqeuclidean", ("gamma", "width"), decays=True),
    "exponential": KernelType("sqeuclidean", ("gamma", "width"), decays=True),
    "laplacian": KernelType("manhattan", ("gamma", "width"), decays=True),
    "chi2": KernelType(
        "chi2", ("gamma", "width"), decays=True, needs_raw_values=True, needs_non_negative=True
    ),
    "linear": KernelType("dot"),
    "polynomial": KernelType("dot", ("gamma", "degree", "coef0")),
    "cosine": KernelType("cosine"),
    "jaccard": KernelType("tanimoto", needs_raw_values=True, needs_non_negative=True),
    "tanimoto": KernelType("tanimoto", needs_raw_values=True, needs_non_negative=True),
    "intersection": KernelType("intersection", needs_raw_values=True, needs_non_negative=True),
    "spectrum": KernelType("dot", ("k",), needs_raw_values=True),
    "precomputed": KernelType("precomputed", needs_raw_values=True),
}


@dataclass(frozen=True)
class Kernel:
    """One base kernel over some features.

    A precomputed kernel's features are its own matrix: one for each sample that it was given for.
    """

    name: str
    type: str
    features: tuple[int, ...]
    columns: tuple[str, ...] | None = None  # The user's names for them, if it has no view.
    view: str | None = None
    group: str = "all"  # The view that it counts towards; without one, its columns stand for one.
    scale: str = "none"
    metric: str | None = None
    gamma: float | None = None
    width: float | None = None  # Sets gamma to 1 / (width * the mean training distance).
    degree: int | None = None
    coef0: float | None = None
    k: int | None = None
    terms: str | None = None
    center: bool = False
    panel: int | None = None  # If set, each fit picks this many columns, and reads no others.
    screened: bool = False  # Whether each fit picks a part of its very many features.
    clipped: bool = False  # Whether each fit removes a given matrix's negative eigenvalues.
    reads: str | None = (
        None  # If its features are a signal: its values, slopes, shapes or quantiles.
    )

    @property
    def kind(self) -> KernelType:
        return KERNEL_TYPES[self.type]

    @property
    def tabulated(self) -> bool:
        return self.kind.decays and not self.center

    def profile(self, measured: Array) -> Array:
        """The kernel's values, given its measure's."""
        if self.kind.decays:
            assert self.gamma is not None
            distance = np.sqrt(measured) if self.type == "exponential" else measured
            return np.asarray(np.exp(-self.gamma * distance))
        if self.type == "polynomial":
            assert self.gamma is not None
            assert self.degree is not None
            assert self.coef0 is not None
            with np.errstate(over="ignore"):
                return np.asarray((self.gamma * measured + self.coef0) ** self.degree)
        return measured

    def slope(self, measured: Array, least: float) -> Array:
        """The derivative of `profile`. A cusp at zero is given the slope that it has at `least`."""
        if self.kind.decays:
            assert self.gamma is not None
            slopes = -self.gamma * self.profile(measured)
            cusped = self.type == "exponential"
            return np.asarray(
                slopes / np.sqrt(4 * np.maximum(measured, least)) if cusped else slopes
            )
        if self.type == "polynomial":
            assert self.gamma is not None
            assert self.degree is not None
            lower = replace(self, degree=self.degree - 1).profile(measured)
            return np.asarray(self.degree * self.gamma * lower)
        return np.ones_like(measured)

    def measure_at(self, exponent: float) -> float:
        """The value of the measure at which a decaying kernel has fallen to exp(-exponent)."""
        assert self.gamma is not None
        distance = exponent / self.gamma
        return distance**2 if self.type == "exponential" else distance

    def spec(self) -> dict[str, Any]:
        """The kernel as a user would write it, with every parameter resolved."""
        spec = {
            "type": self.type,
            **{name: getattr(self, name) for name in self.kind.parameters if name != "width"},
            "terms": self.terms,
            "features": self.reads,
            "view": self.view,
            "columns": list(self.columns) if self.columns else None,
            "scale": self.scale,
            "metric": self.metric,
            "center": self.center,
        }
        return {name: value for name, value in spec.items() if value is not None}


def families(kernels: Iterable[Kernel]) -> list[list[int]]:
    """Group the positions of kernels that can be read off one stored matrix."""
    groups: dict[object, list[int]] = {}
    for position, kernel in enumerate(kernels):
        shared = (kernel.features, kernel.group, kernel.scale, kernel.metric, kernel.kind.measure)
        groups.setdefault((*shared, kernel.reads) if kernel.tabulated else position, []).append(
            position
        )
    return list(groups.values())
