"""Connections to PostgreSQL that give up on a silent server. A frozen one still acknowledges
packets, so neither TCP's timeouts nor its own statement_timeout would ever fire."""

import time
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

Result = TypeVar("Result")

# Together under the 10 s within which a request is answered.
_POOL_SECONDS, _SILENCE_SECONDS, _CONNECT_SECONDS = 3, 4, 2


class _SilenceError(psycopg.OperationalError):
    pass


class _ImpatientConnection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        try:
            return super().wait(_until_silent(gen), *arguments, **options)
        except _SilenceError:
            self.close()
            raise


def _until_silent(steps: PQGen[Result]) -> PQGen[Result]:
    """psycopg resumes `steps` ten times a second, with nothing if the socket was not ready."""
    heard = time.monotonic()
    try:
        waiting_for = next(steps)
        while True:
            if ready := (yield waiting_for):
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                raise _SilenceError(f"it has not answered for {_SILENCE_SECONDS} s")
            waiting_for = steps.send(ready)
    except StopIteration as end:
        result: Result = end.value
        return result


def impatient_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, pool_pre_ping=True, pool_timeout=_POOL_SECONDS)

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, arguments: Any, options: Any) -> object:
        return _ImpatientConnection.connect(
            *arguments, **{"connect_timeout": _CONNECT_SECONDS, **options}
        )

    return engine


def patient_engine(url: sa.URL) -> sa.Engine:
    """For migrations, which may be long, and wait for one another."""
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"connect_timeout": 10})
