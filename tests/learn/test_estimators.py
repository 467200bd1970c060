import pickle
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mklserve
from mklserve import SMSDMKL, ConvMKL, MKLClassifier
from mklserve.errors import InvalidInputError
from mklserve.learn.selection.search import Search

X, Y = load_iris(return_X_y=True)


# The checks' tiny random data rightly draws warnings about rank and constant models.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [ConvMKL(), SMSDMKL(), MKLClassifier("paper", algorithm="l2-mkl", alpha=0.01)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "A weight counts in the loss alone: "
        "repeating a row would also move the scaling, the tail sums and the folds."
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(
        StandardScaler(), ConvMKL([{"type": "rbf", "gamma": np.array([0.1, 1])}])
    )
    search = GridSearchCV(pipeline, {"convmkl__alpha": np.logspace(-3, -1, 2)}, cv=3).fit(X, Y)
    assert search.best_score_ > 0.9


def test_column_names_select_views_and_are_checked():
    frame, y = load_iris(return_X_y=True, as_frame=True)
    model = SMSDMKL(views={"sepal": "sepal*", "petal": ["petal*"]}).fit(frame, y)
    assert list(model.feature_names_in_) == list(frame.columns)
    sepal, petal = model.kernel_weights().views
    assert petal.importance > sepal.importance
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[frame.columns[::-1]])


def test_precomputed_kernels_equal_computed_ones():
    specs = [{"type": "rbf", "gamma": 0.5}, {"type": "linear"}]
    direct = ConvMKL(specs, scale="none", alpha=0.05, tol=1e-5).fit(X[::2], Y[::2])
    grams = {"rbf": rbf_kernel(X, X[::2], gamma=0.5), "linear": linear_kernel(X, X[::2])}
    given = ConvMKL("precomputed", alpha=0.05, tol=1e-5).fit(
        {n: K[::2] for n, K in grams.items()}, Y[::2]
    )
    assert given.kernel_names_ == ["rbf", "linear"]
    assert given.class_scores(list(grams.values())) == pytest.approx(
        direct.class_scores(X), abs=0.01
    )
    assert cross_val_score(ConvMKL("precomputed"), rbf_kernel(X), Y, cv=3).mean() > 0.9


def test_wide_sparse_input_stays_sparse_and_equals_dense():
    wide = sparse.hstack(
        [sparse.csr_array(X), sparse.random_array((150, 3000), density=0.002, rng=0)], "csr"
    )
    options = {
        "kernels": [{"type": "linear"}, {"type": "rbf", "gamma": 0.1}],
        "scale": "none",
        "alpha": 0.1,
        "tol": 1e-6,
    }
    model = ConvMKL(**options).fit(wide, Y)
    assert sparse.issparse(model.model_.state.classifier.expansion.support)
    dense = ConvMKL(**options).fit(wide.toarray(), Y)
    assert model.class_scores(wide) == pytest.approx(dense.class_scores(wide.toarray()), abs=0.01)
    assert ConvMKL().fit(wide, Y).score(wide, Y) > 0.9


def test_class_weights_move_the_boundary():
    def share_of_class_2(weights):
        model = ConvMKL([{"type": "rbf"}], alpha=0.1, class_weight=weights).fit(X[:, :2], Y)
        return np.mean(model.predict(X[:, :2]) == 2)

    assert share_of_class_2({2: 10}) > share_of_class_2(None) + 0.1


def test_probabilities_exist_only_when_folds_ran():
    assert not hasattr(ConvMKL("paper", alpha=0.1), "predict_proba")
    assert hasattr(ConvMKL("paper", alpha=0.1, evaluate=True).fit(X, Y), "predict_proba")


def test_a_pickle_holds_none_of_our_inner_classes():
    model = ConvMKL().fit(X, Y)
    pickled = pickle.dumps(model)
    assert pickled.count(b"mklserve.") == 1
    assert np.array_equal(pickle.loads(pickled).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernels": [{"type": "sigmoid"}]}, r"kernels\[0\].type.*'sigmoid'"),
        ({"kernels": [{"type": "linear", "gamma": 1}]}, "has no gamma"),
        ({"kernels": [{"type": "chi2", "scale": "standard"}]}, "negative"),
        ({"alpha": -1}, "params.alpha"),
        ({"views": {"a": "nothing*"}}, "matches no column"),
        ({"p": 1, "solver": "mirror"}, "p above 1"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InvalidInputError, match=message):
        ConvMKL(**options).fit(X, Y)


def test_displays_draw_the_models_own_figures():
    model = ConvMKL("paper", alpha=0.1, evaluate=True).fit(*load_wine(return_X_y=True))
    axes = Figure().subplots(3)
    bars = mklserve.KernelWeightsDisplay.from_estimator(model, ax=axes[0]).bars_
    assert [bar.get_width() for bar in bars] == pytest.approx(model.weights_)
    assert (
        mklserve.ConvergenceDisplay.from_estimator(model, ax=axes[1]).line_.get_ydata()[-1]
        == model.gap_
    )
    assert len(mklserve.SpectrumDisplay.from_estimator(model, ax=axes[2]).lines_) == 21


@pytest.mark.filterwarnings("ignore:The model gives every training row the same class")
@pytest.mark.parametrize("seed", range(4))
def test_dual_recovers_when_mirror_ends_far_off(seed):
    rows, labels = make_blobs(50, centers=3, cluster_std=20, random_state=0)
    options = {"alpha": 0.002, "beta": 0.007, "p": 1.1, "class_weight": {0: 1e3, 1: 1e-4, 2: 1e-4}}
    model = SMSDMKL(seed=seed, **options).fit(rows, labels)
    alone = SMSDMKL(solver="dual", **options).fit(rows, labels)
    assert model.converged_
    assert model.objective_ == pytest.approx(alone.objective_, rel=0.02)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("beta", [None, [1e-9, 1e9]])
def test_a_beta_that_the_search_chose_never_fails_the_final_fit(monkeypatch, beta):
    run = Search.run

    def overreaching(search):
        best = run(search)
        return replace(best, candidate=replace(best.candidate, beta=1e9))

    monkeypatch.setattr(Search, "run", overreaching)
    monkeypatch.setattr(Search, "record", lambda *_: None)
    model = SMSDMKL([{"type": "rbf"}], alpha=0.01, beta=beta, evaluate=False).fit(X, Y)
    assert (model.params_["beta"], model.notices_[-1].code) == (min(beta or [0]), "beta_lowered")
    assert model.score(X, Y) > 0.9
