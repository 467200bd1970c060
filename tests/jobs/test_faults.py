"""An accepted job always ends, and a ready model is never lost. Every fault here is real."""

import fcntl
import os
import select
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.api.test_main_job import FIXED, TINY
from tests.harness import eventually, is_running, noise_job
from tests.services import Postgres

A_FEW_SECONDS, FOREVER = 600, 10**7

pytestmark = pytest.mark.slow


def all_end(processes):
    eventually(lambda: not any(map(is_running, processes)), 20)


@contextmanager
def between_writes(site):
    """Frozen in mid-write, a process would hold SQLite's one write lock for good."""
    if "database_url" in site.settings:
        yield
        return
    with closing(sqlite3.connect(site.data_dir / "mklserve.db", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def test_a_short_job_passes_a_long_one(any_site):
    server = any_site.server()
    long, next_long = (server.submit(noise_job(FOREVER)) for _ in range(2))
    server.computing(long)
    usual = len(server.spawned())
    assert server.train({**TINY, **FIXED})["status"] == "ready"
    assert [server.model(job)["status"] for job in (long, next_long)] == ["running", "queued"]
    for job in (next_long, long):
        server.delete(f"/models/{job}")
    eventually(lambda: len(server.spawned()) == usual)


@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_stopping_a_job_ends_its_computation(any_site, how, request):
    server = any_site.server()
    ready, model_id = server.train({**TINY, **FIXED})["id"], server.submit(noise_job(FOREVER))
    server.computing(model_id)
    assert server.predict(ready, X=[[0, 1]])["predictions"] == ["a"]
    assert server.post("/predict", json={"model_id": model_id, "X": [[1, 2, 3]]}).status_code == 409
    child = server.spawned()[-1]

    def has_files():
        if url := any_site.settings.get("storage_url"):
            return request.getfixturevalue("object_store").holds(url, model_id)
        return (any_site.data_dir / "trained" / model_id).exists()

    assert has_files()
    if how == "cancel":
        assert server.post(f"/models/{model_id}/cancel").json()["status"] == "cancelled"
        assert server.post(f"/models/{ready}/cancel").status_code == 409
    else:
        server.delete(f"/models/{model_id}")
    all_end([child])
    server.train({**TINY, **FIXED})
    assert server.model(model_id)["status"] == ("cancelled" if how == "cancel" else 404)
    assert not has_files()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_a_job_survives_a_restart_and_nothing_is_orphaned(site, number):
    server = site.server()
    model_id = server.submit(noise_job(A_FEW_SECONDS))
    server.computing(model_id)
    family = server.descendants()
    server.signal(number)
    all_end(family)
    server.start()
    assert server.model(model_id, wait=90)["status"] == "ready"


def test_serve_replaces_its_killed_worker(site):
    server = site.server()
    model_id = server.submit(noise_job(A_FEW_SECONDS))
    server.computing(model_id)
    worker, child = server.spawned()
    worker.kill()
    all_end([child])
    assert server.model(model_id, wait=90)["status"] == "ready"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_live_worker_adopts_the_job_of_a_dead_one(any_site, number):
    server, first = any_site.server("--no-worker"), any_site.worker()
    model_id = server.submit(noise_job(A_FEW_SECONDS))
    server.computing(model_id)
    with between_writes(any_site):
        first.popen.send_signal(number)
        eventually(lambda: psutil.Process(first.popen.pid).status() in ("stopped", "zombie"))
    any_site.worker()
    model = server.model(model_id, wait=60)
    assert model["status"] == "ready"
    first.popen.send_signal(signal.SIGCONT)  # Its stale attempt must change nothing.
    eventually(lambda: server.get("/health").json()["workers"] == 1 + (number == signal.SIGSTOP))
    server.train({**TINY, **FIXED})
    assert server.model(model_id) == model
    assert len(server.predict(model_id, X=[[0, 0, 0]])["predictions"]) == 1


def test_a_job_that_kills_its_process_three_times_fails(any_site):
    server = any_site.server()
    model_id, behind = server.submit(noise_job(FOREVER)), server.submit(noise_job(1))
    killed = set()

    def kill_each_attempt():
        model = server.model(model_id)
        if model["stage"] and model["started_at"] not in killed:
            killed.add(model["started_at"])
            server.spawned()[-1].kill()
        return model["error"]

    assert "tried 3 times; the last time, its process was killed by SIGKILL" in eventually(
        kill_each_attempt
    )
    assert len(killed) == 3
    assert server.model(behind, wait=60)["status"] == "ready"


def test_a_process_that_is_killed_as_it_starts_costs_no_attempt(site):
    server, worker = site.server("--no-worker"), site.worker()
    model_id, killed = server.submit(noise_job(A_FEW_SECONDS)), set()
    server.computing(model_id)
    for _ in range(3):
        (child,) = eventually(lambda: {*worker.spawned()} - killed)
        child.kill()
        killed.add(child)
    assert server.model(model_id, wait=60)["status"] == "ready"


@pytest.mark.skipif(not hasattr(fcntl, "F_SETPIPE_SZ"), reason="shrinking a pipe needs Linux")
@pytest.mark.parametrize("victim", [0, 1], ids=["worker", "child"])
def test_a_kill_while_the_model_is_written(site, victim):
    """A pipe where the half-written file goes holds the writer there, for as long as the test
    needs."""
    server = site.server()
    model_id = server.submit(noise_job(A_FEW_SECONDS, rows=400))
    server.computing(model_id)
    with closing(sqlite3.connect(site.data_dir / "mklserve.db")) as database:
        (attempt,) = database.execute("SELECT attempt FROM jobs").fetchone()
    folder = site.data_dir / "trained" / model_id
    os.mkfifo(folder / f"{attempt}.joblib.partial")
    pipe = os.open(folder / f"{attempt}.joblib.partial", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    assert select.select([pipe], [], [], 60)[0]
    server.spawned()[victim].kill()
    assert server.model(model_id, wait=90)["status"] == "ready"
    assert len(server.predict(model_id, X=[[0, 0, 0]])["predictions"]) == 1
    eventually(lambda: [path.suffix for path in folder.iterdir()] == [".joblib"])
    os.close(pipe)


def test_a_job_has_a_time_limit(site):
    server = site.server(job_timeout_seconds=1)
    assert "time limit of 1 s" in server.model(server.submit(noise_job(FOREVER)), wait=60)["error"]


def test_postgres_restarts_during_a_fit(site):
    with closing(Postgres()) as postgres:
        server = site.server(database_url=postgres.new_database())
        model_id = server.submit(noise_job(A_FEW_SECONDS))
        server.computing(model_id)
        child = server.spawned()[-1]
        postgres.stop()
        assert server.get("/health").status_code == 503
        assert server.post("/train", json=TINY).json()["code"] == "unavailable"
        eventually(lambda: len(list((site.data_dir / "trained" / model_id).glob("*.joblib"))) == 2)
        postgres.start()
        assert server.model(model_id, wait=90)["status"] == "ready"
        assert is_running(child)
        server.train({**TINY, **FIXED})


def test_processes_that_start_together_share_one_state(any_site):
    workers = [any_site.worker() for _ in range(3)]  # They all migrate at once.
    first, second = any_site.server("--no-worker"), any_site.server("--no-worker")
    eventually(lambda: first.get("/health").json()["workers"] == 3)
    jobs = [first.submit({**TINY, **FIXED, "name": "shared"}) for _ in range(6)]
    assert {second.model(job, wait=60)["status"] for job in jobs} == {"ready"}
    assert sum(worker.log.read_text().count("job started") for worker in workers) == 6
    assert second.predict("shared", X=[[0, 1]])["model_id"] == jobs[-1]
    first.delete(f"/models/{jobs[-1]}")
    assert second.predict("shared", X=[[0, 1]])["model_id"] == jobs[-2]


def test_a_model_is_deleted_while_it_predicts(any_site):
    server = any_site.server()
    body = {"model_id": server.train({**TINY, **FIXED})["id"], "X": [[0, 1]] * 5000}
    with ThreadPoolExecutor(4) as pool:
        pending = [pool.submit(server.post, "/predict", json=body) for _ in range(40)]
        pending[0].result()
        assert server.delete(f"/models/{body['model_id']}").status_code == 204
    for reply in (future.result() for future in pending):
        assert reply.status_code in (200, 404), reply.text
        assert reply.status_code == 404 or reply.json()["predictions"] == ["a"] * 5000
    assert server.post("/predict", json=body).status_code == 404


@pytest.fixture
def small_disk(site):
    site.data_dir.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", site.data_dir]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield site.data_dir
    site.close()
    subprocess.run(["umount", "--lazy", site.data_dir], check=True)


def test_the_disk_fills(site, small_disk):
    server = site.server()
    ready, model_id = server.train({**TINY, **FIXED})["id"], server.submit(noise_job(A_FEW_SECONDS))
    server.computing(model_id)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(2**24))
    refused = server.post("/train", json=TINY)
    assert refused.status_code == 503
    assert "No space left" in refused.text or "disk is full" in refused.text
    assert server.predict(ready, X=[[0, 1]])["predictions"] == ["a"]
    (small_disk / "ballast").unlink()
    model = server.model(model_id, wait=90)
    assert model["status"] == "ready" or "No space left" in model["error"]
    server.train({**TINY, **FIXED})
