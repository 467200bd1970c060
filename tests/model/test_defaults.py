"""The defaults on wide, textual and unbalanced data, and what their probabilities mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import mklserve
from mklserve import Client, ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_columns
from mklserve.errors import InvalidInputError
from mklserve.learn.evidence.calibration import calibrate, probabilities
from mklserve.learn.kernels import metric
from mklserve.learn.kernels.scaling import Scaler, fit_scaler
from mklserve.learn.selection.search import shifting
from mklserve.learn.solvers.workspace import Candidate
from mklserve.options import LearningOptions
from tests.data.reading import NO_LIMITS, prepared

pytestmark = pytest.mark.filterwarnings("ignore:The model is not clearly better")

FILLER_TEXT = "the a this box tea was is very quite and it of my came today taste bag price shop"
FILLER = FILLER_TEXT.split()


def reviews(n, seed):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    telling = [["awful", "stale", "bitter"], ["lovely", "fresh", "superb"]]
    words = (rng.permutation([*rng.choice(FILLER, 9), rng.choice(telling[label])]) for label in y)
    return pd.DataFrame({"review": [*map(" ".join, words)], "price": rng.normal(size=n)}), y


def churn(n, seed):
    """15% are positive, and nowhere is that likelier than not by much."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    return X, (rng.random(n) < expit(-2.15 + X[:, :4] @ [0.8, -0.6, 0.5, 0.4])).astype(int)


def test_free_text_is_a_view_of_its_own_and_its_words_are_reasons(tmp_path):
    (frame, y), (new, new_y) = reviews(200, 0), reviews(100, 1)
    model = MKLClassifier().fit(frame, y)
    assert [view.name for view in model.kernel_weights().views] == ["other columns", "review"]
    assert model.score(new, new_y) > 0.95
    row = pd.DataFrame({"review": ["My tea was very STALE today!"], "price": [0.0]})
    reason = model.answer(row, explain=1).reasons[0][0]
    assert (reason.column, reason.value) == ("review", "stale")
    model.export(tmp_path / "m.npz")
    assert np.array_equal(mklserve.load(tmp_path / "m.npz").scores(new), model.class_scores(new))


@pytest.mark.parametrize(
    ("cells", "kind", "left_out"),
    [
        (list(reviews(40, 0)[0]["review"]), "text", None),
        (
            [
                f"{a}son, Mr. John {b}"
                for a in "ABCDEFGH"
                for b in ("Lee", "Kim", "Ray", "Max", "Tom")
            ],
            "categorical",
            "identifier",
        ),
        ([f"3f9a-{i:04}-bc-de-fa" for i in range(40)], "categorical", "identifier"),
        (
            ["does not agree at all", "agrees to some extent", "agrees"] * 13 + ["agrees"],
            "categorical",
            None,
        ),
    ],
)
def test_sentences_are_text_but_names_ids_and_long_categories_are_not(cells, kind, left_out):
    table = from_columns(
        {"c": cells, "x": [i % 7 + 0.5 for i in range(40)], "label": [0, 1] * 20}, NO_LIMITS
    )
    column = prepared(table).schema.columns[0]
    assert (column.kind, column.left_out) == (kind, left_out)


def test_tfidf_is_scikit_learns_on_the_terms_that_two_rows_have():
    counts = np.random.default_rng(0).poisson(0.1, (30, 40)).astype(float)
    shared = np.count_nonzero(counts[:20], axis=0) > 1
    expected = TfidfTransformer().fit(counts[:20, shared]).transform(np.log1p(counts[:, shared]))
    found = fit_scaler(counts[:20], np.arange(40), "tfidf", np.zeros(40, bool))(counts).toarray()
    assert found[:, shared] == pytest.approx(expected.toarray())
    assert not found[:, ~shared].any()


def test_ranks_are_interpolated_with_ties_at_their_middle():
    values = np.r_[np.zeros(17), np.arange(1.0, 17)][:, None]
    scaler = fit_scaler(values, np.arange(1), "rank", np.zeros(1, bool))
    ranks = scaler(np.array([[-5], [0], [1], [1.5], [16], [99]])) / scaler.factor + scaler.shift
    assert ranks.ravel() == pytest.approx([0.25, 0.25, 17 / 32, 17.5 / 32, 1, 1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [3, 60])
def test_relevance_is_the_squared_gradient_of_the_pilot(form, n_features):
    """By finite differences of the regression, with each row's own cusp left out."""
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(25, n_features)), rng.normal(size=(25, 3))
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    width = 2 * distances.mean()
    coefficients = np.linalg.solve(np.exp(-distances / width) + 0.05 * np.eye(25), targets)

    def pilot(rows):
        return (
            np.exp(-np.linalg.norm(rows[:, None] - X, axis=2) / width)
            * (1 - np.eye(25))
            @ coefficients
        )

    expected = [
        np.sum(((pilot(X + step) - pilot(X - step)) / 2e-6) ** 2)
        for step in 1e-6 * np.eye(n_features)
    ]
    assert metric._gradient_energy(form(X), targets) / width**2 == pytest.approx(expected, rel=1e-3)


def test_damping_the_strongest_directions_is_whitening_where_there_are_few():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 200)), np.arange(40) % 2
    zeros = np.zeros(200)
    damped = Scaler(np.arange(200), zeros, zeros, zeros + 1, damper=metric.damper(X, labels))
    whitened = X @ metric.whitener(X, labels)
    expected, found = whitened @ whitened.T, damped(X) @ damped(X).T
    assert found / found.trace() == pytest.approx(expected / expected.trace(), abs=1e-9)
    assert damped.stretches == pytest.approx(np.sum(damped(np.eye(200)) ** 2, axis=1))


