"""Multi-class multiple kernel learning, as a library and as a service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mklserve.errors import MKLServeError

if TYPE_CHECKING:
    from mklserve.client import Client
    from mklserve.learn.display import ConvergenceDisplay, KernelWeightsDisplay, SpectrumDisplay
    from mklserve.learn.estimators import SMSDMKL, ConvMKL, MKLClassifier
    from mklserve.service.predictor import Predictor, load

__version__ = "1.0.0"
__all__ = [
    "SMSDMKL",
    "Client",
    "ConvMKL",
    "ConvergenceDisplay",
    "KernelWeightsDisplay",
    "MKLClassifier",
    "MKLServeError",
    "Predictor",
    "SpectrumDisplay",
    "load",
]

# Imported on first use, so that `import mklserve` does not pay for numba or scikit-learn.
_HOMES = {
    "Client": "client",
    "ConvMKL": "learn.estimators",
    "SMSDMKL": "learn.estimators",
    "MKLClassifier": "learn.estimators",
    "ConvergenceDisplay": "learn.display",
    "KernelWeightsDisplay": "learn.display",
    "SpectrumDisplay": "learn.display",
    "Predictor": "service.predictor",
    "load": "service.predictor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mklserve' has no attribute {name!r}")
    return getattr(import_module(f"mklserve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
