"""Lets requests that arrive together share one query to a database server."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from fastapi.concurrency import run_in_threadpool

Found = TypeVar("Found")


class SharedLookups(Generic[Found]):
    """A request only ever joins a query that has not started, so it sees every change that was
    committed before it arrived."""

    def __init__(self, look_up: Callable[[str], Found]) -> None:
        self._look_up = look_up
        self._waiting: dict[str, asyncio.Task[Found]] = {}

    async def __call__(self, key: str) -> Found:
        if key not in self._waiting:
            self._waiting[key] = asyncio.create_task(self._query(key))
        return await asyncio.shield(self._waiting[key])

    async def _query(self, key: str) -> Found:
        await asyncio.sleep(0)  # The requests that are already read join in.
        del self._waiting[key]
        return await run_in_threadpool(self._look_up, key)
