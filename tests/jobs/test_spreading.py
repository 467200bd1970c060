"""One job on several workers: the same model, and a worker that dies loses only what it held."""

import json
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import psycopg
import pytest

from mklserve import MKLClassifier
from tests.api.test_main_job import FIXED, TINY
from tests.harness import eventually, is_running
from tests.services import Pooler

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6)).round(3)
Y = (X[:, 0] * X[:, 1] + RNG.normal(size=200) / 3 > 0).astype(int)


def shuffles(count):
    return {"X": X.tolist(), "y": Y.tolist(), "repeats": 1, "folds": 3, "permutations": count}


def events(workers, message):
    lines = (line for worker in workers for line in worker.log.read_text().splitlines())
    return [
        entry
        for line in lines
        if line[:1] == "{" and (entry := json.loads(line))["message"] == message
    ]


def started(site, count):
    server, workers = site.server("--no-worker"), [site.worker() for _ in range(count)]
    eventually(lambda: server.get("/health").json()["workers"] == count)
    return server, workers


def test_the_model_is_the_same_and_kills_at_different_parts_fail_nothing(any_site):
    server, workers = started(any_site, 2)
    model_id, progress = server.submit(shuffles(25)), []
    for kill in range(4):  # More than a job's three attempts.
        eventually(lambda: len(events(workers, "part done")) > kill)  # noqa: B023
        progress.append(server.model(model_id)["progress"])
        if kill == 1:
            workers[1].close()
            workers[1].start()
        else:
            eventually(workers[0].spawned)[-1].kill()
    assert server.model(model_id, wait=120)["status"] == "ready"
    assert progress == sorted(progress) != [progress[0]] * 4
    assert set(Counter(entry["part"] for entry in events(workers, "part done")).values()) == {1}
    assert all(events([worker], "part started") for worker in workers)
    alone = MKLClassifier(repeats=1, folds=3, permutations=25).fit(X, Y)
    assert (
        server.get(f"/models/{model_id}/report").json()["permutation"]
        == alone.report().permutation.model_dump()
    )
    assert server.predict(model_id, X=X.tolist(), scores=True)["scores"] == pytest.approx(
        alone.class_scores(X)
    )


def test_regions_are_spread_and_the_search_is_not_repeated(site):
    rows = np.random.default_rng(0).uniform(size=(9000, 2)).round(4)
    y = (np.floor(9 * rows).sum(axis=1) % 2).astype(int)
    site.settings["kernel_memory_mb"] = 65
    server, workers = started(site, 2)
    model = server.train({"X": rows.tolist(), "y": y.tolist()})
    assert (model["fit"]["method"], len(events(workers, "job spread"))) == ("regions", 1)
    assert events(workers, "job ready")[0]["seconds"] < events(workers, "job spread")[0]["seconds"]
    found = server.predict(model["id"], X=rows[:200].tolist(), scores=True)["scores"]
    assert found == pytest.approx(MKLClassifier(memory_mb=65).fit(rows, y).class_scores(rows[:200]))
    eventually(lambda: len([*(site.data_dir / "trained" / model["id"]).iterdir()]) == 1)


def leftovers(site, model_id):
    with closing(sqlite3.connect(site.data_dir / "mklserve.db")) as database:
        rows = [
            database.execute(f"SELECT * FROM {table}").fetchall()
            for table in ("job_parts", "workflow_status")
        ]
    return [*rows[0], *rows[1], *(site.data_dir / "trained").glob(model_id)]


def test_a_smaller_job_passes_and_stopping_reaches_every_part(site):
    server, workers = started(site, 2)
    for stop in (lambda path: server.post(f"{path}/cancel"), server.delete):
        done = len(events(workers, "part started"))
        large = server.submit(shuffles(3000))
        eventually(lambda: len(events(workers, "part started")) >= done + 2)  # noqa: B023
        if stop != server.delete:
            assert server.train({**TINY, **FIXED})["status"] == "ready"
        children = [worker.spawned()[0] for worker in workers]
        stop(f"/models/{large}")
        eventually(lambda: not any(map(is_running, children)))  # noqa: B023
        eventually(lambda: not leftovers(site, large))  # noqa: B023


def test_one_worker_takes_jobs_in_turn_goes_on_after_a_restart_and_keeps_the_time_limit(site):
    server, (worker,) = started(site, 1)
    jobs = [server.submit(shuffles(150)) for _ in range(2)]
    eventually(lambda: events([worker], "part done"))
    assert [server.model(job)["status"] for job in jobs] == ["running", "queued"]
    worker.signal(signal.SIGTERM)
    site.worker(job_timeout_seconds=0.5)
    assert ["time limit" in server.model(job, wait=60)["error"] for job in jobs] == [True] * 2
    eventually(lambda: not leftovers(site, jobs[0]))


def test_behind_a_pooler_in_transaction_mode(site, postgres):
    with closing(Pooler(postgres)) as pooler:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
        server = site.server(database_url=url)
        model_id = server.train({**TINY, **FIXED, "name": "pooled"})["id"]
        assert {server.predict("pooled", X=[[0, 1]])["model_id"] for _ in range(30)} == {model_id}
        assert server.train(shuffles(20))["status"] == "ready"
        assert "prepared statement" not in server.log.read_text()
        assert left_on_connections(url) == {("0", 0)}


def left_on_connections(url):
    """The timeout and the count of session locks on each of the pooler's connections."""
    query = (
        "SELECT current_setting('idle_in_transaction_session_timeout'), (SELECT count(*) FROM "
        "pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND state = 'idle')"
    )
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        return {connection.execute(query).fetchone() for _ in range(20)}


def test_equal_jobs_end_in_turn(site):
    server, workers = started(site, 2)
    jobs = [server.submit(shuffles(40)) for _ in range(3)]
    assert [server.model(job, wait=120)["status"] for job in jobs] == ["ready"] * 3
    first_end = next(e["time"] for e in events(workers, "job ready") if e["job_id"] == jobs[0])
    last_parts = [e["time"] for e in events(workers, "part started") if e["job_id"] == jobs[2]]
    assert sum(time < first_end for time in last_parts) <= 1 < len(last_parts)
