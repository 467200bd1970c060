"""Real mklserve processes, and the services that they can use, all on loopback."""

import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import psutil
import psycopg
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


class Postgres:
    """A private PostgreSQL cluster, which a test may stop and start."""

    def __init__(self):
        found = shutil.which("pg_ctl") or max(
            Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
        )
        self._control = require(found, "PostgreSQL's server is not installed")
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.folder, self.port = tempfile.mkdtemp(), free_port()
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-o", "--auth=trust --username=mklserve --encoding=UTF8 --no-sync")
        self.start()

    def _run(self, *arguments, check=True):
        command = [self._control, "--pgdata", self.folder, "--silent", *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=check, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("start", "--log", f"{self.folder}/log", "-o", options)

    def stop(self, check=True):
        self._run("stop", "--mode=immediate", check=check)

    @property
    def pid(self):
        return int(Path(self.folder, "postmaster.pid").read_text().split()[0])

    def execute(self, *statements, database="postgres"):
        url = f"postgresql://mklserve@127.0.0.1:{self.port}/{database}"
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def require_password(self, user):
        rules = Path(self.folder, "pg_hba.conf")
        rules.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        self._run("reload")

    def new_database(self, name=None):
        name = name or f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://mklserve@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop(check=False)
        shutil.rmtree(self.folder)


class Pooler(Process):
    """PgBouncer in transaction mode, with fewer connections than it has clients."""

    def __init__(self, postgres):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        require(program, "PgBouncer is not installed")
        folder, self.port = Path(postgres.folder), free_port()
        (folder / "users.txt").write_text('"mklserve" ""\n')
        (folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_round_robin = 1\n"
        )
        super().__init__(
            [program, "pooler.ini"],
            os.environ,
            folder / "pooler.log",
            cwd=folder,
            user=postgres.user,
        )
        eventually(lambda: "process up" in self.log.read_text())


@contextmanager
def slow_link(port, bytes_a_second):
    """The port of a relay to `port`, which carries each connection at this rate."""

    def carry(source, target):
        with suppress(OSError), source:
            while data := source.recv(2**14):
                target.sendall(data)
                time.sleep(len(data) / bytes_a_second)

    def accept(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]


class ObjectStore(Process):
    """SeaweedFS, speaking S3."""

    def __init__(self, folder):
        weed = require(shutil.which("weed"), "SeaweedFS (weed) is not installed")
        port = free_port()
        ports = [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        ports += [
            f"-{part}.port{kind}={free_port()}"
            for part in ("master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        command = [
            weed,
            "server",
            "-s3",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            *ports,
        ]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        self.variables = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        }
        super().__init__(command, os.environ | self.variables, folder / "weed.log", cwd=folder)
        eventually(self._make_bucket, 120)
        time.sleep(16)  # It then adds volumes for 15 s, and writes may stall past our deadline.

    def _system(self):
        import s3fs

        key, secret, region, _, endpoint = self.variables.values()
        return s3fs.S3FileSystem(
            key=key,
            secret=secret,
            endpoint_url=endpoint,
            client_kwargs={"region_name": region},
            use_listings_cache=False,
        )

    def _make_bucket(self):
        assert self.popen.poll() is None, self.log.read_text()
        with suppress(Exception):  # Still starting.
            self._system().makedirs("models", exist_ok=True)
            self._system().pipe("models/probe", b"ready")
            return True

    def folders(self, url):
        return {path.split("/")[-2] for path in self._system().find(url)}

    def holds(self, url, model_id):
        return any(model_id in path for path in self._system().find(url))

    def new_folder(self):
        return {"storage_url": f"s3://models/{uuid.uuid4().hex}", **self.variables}
