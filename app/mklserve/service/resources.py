"""Whether a job fits in memory, decided before it is queued."""

from scipy import sparse

from mklserve.errors import LimitExceededError
from mklserve.learn.gram.footprint import plan_footprint
from mklserve.learn.kernels.scaling import WIDEST_DENSIFIED
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.service.context import Context
from mklserve.service.machine import memory_limit

_MB = 2**20
_PROCESS = 350 * _MB  # The interpreter, the libraries and the compiled code.
_COPIES_OF_DATA = 6  # As loaded, as scaled for up to three distances, and two temporaries.


def _worker_memory(context: Context) -> int:
    """Any live worker may get the job, so the smallest counts."""
    alive = context.workers.alive().values()
    own = memory_limit(context.settings)
    return min([*alive, own]) if context.settings.memory_limit_mb else min(alive, default=own)


def kernel_budget(context: Context, samples: Samples, plan: Plan) -> int:
    """The bytes that kernel matrices may take on a worker. Refuses a job that would not fit
    even as the smallest low-rank model."""
    settings, limit, features = context.settings, _worker_memory(context), samples.features
    if sparse.issparse(features):  # What a kernel on few columns reads is made dense.
        narrow = {k.features for k in plan.kernels if len(k.features) <= WIDEST_DENSIFIED}
        data = 1.5 * features.data.nbytes + 8 * features.shape[0] * sum(map(len, narrow))
    else:
        data = features.nbytes
    fixed = _PROCESS + _COPIES_OF_DATA * data
    budget = int(max(0, min(settings.kernel_memory_mb * _MB, 0.7 * (limit - fixed))))
    needed = fixed + max(
        plan_footprint(len(samples), samples.n_classes, plan.kernels_of(name), budget).size
        for name in plan.kernel_sets
    )
    if needed > limit:
        raise LimitExceededError(
            f"This job needs about {needed / _MB:,.0f} MB of memory, but a worker has "
            f"{limit / _MB:,.0f} MB. Use fewer rows, columns or classes, or give the worker more "
            "memory (its container's limit, or MKLSERVE_MEMORY_LIMIT_MB)."
        )
    return budget
