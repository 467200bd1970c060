"""Serve, train, predict, restart and predict again, with whichever mklserve is installed."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from mklserve import Client

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    PORT = probe.getsockname()[1]
URL = f"http://127.0.0.1:{PORT}"


@contextmanager
def serving() -> Iterator[Client]:
    command = [str(Path(sys.executable).with_name("mklserve")), "serve", "--port", str(PORT)]
    with subprocess.Popen(command) as server, Client(URL, retries=7) as client:
        try:
            client.health()
            yield client
        finally:
            server.terminate()


with serving() as client:
    for page in ("/", "/docs", "/static/main.js", "/static/base.css"):
        httpx.get(URL + page).raise_for_status()
    Path("wine.csv").write_text(httpx.get(f"{URL}/examples/wine.csv", timeout=60).text)
    model = client.train("wine.csv", target="cultivar")
    assert model.cv_accuracy > 0.95, model
    assert abs(sum(kernel.weight for kernel in client.kernel_weights(model).kernels) - 1) < 1e-9
    before = client.predict(model, "wine.csv", scores=True)
with serving() as client:
    assert client.predict(model, "wine.csv", scores=True) == before
print("The installed package does the main job.")
