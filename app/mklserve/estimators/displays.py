"""Plots in the style of scikit-learn's displays. They need matplotlib, from the `plot` extra."""

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

from mklserve.schemas import KernelWeights, Report

_MOST_IN_LEGEND = 12


class _Display(ABC):
    """After `plot`, `ax_` and `figure_` hold what was drawn on."""

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """`style` goes to matplotlib's drawing call."""
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError:
                raise ImportError("Plots need matplotlib; install mklserve's plot extra.") from None
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax, style)
        return self

    @abstractmethod
    def _draw(self, ax: Any, style: dict[str, Any]) -> None: ...


class KernelWeightsDisplay(_Display):
    """Bars of each kernel's weight, each view's weight, or each view's importance."""

    def __init__(
        self, weights: KernelWeights, by: Literal["kernel", "view", "importance"] = "kernel"
    ) -> None:
        self.weights, self.by = weights, by

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        by: Literal["kernel", "view", "importance"] = "kernel",
        ax: Any = None,
        **style: Any,
    ) -> Self:
        return cls(estimator.kernel_weights(), by).plot(ax, **style)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        views = self.weights.views
        items = self.weights.kernels if self.by == "kernel" else views
        values: list[Any] = [item.weight for item in items]
        if self.by == "importance":
            values = [view.importance for view in views]
            if None in values:
                raise ValueError("Importance was not measured; fit with evaluate=True.")
            style = {"xerr": [1.96 * (view.importance_error or 0) for view in views], **style}
        self.bars_ = ax.barh(range(len(items)), values, **style)
        ax.set_yticks(range(len(items)), [item.name for item in items], parse_math=False)
        ax.invert_yaxis()
        ax.set_xlabel(
            "Out-of-fold accuracy owed" if self.by == "importance" else "Share of the weight"
        )


class _ReportDisplay(_Display):
    def __init__(self, report: Report) -> None:
        self.report = report

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **style: Any) -> Self:
        return cls(estimator.report()).plot(ax, **style)


class ConvergenceDisplay(_ReportDisplay):
    """The duality gap at each check of the final fit."""

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        gaps = [max(point.gap, 1e-12) for point in self.report.convergence]
        (self.line_,) = ax.semilogy(range(1, len(gaps) + 1), gaps, **{"marker": "o", **style})
        ax.set(xlabel="Check", ylabel="Relative duality gap")


class SpectrumDisplay(_ReportDisplay):
    """Each kernel's leading eigenvalues, as shares of its trace."""

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        spectra = [spectrum for spectrum in self.report.spectra if spectrum.trace > 0]
        self.lines_ = [
            ax.semilogy(
                range(1, len(s.eigenvalues) + 1),
                [v / s.trace for v in s.eigenvalues],
                **{"marker": ".", **style},
            )[0]
            for s in spectra
        ]
        ax.set(xlabel="Eigenvalue", ylabel="Share of the trace")
        if len(spectra) <= _MOST_IN_LEGEND:
            ax.legend(self.lines_, [s.name.replace("$", r"\$") for s in spectra], fontsize="small")
