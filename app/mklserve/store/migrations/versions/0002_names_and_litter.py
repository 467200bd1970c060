"""Pinned names, their history, and folders to sweep."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "jobs", sa.Column("withheld", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "model_pins",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("model_id", sa.Text, nullable=False, index=True),
    )
    op.create_table(
        "name_history",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, index=True),
        sa.Column("model_id", sa.Text),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
    )
    op.create_table(
        "litter",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("area", sa.Text, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("claimed", sa.Boolean, nullable=False),
    )
    # A model was served unless a newer one of its name was ready before it.
    op.execute(
        """
        INSERT INTO name_history (name, model_id, since, cause)
        SELECT name, id, finished_at, 'trained' FROM jobs AS this
        WHERE name IS NOT NULL AND status = 'ready' AND NOT EXISTS (
            SELECT 1 FROM jobs AS newer
            WHERE newer.name = this.name AND newer.status = 'ready'
                AND newer.created_at > this.created_at AND newer.finished_at < this.finished_at
        )
        ORDER BY created_at
        """
    )
