"""Files that no row needs go, and no others."""

import io
import os
import time
from contextlib import closing

import pytest

from mklserve.errors import UnavailableError
from mklserve.service import jobs, sweeping
from mklserve.service.context import Context
from mklserve.service.models import ready_model
from mklserve.settings import Settings
from tests.store.test_store import train, work


class Crash(BaseException):
    pass


def folders(context):
    return set(context.files.last_changes("trained"))


def later(context, monkeypatch):
    now = context.database.now
    monkeypatch.setattr(context.database, "now", lambda: now() + 4000)


def test_what_a_crash_leaves_is_swept_but_not_while_it_may_be_in_use(context, monkeypatch):
    kept = {train(context), jobs.submit(context, lambda: work(context))}

    def crash(*_):
        raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(context.jobs, "add", crash)
        with pytest.raises(Crash):
            jobs.submit(context, lambda: work(context))
    sweeping.sweep(context)
    assert len(folders(context) - kept) == 1
    later(context, monkeypatch)
    sweeping.sweep(context)
    assert (folders(context), context.orphans.due()) == (kept, [])


def test_a_writer_that_was_swept_cannot_add_its_row(context, monkeypatch):
    write = context.files.write

    def slow_write(*arguments):
        checksum = write(*arguments)
        later(context, monkeypatch)
        sweeping.sweep(context)
        return checksum

    monkeypatch.setattr(context.files, "write", slow_write)
    with pytest.raises(UnavailableError, match="swept away"):
        jobs.submit(context, lambda: work(context))
    assert context.jobs.counts() == {}


def test_with_the_wrong_database_nothing_is_swept(local, tmp_path, monkeypatch):
    model_id, wrong = train(local), f"sqlite:///{tmp_path}/other.db"
    with closing(Context(Settings(data_dir=tmp_path, database_url=wrong))) as other:
        later(other, monkeypatch)
        sweeping.sweep(other)
    assert ready_model(local, model_id).classes == ["a", "b"]


def test_old_folders_that_nobody_listed_are_removed_on_request(site):
    with closing(Context(Settings(data_dir=site.data_dir))) as context:
        model_id = train(context)
        for name in ("a" * 20, "b" * 20):
            context.files.write(f"trained/{name}/input.joblib", io.BytesIO(b"left"))
        for path in site.data_dir.glob("trained/*/*"):
            if path.parent.name != "b" * 20:
                os.utime(path, (0, time.time() - 4000))
        assert site.run("sweep", "--remove").stdout == f"trained/{'a' * 20}\n"
        assert folders(context) == {model_id, "b" * 20}
