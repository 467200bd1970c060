"""The stored form of a job that waits in the queue. See stored.py."""

from dataclasses import dataclass

from mklserve.learn.samples import Samples
from mklserve.model.evaluating.holdout import Holdout
from mklserve.model.formats import upgrades
from mklserve.model.formats.archive import FORMAT_VERSION, Stored
from mklserve.model.formats.codecs import MATRIX, Codec, optional, record, reply
from mklserve.model.formats.stored import SCHEMA, TEXTS
from mklserve.model.training.prepare import Prepared
from mklserve.options import LearningOptions


@dataclass(frozen=True)
class MethodsCompared:
    """What a comparison adds to a job."""

    methods: list[str]
    splits: int


@dataclass(frozen=True)
class JobInput:
    prepared: Prepared
    budget: int  # The memory for kernel matrices, in bytes.
    comparison: MethodsCompared | None = None


_ABSENT = Codec(dict, dict)
_SAMPLES = record(
    Samples,
    features=("features", MATRIX),
    labels="labels",
    n_classes="n_classes",
    indicators="indicators",
    class_weights="class_weights",
    row_weights="row_weights",
    groups="groups",
    absent=("absent", _ABSENT),
    origins="origins",
)
_HOLDOUT = record(
    Holdout,
    features=("features", MATRIX),
    absent=("absent", _ABSENT),
    labels="labels",
    unseen="unseen",
    groups="groups",
    group_names="group_names",
)
_PREPARED = record(
    Prepared,
    options=("options", reply(LearningOptions)),
    schema=("schema", SCHEMA),
    classes="classes",
    samples=("samples", _SAMPLES),
    ids="ids",
    group_names="group_names",
    holdout=("holdout", optional(_HOLDOUT)),
    warnings=("warnings", TEXTS),
)
_JOB = record(
    JobInput,
    prepared=("prepared", _PREPARED),
    budget="budget",
    comparison=(
        "comparison",
        optional(record(MethodsCompared, methods="methods", splits="splits")),
    ),
)


def job_to_stored(job: JobInput) -> Stored:
    return {"format_version": FORMAT_VERSION, **_JOB.write(job)}


def job_from_stored(stored: Stored) -> JobInput:
    job: JobInput = _JOB.read(upgrades.current_job(stored))
    return job
