"""The most recently used models, up to a total size."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache

if TYPE_CHECKING:
    from mklserve.model.model import Model

_TABLE_BYTES = 400_000  # A generous size for one family's look-up table.


class _Entry(NamedTuple):
    model: "Model"
    name: str | None
    size: int


class ModelCache:
    def __init__(self, capacity: float) -> None:
        # A model that is larger than the cache still has to be kept, if only alone.
        self._models: LRUCache[str, _Entry] = LRUCache(
            capacity, lambda entry: min(entry.size, capacity)
        )
        self._lock = threading.Lock()

    def peek(self, model_id: str) -> "Model | None":
        with self._lock:
            entry = self._models.get(model_id)
        return entry.model if entry else None

    def name_of(self, model_id: str) -> str | None:
        with self._lock:
            entry = self._models.get(model_id)
        return entry.name if entry else None

    def get(
        self, model_id: str, name: str | None, load: Callable[[], "tuple[Model, object]"]
    ) -> "Model":
        """`load` gives the model, and the plain values that it was made from."""
        if cached := self.peek(model_id):
            return cached
        model, stored = load()  # Outside the lock: a slow load must not hold up other models.
        with self._lock:
            self._models[model_id] = _Entry(model, name, _size(stored) + _working_size(model))
        return model

    def forget(self, model_id: str) -> None:
        with self._lock:
            self._models.pop(model_id, None)


def _size(value: object) -> int:
    if isinstance(value, dict | list):
        return 100 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return int(getattr(value, "nbytes", 32))


def _working_size(model: "Model") -> int:
    """Each family keeps a table, and a scaled copy of its features of the support rows."""
    total = 0
    for region in model.state.classifier.expansion.regions:
        per_feature = 8 * region.support.size // max(1, region.support.shape[1])
        total += sum(per_feature * len(f.scaler.shift) + _TABLE_BYTES for f in region.families)
    return 2 * total
