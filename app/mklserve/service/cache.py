"""The most recently used models, up to a total size."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mklserve.service.predictor import Predictor


class ModelCache:
    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._models: OrderedDict[str, Predictor] = OrderedDict()
        self._lock = threading.Lock()

    def peek(self, model_id: str) -> "Predictor | None":
        with self._lock:
            if model_id in self._models:
                self._models.move_to_end(model_id)
            return self._models.get(model_id)

    def get(self, model_id: str, load: Callable[[], "Predictor"]) -> "Predictor":
        if cached := self.peek(model_id):
            return cached
        model = load()  # Outside the lock: a slow load must not hold up other models.
        with self._lock:
            self._models[model_id] = model
            total = sum(kept.size for kept in self._models.values())
            while total > self._capacity and len(self._models) > 1:
                total -= self._models.popitem(last=False)[1].size
        return model

    def forget(self, model_id: str) -> None:
        with self._lock:
            self._models.pop(model_id, None)
