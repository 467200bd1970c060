"""Orphaned files: folders that may hold files which no row needs.

A writer lists its folder before it writes, and strikes it off in the transaction that adds its row.
A delete lists the folder in the transaction that removes the row. Only listed folders are swept, so
a process with the wrong database can remove nothing.
"""

from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa

from mklserve.errors import UnavailableError
from mklserve.store.database import Database, upsert
from mklserve.store.tables import orphans

Area = Literal["trained", "datasets"]

_MOST_AT_ONCE = 500


def list_folder(connection: sa.Connection, area: Area, item_id: str, due_at: Any = 0) -> None:
    entry = {"area": area, "due_at": due_at, "claimed": False}
    connection.execute(upsert(connection, orphans, {"id": item_id, **entry}, entry))


def keep_folder(connection: sa.Connection, item_id: str) -> None:
    struck = connection.execute(orphans.delete().where(orphans.c.id == item_id, ~orphans.c.claimed))
    if not struck.rowcount:
        raise UnavailableError(
            "Storing the files took so long that they were swept away. Try again, or raise "
            "MKLSERVE_SWEEP_AFTER_SECONDS."
        )


class OrphanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def reserve(self, area: Area, item_id: str, seconds: float) -> None:
        with self._database.write() as connection:
            list_folder(connection, area, item_id, self._database.now() + seconds)

    def is_owed(self, area: Area, item_id: str) -> bool:
        owed = orphans.select().where(
            orphans.c.id == item_id, orphans.c.area == area, self._is_due()
        )
        with self._database.read() as connection:
            return connection.execute(owed).first() is not None

    def due(self) -> Sequence[sa.Row[Any]]:
        with self._database.read() as connection:
            found = orphans.select().where(self._is_due()).limit(_MOST_AT_ONCE)
            return connection.execute(found).all()

    def claim(self, item_id: str) -> None:
        """From here on its writer, if it is alive after all, can no longer add its row."""
        with self._database.write() as connection:
            connection.execute(orphans.update().where(orphans.c.id == item_id).values(claimed=True))

    def strike_off(self, item_id: str) -> None:
        """Unless it has been listed anew since it was claimed."""
        with self._database.write() as connection:
            connection.execute(orphans.delete().where(orphans.c.id == item_id, orphans.c.claimed))

    def _is_due(self) -> sa.ColumnElement[bool]:
        due: sa.ColumnElement[bool] = orphans.c.due_at <= self._database.now()
        return due
