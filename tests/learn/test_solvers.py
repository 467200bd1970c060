"""Certificates recomputed from scratch, independent solvers, and the numerical traps."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.datasets import load_digits, load_iris, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC

from mklserve import SMSDMKL, ConvMKL, MKLClassifier
from mklserve.errors import InvalidInputError
from mklserve.learn.comparison.gmnp import fit_gmnp
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.dual import solve_dual
from mklserve.learn.solvers.mirror import solve_mirror
from mklserve.learn.solvers.objective import Objective, default_p
from mklserve.learn.solvers.row_step import optimise_row
from tests.learn import naive
from tests.learn.test_kernels import bank_of

WINE, WINE_Y = load_wine(return_X_y=True)
WINE = minmax_scale(WINE, (-1, 1))
IRIS, IRIS_Y = load_iris(return_X_y=True)
SPECS = [
    {"type": "rbf", "gamma": 0.01},
    {"type": "rbf", "gamma": 0.5},
    {"type": "laplacian", "gamma": 1.0},
    {"type": "linear"},
]


def problem_for(algorithm, X, y, alpha, beta):
    grams = [naive.kernel(spec, X, X) for spec in SPECS]
    tails = np.array([naive.tail_sum(gram, 2) for gram in grams]) / len(y)
    objective = Objective.of(algorithm, tails, alpha, beta, default_p(algorithm, 3, len(SPECS)))
    if algorithm == "conv-mkl":
        grams = [gram / tail for gram, tail in zip(grams, tails, strict=True)]
    thresholds = beta * {"smsd-mkl": tails, "ufo-mkl": np.ones(4)}.get(algorithm, np.zeros(4))
    return (
        ExactProblem(bank_of(SPECS, X), y, 3, np.full(len(y), 1 / len(y)), 0),
        objective,
        grams,
        thresholds,
    )


@pytest.mark.parametrize("algorithm", ["conv-mkl", "smsd-mkl", "ufo-mkl", "l1-mkl", "l2-mkl"])
def test_the_gap_holds_when_recomputed(algorithm):
    """Weak duality: a feasible A with a small gap proves the optimum, whatever found it."""
    problem, objective, grams, thresholds = problem_for(algorithm, WINE, WINE_Y, 0.01, 0.02)
    solution = solve_dual(problem, objective, objective.uniform_mu(), 1e-4, 10_000)
    A = problem.coefficients
    simplex = np.eye(3)[WINE_Y] - len(A) * A
    assert simplex.min() >= -1e-12
    assert simplex.sum(axis=1) == pytest.approx(1)
    primal, dual = naive.certificate(grams, A, solution.mu, WINE_Y, 0.01, objective.p, thresholds)
    assert primal == pytest.approx(solution.certificate.primal, rel=1e-4)
    assert 0 <= (primal - dual) / primal <= 2e-4


@pytest.mark.parametrize(("algorithm", "p"), [("ufo-mkl", 1.5), ("l1-mkl", 1), ("l2-mkl", 4 / 3)])
def test_other_algorithms_against_a_primal_solver(algorithm, p):
    """Linear kernels have explicit features, so SciPy can minimise the primal directly."""
    X, y, alpha, beta = WINE[::8, :6], WINE_Y[::8], 0.05, 0.03 * (algorithm == "ufo-mkl")
    n = len(y)

    def objective(z):
        norms = np.sqrt(np.sum(z[:18].reshape(3, 6) ** 2, axis=1) + 1e-14)
        return z[18:].mean() + alpha / 2 * np.linalg.norm(norms, p) ** 2 + beta * norms.sum()

    def slacks(z):
        scores = X @ z[:18].reshape(6, 3)
        return (z[18:, None] - (1 - np.eye(3)[y]) - scores + scores[np.arange(n), y, None]).ravel()

    start = np.r_[np.linspace(-0.1, 0.1, 18), np.full(n, 2.0)]
    exact = minimize(
        objective,
        start,
        constraints={"type": "ineq", "fun": slacks},
        options={"maxiter": 2000, "ftol": 1e-10},
    )
    kernels = [{"type": "linear", "columns": [2 * m, 2 * m + 1]} for m in range(3)]
    extra = {"beta": beta, "p": p} if beta else {}
    model = MKLClassifier(
        kernels, algorithm=algorithm, scale="none", alpha=alpha, zeta=0, tol=1e-5, **extra
    )
    assert model.fit(X, y).objective_ == pytest.approx(exact.fun, rel=1e-3)


def test_one_linear_kernel_is_liblinears_crammer_singer():
    peer = LinearSVC(
        C=2, multi_class="crammer_singer", fit_intercept=False, tol=1e-8, random_state=0
    )
    ours = SMSDMKL(
        [{"type": "linear"}],
        scale="none",
        alpha=1 / (2 * len(WINE)),
        beta=0,
        tol=1e-6,
        solver="dual",
    )
    expected = peer.fit(WINE, WINE_Y).decision_function(WINE)
    assert ours.fit(WINE, WINE_Y).decision_function(WINE) == pytest.approx(expected, abs=0.01)


def test_gmnp_against_its_primal():
    X, y, cost = np.c_[WINE[::3], np.ones(60)], WINE_Y[::3], 2.0

    def objective(w):
        scores = X @ w.reshape(-1, 3)
        slack = np.maximum(0, 1 - scores[np.arange(60), y, None] + scores) * (1 - np.eye(3)[y])
        return w @ w / 2 + cost * np.sum(slack**2)

    exact = minimize(objective, np.zeros(42), method="BFGS").x.reshape(-1, 3)
    A = fit_gmnp(X[:, :-1] @ X[:, :-1].T, y, 3, cost, tol=1e-7, max_epochs=100_000)
    assert pytest.approx(exact, abs=1e-3) == X.T @ A


def test_mirror_takes_the_steps_of_algorithm_2():
    X, y, alpha, beta, epochs = WINE[::6], WINE_Y[::6], 0.05, 0.02, 4
    problem, objective, grams, thresholds = problem_for("smsd-mkl", X, y, alpha, beta)
    solve_mirror(problem, objective, 1e-9, epochs, seed=3)

    rng, counts, mu, q = np.random.default_rng(3), np.zeros((len(y), 3)), np.zeros(4), objective.q
    for t, i in enumerate(np.concatenate([rng.permutation(len(y)) for _ in range(epochs)]), 1):
        scores = sum(weight * gram[i] for weight, gram in zip(mu, grams, strict=True)) @ counts
        rival = max((c for c in np.roll(range(3), -t) if c != y[i]), key=lambda c: scores[c])
        if scores[y[i]] - scores[rival] < 1:
            counts[i, [y[i], rival]] += [1, -1]
        theta = np.sqrt([np.trace(counts.T @ gram @ counts) for gram in grams])
        nu = np.maximum(theta - t * thresholds, 0)
        mu = nu ** (q - 1) / (alpha * t * theta * np.linalg.norm(nu, q) ** (q - 2))
    assert problem.coefficients == pytest.approx(counts / t)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=8), st.floats(1e-3, 1e3), st.integers(0, 1))
def test_a_row_step_meets_the_optimality_conditions(gradient, curvature, label):
    gradient, bound = np.array(gradient), 0.1
    row, change = np.zeros(len(gradient)), np.empty(len(gradient))
    optimise_row(gradient, row, label, bound, curvature, change)
    simplex, after = np.eye(len(row))[label] - row / bound, gradient + curvature * change
    assert simplex.min() >= 0
    assert simplex.sum() == pytest.approx(1)
    assert after[simplex > 1e-9] == pytest.approx(after.max(), abs=1e-6)


def test_very_wide_kernels_do_not_stall_the_solver():
    def epochs(center):
        kernels = [{"type": "rbf", "gamma": [1e-5, 1e-4, 1e-3], "center": center}]
        return ConvMKL(kernels, alpha=0.01).fit(IRIS, IRIS_Y).report().convergence[-1].epochs

    assert epochs(center=False) < 3 * epochs(center=True)


def test_a_kernel_of_low_rank_gets_a_lower_zeta():
    model = ConvMKL([{"type": "linear"}], scale="none", alpha=0.1).fit(IRIS[:, :2], IRIS_Y)
    assert "zeta = 1 for 'linear'" in model.notices_[0].message
    assert model.tail_sums_ == pytest.approx(
        [naive.tail_sum(IRIS[:, :2] @ IRIS[:, :2].T, 1)], rel=1e-5
    )


def test_a_zero_kernel_is_dropped():
    X, zero = np.c_[IRIS, np.zeros(150)], {"type": "linear", "columns": [4], "name": "nothing"}
    with pytest.warns(UserWarning, match="Dropped 'nothing'"):
        model = ConvMKL([{"type": "rbf"}, zero], alpha=0.1).fit(X, IRIS_Y)
    assert list(model.weights_) == [1, 0]
    with pytest.raises(InvalidInputError, match="Every kernel is zero"):
        ConvMKL([zero], alpha=0.1).fit(X, IRIS_Y)


@pytest.mark.parametrize("solver", [None, "dual", "mirror"])
def test_too_large_a_beta_names_the_largest_that_works(solver):
    with pytest.raises(InvalidInputError, match="drops every kernel") as raised:
        SMSDMKL(SPECS, alpha=0.01, beta=1000, solver=solver).fit(WINE, WINE_Y)
    largest = float(re.search(r"about ([\d.e-]+);", str(raised.value))[1])
    assert (
        SMSDMKL(SPECS, alpha=0.01, beta=largest, solver="dual", tol=1e-3)
        .fit(WINE, WINE_Y)
        .objective_
        < 1
    )
    with pytest.raises(InvalidInputError, match="drops every kernel"):
        SMSDMKL(SPECS, alpha=0.01, beta=1.5 * largest, solver="dual").fit(WINE, WINE_Y)


def test_a_constant_model_is_not_silent():
    with pytest.warns(UserWarning, match="same class"):
        SMSDMKL([{"type": "rbf", "gamma": 1e-3}], alpha=100, beta=0).fit(
            IRIS[30:100], IRIS_Y[30:100]
        )


def test_a_fit_that_stops_short_says_so():
    with pytest.warns(ConvergenceWarning, match="Raise max_epochs"):
        model = ConvMKL("paper", alpha=1e-4, max_epochs=1).fit(WINE, WINE_Y)
    assert not model.converged_
    assert model.gap_ > 0.01


@pytest.mark.parametrize("estimator", [ConvMKL, SMSDMKL])
def test_the_same_seed_gives_the_same_model_on_any_number_of_threads(estimator, monkeypatch):
    X, y = load_digits(n_class=4, return_X_y=True)
    first = estimator(seed=1).fit(X, y).class_scores(X)
    monkeypatch.setattr("mklserve.learn.parallel.thread_count", lambda: 1)
    assert np.array_equal(first, estimator(seed=1).fit(X, y).class_scores(X))


@pytest.mark.parametrize(
    ("estimator", "extra"), [(ConvMKL, {}), (SMSDMKL, {"beta": 1e-3, "solver": "dual"})]
)
def test_the_low_rank_path_comes_close_to_the_exact_one(estimator, extra):
    X, y = make_classification(2500, 6, n_informative=4, n_classes=3, class_sep=1.5, random_state=0)
    options = {"kernels": [{"type": "rbf", "gamma": [0.002, 0.05, 0.2]}], "alpha": 0.005, **extra}
    exact = estimator(**options).fit(X[:2000], y[:2000])
    with pytest.warns(UserWarning, match="low-rank"):
        low_rank = estimator(**options, memory_mb=8).fit(X[:2000], y[:2000])
    assert low_rank.converged_
    assert 0.99 * exact.objective_ <= low_rank.objective_ <= 1.06 * exact.objective_
    assert low_rank.weights_ == pytest.approx(exact.weights_, abs=0.05)
    assert np.mean(low_rank.predict(X[2000:]) == exact.predict(X[2000:])) > 0.98


def test_the_low_rank_path_is_exact_for_a_kernel_of_low_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 4))
    options = {"kernels": [{"type": "linear"}], "algorithm": "l2-mkl", "alpha": 0.002, "tol": 1e-3}
    with pytest.warns(UserWarning, match="low-rank"):
        low_rank = MKLClassifier(**options, memory_mb=0).fit(X, X[:, 0] > 0)
    assert low_rank.objective_ == pytest.approx(
        MKLClassifier(**options).fit(X, X[:, 0] > 0).objective_, rel=3e-3
    )
