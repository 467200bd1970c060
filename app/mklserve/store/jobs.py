"""The rows of jobs and models. Every change of status is one conditional update, so of two
processes that race, one wins and the other learns that it lost."""

import math
import uuid
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from mklserve.errors import ConflictError, QueueFullError
from mklserve.store import counters, names, orphans
from mklserve.store.database import Database
from mklserve.store.queue import Queue, turn_of
from mklserve.store.tables import jobs, parts, pins

JobRow = sa.Row[*tuple[Any, ...]]

UNFINISHED = jobs.c.status.in_(("queued", "running"))
_LONGEST_REFERENCE = 100
_ADMISSION_LOCK = 0x6D6B6C71
_REFERENCE = sa.bindparam("reference", type_=sa.Text)
_PINNED = sa.func.coalesce(
    sa.select(pins.c.model_id).where(pins.c.name == _REFERENCE).scalar_subquery(), ""
)
_NEWEST_UNFINISHED = (
    sa.select(jobs.c.summary).where(UNFINISHED).order_by(jobs.c.created_at.desc()).limit(1)
)
_ANY_UNFINISHED = sa.select(sa.exists().where(UNFINISHED))
_LOCATE = (
    sa.select(jobs.c.id, jobs.c.name, jobs.c.status, jobs.c.error, jobs.c.file, jobs.c.checksum)
    .where(
        jobs.c.kind == "model",
        jobs.c.id.in_([_REFERENCE, _PINNED]) | ((jobs.c.name == _REFERENCE) & ~jobs.c.withheld),
    )
    .order_by(
        jobs.c.id != _REFERENCE,
        jobs.c.id != _PINNED,
        jobs.c.status != "ready",
        jobs.c.created_at.desc(),
    )
    .limit(1)
)


class Rival(NamedTuple):
    """The model that a name stands for, when another of that name becomes ready."""

    id: str
    file: str
    checksum: str
    is_pinned: bool
    is_newer: bool


# From the rival, if there is one, to the values of the new model's row.
Settlement = Callable[[Rival | None], dict[str, Any]]


class Holder(Protocol):
    @property
    def holds(self) -> sa.ColumnElement[bool]: ...


