"""Helps a process to start sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For imports. What they make is never garbage, yet collections would walk it many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
