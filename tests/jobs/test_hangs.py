"""A frozen database or object store costs seconds, and nothing needs a restart afterwards."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from mklserve.errors import UnavailableError
from mklserve.settings import Settings
from mklserve.store import files, s3
from tests.api.test_main_job import FIXED, TINY
from tests.harness import eventually, frozen
from tests.services import StallingLink, slow_link

# The promises are 3 s and 10 s. Here they are only time-outs, with room for a busy machine.
HEALTH, ANSWER = {"timeout": 6}, {"timeout": 20}
ROWS = [[0, 1]] * 50


@pytest.fixture
def shared(site, postgres, object_store):
    site.settings |= {"database_url": postgres.new_database(), **object_store.new_folder()}
    return site.server()


def is_well(server):
    return server.get("/health").json().get("status") == "ok"


def predict(server, model_id):
    return httpx.post(f"{server.url}/predict", json={"model_id": model_id, "X": ROWS}, **ANSWER)


def test_a_frozen_database(shared, postgres):
    model_id = shared.train(TINY | FIXED)["id"]
    with frozen(postgres.pid), ThreadPoolExecutor(30) as pool:
        replies = [pool.submit(predict, shared, model_id) for _ in range(30)]
        assert shared.get("/health", **HEALTH).status_code == 503
        assert shared.post("/train", json=TINY, **ANSWER).status_code == 503
        assert {reply.result().status_code for reply in replies} == {503}
        assert "mklserve_database_up 0" in shared.get("/metrics", **ANSWER).text
    eventually(lambda: is_well(shared))
    assert predict(shared, shared.train(TINY | FIXED)["id"]).status_code == 200


def test_a_frozen_object_store(shared, object_store, site):
    cached, unloaded, doomed = (shared.train(TINY | FIXED)["id"] for _ in range(3))
    shared.predict(cached, X=ROWS)
    with frozen(object_store.popen.pid), ThreadPoolExecutor(60) as pool:
        replies = [pool.submit(predict, shared, unloaded) for _ in range(50)]
        time.sleep(1)
        assert predict(shared, cached).status_code == 200
        assert not any(reply.done() for reply in replies)
        health = shared.get("/health", **HEALTH).json()
        assert health["status"] == "degraded"
        assert "The storage cannot be written to." in health["problems"]
        assert {reply.result().status_code for reply in replies} == {503}
        assert shared.post("/train", json=TINY, **ANSWER).status_code == 503
        for _ in range(2):
            refusal = shared.delete(f"/models/{doomed}", **ANSWER)
            assert (refusal.status_code, "still there" in refusal.text) == (503, True)
    eventually(lambda: is_well(shared))
    assert predict(shared, unloaded).status_code == 200
    eventually(lambda: not object_store.holds(site.settings["storage_url"], doomed))
    assert object_store.holds(site.settings["storage_url"], cached)


def test_a_database_that_takes_no_writes_is_not_healthy(site, postgres):
    url = postgres.new_database()
    server, name = site.server(database_url=url), url.rpartition("/")[2]
    model_id = server.train(TINY | FIXED)["id"]
    postgres.execute(
        f"ALTER DATABASE {name} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    assert "The database cannot be written to." in server.get("/health").json()["problems"]
    assert predict(server, model_id).status_code == 200
    assert server.post("/train", json=TINY).status_code == 503


def test_a_slow_link_that_makes_progress_works(object_store, monkeypatch):
    """A block then takes several times as long as a silent store is waited for."""
    monkeypatch.setattr(files, "_SILENCE_SECONDS", 2)
    settings, content = object_store.new_folder(), os.urandom(6 * 2**20)
    with slow_link(int(settings["AWS_ENDPOINT_URL"].rpartition(":")[2]), 2**20) as port:
        for name, value in (
            object_store.variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        ).items():
            monkeypatch.setenv(name, value)
        store = files.Files(Settings(storage_url=settings["storage_url"]))
        with store.read("large", store.write("large", io.BytesIO(content))) as file:
            assert file.read() == content


@pytest.mark.parametrize(("size", "after_bytes"), [(2**10, 0), (6 * 2**20, 2**20)])
def test_an_upload_that_stalls_ends_though_probes_pass(
    object_store, monkeypatch, size, after_bytes
):
    monkeypatch.setattr(s3, "_REPLY_SECONDS", 2)
    monkeypatch.setattr(s3, "_LEAST_BYTES_A_SECOND", 5 * 2**20)
    settings, content = object_store.new_folder(), os.urandom(size)
    port = int(settings["AWS_ENDPOINT_URL"].rpartition(":")[2])
    with closing(StallingLink(port, after_bytes)) as link:
        for name, value in (object_store.variables | {"AWS_ENDPOINT_URL": link.url}).items():
            monkeypatch.setenv(name, value)
        store = files.Files(Settings(storage_url=settings["storage_url"]))
        link.stalls.set()
        with pytest.raises(UnavailableError, match="stalled"):
            store.write("folder/file", io.BytesIO(content))
        assert (len(link.stalled), object_store.holds(settings["storage_url"], "file")) == (
            1,
            False,
        )
        link.stalls.clear()
        with store.read("file", store.write("file", io.BytesIO(content))) as file:
            assert file.read() == content
