"""A real API process, forked from one that has done its imports, so that it restarts at once."""

import multiprocessing
import os
from pathlib import Path

from mklserve.api import server
from mklserve.cli.processes import serve
from mklserve.service.warmup import warm_prediction

assert server
warm_prediction()


def _serve(env: dict[str, str], port: int, log: Path) -> None:
    os.environ.update(env)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    serve("127.0.0.1", port, with_worker=False)


class ForkedApi:
    def __init__(self, env: dict[str, str], port: int, log: Path) -> None:
        self._arguments, self.url = (env, port, log), f"http://127.0.0.1:{port}"
        self._forks = multiprocessing.get_context("forkserver")
        # Each fork imports the main module anew, so what that imports must be loaded already.
        slow = [__name__, "benchmarks.common", "tests.harness", "dbos", "psycopg", "uvloop"]
        self._forks.set_forkserver_preload(slow)
        self.start()

    def start(self) -> None:
        self._process = self._forks.Process(target=_serve, args=self._arguments)
        self._process.start()

    @property
    def has_ended(self) -> bool:
        return not self._process.is_alive()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
