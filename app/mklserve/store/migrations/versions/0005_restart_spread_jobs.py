"""Jobs that were spread start again, since their parts hold the classes of release 4."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # Such a job takes over the workflow of one of its parts, which a worker then finds lost.
    op.execute(
        "UPDATE jobs SET workflow_id = (SELECT max(workflow_id) FROM job_parts "
        "WHERE job_id = jobs.id AND NOT is_done) "
        "WHERE workflow_id IS NULL AND status IN ('queued', 'running')"
    )
    op.execute("DELETE FROM job_parts")
