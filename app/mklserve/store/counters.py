"""Totals over all jobs that ever ended."""

import sqlalchemy as sa

from mklserve.store.database import Database, upsert
from mklserve.store.tables import counters

FIT_SECONDS_BUCKETS = ("0.1", "0.5", "2", "10", "60", "300", "1800", "+Inf")


def count_ending(connection: sa.Connection, status: str, seconds: float | None) -> None:
    amounts = {status: 1.0}
    if seconds is not None:
        amounts["seconds"] = seconds
        amounts |= {f"within {edge}": 1 for edge in FIT_SECONDS_BUCKETS if seconds <= float(edge)}
    for name, amount in amounts.items():
        _add(connection, name, amount)


def try_writing(database: Database) -> None:
    with database.write() as connection:
        _add(connection, "health checks", 1)


def _add(connection: sa.Connection, name: str, amount: float) -> None:
    row, change = {"name": name, "value": amount}, {"value": counters.c.value + amount}
    connection.execute(upsert(connection, counters, row, change))


def read_counters(database: Database) -> dict[str, float]:
    with database.read() as connection:
        return {row.name: row.value for row in connection.execute(counters.select())}
