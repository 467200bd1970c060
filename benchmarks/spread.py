"""One job on one worker and on two, each held to one core; a kill; and 64 workers by simulation."""

import heapq
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import print_table, run_parts
from mklserve import Client
from mklserve.service.batches import batch_count
from tests.harness import Site, environment, eventually


def study(folder: Path, **options: Any) -> dict[str, Any]:
    own = folder / "studies" / "breast_tcga"
    views = [
        path for path in sorted(own.iterdir()) if ".csv" in path.name and path.stem != "labels"
    ]
    return {"data": own / "labels.csv", "view_files": views, "target": "label", **options}


def covertype(folder: Path) -> dict[str, Any]:
    return {
        "data": pd.read_csv(folder / "scale" / "covertype_50k.csv.gz").sample(
            40_000, random_state=0
        )
    }


@contextmanager
def cluster(workers: int) -> Iterator[tuple[Site, Client]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Site(folder, OMP_NUM_THREADS=1, worker_timeout_seconds=20)) as site,
    ):
        client = Client(site.server("--no-worker").url)
        for _ in range(workers):
            site.worker()
        eventually(lambda: client.health().workers == workers)
        time.sleep(15)  # Until their children have started.
        yield site, client


def seconds(client: Client, job: dict[str, Any]) -> float:
    model = client.train(**job)
    return (model.finished_at - model.created_at).total_seconds()


def events(site: Site, message: str) -> list[dict[str, Any]]:
    lines = (line for process in site.processes for line in process.log.read_text().splitlines())
    found = (json.loads(line) for line in lines if line.startswith("{"))
    return [entry for entry in found if entry["message"] == message]


def moment(entry: dict[str, Any]) -> float:
    return datetime.fromisoformat(entry["time"]).timestamp()


def ceiling() -> float:
    """What two cores give two processes that have nothing to do with each other."""
    fit = """if True:
        import time, numpy, mklserve
        X = numpy.random.default_rng(0).normal(size=(200, 50))
        mklserve.ConvMKL().fit(X, X[:, 0] > 0)
        start = time.time()
        mklserve.ConvMKL(repeats=4).fit(X, X[:, 0] > 0)
        print(time.time() - start)"""

    def run(_: int) -> float:
        return float(
            subprocess.check_output([sys.executable, "-c", fit], env=environment(OMP_NUM_THREADS=1))
        )

    with ThreadPoolExecutor() as pool:
        return 2 * run(0) / max(pool.map(run, range(2)))


def workers(folder: Path) -> None:
    jobs = {"nested": study(folder, repeats=10), "covertype in regions": covertype(folder)}
    took, rows = {}, []
    for count in (1, 2):
        with cluster(count) as (_, client):
            took[count] = [seconds(client, job) for job in jobs.values()]
            if count == 1:
                computed = [model.fit.seconds for model in client.models()[::-1]]
    for name, one, two, own in zip(jobs, took[1], took[2], computed, strict=True):
        rows.append([name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", f"{1 - own / one:.1%}"])
    print_table(("seconds", "one worker", "two", "ratio", "not computing, of one"), rows)
    print_table(("two separate processes, over one",), [[f"{ceiling():.2f}"]])


def kill(folder: Path) -> None:
    with cluster(2) as (site, client):
        model = client.train(**study(folder, repeats=10), wait=False)
        eventually(lambda: client.model(model).progress >= 0.8, 600)
        site.processes[1].close()
        client.wait(model)
        started, done = (len(events(site, f"part {what}")) for what in ("started", "done"))
    print_table(("a worker killed at 80%: batches", "begun twice"), [[done, started - done]])


def simulated(folder: Path) -> None:
    """From one worker's log: the time of a part, of the queue, and of the job's own steps."""
    measured, wanted, n_workers = 40, 1000, 64
    with cluster(1) as (site, client):
        client.train(**study(folder, repeats=1, permutations=measured))
        (first,), (last,), batches = (
            events(site, m) for m in ("job spread", "job ready", "part done")
        )
        start, begun = (events(site, f"{what} started")[0] for what in ("job", "part"))
    ends, began = [*map(moment, batches)], moment(begun)
    queueing = (moment(first) - moment(start) - first["seconds"]) / len(batches)
    took = np.array([entry["seconds"] for entry in batches])
    gap = float(np.mean(np.diff([began, *ends]) - took))
    part, n_parts = took.sum() / (5 * measured + 5), 5 * wanted + 5
    rng = np.random.default_rng(0)

    def total(count: int) -> float:
        n_batches, free = batch_count(n_parts, part * n_parts, count), [0.0] * count
        for size in np.bincount(np.arange(n_parts) % n_batches):
            luck = rng.choice(took / took.mean())
            heapq.heappush(free, heapq.heappop(free) + gap + size * part * luck)
        return first["seconds"] + queueing * n_batches + max(free) + last["seconds"]

    facts = {
        "a part": part,
        "between batches": gap,
        "to queue a batch": queueing,
        "before the parts": first["seconds"],
        "after them": last["seconds"],
        "one worker": total(1),
        f"{n_workers} workers": total(n_workers),
        "ratio": total(1) / total(n_workers),
    }
    print_table(
        (f"{wanted:,} permutations", "seconds"), ([n, f"{v:.3f}"] for n, v in facts.items())
    )


PARTS = {part.__name__: part for part in (workers, kill, simulated)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
