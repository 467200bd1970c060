"""Multi-class multiple kernel learning, as a library and as a service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mklserve import moved
from mklserve.errors import MKLServeError

if TYPE_CHECKING:
    from mklserve.client import Client
    from mklserve.estimators import SMSDMKL, ConvMKL, MKLClassifier
    from mklserve.estimators.displays import (
        ConvergenceDisplay,
        KernelWeightsDisplay,
        SpectrumDisplay,
    )
    from mklserve.model.model import Model, load

__version__ = "5.0.0"
__all__ = [
    "SMSDMKL",
    "Client",
    "ConvMKL",
    "ConvergenceDisplay",
    "KernelWeightsDisplay",
    "MKLClassifier",
    "MKLServeError",
    "Model",
    "SpectrumDisplay",
    "load",
]

# Imported on first use, so that `import mklserve` does not pay for numba or scikit-learn.
_HOMES = {
    "Client": "client",
    "ConvMKL": "estimators",
    "SMSDMKL": "estimators",
    "MKLClassifier": "estimators",
    "ConvergenceDisplay": "estimators.displays",
    "KernelWeightsDisplay": "estimators.displays",
    "SpectrumDisplay": "estimators.displays",
    "Model": "model.model",
    "load": "model.model",
}


moved.register()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mklserve' has no attribute {name!r}")
    return getattr(import_module(f"mklserve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
