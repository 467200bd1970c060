"""Spreads a job's parts over the workers, in batches that go through the store.

A job that comes to parts without results writes them down and stops, so that it holds no worker.
When the last batch has ended it starts again, and finds the result of each earlier step waiting.
"""

import io
import pickle
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

from mklserve.learn.spread import Spread
from mklserve.learn.training.tuning import Progress
from mklserve.store.files import Files, StoredFile
from mklserve.store.steps import Finished, Waiting

Result = TypeVar("Result")

_MOST_BATCHES, _BATCHES_A_WORKER = 512, 8
# In seconds. A batch costs about a tenth of one, and is what a worker that dies loses.
_SHORTEST, _SHORTEST_ALONE, _LONGEST = 1.0, 5.0, 30.0


class WaitingError(Exception):
    def __init__(self, waiting: Waiting) -> None:
        self.waiting = waiting


def batch_count(n_parts: int, seconds: float, workers: int) -> int:
    shortest = _SHORTEST if workers > 1 else _SHORTEST_ALONE
    each = min(max(seconds / (_BATCHES_A_WORKER * workers), shortest), _LONGEST)
    wanted = int(seconds / each)
    wanted -= wanted % workers * (wanted > workers)  # So that all the workers end together.
    return min(wanted, n_parts, _MOST_BATCHES)


class InBatches(Spread):
    """`prefix` starts the names of its files, and `seconds` is an estimate of the whole job."""

    def __init__(
        self,
        files: Files,
        prefix: str,
        finished: Mapping[int, Sequence[Finished]],
        seconds: float,
        workers: int,
        progress: Progress,
    ) -> None:
        self._files, self._prefix, self._finished = files, prefix, finished
        self._seconds, self._workers, self._report = seconds, workers, progress
        self._steps, self._unstored = count(), dict[int, tuple[list[Any], float]]()
        self._asked: list[tuple[float, str]] | None = None
        self.seconds_before = sum(batch.seconds for step in finished.values() for batch in step)

    def progress(self, fraction: float, stage: str) -> None:
        if self._asked is None:
            self._report(fraction, stage)
        else:
            self._asked.append((fraction, stage))

    def once(self, step: Callable[[], Result]) -> Result:
        (result,) = self._step(lambda number: [step()])
        return result

    def map(
        self,
        function: Callable[[Any], Result],
        parts: Sequence[Any],
        progress: Callable[[float], None],
    ) -> Iterable[Result]:
        def compute(number: int) -> list[Result]:
            if (n_batches := batch_count(len(parts), self._seconds, self._workers)) < 2:
                return [*Spread.map(self, function, parts, progress)]
            self._asked = []  # Where in the whole job these parts begin and end.
            progress(0)
            progress(1)
            plan = {"function": function, "parts": parts, "batches": n_batches}
            kept = {
                step: Finished(write(self._files, f"{self._prefix}-{step}", results), seconds)
                for step, (results, seconds) in self._unstored.items()
            }
            stored = write(self._files, f"{self._prefix}-parts", plan)
            (start, stage), (end, _) = self._asked
            raise WaitingError(Waiting(number, stored, n_batches, kept, start, end, stage))

        return self._step(compute)

    def _step(self, compute: Callable[[int], list[Result]]) -> list[Result]:
        number, start = next(self._steps), time.perf_counter()
        if number not in self._finished:
            self._unstored[number] = results, _ = compute(number), time.perf_counter() - start
            return results
        batches = [read(self._files, batch.file) for batch in self._finished[number]]
        n_results = sum(map(len, batches))
        return [batches[part % len(batches)][part // len(batches)] for part in range(n_results)]


def run_batch(files: Files, plan: StoredFile, number: int, path: str) -> StoredFile:
    """Parts are dealt out in turn, since neighbours tend to be alike in cost."""
    found = _plan(files, plan)
    return write(files, path, [*map(found["function"], found["parts"][number :: found["batches"]])])


@lru_cache(maxsize=1)
def _plan(files: Files, plan: StoredFile) -> Any:
    return read(files, plan)


def forget_plan() -> None:
    _plan.cache_clear()


def write(files: Files, stem: str, content: object) -> StoredFile:
    path = f"{stem}.pickle"
    return StoredFile(
        path, files.write(path, io.BytesIO(pickle.dumps(content, pickle.HIGHEST_PROTOCOL)))
    )


def read(files: Files, stored: StoredFile) -> Any:
    """These files hold our own classes, and so suit only the release that wrote them."""
    with files.read(*stored) as file:
        return pickle.load(file)
