"""The one way in which inner loops are compiled.

The first fit waits for this. So compiled code keeps to plain loops: assigning one array to a slice
of another, or an expression of whole arrays, can each take numba a second to compile.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., object])

# Reordering sums lets loops vectorise. The flags that assume finite values stay off.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def helper(function: Function) -> Function:
    """For a function that only compiled code calls. Without an entry from Python it compiles in
    about half the time, and it is cached with its callers."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


def compiled(function: Function) -> Function:
    """Compile with numba, releasing the GIL, and cache the machine code where that is possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache is writable.
        dispatcher._cache = _CacheOfAllSources(function)
    return cast(Function, dispatcher)


class _CacheOfAllSources(caching.FunctionCache):  # type: ignore[misc]
    """numba looks only at a function's own file, and would run stale code after an upgrade that
    changed a function which it calls."""

    def _index_key(self, signature: object, codegen: object) -> object:
        return super()._index_key(signature, codegen), _digest_of_sources()


@cache
def _digest_of_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"learn.compiled" in text)
    ).hexdigest()
