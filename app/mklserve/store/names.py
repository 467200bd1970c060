"""What each name stands for, and has stood for.

A name stands for its pinned model, or else for the newest of its ready models that was not
withheld. All that can change this happens under one lock, and is recorded in the same transaction.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from mklserve.errors import ConflictError, NotFoundError, NotReadyError
from mklserve.notices import notice
from mklserve.store.database import Database
from mklserve.store.tables import jobs, name_history, pins

NAMES_LOCK = 0x6D6B6C6E
_LONGEST_LINE = 100

Row = sa.Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class NameRecord:
    name: str
    model_id: str | None
    pinned: bool
    history: Sequence[Row]
    rollback_to: str | None
    in_line: Sequence[str]
    held_back: Sequence[Row]  # The latest models that a rule held back, oldest first.


def pinned_id(connection: sa.Connection, name: str) -> str | None:
    found: str | None = connection.scalar(sa.select(pins.c.model_id).where(pins.c.name == name))
    return found


def _may_serve(name: str) -> sa.ColumnElement[bool]:
    return (jobs.c.name == name) & (jobs.c.status == "ready") & ~jobs.c.withheld


def serving(connection: sa.Connection, name: str) -> Row | None:
    pinned = pinned_id(connection, name)
    found = sa.select(jobs.c.id, jobs.c.created_at)
    is_id = (jobs.c.id == name) & (jobs.c.kind == "model")  # Release 2 took an id for a name.
    found = found.where(is_id | (_may_serve(name) if pinned is None else jobs.c.id == pinned))
    return connection.execute(found.order_by(~is_id, jobs.c.created_at.desc()).limit(1)).first()


@contextmanager
def recording(connection: sa.Connection, name: str | None, cause: str, now: Any) -> Iterator[None]:
    """Around a change that may move the name. Hold NAMES_LOCK."""
    yield
    if name is not None:
        _record(connection, name, cause, now)


def _record(connection: sa.Connection, name: str, cause: str, now: Any) -> None:
    model_id = getattr(serving(connection, name), "id", None)
    last = sa.select(name_history.c.model_id).where(name_history.c.name == name)
    if connection.scalar(last.order_by(name_history.c.position.desc()).limit(1)) != model_id:
        entry = {"name": name, "model_id": model_id, "since": now, "cause": cause}
        connection.execute(name_history.insert().values(**entry))


class NameStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> NameRecord:
        with self._database.snapshot() as connection:
            return _known(_read(connection, name))

    def page(self, limit: int, offset: int) -> tuple[list[NameRecord], int]:
        ready = sa.select(jobs.c.name).where(jobs.c.name.is_not(None), jobs.c.status == "ready")
        in_use = sa.union(ready, sa.select(pins.c.name)).subquery()
        some = sa.select(in_use.c.name).order_by(in_use.c.name).limit(limit).offset(offset)
        with self._database.snapshot() as connection:
            total = connection.execute(sa.select(sa.func.count()).select_from(in_use)).scalar_one()
            found = (_read(connection, name) for name in connection.scalars(some).all())
            return [record for record in found if record], total

    def starting_with(self, prefix: str) -> set[str]:
        found = (
            sa.select(column).where(column.startswith(prefix, autoescape=True))
            for column in (jobs.c.name, pins.c.name)
        )
        with self._database.read() as connection:
            return set(connection.scalars(sa.union(*found)))

    def pin(self, name: str, model_id: str) -> NameRecord:
        with self._database.write(NAMES_LOCK) as connection:
            found = sa.select(jobs.c.status).where(jobs.c.id == model_id, jobs.c.kind == "model")
            if (status := connection.scalar(found)) is None:
                raise NotFoundError(f"There is no model with the id {model_id[:100]!r}.")
            if status != "ready":
                raise NotReadyError(
                    f"Model {model_id} is {status}; only a ready one can be pinned."
                )
            return self._move(connection, name, model_id, "pinned")

    def unpin(self, name: str) -> None:
        with self._database.write(NAMES_LOCK) as connection:
            _known(_read(connection, name))
            self._move(connection, name, None, "unpinned")

    def roll_back(self, name: str, expected: str | None) -> NameRecord:
        with self._database.write(NAMES_LOCK) as connection:
            _record(connection, name, "trained", self._database.now())
            record = _known(_read(connection, name))
            if expected not in (None, latest := record.rollback_to):
                raise ConflictError(
                    f"The name {name!r} stands for {record.model_id}, and would go back to "
                    f"{latest or 'no model'}, which is not the one expected."
                )
            if latest is None:
                raise ConflictError(
                    f"The name {name!r} has no earlier model to go back to, or it was deleted."
                )
            # Or unpinning would bring back the model that was left.
            left = (jobs.c.id == record.model_id) & (jobs.c.name == name)
            connection.execute(jobs.update().where(left).values(withheld=True))
            return self._move(connection, name, latest, "rolled back")

    def _move(
        self, connection: sa.Connection, name: str, model_id: str | None, cause: str
    ) -> NameRecord:
        with recording(connection, name, cause, self._database.now()):
            connection.execute(pins.delete().where(pins.c.name == name))
            if model_id is not None:
                connection.execute(pins.insert().values(name=name, model_id=model_id))
        return _known(_read(connection, name))


def _not_undone(history: Sequence[Row]) -> list[str]:
    """The history without rolled-back entries, so that a second rollback goes further back."""
    stack: list[str] = []
    for entry in history:
        while entry.cause == "rolled back" and stack and stack[-1] != entry.model_id:
            stack.pop()
        if entry.model_id is not None and stack[-1:] != [entry.model_id]:
            stack.append(entry.model_id)
    return stack


def _read(connection: sa.Connection, name: str) -> NameRecord | None:
    entries = name_history.select().where(name_history.c.name == name)
    history = connection.execute(entries.order_by(name_history.c.position)).all()
    if not history and not connection.scalar(sa.select(sa.exists().where(jobs.c.name == name))):
        return None
    model_id = getattr(serving(connection, name), "id", None)
    earlier = [each for each in _not_undone(history) if each != model_id]
    kept = set(connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_(earlier))))
    latest = next((each for each in reversed(earlier) if each in kept), None)
    newest = sa.select(jobs.c.id).where(_may_serve(name)).order_by(jobs.c.created_at.desc())
    in_line = connection.scalars(newest.limit(_LONGEST_LINE)).all()
    withheld = (
        sa.select(jobs.c.id, jobs.c.finished_at, jobs.c.summary["promotion"].label("promotion"))
        .where(jobs.c.name == name, jobs.c.status == "ready", jobs.c.withheld)
        .order_by(jobs.c.finished_at.desc())
    )
    found = connection.execute(withheld.limit(_LONGEST_LINE)).all()
    # A model that was rolled back from is withheld too, but no rule held it back.
    held_back = [row for row in reversed(found) if row.promotion and not row.promotion["promoted"]]
    is_pinned = pinned_id(connection, name) is not None
    return NameRecord(name, model_id, is_pinned, history, latest, in_line, held_back)


def _known(record: NameRecord | None) -> NameRecord:
    if record is None:
        raise NotFoundError(notice("name_unknown"))
    return record
