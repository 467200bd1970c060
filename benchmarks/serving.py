"""Prediction over HTTP against MLServer, one process each, under wrk with 8 connections."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import joblib
import numpy as np
import psutil
import sklearn
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from benchmarks.common import DataSet, peer_python, print_table
from tests.harness import (
    PROGRAM,
    Process,
    Server,
    Site,
    environment,
    eventually,
    free_port,
    is_running,
    noise_job,
)
from tests.services import Postgres

SECONDS = 6
_MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}


def load(url: str, body: Any, seconds: int = SECONDS, connections: int = 8) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n')
        script.write('wrk.headers["Content-Type"] = "application/json"\n')
        script.flush()
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--latency",
            "-s",
            script.name,
            url,
        ]
        output = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in output, output
    latency = re.search(r"99%\s+([\d.]+)(\w+)", output)
    return {
        "rate": float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]),
        "p99": float(latency[1]) * _MILLISECONDS[latency[2]],
        "count": int(re.search(r"(\d+) requests in", output)[1]),
    }


def rates_in_turns(*requests: tuple[str, Any]) -> np.ndarray:
    """Turns x requests. The machine's speed wanders, so rivals alternate."""
    return np.array([[load(*request)["rate"] for request in requests] for _ in range(5)])


@contextmanager
def mlserver(folder: Path, X: np.ndarray, y: np.ndarray) -> Iterator[str]:
    """The URL of its inference route."""
    python = peer_python(
        "mlserver",
        "mlserver==1.7.1",
        "mlserver-sklearn==1.7.1",
        f"scikit-learn=={sklearn.__version__}",
        # These have only pre-releases, which pip takes when one is named.
        "opentelemetry-instrumentation-fastapi>=0.39b0",
        "opentelemetry-instrumentation-grpc>=0.39b0",
    )
    ports = {name: free_port() for name in ("http_port", "grpc_port", "metrics_port")}
    joblib.dump(SVC(C=10).fit(X, y), folder / "model.joblib")
    (folder / "settings.json").write_text(
        json.dumps({"parallel_workers": 0, "debug": False, "host": "127.0.0.1", **ports})
    )
    model = {
        "name": "svc",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    (folder / "model-settings.json").write_text(json.dumps(model))
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/svc"

    def ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/ready").is_success
        return False

    command = [Path(python).with_name("mlserver"), "start", folder]
    with closing(Process(command, environment(), folder / "mlserver.log", cwd=folder)):
        eventually(ready)
        yield f"{url}/infer"


def as_tensor(rows: np.ndarray) -> dict[str, Any]:
    tensor = {"name": "X", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel().tolist()}
    return {"inputs": [tensor]}


def timed(action: Any) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def waits_beside(action: Any, server: Server, single: dict[str, Any]) -> list[float]:
    """The milliseconds that single rows take while `action` runs."""
    with ThreadPoolExecutor(1) as pool:
        running, waits = pool.submit(action), []
        while not running.done():
            waits.append(1000 * timed(lambda: server.predict(**single)))
        running.result()
    return waits


def beside_wide_models(server: Server, single: dict[str, Any]) -> dict[str, str]:
    wide = np.random.default_rng(0).integers(9, size=(6, 20_000)).tolist()
    job = {"X": wide, "y": [0, 1] * 3, "algorithm": "conv-mkl", "params": {"alpha": 1}}
    model = server.train(job | {"kernels": [{"type": "linear"}]})
    export = server.get(f"/models/{model['id']}/export").content
    for _ in range(99):
        server.post("/models/import", files={"file": export}).raise_for_status()
    whole, light = (len(server.get(f"/models?light={flag}").content) for flag in (False, True))
    waits = waits_beside(lambda: server.get("/models"), server, single)
    return {
        "100 models of 20,000 columns, listed whole and light": f"{whole:,} and {light:,} bytes",
        "one row beside the whole list: longest": f"{max(waits):.0f} ms",
    }


def slowing_of_a_fit(server: Server, single: dict[str, Any]) -> float:
    def fit() -> None:
        server.train(noise_job(1000))

    fit()  # The worker's child may have to start first.
    alone = timed(fit)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, f"{server.url}/predict", single, int(5 * alone) + 1)
        busy = timed(fit)
        assert not loading.done(), "The fit outlasted the load."
    return busy / alone


