"""How far a spread job has come."""

from collections.abc import Mapping
from typing import NamedTuple

from mklserve.store.files import StoredFile


class Finished(NamedTuple):
    file: StoredFile
    seconds: float


class Waiting(NamedTuple):
    """A job has stopped at a step whose parts are for any worker."""

    step: int
    plan: StoredFile
    batches: int
    kept: Mapping[int, Finished]  # The steps that it did itself.
    start: float  # The job's progress before these parts, and after them.
    end: float
    stage: str