class Claim(NamedTuple):
    """The right to run a job, until it is cancelled, deleted or claimed again."""

    job_id: str
    attempt: str

    @property
    def holds(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & (jobs.c.attempt == self.attempt) & UNFINISHED


def new_id() -> str:
    return uuid.uuid4().hex[:20]


def storable(text: str) -> str:
    """PostgreSQL refuses NUL in text, and both databases refuse half a surrogate pair."""
    return text.replace("\x00", "\ufffd").encode(errors="replace").decode()


class JobStore:
    def __init__(self, database: Database, queue: Queue) -> None:
        self._database, self._queue = database, queue
        self._remembered = lru_cache(maxsize=256)(lambda reference, _: self._locate(reference))
        self._busy_at = lru_cache(maxsize=1)(lambda _: self._any_unfinished())

    def add(self, values: dict[str, Any], most_waiting: int) -> bool:
        """Insert and enqueue. False if another job has taken its idempotency key."""
        self._queue.prepare()
        try:
            with self._database.write(_ADMISSION_LOCK) as connection:
                orphans.keep_folder(connection, values["id"])
                _check_room(connection, most_waiting)
                turn = turn_of(values["summary"], connection.scalar(_NEWEST_UNFINISHED))
                row = {"status": "queued", "created_at": self._database.now(), **values}
                row["summary"] = summary = {**values["summary"], "turn": turn}
                row["workflow_id"] = self._queue.enqueue(connection, values["id"], summary)
                connection.execute(jobs.insert().values(row))
        except sa.exc.IntegrityError:
            return False
        return True

    def check_room(self, most_waiting: int) -> None:
        with self._database.read() as connection:
            _check_room(connection, most_waiting)

    def add_ready(self, values: dict[str, Any], settle: Settlement, cause: str) -> bool:
        """Record a model that was made in this process. False as for `add`."""
        now, name = self._database.now(), values["name"]
        ready = {"kind": "model", "status": "ready", "progress": 1, "finished_at": now}
        try:
            with (
                self._database.write(names.NAMES_LOCK) as connection,
                names.recording(connection, name, cause, now),
            ):
                orphans.keep_folder(connection, values["id"])
                settled = settle(_rival(connection, name, values.get("created_at", math.inf)))
                connection.execute(
                    jobs.insert().values({"created_at": now, **ready, **values, **settled})
                )
        except sa.exc.IntegrityError:
            return False
        return True

    def _first(self, *conditions: sa.ColumnElement[bool]) -> JobRow | None:
        with self._database.read() as connection:
            return connection.execute(jobs.select().where(*conditions)).first()

    def get(self, job_id: str, kind: str) -> JobRow | None:
        return self._first(jobs.c.id == storable(job_id), jobs.c.kind == kind)

    def with_key(self, idempotency_key: str) -> JobRow | None:
        return self._first(jobs.c.idempotency_key == idempotency_key)

    def locate_model(self, reference: str) -> JobRow | None:
        """By id; or what the name stands for; or else its newest that is not ready."""
        changes = self._database.change_count()
        if changes is None or len(reference) > _LONGEST_REFERENCE:
            return self._locate(reference)
        return self._remembered(reference, changes)

    def _locate(self, reference: str) -> JobRow | None:
        with self._database.read() as connection:
            return connection.execute(_LOCATE, {"reference": storable(reference)}).first()

    def page(
        self, limit: int, offset: int, name: str | None, status: str | None
    ) -> tuple[Sequence[JobRow], int]:
        conditions = [jobs.c.kind == "model"]
        conditions += [jobs.c.name == storable(name)] if name else []
        conditions += [jobs.c.status == status] if status else []
        newest_first = (
            jobs.select().where(*conditions).order_by(jobs.c.created_at.desc(), jobs.c.id)
        )
        with self._database.snapshot() as connection:
            total = connection.execute(sa.select(sa.func.count()).where(*conditions)).scalar_one()
            return connection.execute(newest_first.limit(limit).offset(offset)).all(), total

    def mention(self, dataset_id: str, since: float) -> bool:
        """Whether any job since then has this id in its summary."""
        has_id = sa.cast(jobs.c.summary, sa.Text).contains(dataset_id, autoescape=True)
        return self._first(jobs.c.created_at >= since, has_id) is not None

    def counts(self) -> dict[str, int]:
        with self._database.read() as connection:
            counted = sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)
            return dict(connection.execute(counted).all())

    def any_unfinished(self) -> bool:
        """Cheap enough for an idle worker to ask many times a second."""
        changes = self._database.change_count()
        return self._any_unfinished() if changes is None else self._busy_at(changes)

    def _any_unfinished(self) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(_ANY_UNFINISHED))

    def unfinished(self) -> Sequence[JobRow]:
        with self._database.read() as connection:
            return connection.execute(
                sa.select(jobs.c.id, jobs.c.workflow_id)
                .where(UNFINISHED)
                .order_by(jobs.c.created_at)
            ).all()

    def enqueue_again(self, job_id: str, lost_workflow_id: str) -> None:
        still_lost = (jobs.c.id == job_id) & (jobs.c.workflow_id == lost_workflow_id) & UNFINISHED
        with self._database.write() as connection:
            update = jobs.update().where(still_lost).values(status="queued")
            if row := connection.execute(update.returning(jobs.c.summary)).first():
                workflow_id = self._queue.enqueue(connection, job_id, row.summary)
                connection.execute(jobs.update().where(still_lost).values(workflow_id=workflow_id))

    def claim(self, job_id: str) -> tuple[Claim, JobRow] | None:
        """None if it is over, or waits for its parts."""
        claim, own = Claim(job_id, new_id()), parts.c.job_id == job_id
        running = _unless_begun(job_id, progress=0, stage=None, started_at=self._database.now())
        is_free = UNFINISHED & ~sa.exists().where(own, ~parts.c.is_done)
        update = (
            jobs.update()
            .where(jobs.c.id == job_id, is_free)
            .values(status="running")
            .returning(jobs)
        )
        with self._database.write() as connection:
            row = connection.execute(
                update.values(attempt=claim.attempt, attempts=jobs.c.attempts + 1, **running)
            ).first()
        return None if row is None else (claim, row)

    def holds(self, claim: Holder) -> bool:
        with self._database.read() as connection:
            return connection.execute(sa.select(jobs.c.id).where(claim.holds)).first() is not None

    def report_progress(self, claim: Claim, progress: float, stage: str) -> None:
        with self._database.write() as connection:
            connection.execute(
                jobs.update()
                .where(claim.holds, jobs.c.progress <= progress)
                .values(progress=progress, stage=stage)
            )

    def release(self, claim: Claim) -> None:
        """Hand a job back through no fault of its own, so that the attempt does not count."""
        waiting = {"status": "queued", "attempt": None, "stage": None}
        waiting |= _unless_begun(claim.job_id, progress=0)
        with self._database.write() as connection:
            connection.execute(
                jobs.update().where(claim.holds).values(attempts=jobs.c.attempts - 1, **waiting)
            )

    def succeed(self, claim: Claim, row: JobRow, seconds: float, settle: Settlement) -> bool:
        with (
            self._database.write(names.NAMES_LOCK) as connection,
            names.recording(connection, row.name, "trained", self._database.now()),
        ):
            values = settle(_rival(connection, row.name, row.created_at))
            return self._end(connection, claim.holds, "ready", seconds, progress=1, **values)

    def fail(self, claim: Holder, error: str) -> bool:
        with self._database.write() as connection:
            return self._end(connection, claim.holds, "failed", error=storable(error))

    def cancel(self, job_id: str) -> bool:
        with self._database.write() as connection:
            return self._end(connection, (jobs.c.id == job_id) & UNFINISHED, "cancelled")

    def _end(
        self,
        connection: sa.Connection,
        which: sa.ColumnElement[bool],
        status: str,
        seconds: float | None = None,
        **values: Any,
    ) -> bool:
        ended = {"status": status, "stage": None, "finished_at": self._database.now(), **values}
        job_id = connection.scalar(jobs.update().where(which).values(**ended).returning(jobs.c.id))
        if job_id is not None:
            connection.execute(parts.delete().where(parts.c.job_id == job_id))
            counters.count_ending(connection, status, seconds)
            orphans.list_folder(connection, "trained", job_id)  # Its input is no longer needed.
        return job_id is not None

    def file_of(self, job_id: str) -> tuple[bool, str | None]:
        """Whether the job is over or gone, and the one file that it then still needs."""
        row = self._first(jobs.c.id == job_id)
        return (True, None) if row is None else (row.finished_at is not None, row.file)

    def delete(self, job_id: str, name: str | None) -> None:
        with (
            self._database.write(names.NAMES_LOCK) as connection,
            names.recording(connection, name, "deleted", self._database.now()),
        ):
            if pinning := connection.scalar(
                sa.select(pins.c.name).where(pins.c.model_id == job_id)
            ):
                raise ConflictError(
                    f"Model {job_id} cannot be deleted, because the name {pinning!r} is pinned to "
                    "it. Pin that name to another model, or unpin it."
                )
            connection.execute(jobs.delete().where(jobs.c.id == job_id))
            connection.execute(parts.delete().where(parts.c.job_id == job_id))
            orphans.list_folder(connection, "trained", job_id)


def _unless_begun(job_id: str, **values: Any) -> dict[str, Any]:
    """A job that was split into parts resumes from them, and so keeps its values in these
    columns."""
    has_parts = sa.exists().where(parts.c.job_id == job_id)
    return {name: sa.case((has_parts, jobs.c[name]), else_=value) for name, value in values.items()}


def _rival(connection: sa.Connection, name: str | None, created_at: float) -> Rival | None:
    if name is None or (row := names.serving(connection, name)) is None:
        return None
    stored = connection.execute(
        sa.select(jobs.c.file, jobs.c.checksum).where(jobs.c.id == row.id)
    ).one()
    is_pinned = names.pinned_id(connection, name) is not None
    return Rival(row.id, stored.file, stored.checksum, is_pinned, row.created_at > created_at)


def _check_room(connection: sa.Connection, most_waiting: int) -> None:
    waiting = sa.select(sa.func.count()).where(jobs.c.status == "queued")
    if connection.execute(waiting).scalar_one() >= most_waiting:
        raise QueueFullError(
            f"The queue is full: {most_waiting} jobs are waiting. Try again shortly, add workers, "
            "or raise MKLSERVE_MAX_QUEUE."
        )
