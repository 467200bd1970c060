"""Tuning, probabilities, importance, bounds and comparisons."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import load_digits, load_wine, make_classification

from mklserve import ConvMKL, MKLClassifier
from mklserve.learn.comparison.compare import significantly_positive
from mklserve.learn.evaluation import intervals
from mklserve.learn.evidence import scores as scoring
from mklserve.learn.evidence.calibration import fit_sharpness
from mklserve.learn.evidence.importance import view_importance
from mklserve.model.report import bounds
from tests.learn import naive

X, Y = load_wine(return_X_y=True)


def test_the_defaults_try_both_algorithms_and_record_their_choice():
    model = MKLClassifier().fit(X[::2], Y[::2])
    trials = model.report().tuning.trials
    assert {trial.algorithm for trial in trials} == {"conv-mkl", "smsd-mkl"}
    (chosen,) = (trial for trial in trials if trial.chosen)
    assert (chosen.algorithm, chosen.alpha) == (model.algorithm_, model.params_["alpha"])
    assert model.score(X[1::2], Y[1::2]) > 0.95
    chances = model.predict_proba(X)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(chances.argmax(axis=1), model.predict(X))


def test_lists_are_searched_in_full():
    model = ConvMKL("paper", alpha=[0.01, 1.0], zeta=[1, 3]).fit(X, Y)
    tried = {(trial.alpha, trial.zeta) for trial in model.report().tuning.trials}
    assert tried == {(0.01, 1), (0.01, 3), (1.0, 1), (1.0, 3)}


def test_a_time_budget_stops_the_search():
    tuning = MKLClassifier(time_budget=1e-6).fit(X, Y).report().tuning
    assert tuning.stopped_by_time_budget
    assert len(tuning.trials) == 1


def test_folds_learn_nothing_from_their_held_out_rows():
    """Learned metrics fitted on all rows would find pure noise predictable."""
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="not clearly better than the baseline"):
        report = MKLClassifier().fit(rng.normal(size=(120, 100)), np.arange(120) % 2).report()
    assert report.cross_validation.accuracy < 0.65


def test_tiny_classes_do_not_break_tuning():
    y = np.r_[3, 4, 4, Y[3:]]
    assert MKLClassifier(scoring="f1_macro").fit(X, y).score(X, y) > 0.95


def test_noise_earns_weight_but_no_importance():
    digits, y = (part[:500] for part in load_digits(return_X_y=True))
    table = np.c_[digits, np.random.default_rng(0).normal(size=(500, 60))]
    views = {"top": range(32), "bottom": range(32, 64), "noise": range(64, 124)}
    report = (
        ConvMKL([{"type": "rbf"}], views=views, alpha=0.002, evaluate=True).fit(table, y).report()
    )
    top, bottom, noise = report.views
    assert noise.weight > 0.1
    assert abs(noise.importance) < 0.01
    assert min(top.importance, bottom.importance) > 0.3
    total = sum(view.importance for view in report.views)
    assert total == pytest.approx(report.cross_validation.accuracy - 0.1, abs=0.02)


def test_the_error_of_an_importance_covers_its_spread_over_samples():
    def measure(seed):
        rng, labels = np.random.default_rng(seed), np.arange(200) % 3
        scores = rng.normal(size=(2, 200, 3)) + np.eye(3)[labels]
        return view_importance(scores, [], labels, np.arange(200) % 5, rng)

    values, errors = np.array([measure(seed) for seed in range(60)]).swapaxes(0, 1)
    assert errors.mean(axis=0) == pytest.approx(values.std(axis=0), rel=0.4)


def test_calibration_recovers_the_true_sharpness():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 4))
    labels = (softmax(2.5 * scores, axis=1).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    assert fit_sharpness(scores, labels) == pytest.approx(2.5, rel=0.03)


def test_scores_match_scikit_learns():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(4, size=200), rng.normal(size=(200, 4))
    matrix, predicted = (
        scoring.hard_confusion(labels, scores.argmax(axis=1), 4),
        scores.argmax(axis=1),
    )
    assert np.array_equal(matrix, metrics.confusion_matrix(labels, predicted))
    assert scoring.score(matrix, "balanced_accuracy") == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    assert scoring.score(matrix, "f1_macro") == pytest.approx(
        metrics.f1_score(labels, predicted, average="macro")
    )


@pytest.mark.parametrize("right", [0, 37, 40])
def test_intervals_match_scipys_exact_ones(right):
    assert intervals.accuracy_interval(right, 40, 0.1) == pytest.approx(
        tuple(stats.binomtest(right, 40).proportion_ci(0.9))
    )
    one_sided = stats.binomtest(right, 40, alternative="greater").proportion_ci(0.9)
    assert intervals.accuracy_floor(right, 40, 0.1) == pytest.approx(one_sided.low)


def test_the_margin_bound_on_a_worked_example():
    # Ramp losses at rho = 2 are 1, 1/2, 0, 0.
    # sqrt(4 * 9 / 4) = 3; 4 * 3 / 2 * 3 = 18; sqrt(2 / 8) = 1/2.
    found = bounds.margin_bound(np.array([-1.0, 1, 2, 5]), 3, 4, 9, rho=2, delta=math.exp(-2))
    terms = (
        "empirical_margin_loss",
        "rademacher_complexity",
        "complexity_term",
        "confidence_term",
        "bound",
    )
    assert [getattr(found, term) for term in terms] == pytest.approx([0.375, 3, 18, 0.5, 18.875])
    assert found.vacuous
    assert not bounds.margin_bound(np.ones(10**6), 2, 1, 1, rho=1, delta=0.05).vacuous


def test_rates_on_worked_examples():
    assert bounds.xi(16, 2) == pytest.approx(4**1.5 * 4)
    # ln 10 = 2.302585, so 1.648721 * 9.210340^1.217147.
    assert bounds.xi(10, 2 * math.log(10)) == pytest.approx(24.593, abs=1e-3)
    # ln 100 = 4.605170, its cube is 97.66457, and the root of that is 9.882539.
    found = bounds.rates(100, 16, 2, math.exp(-1))
    assert found.fast_rate == pytest.approx(32**2 * 0.9766457)
    assert found.local_rademacher_rate == pytest.approx(32 * 0.9882539 + 0.04)


def test_the_reported_bound_is_that_of_the_fitted_model():
    data, y = make_classification(
        80, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0
    )
    specs = [{"type": "rbf", "gamma": 0.2}, {"type": "linear"}]
    model = ConvMKL(specs, scale="none", alpha=0.1).fit(data, y)
    grams = [naive.kernel(spec, data, data) for spec in specs]
    learned = sum(
        mu * K * 80 / naive.tail_sum(K, 2) for mu, K in zip(model.mu_, grams, strict=True)
    )
    scores = model.class_scores(data)
    margins = np.array(
        [row[own] - np.delete(row, own).max() for row, own in zip(scores, y, strict=True)]
    )
    bound = model.report(rho=0.5).margin_bound
    assert bound.radius_squared == pytest.approx(learned.diagonal().max(), rel=1e-5)
    assert bound.norm_squared == pytest.approx(
        np.trace(scores.T @ np.linalg.solve(learned, scores)), rel=1e-3
    )
    assert bound.empirical_margin_loss == pytest.approx(
        np.clip(1 - margins / 0.5, 0, 1).mean(), abs=1e-5
    )


def test_the_corrected_t_test():
    # Five splits: the standard error is 0.01 * sqrt(1/5 + 1/4), and t must pass 2.776.
    spread = 0.01 * np.array([-1, -1, 0, 1, 1])
    assert significantly_positive(0.0187 + spread)
    assert not significantly_positive(0.0185 + spread)
    assert not significantly_positive(np.zeros(5))
