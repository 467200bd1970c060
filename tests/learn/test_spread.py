"""Where a training's parts run never changes its model."""

import joblib
import pytest

from mklserve import ConvMKL
from mklserve.data.tables.inline import from_frame
from mklserve.model.training.fit import fit_prepared
from mklserve.service.batches import InBatches, WaitingError, batch_count, run_batch
from mklserve.settings import Settings
from mklserve.store.files import Files
from mklserve.store.steps import Finished
from tests.data.reading import prepared
from tests.model.studies import QUICK, layers

Y, VIEWS = layers(60)
ASKED = {"kernels": QUICK["kernels"], "repeats": 1, "folds": 3, "permutations": 2}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_on_a_dask_cluster():
    from distributed import Client, LocalCluster, get_task_stream  # Slow to import.

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster),
        get_task_stream() as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        spread = ConvMKL(**ASKED).fit(VIEWS, Y)
    assert tasks.data
    assert spread.report() == ConvMKL(**ASKED).fit(VIEWS, Y).report()


def test_in_batches_through_the_store(tmp_path):
    job = prepared(from_frame(VIEWS["rna"].join(Y)), **ASKED)
    files, finished = Files(Settings(data_dir=tmp_path)), {}

    def attempt():
        spread = InBatches(files, "job", finished, 100, 4, lambda fraction, stage: None)
        return fit_prepared(job, 2**30, spread.progress, spread=spread)

    with pytest.raises(WaitingError) as stopped:
        attempt()
    waiting = stopped.value.waiting
    assert (waiting.batches, waiting.start, waiting.end) == (3, 0, 0.9)
    finished[waiting.step] = [
        Finished(run_batch(files, waiting.plan, number, f"batch{number}"), 1) for number in range(3)
    ]
    state = attempt()
    assert state.evidence.answers == fit_prepared(job, 2**30).evidence.answers
    assert state.summary.fit.seconds > 3


def test_small_parts_stay_together_and_large_jobs_have_work_for_all():
    assert batch_count(25, 1.5, 8) < 2
    assert batch_count(25, 8, 1) < 2
    assert batch_count(5000, 1000, 64) >= 4 * 64
    assert batch_count(5, 1000, 64) == 5
