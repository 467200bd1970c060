"""Prometheus metrics. Requests are counted by each API process; jobs, in the shared database."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from mklserve.errors import UnavailableError
from mklserve.service import status
from mklserve.service.context import Context
from mklserve.service.tally import Kind

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")  # No label takes what a client invents.
_LATENCY_BUCKETS = (0.001, 0.005, 0.02, 0.05, 0.2, 1, 5, 30)
_ANSWERS: dict[Kind, tuple[str, str, list[str]]] = {
    "predictions": ("mklserve_predictions", "Rows that were predicted.", ["model", "class"]),
    "unfamiliar": ("mklserve_unfamiliar_rows", "Those unlike the training rows.", ["model"]),
    "absent views": ("mklserve_absent_views", "Those that lacked a view.", ["model", "view"]),
}


class Metrics(Collector):
    def __init__(self, context: Context) -> None:
        self._context, self._registry = context, CollectorRegistry()
        self._requests = Counter(
            "mklserve_requests",
            "Requests to this process.",
            ("method", "route", "status"),
            registry=self._registry,
        )
        self._latency = Histogram(
            "mklserve_request_seconds",
            "Time to answer a request.",
            ("method", "route"),
            buckets=_LATENCY_BUCKETS,
            registry=self._registry,
        )
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, method: str, route: str, status_code: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"
        key = (method, route, status_code)
        if key not in self._series:  # Looking a series up by its labels is slow.
            self._series[key] = self._requests.labels(*key), self._latency.labels(method, route)
        requests, latency = self._series[key]
        requests.inc()
        latency.observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for kind, (name, meaning, labels) in _ANSWERS.items():
            family = CounterMetricFamily(name, meaning, labels=labels)
            for model, value, rows in self._context.tally.counts(kind):
                family.add_metric([model, value][: len(labels)], rows)
            yield family
        totals = None
        with suppress(UnavailableError):
            totals = status.totals(self._context)
        yield GaugeMetricFamily(
            "mklserve_database_up", "Whether the database answers.", totals is not None
        )
        if totals is None:
            return
        yield GaugeMetricFamily("mklserve_workers", "Live workers.", totals.workers)
        yield GaugeMetricFamily(
            "mklserve_queue_depth", "Jobs that wait.", totals.by_status.get("queued", 0)
        )
        yield GaugeMetricFamily(
            "mklserve_jobs_running", "Jobs that run.", totals.by_status.get("running", 0)
        )
        ended = CounterMetricFamily(
            "mklserve_jobs_ended", "Jobs that ended, on any worker.", labels=["status"]
        )
        for name, count in totals.ended.items():
            ended.add_metric([name], count)
        yield ended
        yield HistogramMetricFamily(
            "mklserve_fit_seconds",
            "Time of each successful job.",
            totals.fits_within,
            totals.fit_seconds,
        )
