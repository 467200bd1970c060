"""The main job on the stack of docker-compose.yml, through the death of a worker and a restart.

Usage: stack.py COMPOSE_COMMAND...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import pyarrow.parquet

from mklserve import Client

COMPOSE = [
    *sys.argv[1:],
    "--progress",
    "quiet",
    "--project-name",
    f"mklserve-test-{uuid.uuid4().hex[:8]}",
]
SETTINGS = {
    "POSTGRES_PASSWORD": "p@ss/w%rd:#1",
    "MKLSERVE_API_KEY": uuid.uuid4().hex,
    "MKLSERVE_WORKER_TIMEOUT_SECONDS": "8",
}
URL, FOLDER = "http://127.0.0.1:8000", tempfile.TemporaryDirectory()
X = np.random.default_rng(0).normal(size=(200, 6)).round(3)
Y = np.where(X[:, 0] + X[:, 1] > 0, "ill", "well")


def compose(*arguments: str) -> str:
    ended = subprocess.run(
        [*COMPOSE, *arguments], env=os.environ | SETTINGS, stdout=subprocess.PIPE, text=True
    )
    assert ended.returncode == 0, ended.stdout[-3000:]
    return ended.stdout


def up() -> Client:
    compose("up", "--detach", "--wait", "--wait-timeout", "300", "--scale", "worker=2")
    return Client(URL, api_key=SETTINGS["MKLSERVE_API_KEY"])


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, compose("logs", "--tail", "30")
        time.sleep(0.5)


def events_of_worker(index: int) -> list[str]:
    lines = compose("logs", "--no-log-prefix", "--index", str(index), "worker").splitlines()
    return [json.loads(line)["message"] for line in lines if line.startswith("{")]


def parquet_file() -> Path:
    path = Path(FOLDER.name, "study.parquet")
    columns = {f"x{number}": values for number, values in enumerate(X.T)}
    pyarrow.parquet.write_table(pyarrow.table({**columns, "label": Y}), path)
    return path


def check_trimmed_libraries() -> None:
    httpx.get(f"{URL}/static/swagger/swagger-ui-bundle.js").raise_for_status()
    signing = "import h5py, s3fs, sklearn.svm; s3fs.S3FileSystem(key='k', secret='s').url('b/k')"
    compose(
        "exec",
        "--no-TTY",
        "--env",
        "AWS_EC2_METADATA_DISABLED=true",
        "api",
        "python",
        "-c",
        signing,
    )


def main_job() -> None:
    with up() as client:
        assert client.health().workers == 2
        model = client.train(parquet_file(), name="first", views={"a": "x[01]", "b": "x[2-5]"})
        assert model.cv_accuracy > 0.9, model
        assert abs(sum(k.weight for k in client.kernel_weights(model).kernels) - 1) < 1e-9
        before = client.predict("first", X, scores=True)

        spread = client.train(X, Y, wait=False, repeats=1, folds=3, permutations=150)
        eventually(lambda: "part started" in events_of_worker(1))
        compose("exec", "--no-TTY", "--index", "1", "worker", "bash", "-c", "kill -9 -1 || true")
        assert client.wait(spread).status == "ready"
        assert "part done" in events_of_worker(2)
    compose("down")
    with up() as client:
        assert client.predict("first", X, scores=True) == before


try:
    compose("build", "api")  # The worker's is the same image, and then comes from the cache.
    main_job()
    check_trimmed_libraries()
    size = compose("exec", "--no-TTY", "api", "du", "-sm", "/opt/mklserve").split()[0]
    print(f"The stack does the main job. The image's environment takes {size} MB.")
finally:
    compose("down", "--volumes", "--rmi", "local")
