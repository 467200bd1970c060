"""Random kills, database restarts and stalled uploads, under spread jobs, pins, imports, deletes
and predictions.

Exits 1 if anything that was acknowledged is lost, a name answers with the wrong model, or a job
fails of kills that hit different parts of it.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.common import print_table
from benchmarks.forked_api import ForkedApi
from mklserve import Client, MKLServeError, errors
from mklserve.jobs.runner import MOST_ATTEMPTS
from tests.harness import Site, environment, eventually, free_port
from tests.services import ObjectStore, Postgres, StallingLink

NAME, ROW = "live", [[0.1, 0.2, 0.3]]
VARIANTS = (120, 121, 122)  # Rows. Each gives other scores, so that a mix-up would show.
ASKED = {"repeats": 1, "folds": 3, "permutations": 20}  # Enough for the job to be spread.
KILLS_BETWEEN_RESTARTS, KILLS_BETWEEN_STALLS = 100, 10
COMMIT_SECONDS = 5  # By which a change can show later than the time in its history.


class Users:
    """What the clients do, and what they were told."""

    def __init__(self, urls: list[str], folder: Path) -> None:
        self.clients, self._folder = [Client(url, retries=0) for url in urls], folder
        self.patient = Client(urls[0], retries=8)
        self.acknowledged: dict[str, int] = {}
        self.deleting: set[str] = set()
        self.withheld: set[str] = set()
        self.answers: list[tuple[float, float, str, Any]] = []
        self.done: Counter[str] = Counter()
        self.expected = {}
        for rows in VARIANTS:
            model = self.patient.wait(self._train(rows, "always"))
            self.expected[rows] = self.patient.predict(model, ROW, scores=True).scores
            self.patient.export(model, folder / f"{rows}.npz")

    def _train(self, rows: int, promote: str) -> str:
        X = np.random.default_rng(0).normal(size=(rows, 3))
        options = {"name": NAME, "promote": promote, **ASKED}
        model_id = self.patient.train(X, (X[:, 0] > X[:, 1]).tolist(), wait=False, **options).id
        self.acknowledged[model_id] = rows
        self.withheld |= {model_id} if promote == "never" else set()
        return model_id

    def train(self, rng: random.Random) -> None:
        self._train(rng.choice(VARIANTS), rng.choice(["always", "always", "never"]))
        self.done["job"] += 1

    def operate(self, rng: random.Random) -> None:
        client, rows = rng.choice(self.clients), rng.choice(VARIANTS)
        other = rng.choice([i for i in [*self.acknowledged] if i not in self.withheld][-20:])
        action = rng.choice(["pin", "unpin", "unpin", "rollback", "import", "delete"])
        if action == "import":
            self.acknowledged[client.import_model(self._folder / f"{rows}.npz", NAME).id] = rows
        elif action == "delete":
            self._delete(client, other)
        else:
            getattr(client, action)(NAME, *[other] * (action == "pin"))
        self.done[action] += 1

    def _delete(self, client: Client, model_id: str) -> None:
        asked_before = model_id in self.deleting
        self.deleting.add(model_id)
        try:
            client.delete(model_id)
        except errors.ConflictError:
            self.deleting -= set() if asked_before else {model_id}
            raise

    def predict(self, rng: random.Random) -> None:
        """Like a load balancer, it turns to the other API when one does not answer."""
        for client in rng.sample(self.clients, 2):
            start = time.time()
            with suppress(MKLServeError):
                found = client.predict(NAME, ROW, scores=True)
                return self.answers.append((start, time.time(), found.model_id, found.scores))
        self.done["unanswered prediction"] += 1
        return None

    def wrong_answers(self) -> int:
        history = self.patient.name(NAME).history
        ends = [later.since.timestamp() for _, later in pairwise(history)] + [np.inf]
        served: dict[str | None, list[tuple[float, float]]] = {}
        for entry, end in zip(history, ends, strict=True):
            served.setdefault(entry.model_id, []).append((entry.since.timestamp(), end))

        def is_right(start: float, stop: float, model_id: str, scores: Any) -> bool:
            spans = served.get(model_id, [])
            variants = [self.acknowledged[model_id]] if model_id in self.acknowledged else VARIANTS
            return (
                model_id not in self.withheld
                and any(since <= stop and start <= end + COMMIT_SECONDS for since, end in spans)
                and any(np.allclose(scores, self.expected[rows]) for rows in variants)
            )

        return sum(not is_right(*answer) for answer in self.answers)


def repeat(action: Callable[[random.Random], None], pause: float, done: threading.Event) -> None:
    rng = random.Random(pause)
    while not done.wait(pause):
        with suppress(MKLServeError):
            action(rng)


def is_up(api: ForkedApi) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{api.url}/v2/health/live", verify=False).is_success
    return False


def restart(api: ForkedApi, log: Path, tally: Counter[str]) -> None:
    api.close()
    api.start()
    eventually(lambda: api.has_ended or is_up(api))
    if api.has_ended:  # Its port, for one, may have gone to a client's connection meanwhile.
        print("An API did not start:", *log.read_text().splitlines()[-3:], file=sys.stderr)
        tally["failed start"] += 1
        time.sleep(1)
        restart(api, log, tally)


def kill_one(site: Site, apis: list[ForkedApi], rng: random.Random, tally: Counter[str]) -> str:
    """kill -9 of an API, a worker or a worker's child, which a supervisor would then restart."""
    kind, worker = rng.choices(["API", "worker", "child"], [8, 1, 1])[0], rng.choice(site.processes)
    if kind == "API":
        restart(rng.choice(apis), site.folder / "api.log", tally)
    elif kind == "child" and (children := worker.spawned()):
        with suppress(psutil.NoSuchProcess):
            children[0].kill()
    else:
        kind = "worker"
        worker.signal(signal.SIGKILL)
        worker.start()
    return kind


