"""The modules that earlier releases' pickles name, and where their classes are now."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

# A pickled model is rebuilt from its plain state, so the helpers beside it need only open.
_UNUSED = "unused"
_MOVED = {
    "mklserve.learn.estimators": "mklserve.estimators",
    "mklserve.learn.display": "mklserve.estimators.displays",
    "mklserve.display": "mklserve.estimators.displays",
    "mklserve.service.predictor": "mklserve",
    "mklserve.data.encoder": _UNUSED,
    "mklserve.learn.basis": _UNUSED,
    "mklserve.learn.expansion": _UNUSED,
    "mklserve.learn.scaling": _UNUSED,
    "mklserve.learn.tables": _UNUSED,
}
_RENAMED = {"Predictor": "Model"}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        home = _MOVED[self.__name__]
        if home == _UNUSED:
            return SimpleNamespace
        return getattr(import_module(home), _RENAMED.get(name, name))


def register() -> None:
    sys.modules.update({name: _Moved(name) for name in _MOVED})
