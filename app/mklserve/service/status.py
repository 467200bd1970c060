"""The state of the installation as a whole."""

from dataclasses import dataclass

from mklserve import __version__
from mklserve.schemas import Health
from mklserve.service.context import Context
from mklserve.store.counters import FIT_SECONDS_BUCKETS, read_counters


@dataclass(frozen=True)
class Totals:
    by_status: dict[str, int]
    ended: dict[str, float]
    fit_seconds: float
    fits_within: list[tuple[str, float]]
    workers: int


def health(context: Context) -> Health:
    workers = len(context.workers.alive())
    queued = context.jobs.counts().get("queued", 0)
    return Health(
        status="ok" if workers else "degraded", version=__version__, workers=workers, queued=queued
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
