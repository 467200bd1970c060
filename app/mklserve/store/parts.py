"""The rows of a job's parts. Each batch is claimed and counted as a job is, so a worker that dies
loses only its own. Every transaction that touches both locks the job's row first."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from mklserve.store.database import Database
from mklserve.store.files import StoredFile
from mklserve.store.jobs import UNFINISHED, Claim, new_id
from mklserve.store.queue import Queue
from mklserve.store.steps import Finished, Waiting
from mklserve.store.tables import jobs, parts

_NOT_YET_TAKEN = ", waiting for a worker"


class PartClaim(NamedTuple):
    job_id: str
    attempt: str

    @property
    def row(self) -> sa.ColumnElement[bool]:
        return (
            (parts.c.job_id == self.job_id) & (parts.c.attempt == self.attempt) & ~parts.c.is_done
        )

    @property
    def holds(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & UNFINISHED & sa.exists().where(self.row)


class PartStore:
    def __init__(self, database: Database, queue: Queue) -> None:
        self._database, self._queue = database, queue

    def add(self, claim: Claim, waiting: Waiting) -> bool:
        """The job gives up its claim and its workflow, and gets new ones after its parts."""
        released = {"attempt": None, "attempts": 0, "workflow_id": None}
        shown = {"progress": waiting.start, "stage": waiting.stage + _NOT_YET_TAKEN}
        update = jobs.update().where(claim.holds).values(**released, **shown)
        with self._database.write() as connection:
            if (summary := connection.scalar(update.returning(jobs.c.summary))) is None:
                return False
            share = (waiting.end - waiting.start) / waiting.batches
            rows = [
                _row(claim.job_id, step, 0, done.file, is_done=True, seconds=done.seconds)
                for step, done in waiting.kept.items()
            ]
            for number in range(waiting.batches):
                queued = self._queue.enqueue_part(
                    connection, claim.job_id, waiting.step, number, summary
                )
                given = (claim.job_id, waiting.step, number, waiting.plan)
                rows.append(_row(*given, share=share, workflow_id=queued))
            connection.execute(parts.insert(), rows)
        return True

    def claim(self, job_id: str, step: int, number: int) -> tuple[PartClaim, sa.Row[Any]] | None:
        claim, own = PartClaim(job_id, new_id()), parts.c.job_id == job_id
        update = parts.update().where(
            own, parts.c.step == step, parts.c.number == number, ~parts.c.is_done
        )
        with self._database.write() as connection:
            stage = sa.func.replace(jobs.c.stage, _NOT_YET_TAKEN, "")
            connection.execute(jobs.update().where(jobs.c.id == job_id).values(stage=stage))
            taken = update.values(attempt=claim.attempt, attempts=parts.c.attempts + 1)
            row = connection.execute(taken.returning(parts)).first()
        return None if row is None else (claim, row)

    def release(self, claim: PartClaim) -> None:
        with self._database.write() as connection:
            handed_back = {"attempt": None, "attempts": parts.c.attempts - 1}
            connection.execute(parts.update().where(claim.row).values(**handed_back))

    def succeed(self, claim: PartClaim, result: Finished) -> bool:
        this = jobs.c.id == claim.job_id
        done = {"is_done": True, "file": result.file.path, "checksum": result.file.checksum}
        with self._database.write() as connection:
            connection.execute(sa.select(jobs.c.id).where(this).with_for_update())
            update = parts.update().where(claim.row).values(seconds=result.seconds, **done)
            if (share := connection.scalar(update.returning(parts.c.share))) is None:
                return False
            values: dict[str, Any] = {"progress": jobs.c.progress + share}
            left = sa.exists().where(parts.c.job_id == claim.job_id, ~parts.c.is_done)
            if not connection.scalar(sa.select(left)):
                summary = _summary(connection, claim.job_id)
                values["workflow_id"] = self._queue.enqueue(connection, claim.job_id, summary)
            return bool(
                connection.execute(jobs.update().where(this, UNFINISHED).values(values)).rowcount
            )

    def finished(self, job_id: str) -> dict[int, list[Finished]]:
        """By step."""
        query = (
            parts.select().where(parts.c.job_id == job_id, parts.c.is_done).order_by(parts.c.number)
        )
        found: dict[int, list[Finished]] = {}
        with self._database.read() as connection:
            for row in connection.execute(query):
                done = Finished(StoredFile(row.file, row.checksum), row.seconds)
                found.setdefault(row.step, []).append(done)
        return found

    def seconds(self, job_id: str) -> float:
        """What a job's finished parts took, on all workers together."""
        total = sa.select(sa.func.sum(parts.c.seconds)).where(parts.c.job_id == job_id)
        with self._database.read() as connection:
            return float(connection.scalar(total) or 0)

    def enqueue_again(self, lost_workflow_ids: Collection[str]) -> None:
        is_lost = parts.c.workflow_id.in_(lost_workflow_ids) & ~parts.c.is_done
        with self._database.write() as connection:
            taken = parts.update().where(is_lost).values(workflow_id=None).returning(parts)
            for row in connection.execute(taken).all():
                key = (
                    parts.c.job_id == row.job_id,
                    parts.c.step == row.step,
                    parts.c.number == row.number,
                )
                summary = _summary(connection, row.job_id)
                queued = self._queue.enqueue_part(
                    connection, row.job_id, row.step, row.number, summary
                )
                connection.execute(parts.update().where(*key).values(workflow_id=queued))


def _summary(connection: sa.Connection, job_id: str) -> Mapping[str, Any]:
    return connection.scalar(sa.select(jobs.c.summary).where(jobs.c.id == job_id)) or {}


def _row(job_id: str, step: int, number: int, file: StoredFile, **values: Any) -> dict[str, Any]:
    key = {"job_id": job_id, "step": step, "number": number}
    usual = {"workflow_id": None, "attempts": 0, "share": 0, "is_done": False, "seconds": 0}
    return {**key, "file": file.path, "checksum": file.checksum, **usual, **values}
