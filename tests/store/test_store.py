"""The database and the files, on both back ends."""

import io
import pickletools
import sqlite3
from contextlib import closing, suppress

import joblib
import psutil
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from mklserve import errors, load
from mklserve.schemas import TrainRequest
from mklserve.service import jobs, listing, memory, models, names
from mklserve.service.memory import cgroup_limits, memory_limit
from mklserve.service.models import ready_model
from mklserve.service.planning import plan_training
from mklserve.settings import Settings
from mklserve.store import names as stored_names
from mklserve.store import queue, tables, workers
from mklserve.store.files import DamagedFileError, Files, StoredFile, checksum_of
from mklserve.store.migrating import VERSION_TABLE, migrate
from mklserve.store.steps import Finished, Waiting
from tests.api.test_main_job import FIXED, TINY


def work(context):
    return plan_training(context, TrainRequest(**TINY, **FIXED))


def train(context):
    return jobs.train_here(context, work(context), None, lambda *_: None).id


def test_the_migrations_make_the_declared_schema(context):
    with context.database.read() as connection:
        versions = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(versions, tables.metadata) == []


def test_only_the_latest_claim_can_end_a_job(context):
    job_id = jobs.submit(context, lambda: work(context))
    (stale, _), (fresh, row) = context.jobs.claim(job_id), context.jobs.claim(job_id)
    assert row.attempts == 2
    assert not context.jobs.succeed(stale, row, 1.0, lambda rival: {"file": "stale"})
    assert context.jobs.fail(fresh, "a reason with \x00 in it")
    assert not context.jobs.cancel(job_id)
    assert context.jobs.claim(job_id) is None


def test_a_failed_write_is_undone_on_a_connection_that_has_been_read_from(context):
    job_id = jobs.submit(context, lambda: work(context))
    for _ in range(context.database.engine.pool.size()):
        assert context.jobs.locate_model(job_id)
    with suppress(KeyError), context.database.write() as connection:
        connection.execute(tables.jobs.delete())
        raise KeyError
    assert context.jobs.get(job_id, "model")


def test_files_are_verified(context):
    checksum = context.files.write("a/b", io.BytesIO(b"content"))
    with context.files.read("a/b", checksum) as file:
        assert file.read() == b"content"
    context.files.write("a/b", io.BytesIO(b"changed"))
    with pytest.raises(DamagedFileError, match="corrupt"), context.files.read("a/b", checksum):
        pass
    context.files.clear("a")
    with pytest.raises(DamagedFileError, match="missing"), context.files.read("a/b", checksum):
        pass


