"""Real PostgreSQL, PgBouncer and S3, and a slow link to them, all on loopback."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.harness import Process, eventually, free_port, require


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


class StallingLink:
    """A relay to `port`. While `stalls` is set, it stops carrying a request in its headers or its
    body, unless that is the small probe."""

    def __init__(self, port, after_bytes=0):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.stalls, self.stalled, self._after_bytes = threading.Event(), [], after_bytes
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, target):
        uploaded = None
        with suppress(OSError):
            while data := source.recv(2**16):
                if re.match(rb"[A-Z]+ /\S* HTTP/", data):
                    is_upload = data.startswith(b"PUT ") and b".probe" not in data[:300]
                    uploaded = 0 if is_upload and self.stalls.is_set() else None
                if uploaded is not None and (uploaded := uploaded + len(data)) > self._after_bytes:
                    self.stalled.append((source, target))
                    return
                target.sendall(data)
        with suppress(OSError), source:
            target.shutdown(socket.SHUT_WR)

    def close(self):
        for end in (self._listener, *(end for ends in self.stalled for end in ends)):
            end.close()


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
