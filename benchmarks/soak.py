"""200 jobs on PostgreSQL, with 50 random kills and steady predictions. Exits 1 if a job is lost."""

import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import psutil

from benchmarks.common import print_table
from mklserve import Client, MKLServeError
from tests.harness import Postgres, Server, Site, eventually, noise_job

JOBS, KILLS = 200, 50
EPOCHS = 500  # Keeps the workers busy, so that a kill lands in a fit.
ROW = [[0.1, 0.2, 0.3]]


def kill_one(site: Site, rng: random.Random) -> str:
    """kill -9 of an API, a worker or a worker's child. What a supervisor would restart is
    restarted."""
    process = rng.choice(site.processes)
    children = [] if isinstance(process, Server) else process.spawned()
    if children and rng.random() < 0.5:
        with suppress(psutil.NoSuchProcess):
            children[0].kill()
        return "child"
    process.signal(signal.SIGKILL)
    process.start()
    return "API" if isinstance(process, Server) else "worker"


def predict_steadily(
    urls: list[str], model_id: str, expected: object, done: threading.Event, tally: Counter[str]
) -> None:
    """Like a load balancer, it turns to the other API when one does not answer."""
    clients = [Client(url, retries=0) for url in urls]
    while not done.wait(0.05):
        outcome = "unanswered"
        for client in clients:
            with suppress(MKLServeError):
                outcome = (
                    "right"
                    if client.predict(model_id, ROW, scores=True).scores == expected
                    else "wrong"
                )
                break
        tally[outcome] += 1


def counted(tally: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in tally.most_common())


def main() -> None:
    rng, done, predictions, kills = random.Random(0), threading.Event(), Counter(), Counter()
    with closing(Postgres()) as postgres, tempfile.TemporaryDirectory() as folder:
        site = Site(folder, database_url=postgres.new_database(), worker_timeout_seconds=20)
        with closing(site):
            apis = [site.server("--no-worker") for _ in range(2)]
            for _ in range(2):
                site.worker()
            client, job = Client(apis[0].url, retries=8), noise_job(EPOCHS)
            X, y = job.pop("X"), job.pop("y")
            first = client.train(X, y, **job).id
            expected = client.predict(first, ROW, scores=True).scores
            watcher = threading.Thread(
                target=predict_steadily,
                args=([api.url for api in apis], first, expected, done, predictions),
            )
            start, accepted = time.monotonic(), []
            watcher.start()

            def submit_all() -> None:
                for _ in range(JOBS):
                    accepted.append(client.train(X, y, wait=False, **job).id)
                    time.sleep(0.3)

            submitter = threading.Thread(target=submit_all)
            submitter.start()
            for _ in range(KILLS):
                time.sleep(rng.uniform(0.5, 3.5))
                kills[kill_one(site, rng)] += 1
            submitter.join()
            with suppress(AssertionError):
                eventually(
                    lambda: time.sleep(1) or all(model.ended for model in client.models()), 900
                )
            done.set()
            watcher.join()
            models = [model for model in client.models() if model.id != first]
            ready = [model for model in models if model.status == "ready"]
            same = sum(
                np.allclose(client.predict(m, ROW, scores=True).scores, expected) for m in ready
            )
            starts = (
                sum(process.log.read_text().count("job started") for process in site.processes) - 1
            )
    lost = len(set(accepted) - {model.id for model in models if model.ended})
    facts = {
        "jobs accepted, and stored": f"{len(accepted)}, {len(models)}",
        "kills": counted(kills),
        "attempts started": starts,
        "ready, and predicting as the undisturbed model": f"{len(ready)}, {same}",
        "failed": [model.error for model in models if model.status == "failed"] or 0,
        "lost": lost,
        "predictions": counted(predictions),
        "seconds": round(time.monotonic() - start),
    }
    print_table(("soak", "measured"), facts.items())
    sys.exit(bool(lost or same < len(ready) or predictions["wrong"] or len(models) != JOBS))


if __name__ == "__main__":
    main()
