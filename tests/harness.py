"""Real mklserve processes on loopback, and ways to start, watch and stop a process."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import psutil
import pytest

from mklserve.cli.main import main

PROGRAM = [sys.executable, "-m", "mklserve"]


def eventually(condition, seconds=60):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.03)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def frozen(pid):
    """A process of ours and its children stop, while their sockets stay open."""
    parent = psutil.Process(pid)
    parent.suspend()
    children = parent.children(recursive=True)
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, parent):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def require(program, reason):
    """Skip without it, except in CI, where everything must run."""
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return program


def environment(**settings):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("MKLSERVE_")
    }
    return inherited | {
        name if name.isupper() else f"MKLSERVE_{name.upper()}": str(v)
        for name, v in settings.items()
    }


class Captured(io.TextIOWrapper):
    def __init__(self):
        super().__init__(io.BytesIO(), "utf-8")

    def text(self):
        self.flush()
        return self.buffer.getvalue().decode()


class Process:
    def __init__(self, command, env, log, **options):
        self._command, self._env, self.log, self._options = command, env, Path(log), options
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(
                self._command,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def spawned(self):
        """Its worker, then the worker's computing child; for a worker, only the child."""
        found = []
        for process in self.descendants():
            with suppress(psutil.Error):
                if "spawn_main" in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def signal(self, number):
        self.popen.send_signal(number)
        return self.popen.wait(30)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Server(Process):
    def __init__(self, env, log, *flags, port=None, command=None):
        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        key = env.get("MKLSERVE_API_KEY")
        self.http = httpx.Client(
            base_url=self.url,
            timeout=120,
            headers={"Authorization": f"Bearer {key}"} if key else {},
        )
        self.get, self.post, self.delete = self.http.get, self.http.post, self.http.delete
        self.put = self.http.put
        super().__init__(command or [*PROGRAM, "serve", "--port", str(port), *flags], env, log)

    def start(self):
        super().start()
        eventually(self._answers)

    def _answers(self):
        assert self.popen.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get("/health")

    def close(self):
        self.http.close()
        super().close()

    def train(self, body=None, file=None, **form):
        upload = {"files": {"file": ("data", file)}, "data": form} if file else {"json": body}
        reply = self.post("/train?wait=120", **upload)
        assert (reply.status_code, reply.json().get("error")) == (200, None), reply.text
        return reply.json()

    def submit(self, body):
        reply = self.post("/train", json=body)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def model(self, model_id, wait=0):
        return self.get(f"/models/{model_id}?wait={wait}").json()

    def computing(self, model_id):
        """Wait until the job's child is at work on it."""
        eventually(lambda: self.model(model_id).get("stage"))

    def predict(self, model_id, **fields):
        reply = self.post("/predict", json={"model_id": model_id, **fields})
        assert reply.status_code == 200, reply.text
        return reply.json()


class Site:
    """One installation. It ends every process that it started."""

    def __init__(self, folder, **settings):
        self.folder, self.data_dir = Path(folder), Path(folder) / "data"
        self.settings = {"data_dir": self.data_dir, "worker_timeout_seconds": 4, **settings}
        self.processes = []

    def _add(self, kind, first, settings, *rest):
        log = self.folder / f"{len(self.processes)}.log"
        self.processes.append(kind(*first, environment(**self.settings | settings), log, *rest))
        return self.processes[-1]

    def server(self, *flags, **settings):
        return self._add(Server, (), settings, *flags)

    def worker(self, **settings):
        return self._add(Process, ([*PROGRAM, "worker"],), settings)

    def run(self, *arguments, **settings):
        """A command, in this process."""
        arguments, out, err = [*map(str, arguments)], Captured(), Captured()
        with (
            mock.patch.dict(os.environ, environment(**self.settings | settings), clear=True),
            mock.patch.object(sys, "argv", ["mklserve", *arguments]),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, out.text(), err.text())

    def run_apart(self, *arguments, **settings):
        command = [*PROGRAM, *map(str, arguments)]
        return subprocess.run(
            command,
            env=environment(**self.settings | settings),
            capture_output=True,
            text=True,
            timeout=300,
        )

    def close(self):
        for process in self.processes:
            process.close()


def noise_job(epochs, rows=300, **fields):
    """A fit that cannot converge, and so runs for all its epochs: about 250 a second."""
    rng = np.random.default_rng(0)
    return {
        "X": rng.normal(size=(rows, 3)).round(3).tolist(),
        "y": rng.integers(3, size=rows).tolist(),
        "algorithm": "smsd-mkl",
        "kernels": "paper",
        "params": {"alpha": 0.1, "beta": 0, "solver": "mirror", "tol": 1e-9, "max_epochs": epochs},
        **fields,
    }
