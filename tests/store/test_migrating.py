"""Sharing a database, and coming from release 1's."""

from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from mklserve.service import names
from mklserve.service.context import Context
from mklserve.settings import Settings
from mklserve.store import migrating
from mklserve.store.database import Database


@pytest.fixture
def settings(tmp_path, backend):
    return Settings(data_dir=tmp_path, database_url=backend.get("database_url"))


def prepare(settings, revisions, as_release_1):
    first = {}
    exec((migrating._SCRIPTS / "versions" / "0001_first_schema.py").read_text(), first)
    with closing(Database(settings)) as database, database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
        for revision in revisions:
            connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{revision}')")
        if as_release_1:
            with Operations.context(MigrationContext.configure(connection)):
                first["upgrade"]()
            for model_id, created, finished in (("old", 1, 2), ("slow", 3, 9), ("new", 4, 5)):
                connection.exec_driver_sql(
                    "INSERT INTO jobs (id, kind, name, status, progress, attempts, summary, "
                    f"created_at, finished_at) VALUES ('{model_id}', 'model', 'churn', 'ready', 1, "
                    f"1, '{{}}', {created}, {finished})"
                )


def shared_revisions(context):
    with context.database.read() as connection:
        if sa.inspect(connection).has_table("alembic_version"):
            return connection.scalars(sa.text("SELECT * FROM alembic_version")).all()
    return None


def test_another_applications_revision_is_left_alone(settings):
    prepare(settings, ["0001"], as_release_1=False)
    with closing(Context(settings)) as context:
        assert (shared_revisions(context), context.jobs.counts()) == (["0001"], {})


@pytest.mark.parametrize(("before", "after"), [(["0001"], None), (["0001", "ab12"], ["ab12"])])
def test_release_1_leaves_the_shared_table_and_can_be_rolled_back_by_name(settings, before, after):
    prepare(settings, before, as_release_1=True)
    with closing(Context(settings)) as context:
        assert shared_revisions(context) == after
        assert [entry.model_id for entry in names.get(context, "churn").history] == ["old", "new"]
        assert names.roll_back(context, "churn", None).model_id == "old"


def test_a_wrong_database_gives_a_message_and_no_traceback(postgres, site):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    postgres.execute("CREATE ROLE visitor LOGIN")
    as_visitor = url.replace("mklserve@", "visitor@")

    def complaint(url, command="models"):
        run = site.run_apart(command, database_url=url)
        assert run.returncode
        assert "Traceback" not in run.stderr
        return run.stderr

    assert "name of the database" in complaint(url.removesuffix(name))
    assert "does not exist" in complaint(url + "x")
    assert "lacks a privilege" in complaint(as_visitor)
    postgres.execute("GRANT CREATE ON SCHEMA public TO visitor", database=name)
    assert "lacks a privilege" in complaint(as_visitor, "worker")
