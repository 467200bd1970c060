"""Threads for compiled loops and BLAS calls, which both release the GIL.

Work is cut into pieces that depend on the problem alone and results are combined in order, so the
number of threads never changes a model. numba's own thread pool is not used: its default layer
aborts the process when two threads enter it, as a server's would.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_NAME = "mklserve-compute"
_SMALLEST_TASK = 200_000  # Matrix entries; below this, waking a thread costs more than it saves.
_MOST_TASKS = 16


@cache
def thread_count() -> int:
    """The usable cores, capped by OMP_NUM_THREADS, which joblib also sets in its workers."""
    cores = int(joblib.cpu_count())
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(cap))) if cap.isdigit() else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=_THREAD_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on the shared pool. A call made from the pool runs in place, so it cannot deadlock."""
    items = list(items)
    nested = threading.current_thread().name.startswith(_THREAD_NAME)
    if nested or len(items) < 2 or thread_count() == 1:
        return [function(item) for item in items]
    return list(_pool().map(function, items))


def task_count(entries: int) -> int:
    """How many pieces a pass over this many matrix entries is worth cutting into."""
    worthwhile = max(1, min(_MOST_TASKS, entries // _SMALLEST_TASK))
    return 1 << (worthwhile.bit_length() - 1)


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def split_work(length: int, cost_per_item: int) -> list[slice]:
    """Cut `range(length)` into even tasks."""
    return spans(length, -(-length // task_count(length * cost_per_item)))


class _BlasLimit:
    """Holds BLAS to one thread while anyone needs it; the limit is global to the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._controller: ThreadpoolController | None = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()


# BLAS threads spin while idle, and would take the cores from ours.
single_threaded_blas = _BlasLimit()
