"""What a start and an idle server cost, beside a process that only fits scikit-learn's SVC."""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from statistics import median

import psutil

from benchmarks.common import print_table
from mklserve.service.examples import example_csv
from tests.harness import PROGRAM, Server, Site, environment

PEER = "from sklearn import datasets, svm; svm.SVC().fit(*datasets.load_iris(return_X_y=True))"
TURNS, SETTLING_SECONDS, IDLE_SECONDS = 3, 3, 10


def cpu_of_command(command: list[str], **settings: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environment(**settings), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cpu_of_server(server: Server) -> float:
    processes = [psutil.Process(server.popen.pid), *server.descendants()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def one_turn() -> tuple[float, float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        with closing(Site(folder, worker_timeout_seconds=20)) as site:
            server = site.server()
            server.train(file=example_csv("iris").encode())
            first_model = cpu_of_server(server)
            time.sleep(SETTLING_SECONDS)
            settled = cpu_of_server(server)
            time.sleep(IDLE_SECONDS)
            idle = 100 * (cpu_of_server(server) - settled) / IDLE_SECONDS
        listing = cpu_of_command([*PROGRAM, "models"], data_dir=site.data_dir)
    return cpu_of_command([sys.executable, "-c", PEER]), first_model, listing, idle


def main() -> None:
    turns = [one_turn() for _ in range(TURNS)]
    peer, first_model, listing, idle = map(median, zip(*turns, strict=True))
    seconds = {"the peer": peer, "from serve to a first model": first_model, "models": listing}
    rows = [(name, f"{took:.2f}", f"{took / peer:.1f}") for name, took in seconds.items()]
    print_table(("", "CPU seconds", "times the peer"), rows)
    print(f"An idle server with its worker takes {idle:.1f}% of a core.")


if __name__ == "__main__":
    main()
