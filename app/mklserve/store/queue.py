"""The sending end of the DBOS queue, which lives in the same database as the jobs."""

import math
import threading
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from mklserve.errors import UnavailableError
from mklserve.store.database import Database, reaching_database
from mklserve.store.deadlines import MIGRATION_SECONDS, while_progressing

if TYPE_CHECKING:
    from dbos import DBOSClient

APPLICATION = "mklserve"
QUEUE = "jobs"
SHORT_QUEUE = "short-jobs"
WORKFLOW, PART_WORKFLOW = "run_job_4", "run_part_4"
# A worker takes only the workflows of its own version, which is that of the stored format. The
# jobs that an earlier release queued are moved to this one.
APPLICATION_VERSION = "4"
EARLIER_WORKFLOWS = ["run_job", "run_job_3", "run_part"]
_MIGRATION_LOCK = 0x6D6B6C6D


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.url = database.url.render_as_string(hide_password=False)
        self._client: DBOSClient | None = None
        self._preparing = threading.Lock()

    def prepare(self) -> "DBOSClient":
        """Create or upgrade DBOS's own tables. Call it outside a transaction, which it would wait
        for. It is not done at start-up because local commands never need the queue."""
        with self._preparing:
            self._client = self._client or self._connect()
        return self._client

    def _connect(self) -> "DBOSClient":
        from dbos import DBOSClient

        try:
            with reaching_database():
                while_progressing(lambda _: self._migrate(), MIGRATION_SECONDS)
        except TimeoutError as error:
            raise UnavailableError(f"The database is unavailable: {error}") from None
        return DBOSClient(
            system_database_engine=self._database.engine,
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def _migrate(self) -> None:
        from dbos import DBOS

        if self._database.is_sqlite:
            return DBOS.migrate(self.url)
        from mklserve.store.postgres import taking_turns

        with taking_turns(self._database.url, _MIGRATION_LOCK):
            return DBOS.migrate(self.url)

    def enqueue(self, connection: sa.Connection, job_id: str, summary: Mapping[str, Any]) -> str:
        """Enqueue in the caller's transaction, so that a job and its row exist together or not
        at all."""
        is_short = bool(summary.get("is_short"))
        queue, priority = SHORT_QUEUE if is_short else QUEUE, _priority(summary) + 1
        return self._enqueue(connection, WORKFLOW, queue, priority, job_id, is_short)

    def enqueue_part(
        self,
        connection: sa.Connection,
        job_id: str,
        step: int,
        number: int,
        summary: Mapping[str, Any],
    ) -> str:
        return self._enqueue(
            connection, PART_WORKFLOW, QUEUE, _priority(summary), job_id, step, number
        )

    def _enqueue(
        self, connection: sa.Connection, name: str, queue: str, priority: int, *arguments: object
    ) -> str:
        workflow_id = f"{arguments[0]}-{uuid.uuid4().hex}"  # A job's are found by its id.
        self.prepare().enqueue_in_transaction(
            connection,
            {
                "workflow_name": name,
                "queue_name": queue,
                "workflow_id": workflow_id,
                "app_version": APPLICATION_VERSION,
                "priority": priority,
            },
            *arguments,
        )
        return workflow_id


def _priority(summary: Mapping[str, Any]) -> int:
    """The lowest goes first. Jobs of about one size keep their order, and one that has begun ends
    before the next begins; but a job that is several times smaller passes them."""
    return 1 + 2 * int(math.log(max(summary.get("estimated_seconds", 0) / 4, 1), 4))
