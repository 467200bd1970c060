"""Logs on standard error: JSON lines for a collector, plain text for a terminal."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from mklserve.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Formatter(logging.Formatter):
    """Pass extra={"fields": {...}} to add fields to a line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {"request_id": request_id.get(), **getattr(record, "fields", {})}
        fields = {name: value for name, value in fields.items() if value is not None}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if not self._as_json:
            pairs = "".join(f" {name}={value!r}" for name, value in fields.items())
            clock = self.formatTime(record, "%H:%M:%S")
            line = f"{clock} {record.levelname:7} {record.getMessage()}{pairs}"
            return f"{line}\n{trace}" if trace else line
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **fields,
            **({"exception": trace} if trace else {}),
        }
        return orjson.dumps(entry, default=str).decode()


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    as_json = settings.log_format == "json" or (
        settings.log_format == "auto" and not sys.stderr.isatty()
    )
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("mklserve").setLevel(settings.log_level.upper())
    logging.getLogger("dbos").handlers = [handler]  # It adds a handler of its own if it finds none.
    logging.getLogger("dbos").propagate = False
    logging.captureWarnings(True)
    # None of this is shown, and the logging manual's "Optimization" says how not to collect it.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
