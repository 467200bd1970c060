"""Both solvers against exact optima from a conic solver."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from mklserve import MKLClassifier

CASES = json.loads((Path(__file__).parents[1] / "fixtures" / "optima.json").read_text())
each_case = pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])


def fit(case, **options):
    model = MKLClassifier(
        case["kernels"], algorithm=case["algorithm"], scale="none", **case["params"], **options
    )
    return model.fit(case["X"], case["y"])


@each_case
def test_dual_reaches_the_optimum(case):
    model, expected = fit(case, solver="dual", tol=1e-5), case["expected"]
    assert model.converged_
    assert model.params_["p"] == pytest.approx(expected["p"])
    assert model.objective_ == pytest.approx(expected["objective"], rel=1e-4)
    assert model.weights_ == pytest.approx(expected["weights"], abs=0.01)
    assert model.mu_ == pytest.approx(expected["mu"], abs=0.05 * max(expected["mu"]))
    assert model.tail_sums_ == pytest.approx(expected["tail_sums"], rel=1e-5)
    assert model.class_scores(case["X_test"]) == pytest.approx(
        np.array(expected["test_scores"]), abs=0.02
    )
    assert [mu == 0 for mu in model.mu_] == [mu == 0 for mu in expected["mu"]]


@each_case
def test_mirror_alone_approaches_the_optimum(case):
    with pytest.warns(ConvergenceWarning, match="above tol"):
        model = fit(case, solver="mirror", tol=1e-6, max_epochs=20_000)
    expected = case["expected"]
    assert model.objective_ == pytest.approx(expected["objective"], rel=0.02)
    assert model.mu_ == pytest.approx(expected["mu"], abs=0.1 * max(expected["mu"]))
    assert model.objective_ * (1 - model.gap_) <= expected["objective"] * (1 + 1e-6)


def test_dual_finishes_what_mirror_leaves():
    case = next(case for case in CASES if case["name"] == "smsd-drops-kernels")
    model = fit(case, tol=1e-5)
    assert [*dict.fromkeys(point.solver for point in model.report().convergence)] == [
        "mirror",
        "dual",
    ]
    assert model.objective_ == pytest.approx(case["expected"]["objective"], rel=1e-4)
    assert list(model.mu_[-2:]) == [0, 0]