@pytest.mark.parametrize(
    "step", ["shutil.copyfileobj", "os.fsync", "pathlib.Path.replace", "os.open"]
)
def test_a_write_that_breaks_at_any_step_leaves_no_model(local, tmp_path, monkeypatch, step):
    def broken(*_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(step, broken)
        with pytest.raises(errors.UnavailableError, match="Input/output error"):
            train(local)
    assert listing.page(local, 10, 0).total == 0
    assert not list(tmp_path.rglob("*.partial"))


def test_a_patient_write_outlasts_an_outage(tmp_path, monkeypatch):
    (tmp_path / "a").touch()  # A file is in the folder's way, until the first pause.
    monkeypatch.setattr("time.sleep", lambda _: (tmp_path / "a").unlink())
    Files(Settings(data_dir=tmp_path), patience=60).write("a/b", io.BytesIO(b"content"))
    assert (tmp_path / "a" / "b").read_bytes() == b"content"


def test_a_model_file_holds_no_class_of_ours_or_scikit_learns(local, tmp_path):
    content = (tmp_path / models.locate(local, train(local)).file).read_bytes()
    assert next(pickletools.genops(content))[0].name == "PROTO"
    assert b"mklserve." not in content
    assert b"sklearn" not in content
    assert b"scipy" not in content


def test_a_bad_model_file_fails_alone(local, tmp_path):
    corrupt, newer, sound = (models.locate(local, train(local)) for _ in range(3))
    (tmp_path / corrupt.file).write_bytes(b"rot")
    joblib.dump({"format_version": 99}, tmp_path / newer.file)
    with (tmp_path / newer.file).open("rb") as file, local.database.write() as connection:
        connection.execute(
            sa.update(tables.jobs)
            .where(tables.jobs.c.id == newer.id)
            .values(checksum=checksum_of(file))
        )
    with pytest.raises(errors.UnreadableModelError, match="corrupt"):
        ready_model(local, corrupt.id)
    with pytest.raises(errors.UnreadableModelError, match="format 99, from a newer"):
        ready_model(local, newer.id)
    assert load(tmp_path / sound.file).predict([[0, 1]]) == ["a"]
    assert ready_model(local, sound.id).predict([[0, 1]]) == ["a"]


def test_a_newer_database_is_refused(local, tmp_path):
    with closing(sqlite3.connect(tmp_path / "mklserve.db")) as database, database:
        database.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(errors.UnavailableError, match="newer mklserve"):
        migrate(local.database)


def test_the_cache_keeps_the_recently_used_within_its_size(local):
    first, second, third = (train(local) for _ in range(3))
    for model_id in (first, second, first, third):
        ready_model(local, model_id)
    assert [local.cache.peek(model_id) is not None for model_id in (first, second, third)] == [
        True,
        False,
        True,
    ]


def test_a_containers_memory_limit_is_found(tmp_path):
    (tmp_path / "pod" / "box").mkdir(parents=True)
    (tmp_path / "pod" / "box" / "memory.max").write_text("max\n")
    (tmp_path / "pod" / "memory.max").write_text("536870912\n")
    (tmp_path / "membership").write_text("0::/pod/box\n")
    assert cgroup_limits(tmp_path, tmp_path / "membership") == [2**29]


def test_workers_on_one_computer_share_its_memory(local, monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", list)
    for name in ("a", "b", "elsewhere"):
        local.workers.renew(name, 1, 60)
    with local.database.write() as connection:
        for name, machine in (("b", f"box {workers._computer()} pid:[1]"), ("elsewhere", "x y z")):
            moved = tables.workers.update().where(tables.workers.c.id == name)
            connection.execute(moved.values(machine=machine))
    assert (sharing := local.workers.sharing("c")) == (3, 2)
    assert memory_limit(Settings(), *sharing) == psutil.virtual_memory().total // 3
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [1000])
    assert memory_limit(Settings(), *sharing) == 500
    assert memory_limit(Settings(memory_limit_mb=1), *sharing) == 2**20


def test_a_small_job_passes_a_large_one_but_not_for_ever(monkeypatch):
    def turn(seconds, at, newest=None):
        monkeypatch.setattr(queue.time, "time", lambda: 2e9 + at)
        summary = {"estimated_seconds": seconds}
        return summary | {"turn": queue.turn_of(summary, newest)}

    large = turn(300, 0)
    assert turn(5, 60, large)["turn"] < large["turn"] < turn(5, 3600, large)["turn"]
    assert large["turn"] < turn(280, 0, large)["turn"]


def test_a_spread_job_that_is_handed_back_keeps_its_progress(local):
    job_id, plan = jobs.submit(local, lambda: work(local)), StoredFile("plan", "")
    local.parts.add(local.jobs.claim(job_id)[0], Waiting(0, plan, 1, {}, 0.2, 0.9, "shuffling"))
    assert models.get(local, job_id).stage == "shuffling, waiting for a worker"
    batch = local.parts.claim(job_id, 0, 0)[0]
    assert models.get(local, job_id).stage == "shuffling"
    local.parts.succeed(batch, Finished(plan, 1))
    local.jobs.release(local.jobs.claim(job_id)[0])
    assert models.get(local, job_id).progress == pytest.approx(0.9)


def test_a_name_is_read_as_it_stood_at_one_moment(context, monkeypatch):
    first, second = train(context), train(context)
    names.pin(context, "churn", first)
    serving = stored_names.serving

    def after_a_change(connection, name):
        patch.undo()
        names.pin(context, "churn", second)
        return serving(connection, name)

    with monkeypatch.context() as patch:
        patch.setattr(stored_names, "serving", after_a_change)
        found = names.get(context, "churn")
    assert found.model_id == found.history[-1].model_id == first
