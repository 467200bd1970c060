"""Brings the database's schema up to date. Any number of processes may do that at once."""

from pathlib import Path

import sqlalchemy as sa

from mklserve.errors import UnavailableError
from mklserve.store.database import Database, reaching_database

VERSION_TABLE = "mklserve_version"

_SHARED_VERSION_TABLE = "alembic_version"  # Release 1 used it, as other applications may.
_SCRIPTS = Path(__file__).parent / "migrations"
_LOCK = 0x6D6B6C73  # Any number that nothing else in the database locks.


def migrate(database: Database) -> None:
    known = sorted(path.name.partition("_")[0] for path in _SCRIPTS.glob("versions/0*.py"))
    with database.read() as connection:
        current = _revision(connection)
    if current == known[-1]:
        return None
    if current and current not in known:
        raise UnavailableError(
            f"The database has schema {current}, from a newer mklserve. Upgrade mklserve."
        )
    if database.is_sqlite:
        with database.write() as connection:
            return _upgrade(connection)
    from mklserve.store.postgres import patient_engine

    try:
        with reaching_database(), patient_engine(database.url).begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
            return _upgrade(connection)
    except sa.exc.ProgrammingError as error:
        raise UnavailableError(
            f"The tables cannot be created: {error.orig}. Give mklserve a database of its own."
        ) from error


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config  # Slow to import, and rarely needed.

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    if _revision(connection) is None and _is_release_1(connection):
        command.stamp(alembic, "0001")
        _leave_shared_table(connection)
    command.upgrade(alembic, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


def _is_release_1(connection: sa.Connection) -> bool:
    """By its own tables, since the shared one may hold another application's revision."""
    inspector = sa.inspect(connection)
    columns = inspector.get_columns("jobs") if inspector.has_table("jobs") else []
    return {"workflow_id", "input_checksum"} <= {column["name"] for column in columns}


def _leave_shared_table(connection: sa.Connection) -> None:
    if not sa.inspect(connection).has_table(_SHARED_VERSION_TABLE):
        return
    shared = sa.Table(_SHARED_VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.Text))
    if connection.scalars(shared.select()).all() == ["0001"]:
        shared.drop(connection)
    else:
        connection.execute(shared.delete().where(shared.c.version_num == "0001"))
