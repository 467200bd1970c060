"""The connection to SQLite or PostgreSQL, and its migrations."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from mklserve.errors import InvalidInputError, UnavailableError
from mklserve.settings import Settings

_MIGRATIONS = Path(__file__).parent / "migrations"
_MIGRATION_LOCK = 0x6D6B6C73  # Any number that nothing else in the database locks.
_BUSY_SECONDS = 30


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
        else:
            self.engine = sa.create_engine(
                self.url, pool_pre_ping=True, pool_timeout=10, connect_args={"connect_timeout": 3}
            )

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.IntegrityError, sa.exc.DataError, sa.exc.ProgrammingError):
            raise  # Waiting would not help.
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The database is unavailable: {cause}") from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.read() as connection, connection.begin():
            if self.is_sqlite:  # Waits for the lock now; a later upgrade to it would fail at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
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

    def migrate(self) -> None:
        """Bring the schema up to date. Any number of processes may call this at once."""
        known = sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/0*.py"))
        with self.read() as connection:
            current = _revision(connection)
        if current == known[-1]:
            return
        if current and current not in known:
            raise UnavailableError(
                f"The database has schema {current}, from a newer mklserve. Upgrade mklserve."
            )
        from alembic import command, config  # Slow to import, and rarely needed.

        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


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
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidInputError(
        "MKLSERVE_DATABASE_URL must look like postgresql://user:password@host/name."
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
