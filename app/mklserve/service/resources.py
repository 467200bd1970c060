"""Whether a job fits in memory, and whether it is short, decided before it is queued."""

from scipy import sparse

from mklserve.errors import LimitExceededError
from mklserve.learn.evaluation.questions import training_count
from mklserve.learn.gram.footprint import plan_footprint
from mklserve.learn.kernels.kernel import families
from mklserve.learn.kernels.scaling import WIDEST_DENSIFIED
from mklserve.learn.kernels.screening import KEPT
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, evaluates, grid_size, tunes
from mklserve.learn.selection.search import most_tuning_rows
from mklserve.options import Params
from mklserve.service.context import Context
from mklserve.service.memory import memory_limit

_MB = 2**20
_PROCESS = 350 * _MB  # The interpreter, the libraries and the compiled code.
_COPIES_OF_DATA = 6  # As loaded, as scaled for up to three distances, and two temporaries.
_COPIES_IN_A_FOLD = 3  # Its rows, and those scaled for two distances. It counts on wide data.
_COPIES_IF_SCREENED = 4  # As loaded, in the model, and twice while that is written.
_SHORT_SECONDS, _SHORT_CELLS = 4, 1_000_000


def is_short(samples: Samples, plan: Plan) -> bool:
    """Whether it may run beside another job. One that is told to go on for long never does."""
    params = plan.options.params
    stops_soon = params.tol >= Params().tol and params.max_epochs is None
    is_small = samples.features.size <= _SHORT_CELLS
    return stops_soon and is_small and estimated_seconds(samples, plan) <= _SHORT_SECONDS


def estimated_seconds(samples: Samples, plan: Plan) -> float:
    """Of the whole job on one core, to within a factor of about three."""
    options, n_rows = plan.options, len(samples)
    trials = grid_size(options) * (4 if plan.is_small_study else 10 if tunes(options) else 1)
    trials *= 3 if len(plan.views) > 1 else 1  # The fits on fewer views.
    a_trial = (5e-4 + 6e-9 * min(n_rows, 3000) ** 2) * options.folds
    search = (4 + trials) * a_trial * (tunes(options) or evaluates(options))
    final = 5e-8 * n_rows * min(n_rows, 10_000)
    cells = min(samples.features.size, min(n_rows, 3000) * _widest_read(plan))
    each = len(families(plan.kernels)) * (search + final) * (1 + samples.n_classes / 50)
    return round((each + 3e-6 * cells) * training_count(options, samples), 1)


def _widest_read(plan: Plan) -> int:
    """The features that the kernels of one distance read, over all the views."""
    by_view = {k.group: KEPT if k.screened else len(k.features) for k in plan.kernels}
    return sum(by_view.values())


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
    if any(kernel.screened for kernel in plan.kernels):  # Only what the kernels read is scaled.
        fixed = _PROCESS + _COPIES_IF_SCREENED * data
        data = 8 * len(samples) * _widest_read(plan)
    budget = int(max(0, min(settings.kernel_memory_mb * _MB, 0.7 * (limit - fixed))))
    options, searched = plan.options, min(1, most_tuning_rows(samples, plan, budget) / len(samples))
    in_folds = _COPIES_IN_A_FOLD * (options.folds - 1) * searched * data
    in_fit = max(
        plan_footprint(len(samples), samples.n_classes, plan.kernels_of(name), budget).size
        for name in plan.kernel_sets
    )
    needed = fixed + max(in_fit, in_folds * (tunes(options) or evaluates(options)))
    if needed > limit:
        raise LimitExceededError(
            f"This job needs about {needed / _MB:,.0f} MB of memory, but a worker has "
            f"{limit / _MB:,.0f} MB. Use fewer rows, columns or classes, or give the worker more "
            "memory (its container's limit, or MKLSERVE_MEMORY_LIMIT_MB)."
        )
    return budget
