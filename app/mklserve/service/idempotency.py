"""A request that is repeated with the same key makes nothing new."""

from typing import NamedTuple

from mklserve.errors import ConflictError
from mklserve.service.context import Context
from mklserve.service.sweeping import tidy


class Idempotency(NamedTuple):
    idempotency_key: str
    request_digest: str


def repeated(context: Context, idempotency: Idempotency | None) -> str | None:
    """The id of what this key has made already."""
    if idempotency is None or (row := context.jobs.with_key(idempotency.idempotency_key)) is None:
        return None
    if row.request_digest != idempotency.request_digest:
        raise ConflictError(
            f"This Idempotency-Key was used for a different request, which made {row.id}. Use a "
            "new key."
        )
    return str(row.id)


def after_losing(context: Context, job_id: str, idempotency: Idempotency | None) -> str:
    """Another request took the key while this one wrote its files."""
    tidy(context, "trained", job_id)
    if earlier := repeated(context, idempotency):
        return earlier
    raise ConflictError("Another request with this Idempotency-Key came in between. Send it again.")
