"""Runs every compiled loop once, so that no request waits for the compiler."""

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.inline import from_columns, from_rows
from mklserve.learn.evidence.calibration import calibrate
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.gram.lookup import look_up_in_place
from mklserve.learn.kernels.measures import measure_against, weighted_term_changes
from mklserve.learn.kernels.scaling import fit_scaler
from mklserve.learn.kernels.screening import screen
from mklserve.learn.kernels.signals import FEWEST_POINTS, fit_transform
from mklserve.model.model import fit
from mklserve.options import FitOptions, KernelSpec, Params


def warm_prediction() -> None:
    rows = np.eye(2)
    look_up_in_place(measure_against("manhattan", rows)(rows), 1.0, 1.0, np.zeros((2, 2)))
    measure_against("manhattan", sparse.csr_array(rows))(sparse.csr_array(rows))
    fit_scaler(rows, np.arange(2), "rank", np.zeros(2, dtype=bool))
    fit_transform("shapes", np.eye(FEWEST_POINTS))(np.eye(FEWEST_POINTS))
    calibrate(rows, np.arange(2), np.ones(2), "never")
    weighted_term_changes(0, rows, rows[0], rows, rows)
    Familiarity(rows, np.arange(2), np.arange(2), np.zeros(2, dtype=bool)).remoteness(rows)


def warm_reading() -> None:
    Cells(from_columns({"x": ["1,5"]}, Limits())).numbers([0])


def warm_training() -> None:
    warm_prediction()
    screen(np.eye(2), np.arange(2), np.arange(2), np.arange(2))
    n_rows = 200  # Enough for the iterative eigensolver and for landmarks.
    table = from_rows(np.random.default_rng(0).normal(size=(n_rows, 2)), None, Limits())
    table = table.with_role("target", "y", [0, 1] * (n_rows // 2))
    for solver, budget in (("mirror", 2**30), ("dual", 0)):
        params = Params.model_validate({"alpha": [1, 0.1], "solver": solver, "max_epochs": 2})
        kernels, views = [KernelSpec(type="rbf")], {"a": "x0", "b": "x1"}
        fit(
            table,
            FitOptions(
                algorithm="conv-mkl", kernels=kernels, views=views, params=params, nested=False
            ),
            budget,
        )


if __name__ == "__main__":
    warm_training()