@pytest.mark.parametrize(
    "views", [None, {f"v{v}": list(range(60 * v, 60 * v + 60)) for v in range(20)}]
)
def test_wide_views_and_many_views_get_a_learned_metric(views):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 1200)), np.arange(600) % 2
    X[:, :3] += 1.5 * y[:, None]
    model = MKLClassifier(views=views, evaluate=False).fit(X[:120], y[:120])
    plain = ConvMKL([{"type": "rbf", "width": [2, 0.5]}], views=views, evaluate=False).fit(
        X[:120], y[:120]
    )
    assert model.score(X[120:], y[120:]) > plain.score(X[120:], y[120:]) + 0.05


def test_a_term_needs_two_rows():
    texts = {"note": ["green tea", "black tea", "red box", "red box"], "y": [0, 1, 0, 1]}
    job = prepared(from_columns(texts, NO_LIMITS), target="y", types={"note": "text"})
    column = job.schema.columns[0]
    assert column.words[: column.n_words] == ["box", "red", "red box", "tea"]


def test_counts_that_are_mostly_zero_are_weighed_as_words_are():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    counts = rng.poisson(0.03 + 0.2 * (np.arange(400) // 20 == y[:, None]))
    assert {k.spec["scale"] for k in MKLClassifier().fit(counts, y).kernel_weights().kernels} == {
        "tfidf"
    }


def test_a_dominant_class_does_not_spoil_the_ranking_or_the_probabilities():
    (X, y), (new, new_y) = churn(1200, 0), churn(6000, 1)
    model, peer = MKLClassifier().fit(X, y), LogisticRegression().fit(X, y)
    chances = model.predict_proba(new)[:, 1]
    assert model.params_["balanced"]
    assert roc_auc_score(new_y, chances) > roc_auc_score(new_y, peer.decision_function(new)) - 0.02
    assert chances.mean() == pytest.approx(new_y.mean(), abs=0.025)
    assert np.array_equal(model.predict(new), chances > 0.5)


def test_class_weights_say_what_they_do_to_the_probabilities():
    (X, y), (new, new_y) = churn(1000, 0), churn(4000, 1)
    model = ConvMKL([{"type": "rbf", "width": 8}], class_weight="balanced").fit(X, y)
    assert any("divide each by its weight" in warning for warning in model.warnings_)
    true = model.predict_proba(new) * np.bincount(y)
    assert np.mean(true[:, 1] / true.sum(axis=1)) == pytest.approx(new_y.mean(), abs=0.03)


def test_costs_move_the_label_and_leave_the_probabilities(server):
    X, y = churn(300, 0)
    with Client(server.url) as client:
        model = client.train(X, y, kernels=[{"type": "rbf"}])
        plain, costly = (
            client.predict(model, X, probabilities=True, costs=c) for c in (None, {1: 6})
        )
        with pytest.raises(InvalidInputError, match="costs: there is no class 'yes'"):
            client.predict(model, X, costs={"yes": 2})
    assert costly.probabilities == plain.probabilities
    assert (
        costly.predictions
        == [int(6 * p[1] > p[0]) for p in plain.probabilities]
        != plain.predictions
    )


def drawn(exponents, rng):
    return (softmax(exponents, axis=1).cumsum(axis=1) < rng.random((len(exponents), 1))).sum(axis=1)


def test_offsets_are_fitted_where_they_help_and_nowhere_else():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=(5000, 3)), np.ones(5000)
    offsets = calibrate(
        scores, drawn(2 * (scores + np.array([0.5, 0, -1])), rng), weights, "if helpful"
    ).offsets
    assert offsets - offsets[1] == pytest.approx([0.5, 0, -1], abs=0.08)
    assert not calibrate(scores, drawn(2 * scores, rng), weights, "if helpful").offsets.any()


def test_few_groups_get_no_offsets():
    rng, y = np.random.default_rng(0), np.arange(240) % 2
    groups = np.arange(240) // 60
    X = rng.normal(size=(240, 3)) + y[:, None] * [1.5, 1, 0.5]
    options = LearningOptions()
    candidate = Candidate("mixed", "conv-mkl", 0.1, 0, 2, 2)
    assert shifting(candidate, options, np.arange(240) // 4) == "if helpful"
    assert shifting(candidate, options, groups) == "never"
    with pytest.warns(UserWarning, match="signal within these 4 groups"):
        model = ConvMKL(folds=4).fit(X + 3 * groups[:, None], y, groups=groups)
    assert not model.model_.state.classifier.calibration.offsets.any()


def test_each_class_has_a_sharpness_and_the_best_score_stays_the_likeliest():
    rng = np.random.default_rng(0)
    scores, sharpness = rng.normal(size=(20_000, 3)), np.array([1, 2, 4])
    labels = drawn(sharpness * (scores - scores.max(axis=1, keepdims=True)), rng)
    found = calibrate(scores, labels, np.ones(20_000), "never")
    assert found.sharpness == pytest.approx(sharpness, rel=0.12)
    chances = probabilities(scores, found.sharpness)
    assert np.array_equal(chances.argmax(axis=1), scores.argmax(axis=1))
    assert log_loss(labels, chances) < log_loss(labels, softmax(2 * scores, axis=1))


def test_a_table_with_fewer_columns_than_rows_may_have_a_signal_at_both_extremes():
    X = np.random.default_rng(0).normal(size=(500, 60))
    y = np.abs(X[:, 0]) > 0.67
    assert MKLClassifier().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.65
