"""The sending end of the DBOS queue, which lives in the same database as the jobs."""

import math
import threading
import time
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from mklserve.errors import UnavailableError
from mklserve.store.database import Database, reaching_database
from mklserve.store.deadlines import MIGRATION_SECONDS, while_progressing

if TYPE_CHECKING:
    from dbos import DBOSClient, DBOSConfig

APPLICATION = "mklserve"
QUEUE = "jobs"
SHORT_QUEUE = "short-jobs"
WORKFLOW, PART_WORKFLOW = "run_job_5", "run_part_5"
# A worker takes only the workflows of its own version, which is that of the stored format. The
# jobs that an earlier release queued are moved to this one.
APPLICATION_VERSION = "5"
EARLIER_WORKFLOWS = ["run_job", "run_job_3", "run_part", "run_job_4", "run_part_4"]
_MIGRATION_LOCK = 0x6D6B6C6D
_YEAR_2025 = 1_735_689_600  # DBOS's priorities are 32-bit numbers.


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._client: DBOSClient | None = None
        self._preparing = threading.Lock()

    def prepare(self) -> "DBOSClient":
        """Create or upgrade DBOS's own tables. Call it outside a transaction, which it would wait
        for. It is not done at start-up because local commands never need the queue."""
        with self._preparing:
            self._client = self._client or self._connect()
        return self._client

    def _connect(self) -> "DBOSClient":
        import dbos

        try:
            with reaching_database():
                while_progressing(lambda _: self._migrate(), MIGRATION_SECONDS)
        except (TimeoutError, dbos.error.DBOSInitializationError) as error:
            raise UnavailableError(f"The database is unavailable: {error}") from None
        return dbos.DBOSClient(
            system_database_engine=self._database.engine,
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def _migrate(self) -> None:
        from dbos import DBOS

        url = self._database.url
        if self._database.is_sqlite:
            return DBOS.migrate(str(url))
        from mklserve.store.postgres import for_queue_migrations, taking_turns

        with taking_turns(url, _MIGRATION_LOCK):
            return DBOS.migrate(for_queue_migrations(url).render_as_string(hide_password=False))

    def worker_database(self) -> "DBOSConfig":
        url = self._database.url
        if self._database.is_sqlite:
            return {"system_database_url": str(url), "sys_db_pool_size": 4}
        from mklserve.store.postgres import queue_engine

        return {"system_database_url": str(url), "system_database_engine": queue_engine(url)}

    def enqueue(self, connection: sa.Connection, job_id: str, summary: Mapping[str, Any]) -> str:
        """Enqueue in the caller's transaction, so that a job and its row exist together or not
        at all."""
        is_short = bool(summary.get("is_short"))
        queue = SHORT_QUEUE if is_short else QUEUE
        return self._enqueue(connection, WORKFLOW, queue, summary, job_id, is_short)

    def enqueue_part(
        self,
        connection: sa.Connection,
        job_id: str,
        step: int,
        number: int,
        summary: Mapping[str, Any],
    ) -> str:
        return self._enqueue(connection, PART_WORKFLOW, QUEUE, summary, job_id, step, number)

    def _enqueue(
        self,
        connection: sa.Connection,
        name: str,
        queue: str,
        summary: Mapping[str, Any],
        *arguments: object,
    ) -> str:
        workflow_id = f"{arguments[0]}-{uuid.uuid4().hex}"  # A job's are found by its id.
        self.prepare().enqueue_in_transaction(
            connection,
            {
                "workflow_name": name,
                "queue_name": queue,
                "workflow_id": workflow_id,
                "app_version": APPLICATION_VERSION,
                "priority": summary.get("turn", 1),
            },
            *arguments,
        )
        return workflow_id


def turn_of(summary: Mapping[str, Any], newest: Mapping[str, Any] | None) -> int:
    """A job's priority in the queue; the lowest goes first. It is the second by which the job is
    due, so jobs of similar size end in order, and smaller ones pass a job only until it has waited
    ten times its length. `newest` is the summary of the last one that waits."""
    turn = max(int(time.time()) - _YEAR_2025, 1) + 10 * _rough_seconds(summary)
    if newest and _rough_seconds(newest) == _rough_seconds(summary):
        return max(turn, int(newest.get("turn", 0)) + 1)
    return turn


def _rough_seconds(summary: Mapping[str, Any]) -> int:
    """A power of four, since estimates are no better than that."""
    seconds = min(max(summary.get("estimated_seconds", 0), 4), 10**7)
    return int(4 ** int(math.log(seconds, 4)))
