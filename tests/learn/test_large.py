"""More rows than one matrix holds: a working set, or regions."""

import numpy as np
import pytest

import mklserve
from mklserve import ConvMKL, MKLClassifier
from mklserve.learn.gram.patchwork import Cuts
from mklserve.learn.samples import Samples
from mklserve.learn.solvers import regions
from mklserve.learn.solvers.cutting import cut
from mklserve.learn.solvers.objective import margins

pytestmark = pytest.mark.filterwarnings("ignore:The kernel matrices")

KERNELS = [{"type": "rbf", "width": [0.1, 0.01], "columns": [0, 1]}, {"type": "rbf"}]
MEMORY_MB = 50


def chequered(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(size=(n_rows, 3))
    return X, np.floor(14 * X[:, :2]).sum(axis=1).astype(int) % 3


def method(model):
    return model.model_.state.summary.fit.method


def in_regions(X, y, **options):
    return ConvMKL(KERNELS, memory_mb=MEMORY_MB, **options).fit(X, y)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="certifies the regions' fits at those weights"):
        return in_regions(*chequered(6000))


def test_a_working_set_reaches_the_optimum_of_all_the_rows():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1.5])
    options = {"algorithm": "l2-mkl", "alpha": 1e-5, "tol": 2e-3}
    kernels = [{"type": "rbf", "gamma": [0.1, 1]}]
    whole = MKLClassifier(kernels, **options).fit(X, y)
    part = MKLClassifier(kernels, memory_mb=40, **options).fit(X, y)
    assert (method(whole), method(part)) == ("exact", "working set")
    assert part.objective_ == pytest.approx(whole.objective_, rel=2e-3)
    loss = np.maximum(0, 1 - margins(part.class_scores(X), y)).mean()
    penalty = 1e-5 / 2 * np.linalg.norm(part.norms_, 4 / 3) ** 2
    assert part.objective_ == pytest.approx(loss + penalty, rel=1e-3)


def test_regions_come_near_the_exact_model_and_report_their_own_accuracy(model):
    new, truth = chequered(3000, seed=1)
    exact = ConvMKL(KERNELS, alpha=model.params_["alpha"]).fit(*chequered(6000))
    assert (method(model), method(exact), model.converged_) == ("regions", "exact", True)
    assert model.score(new, truth) > exact.score(new, truth) - 0.04
    report = model.report()
    assert report.cross_validation.accuracy == pytest.approx(model.score(new, truth), abs=0.04)
    assert "The served model is in regions" in report.notes[-1]
    with pytest.raises(AttributeError, match="fitted in regions"):
        _ = model.coefficients_


def test_a_given_alpha_keeps_its_objective():
    assert method(in_regions(*chequered(4000), alpha=1e-2)) == "low-rank"


@pytest.mark.filterwarnings("ignore:The model is not clearly better")
def test_the_rows_that_evaluate_regions_are_scored_before_they_train():
    rng = np.random.default_rng(0)
    model = in_regions(rng.uniform(size=(4000, 3)), rng.integers(2, size=4000), time_budget=1e-3)
    assert method(model) == "regions"
    assert model.report().cross_validation.accuracy == pytest.approx(0.5, abs=0.07)


def test_with_groups_regions_are_evaluated_on_whole_groups():
    X, y = chequered(1500)
    groups = np.tile(np.arange(1500), 3)
    model = ConvMKL(KERNELS, memory_mb=MEMORY_MB).fit(X[groups], y[groups], groups=groups)
    assert method(model) == "regions"
    expected = pytest.approx(model.score(*chequered(3000, seed=1)), abs=0.08)
    assert model.report().cross_validation.accuracy == expected


def test_a_model_in_regions_answers_like_any_other(model, tmp_path):
    new = chequered(40, seed=2)[0]
    new[0, 1] = np.nan
    found = model.answer(new, scores=True, contributions=True, explain=2)
    np.testing.assert_allclose(np.sum([*found.contributions.values()], axis=0), found.scores)
    alone = [model.class_scores(row[None])[0] for row in new]
    np.testing.assert_allclose(alone, found.scores, atol=1e-9)
    assert np.mean([reasons[0].column in ("x0", "x1") for reasons in found.reasons]) > 0.8
    model.export(tmp_path / "model.npz")
    np.testing.assert_array_equal(mklserve.load(tmp_path / "model.npz").scores(new), found.scores)


@pytest.mark.parametrize("distinct", [2, 10**6])
def test_regions_are_bounded_and_hold_the_rows_that_they_answer_for(distinct):
    rng = np.random.default_rng(0)
    X, y = rng.integers(distinct, size=(20_000, 2)).astype(float), rng.integers(3, size=20_000)
    samples = Samples(X, y, 3, np.zeros(2, dtype=bool), np.ones(3))
    cuts, members = cut(samples, np.arange(20_000), np.arange(2), 500, rng)
    assert max(map(len, members)) <= 500
    region_of = cuts.regions_of(X)
    for region, rows in enumerate(members):
        assert {*map(tuple, X[region_of == region])} <= {*map(tuple, X[rows])}


def test_a_budget_too_small_for_regions_has_none(model):
    assert regions.region_size(model.model_.state.classifier.expansion.kernels, 2**20) is None


def test_stored_cuts_cannot_lead_in_a_circle():
    with pytest.raises(ValueError, match="no tree"):
        Cuts(np.arange(1), np.zeros(1), np.ones((1, 1)), np.zeros(1), np.array([[0, -1]]))


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_very_many_columns_are_screened_inside_each_fit():
    rng, y = np.random.default_rng(0), np.arange(140) % 2
    X = rng.normal(size=(140, 31_000)).round(2)
    with pytest.warns(UserWarning, match="not clearly better"):
        ConvMKL(folds=2).fit(X[:40], y[:40])
    X[:, -60:] = (X[:, -60:] + 2 * y[:, None]) / 2  # They vary less than the others.
    X[3, -1] = np.nan
    model = ConvMKL(folds=2).fit(X[:40], y[:40])
    assert "columns_screened" in [notice.code for notice in model.notices_]
    assert model.score(X[40:], y[40:]) > 0.9
    assert int(model.columns(limit=1).columns[0].name[1:]) >= 30_940
