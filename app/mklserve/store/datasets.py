"""The rows of stored uploads."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from mklserve.store import orphans
from mklserve.store.database import Database
from mklserve.store.jobs import storable
from mklserve.store.tables import datasets


class DatasetStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, **values: Any) -> None:
        with self._database.write() as connection:
            orphans.keep_folder(connection, values["id"])
            connection.execute(datasets.insert().values(created_at=self._database.now(), **values))

    def get(self, dataset_id: str) -> sa.Row[Any] | None:
        with self._database.read() as connection:
            return connection.execute(
                datasets.select().where(datasets.c.id == storable(dataset_id))
            ).first()

    def page(self, limit: int, offset: int) -> tuple[Sequence[sa.Row[Any]], int]:
        newest_first = datasets.select().order_by(datasets.c.created_at.desc(), datasets.c.id)
        with self._database.snapshot() as connection:
            total = connection.execute(
                sa.select(sa.func.count()).select_from(datasets)
            ).scalar_one()
            return connection.execute(newest_first.limit(limit).offset(offset)).all(), total

    def delete(self, dataset_id: str) -> None:
        with self._database.write() as connection:
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
            orphans.list_folder(connection, "datasets", dataset_id)
