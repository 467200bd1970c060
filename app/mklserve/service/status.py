"""The state of the installation as a whole."""

import logging
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from mklserve import __version__
from mklserve.errors import UnavailableError
from mklserve.schemas import Health
from mklserve.service.context import Context
from mklserve.store.counters import FIT_SECONDS_BUCKETS, read_counters
from mklserve.store.deadlines import failure_of, in_background

_logger = logging.getLogger(__name__)

_HEALTH_SECONDS = 2.3


@dataclass(frozen=True)
class Totals:
    by_status: dict[str, int]
    ended: dict[str, float]
    fit_seconds: float
    fits_within: list[tuple[str, float]]
    workers: int


def health(context: Context) -> Health:
    """Raises if the database cannot be read, since then nothing can be predicted."""
    reading, writing, storing = (
        probe.start()
        for probe in (context.database.probe, context.write_probe, context.files.probe)
    )
    start = time.monotonic()
    wait([reading], _HEALTH_SECONDS)
    if failure := failure_of(reading, "database"):
        raise UnavailableError(failure)
    counting = in_background(lambda: (len(context.workers.alive()), context.jobs.counts()))
    trials: list[Future[Any]] = [counting, writing, storing]
    wait(trials, start + _HEALTH_SECONDS - time.monotonic())
    if failure := failure_of(counting, "database"):
        raise UnavailableError(failure)
    workers, counts = counting.result()
    # Anyone may ask, so the causes go to the log alone.
    problems = [] if workers else ["No worker is alive."]
    for trial, what in ((writing, "database"), (storing, "storage")):
        if failure := failure_of(trial, what):
            _logger.warning("%s", failure)
            problems.append(f"The {what} cannot be written to.")
    return Health(
        status="degraded" if problems else "ok",
        version=__version__,
        workers=workers,
        queued=counts.get("queued", 0),
        problems=problems,
    )


def totals(context: Context) -> Totals:
    counted = read_counters(context.database)
    return Totals(
        context.jobs.counts(),
        {status: counted.get(status, 0) for status in ("ready", "failed", "cancelled")},
        counted.get("seconds", 0),
        [(edge, counted.get(f"within {edge}", 0)) for edge in FIT_SECONDS_BUCKETS],
        len(context.workers.alive()),
    )
