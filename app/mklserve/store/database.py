"""The connection to SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from mklserve.errors import InvalidInputError, UnavailableError
from mklserve.settings import Settings
from mklserve.store.deadlines import Breaker, Probe

_BUSY_SECONDS = 8
_NO_PRIVILEGE = "42501"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._watcher: sqlite3.Connection | None = None
        self._watching = threading.Lock()
        if self.is_sqlite:
            self.engine = sa.create_engine(
                self.url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1
            )
            sa.event.listen(self.engine, "connect", _use_write_ahead_log)
            self._reader = self.engine
        else:
            from mklserve.store.postgres import impatient_engine

            self.engine = impatient_engine(self.url)
            # A read needs no BEGIN or ROLLBACK.
            self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self.probe = Probe(self._ping)
        self._breaker = Breaker("database", self.probe)

    def _ping(self) -> None:
        with reaching_database(), self.engine.connect() as connection:
            connection.execute(sa.select(1))

    @contextmanager
    def _connect(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        with self._breaker.guard(), reaching_database(), engine.connect() as connection:
            yield connection

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._connect(self._reader)

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """For several reads that must agree with each other."""
        level = {} if self.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        with self._connect(self.engine.execution_options(**level)) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        """Transactions with the same `lock` take turns. On SQLite all do."""
        with self._connect(self.engine) as connection, connection.begin():
            if self.is_sqlite:  # Waits for the lock now; a later upgrade to it would fail at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:  # Or a process that is frozen in mid-transaction would hold up all the others.
                limit = sa.func.set_config("idle_in_transaction_session_timeout", "15s", True)
                turn = [] if lock is None else [sa.func.pg_advisory_xact_lock(lock)]
                connection.execute(sa.select(limit, *turn))
            yield connection

    def change_count(self) -> int | None:
        """A number that differs after any commit by any process; None where that is not known.
        It takes microseconds, where a query takes a quarter of a small prediction's time."""
        if not self.is_sqlite:
            return None
        with self._watching:
            try:
                if self._watcher is None:  # SQLite reports the commits of *other* connections.
                    self._watcher = sqlite3.connect(str(self.url.database), check_same_thread=False)
                return int(self._watcher.execute("PRAGMA data_version").fetchone()[0])
            except sqlite3.Error:
                return None

    def close(self) -> None:
        self.engine.dispose()
        if self._watcher:
            self._watcher.close()

    def now(self) -> Any:
        """The time by the database's clock, so that machines whose clocks differ still agree."""
        if self.is_sqlite:
            return time.time()
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)


def upsert(
    connection: sa.Connection, table: sa.Table, row: dict[str, Any], changes: dict[str, Any]
) -> sa.Executable:
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    insert = dialect.insert(table).values(**row)
    statement: sa.Executable = insert.on_conflict_do_update(
        index_elements=table.primary_key, set_=changes
    )
    return statement


@contextmanager
def reaching_database() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        summary = str(cause).partition("\n")[0]
        if getattr(cause, "sqlstate", None) == _NO_PRIVILEGE:
            raise UnavailableError(
                f"The database user lacks a privilege: {summary}. Make it the owner of the "
                "database, or grant it CREATE on the database and on the schema public."
            ) from error
        if isinstance(error, sa.exc.IntegrityError | sa.exc.DataError | sa.exc.ProgrammingError):
            raise  # Waiting would not help.
        raise UnavailableError(f"The database is unavailable: {summary}") from error


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        try:
            settings.data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnavailableError(f"MKLSERVE_DATA_DIR cannot be created: {error}") from None
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "mklserve.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql") and url.database:
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidInputError(
        "MKLSERVE_DATABASE_URL must look like postgresql://user:password@host/name, with the "
        "name of the database."
    )


def _use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
    """So that readers never wait for a writer."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            # SQLite ignores its busy timeout when two processes switch a new file at once.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
        else:
            return
