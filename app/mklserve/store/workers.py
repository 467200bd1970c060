"""Which workers are alive. Each renews a lease; one whose lease ran out is dead."""

import os
import socket
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from mklserve.store.database import Database
from mklserve.store.tables import workers


class WorkerStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def renew(self, worker_id: str, memory: int, seconds: float) -> None:
        now = self._database.now()
        lease = {
            "machine": _machine(),
            "pid": os.getpid(),
            "memory": memory,
            "expires_at": now + seconds,
        }
        with self._database.write() as connection:
            connection.execute(
                workers.delete().where(
                    (workers.c.id == worker_id) | (workers.c.expires_at < now - 3600)
                )
            )
            connection.execute(workers.insert().values(id=worker_id, **lease))

    def resign(self, worker_id: str) -> None:
        with self._database.write() as connection:
            connection.execute(workers.delete().where(workers.c.id == worker_id))

    def alive(self, here_only: bool = False) -> dict[str, int]:
        """Each live worker's memory."""
        live = self._live()
        return {row.id: row.memory for row in live if row.machine == _machine() or not here_only}

    def sharing(self, worker_id: str) -> tuple[int, int]:
        """How many workers, with this one, run on this computer, and how many in this container."""
        others = [row.machine for row in self._live() if row.id != worker_id]
        on_computer = sum(_computer() in machine.split() for machine in others)
        return 1 + on_computer, 1 + others.count(_machine())

    def _live(self) -> list[sa.Row[Any]]:
        """One that died on this machine is known dead at once."""
        with self._database.read() as connection:
            leased = connection.execute(
                workers.select().where(workers.c.expires_at > self._database.now())
            ).all()
        return [row for row in leased if row.machine != _machine() or _runs(row.pid)]


@cache
def _computer() -> str:
    """The same in all the containers on one kernel."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


@cache
def _machine() -> str:
    """Names the space in which process ids mean the same; containers may share a host name."""
    try:
        return f"{socket.gethostname()} {_computer()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _runs(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