def counted(tally: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in tally.most_common())


def verdict(users: Users, stored: Callable[[], set[str]]) -> dict[str, Any]:
    client = users.patient
    with suppress(AssertionError):
        eventually(lambda: time.sleep(1) or all(m.ended for m in client.models(light=True)), 900)
    models = {model.id: model for model in client.models(light=True)}
    ready = {i: model for i, model in models.items() if model.status == "ready"}

    def orphans() -> set[str]:
        return stored() - ready.keys()

    with suppress(AssertionError):
        eventually(lambda: not orphans(), 90)
    owed = users.acknowledged.keys() - users.deleting
    return {
        "ready at the end": len(ready),
        "failed, with a reason": counted(Counter(m.error for m in models.values() if m.error)) or 0,
        "predictions": f"{len(users.answers):,}",
        "lost": sum(i not in models or not models[i].ended for i in owed),
        "damaged": sum(
            not np.allclose(client.predict(m, ROW, scores=True).scores, users.expected[m.n_rows])
            for m in ready.values()
        ),
        "wrong answers": users.wrong_answers(),
        "folders left behind": len(orphans()),
    }


def starts_before_failing(logs: str) -> list[int]:
    """For each job that failed, how often the workers began its most repeated piece of work."""
    events = [json.loads(line) for line in logs.splitlines() if '"mklserve.jobs.runner"' in line]
    starts: dict[str, Counter[Any]] = defaultdict(Counter)
    spreads: Counter[str] = Counter()
    for event in sorted(events, key=lambda event: event["time"]):
        job = event["job_id"]
        spreads[job] += event["message"] == "job spread"
        if event["message"].endswith("started"):
            starts[job][(event["step"], event["part"]) if "part" in event else spreads[job]] += 1
    failed = [event["job_id"] for event in events if event["message"] == "job failed"]
    return [max(starts[job].values(), default=0) for job in failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    n_kills, rng, done = parser.parse_args().kills, random.Random(0), threading.Event()
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres()))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {"database_url": postgres.new_database(), "sweep_after_seconds": 45}
        (folder / "s3").mkdir()
        bucket = stack.enter_context(closing(ObjectStore(folder / "s3")))
        settings |= bucket.new_folder()
        port = int(settings["AWS_ENDPOINT_URL"].rpartition(":")[2])
        link = stack.enter_context(closing(StallingLink(port)))
        settings["AWS_ENDPOINT_URL"] = link.url
        site = stack.enter_context(closing(Site(folder, worker_timeout_seconds=20, **settings)))
        apis = [
            ForkedApi(environment(**site.settings), free_port(), folder / "api.log") for _ in "ab"
        ]
        for api in apis:
            stack.callback(api.close)
            site.worker()
        eventually(lambda: all(map(is_up, apis)))
        users, kills, start = Users([api.url for api in apis], folder), Counter(), time.monotonic()
        with ThreadPoolExecutor() as pool:
            paces = ((users.train, 12), (users.operate, 0.7), (users.predict, 0.1))
            running = [pool.submit(repeat, action, pause, done) for action, pause in paces]
            try:
                for number in range(1, n_kills + 1):
                    time.sleep(rng.uniform(0, 1))
                    kills[kill_one(site, apis, rng, users.done)] += 1
                    if number % KILLS_BETWEEN_RESTARTS == KILLS_BETWEEN_RESTARTS // 2:
                        postgres.stop()
                        postgres.start()
                        users.done["database crash"] += 1
                        print(f"{number} kills", file=sys.stderr)
                    if number % KILLS_BETWEEN_STALLS == 0:
                        link.stalls.set()
                    else:
                        link.stalls.clear()
                    # One that started during an outage has ended, as it should.
                    for worker in site.processes:
                        if worker.popen.poll() is not None:
                            worker.start()
            finally:
                done.set()
                link.stalls.clear()
            for future in running:
                future.result()
        outcome = verdict(users, lambda: bucket.folders(f"{settings['storage_url']}/trained"))
        users.done["stalled upload"] = len(link.stalled)
        facts = {"kills": counted(kills), "done": counted(users.done), **outcome}
        logs = "".join(log.read_text() for log in folder.glob("*.log"))
    starts = starts_before_failing(logs)
    facts |= {
        "starts of one piece of work, in each failed job": starts,
        "failed too soon": sum(count < MOST_ATTEMPTS for count in starts),
        "jobs spread, and their batches": [
            logs.count(f'"{m}"') for m in ("job spread", "part done")
        ],
        "replies of 500": logs.count("request raised"),
        "seconds": round(time.monotonic() - start),
    }
    print_table(("soak", "measured"), facts.items())
    faults = ("lost", "damaged", "wrong answers", "folders left behind", "replies of 500")
    sys.exit(any(facts[name] for name in (*faults, "failed too soon")))


if __name__ == "__main__":
    main()
