"""The schema. Times are seconds since 1970. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

# A model is the job that trains it, and stays in this table once it is ready.
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, index=True),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("progress", sa.Double, nullable=False, default=0),
    sa.Column("stage", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("workflow_id", sa.Text),
    sa.Column("attempt", sa.Text),  # Only the holder of this token may end the job.
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("request_digest", sa.Text),
    sa.Column("input_checksum", sa.Text),
    sa.Column("file", sa.Text),
    sa.Column("checksum", sa.Text),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("withheld", sa.Boolean, nullable=False, server_default=sa.false()),  # From its name.
)

pins = sa.Table(
    "model_pins",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("model_id", sa.Text, nullable=False, index=True),
)

name_history = sa.Table(
    "name_history",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, index=True),
    sa.Column("model_id", sa.Text),  # Null while the name stood for none.
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("cause", sa.Text, nullable=False),
)

orphans = sa.Table(
    "litter",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # Of a job or a data set.
    sa.Column("area", sa.Text, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("claimed", sa.Boolean, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("options", sa.JSON, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("machine", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("memory", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

# Totals for /metrics, which every process shares and which outlast a deleted model.
counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Double, nullable=False),
)

# The batches of a job that is spread, and the results of its other steps, until the job ends.
parts = sa.Table(
    "job_parts",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("workflow_id", sa.Text, index=True),
    sa.Column("attempt", sa.Text),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("share", sa.Double, nullable=False),  # Of the job's progress.
    sa.Column("is_done", sa.Boolean, nullable=False),
    sa.Column("file", sa.Text, nullable=False),  # What is to be done; and then its result.
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)