def under_pressure(server: Server, single: dict[str, Any], rows: np.ndarray) -> dict[str, str]:
    url, process = f"{server.url}/predict", psutil.Process(server.popen.pid)
    before, count = process.memory_info().rss, 0
    while count < 100_000:
        count += load(url, single, 10)["count"]
    growth = (process.memory_info().rss - before) / 2**20

    huge = json.dumps({**single, "X": np.tile(rows, (100, 1)).tolist()})
    waits = waits_beside(
        lambda: httpx.post(url, content=huge, timeout=60).raise_for_status(), server, single
    )

    job = server.submit(noise_job(10**7, rows=3000))
    server.computing(job)
    busy, child = load(url, single), server.spawned()[-1]
    stop = timed(
        lambda: (server.post(f"/models/{job}/cancel"), eventually(lambda: not is_running(child)))
    )
    return {
        f"memory growth over {count:,} requests": f"{growth:.1f} MB",
        "one row beside a batch of 100,000: median": f"{np.median(waits):.0f} ms",
        "one row beside a batch of 100,000: longest": f"{max(waits):.0f} ms",
        "one row while a fit runs: 99th percentile": f"{busy['p99']:.1f} ms",
        "a fit under that load, over one alone": f"{slowing_of_a_fit(server, single):.1f}",
        "from cancel until the computation has stopped": f"{stop:.2f} s",
    }


def share_on_postgres(training: dict[str, Any], rows: np.ndarray) -> float:
    """Of the rate on SQLite. They take turns, because a virtual machine's speed wanders."""
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        closing(Postgres()) as postgres,
        closing(Site(one, database_url=postgres.new_database())) as on_postgres,
        closing(Site(other)) as on_sqlite,
    ):
        asked = [
            (
                f"{server.url}/predict",
                {"model_id": server.train(training)["id"], "X": rows.tolist()},
            )
            for server in (on_postgres.server(), on_sqlite.server())
        ]
        rates = rates_in_turns(*asked)
    return float(np.median(rates[:, 0] / rates[:, 1]))


def serving(data_folder: Path) -> None:
    data = DataSet(data_folder, "satimage")
    train, _ = data.split(0)
    X = data.scaled(train, "minmax").round(6)
    batches = [X[-1:], X[-1000:]]
    fixed = {"algorithm": "conv-mkl", "kernels": "paper", "params": {"alpha": 1 / len(train)}}
    training = {"X": X[train].tolist(), "y": data.y[train].tolist(), **fixed}
    iris = dict(zip("Xy", (part.tolist() for part in load_iris(return_X_y=True)), strict=True))
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Site(folder, worker_timeout_seconds=20)) as site,
    ):
        facts = {"first start, until /health answers": f"{timed(site.server):.2f} s"}
        server = site.processes[0]
        model_id = server.train(training)["id"]
        facts["iris with fixed parameters, request to ready"] = (
            f"{timed(lambda: server.train(iris | fixed)):.2f} s"
        )
        bodies = [{"model_id": model_id, "X": rows.tolist()} for rows in batches]
        with mlserver(Path(folder), X[train], data.y[train]) as infer:
            rates = [
                len(rows)
                * rates_in_turns((f"{server.url}/predict", body), (infer, as_tensor(rows)))
                for rows, body in zip(batches, bodies, strict=True)
            ]
        facts |= under_pressure(server, bodies[0], batches[1])
        facts |= beside_wide_models(server, bodies[0])
        server.close()
    share = share_on_postgres(training, batches[0])
    facts["one-row rate on PostgreSQL, of that on SQLite"] = f"{share:.0%}"
    helps = [timed(lambda: subprocess.check_output([*PROGRAM, "--help"])) for _ in range(3)]
    facts["mklserve --help"] = f"{np.median(helps):.2f} s"
    print_table(
        ("rows a second", "mklserve, 21 kernels", "MLServer, one SVC", "ratio"),
        (
            (name, *(f"{m:,.0f}" for m in np.median(r, 0)), f"{np.median(r[:, 0] / r[:, 1]):.1f}")
            for name, r in zip(("one row", "1,000 rows"), rates, strict=True)
        ),
    )
    print_table(("server", "measured"), facts.items())
