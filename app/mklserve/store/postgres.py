"""Connections to PostgreSQL that give up on a silent server. A frozen one still acknowledges
packets, so neither TCP's timeouts nor its own statement_timeout would ever fire."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

from mklserve.store.deadlines import MIGRATION_SECONDS

Result = TypeVar("Result")

# Together under the 10 s within which a request is answered.
_POOL_SECONDS, _SILENCE_SECONDS, _CONNECT_SECONDS = 3, 4, 2
_MIGRATING = "mklserve-migration"
_LASTS_A_SESSION = re.compile(
    r"(?i)\A\s*SET\s+(?!LOCAL|TRANSACTION|CONSTRAINTS)|pg_(try_)?advisory_(un)?lock"
    r"|set_config\(.*false"
)


@sa.event.listens_for(sa.Engine, "do_connect")
def _keep_no_session(dialect: sa.Dialect, record: object, arguments: Any, options: Any) -> None:
    """Behind a pooler in transaction mode, the next statement may reach another connection. It is
    set for every engine, because DBOS's migrations make their own."""
    if dialect.driver == "psycopg":
        options["prepare_threshold"] = None
        if options.get("application_name") == _MIGRATING:
            options["cursor_factory"] = _SessionlessCursor


class _SessionlessCursor(psycopg.Cursor[Any]):
    """DBOS's migrations set a timeout and take a lock for their whole session. Behind a pooler both
    would stay on a connection that other clients get. `taking_turns` does the locking instead."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        query = for_one_transaction(query) if isinstance(query, str) else query
        return super().execute(query, params, **options)


def for_one_transaction(query: str) -> str:
    query = re.sub(r"^SET (?=idle_in_transaction)", "SET LOCAL ", query)
    query = re.sub(r"pg_(try_advisory_|advisory_un)lock\((.*)\)", r"\2 IS NOT NULL", query)
    if _LASTS_A_SESSION.search(query):
        raise RuntimeError(
            "This version of DBOS migrates with a statement that lasts for a session, which is "
            f"not safe behind a pooler: {query:.200}"
        )
    return query


def for_queue_migrations(url: sa.URL) -> sa.URL:
    return url.update_query_dict({"application_name": _MIGRATING})


def queue_engine(url: sa.URL) -> sa.Engine:
    """For DBOS in a worker, whose own engine would set this timeout for a whole session."""
    engine = sa.create_engine(
        url, pool_size=4, max_overflow=0, pool_pre_ping=True, connect_args={"connect_timeout": 10}
    )
    sa.event.listen(engine, "begin", _end_if_idle)
    return engine


def _end_if_idle(connection: sa.Connection) -> None:
    """Or a process that is frozen in mid-transaction would keep its locks."""
    limit = f"idle_in_transaction_session_timeout = '{MIGRATION_SECONDS}s'"
    connection.exec_driver_sql(f"SET LOCAL {limit}")


class _SilenceError(psycopg.OperationalError):
    pass


class _ImpatientConnection(psycopg.Connection[Any]):
    patience: float = _SILENCE_SECONDS

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        try:
            return super().wait(_until_silent(gen, self.patience), *arguments, **options)
        except _SilenceError:
            self.close()
            raise


def _until_silent(steps: PQGen[Result], seconds: float) -> PQGen[Result]:
    """psycopg resumes `steps` ten times a second, with nothing if the socket was not ready."""
    heard = time.monotonic()
    try:
        waiting_for = next(steps)
        while True:
            if ready := (yield waiting_for):
                heard = time.monotonic()
            elif time.monotonic() - heard > seconds:
                raise _SilenceError(f"it has not answered for {seconds:g} s")
            waiting_for = steps.send(ready)
    except StopIteration as end:
        result: Result = end.value
        return result


def impatient_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, pool_pre_ping=True, pool_timeout=_POOL_SECONDS)
    return _giving_up(engine, _CONNECT_SECONDS, _SILENCE_SECONDS)


def patient_engine(url: sa.URL) -> sa.Engine:
    """For migrations, which take longer, and wait for one another."""
    return _giving_up(sa.create_engine(url, poolclass=sa.NullPool), 10, MIGRATION_SECONDS)


@contextmanager
def taking_turns(url: sa.URL, lock: int) -> Iterator[None]:
    """The lock is a transaction's, which holds behind a pooler. Neither its holder nor those who
    wait may keep a snapshot, for which CREATE INDEX CONCURRENTLY would wait in turn."""
    with patient_engine(url).connect() as connection:
        while not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(lock))):
            connection.rollback()
            time.sleep(0.1)
        _end_if_idle(connection)  # It also ends the SELECT's snapshot.
        yield


def _giving_up(engine: sa.Engine, connecting: int, patience: float) -> sa.Engine:
    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, arguments: Any, options: Any) -> object:
        options = {"connect_timeout": connecting, **options}
        connection = _ImpatientConnection.connect(*arguments, **options)
        connection.patience = patience
        return connection

    return engine
