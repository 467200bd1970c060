"""Runs every compiled loop once, so that no request waits for the compiler."""

import numpy as np
from scipy import sparse

from mklserve.data.cells import Cells
from mklserve.data.limits import Limits
from mklserve.data.memory import from_columns
from mklserve.learn.layout import Layout
from mklserve.learn.measures import measure_against
from mklserve.learn.plan import make_plan
from mklserve.learn.samples import Samples
from mklserve.learn.tables import look_up_in_place
from mklserve.learn.train import train
from mklserve.options import KernelSpec, LearningOptions, Params


def warm_prediction() -> None:
    rows = np.ones((2, 2))
    look_up_in_place(measure_against("manhattan", rows)(rows), 1.0, 1.0, np.zeros((2, 2)))
    measure_against("manhattan", sparse.csr_array(rows))(sparse.csr_array(rows))


def warm_reading() -> None:
    Cells(from_columns({"x": ["1,5"]}, Limits())).numbers(0)


def warm_training() -> None:
    warm_prediction()
    n_rows = 200  # Enough for the iterative eigensolver and for landmarks.
    layout = Layout.of_numbers(["a", "b"])
    features = np.random.default_rng(0).normal(size=(n_rows, 2))
    samples = Samples(features, np.arange(n_rows) % 2, 2, layout.indicators, np.ones(2))
    for solver, budget in (("mirror", 2**30), ("dual", 0)):
        params = Params.model_validate({"alpha": [1, 0.1], "solver": solver, "max_epochs": 2})
        options = LearningOptions(
            algorithm="conv-mkl", kernels=[KernelSpec(type="rbf")], params=params
        )
        train(samples, make_plan(options, layout), budget)


if __name__ == "__main__":
    warm_training()
