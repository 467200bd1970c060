"""The sending end of the DBOS queue, which lives in the same database as the jobs."""

import threading
import uuid
from typing import TYPE_CHECKING

import sqlalchemy as sa

from mklserve.store.database import Database, reaching_database

if TYPE_CHECKING:
    from dbos import DBOSClient

APPLICATION = "mklserve"
QUEUE = "jobs"
SHORT_QUEUE = "short-jobs"
WORKFLOW = "run_job"
# DBOS's default is a hash of the source, which would strand waiting jobs at every upgrade.
APPLICATION_VERSION = "1"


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
        from dbos import DBOS, DBOSClient

        with reaching_database():
            DBOS.migrate(self.url)
        return DBOSClient(
            system_database_engine=self._database.engine,
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def enqueue(self, connection: sa.Connection, job_id: str, is_short: bool) -> str:
        """Enqueue in the caller's transaction, so that a job and its row exist together or not
        at all."""
        workflow_id = uuid.uuid4().hex
        self.prepare().enqueue_in_transaction(
            connection,
            {
                "workflow_name": WORKFLOW,
                "queue_name": SHORT_QUEUE if is_short else QUEUE,
                "workflow_id": workflow_id,
                "app_version": APPLICATION_VERSION,
            },
            job_id,
            is_short,
        )
        return workflow_id
