"""Every error that mklserve raises on purpose. Each has a stable `code`."""

from collections.abc import Collection, Iterable
from typing import Self

from mklserve.notices import Notice


class MKLServeError(Exception):
    """The root of the tree. The message names the cause and, where there is one, the remedy."""

    code = "error"

    def __init__(self, cause: str | Notice = "", *details: object) -> None:
        self.notice = cause if isinstance(cause, Notice) else None  # For an interface to reword.
        super().__init__(self.notice.message if self.notice else cause, *details)

    def about(self, prefix: str) -> Self:
        return type(self)(self.notice.about(prefix) if self.notice else f"{prefix}: {self}")


class InvalidInputError(MKLServeError, ValueError):
    """The data or an option is wrong."""

    code = "invalid_input"


class LimitExceededError(MKLServeError):
    """The input is larger than a configured limit allows."""

    code = "limit_exceeded"


class NotFoundError(MKLServeError):
    """No model or data set has this id or name."""

    code = "not_found"


class NotReadyError(MKLServeError):
    """The model is still training, has failed, or was cancelled."""

    code = "model_not_ready"


class ConflictError(MKLServeError):
    """The request contradicts what has already happened."""

    code = "conflict"


class UnreadableModelError(MKLServeError):
    """A model file is missing, damaged, or written by a newer version."""

    code = "model_unreadable"


class TrainingFailedError(MKLServeError):
    """A job that was waited for failed or was cancelled."""

    code = "training_failed"


class UnauthorizedError(MKLServeError):
    """The API key is missing or wrong."""

    code = "unauthorized"


class ForbiddenError(MKLServeError):
    """The key or the origin is not allowed to do this."""

    code = "forbidden"


class RequestTimeoutError(MKLServeError):
    """The request's body arrived too slowly."""

    code = "request_timeout"


class QueueFullError(MKLServeError):
    """Too many jobs are waiting."""

    code = "queue_full"


class UnavailableError(MKLServeError):
    """The server, its database or its storage cannot be reached."""

    code = "unavailable"


def refuse_any(notices: Iterable[Notice], codes: Collection[str]) -> None:
    for each in notices:
        if each.code in codes:
            raise InvalidInputError(each)
