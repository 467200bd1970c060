"""The parts of jobs that are spread."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "job_parts",
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("workflow_id", sa.Text, index=True),
        sa.Column("attempt", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("is_done", sa.Boolean, nullable=False),
        sa.Column("file", sa.Text, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
