"""A class for each kind of column: it detects the kind, and turns cells into features."""

from importlib import import_module

from mklserve.catalog import COLUMN_KINDS
from mklserve.data.columns.base import Column


def _load(path: str) -> type[Column]:
    module, _, name = path.partition(".")
    kind: type[Column] = getattr(import_module(f"{__name__}.{module}"), name)
    return kind


KINDS = {name: _load(path) for name, path in COLUMN_KINDS.items()}

__all__ = ["KINDS", "Column"]
