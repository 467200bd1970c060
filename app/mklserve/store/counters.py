"""Totals over all jobs that ever ended."""

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from mklserve.store.database import Database
from mklserve.store.tables import counters

FIT_SECONDS_BUCKETS = ("0.1", "0.5", "2", "10", "60", "300", "1800", "+Inf")


def count_ending(connection: sa.Connection, status: str, seconds: float | None) -> None:
    amounts = {status: 1.0}
    if seconds is not None:
        amounts["seconds"] = seconds
        amounts |= {f"within {edge}": 1 for edge in FIT_SECONDS_BUCKETS if seconds <= float(edge)}
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    for name, amount in amounts.items():
        insert = dialect.insert(counters).values(name=name, value=amount)
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=["name"], set_={"value": counters.c.value + amount}
            )
        )


def read_counters(database: Database) -> dict[str, float]:
    with database.read() as connection:
        return {row.name: row.value for row in connection.execute(counters.select())}
