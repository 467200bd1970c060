"""Absent views, what each view is worth, and what a row's answer is owed to."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import rbf_kernel

from mklserve import SMSDMKL, ConvMKL, MKLClassifier
from mklserve.errors import InvalidInputError
from mklserve.learn.evidence.effects import contrasts, feature_effects
from tests.model.studies import layers, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore:View file")

RBF = [{"type": "rbf", "width": 1}]
Y, VIEWS = layers()
NEW_Y, NEW = layers(600, seed=1)


@pytest.fixture(scope="module")
def model():
    return MKLClassifier().fit(
        {**VIEWS, "more noise": layers(seed=2)[1]["noise"].set_axis(Y.index)}, Y
    )


@pytest.mark.parametrize(
    "present", [["rna"], ["noise"], ["rna", "noise"], ["rna", "protein", "noise"]]
)
def test_a_row_is_answered_as_a_model_on_its_own_views_would(model, present):
    some = {name: NEW[name] for name in present}
    found = model.answer(some, probabilities=True, scores=True, contributions=True)
    refitted = MKLClassifier(evaluate=False).fit({name: VIEWS[name] for name in present}, Y)
    accuracy = np.mean(found.predictions == NEW_Y)
    assert accuracy > refitted.score(some, NEW_Y) - 0.04
    assert np.max(found.probabilities, axis=1).mean() == pytest.approx(accuracy, abs=0.07)
    assert found.absent_views[0] == [v for v in (*VIEWS, "more noise") if v not in present]
    assert np.sum(list(found.contributions.values()), axis=0) == pytest.approx(
        np.array(found.scores)
    )
    assert not np.any(found.contributions["more noise"])
    assert np.mean(found.unfamiliar) < 0.05


def test_rows_with_different_views_are_answered_together_as_alone(model):
    some = {"rna": NEW["rna"][:6], "protein": NEW["protein"][3:9][::-1]}
    together = model.answer(some, scores=True)
    for name, scores in zip(together.ids, together.scores, strict=True):
        alone = {view: frame.loc[[name]] for view, frame in some.items() if name in frame.index}
        assert model.class_scores(alone)[0] == pytest.approx(scores)


def test_the_refit_for_one_view_is_the_model_of_that_view():
    options = {"kernels": RBF, "alpha": 0.02, "evaluate": True}
    whole, alone = (ConvMKL(**options).fit(some, Y) for some in (VIEWS, {"rna": VIEWS["rna"]}))
    new = {"rna": NEW["rna"]}
    assert np.abs(whole.class_scores(new) - alone.class_scores(new)).mean() < 0.05
    assert whole.report().views[0].accuracy_alone == pytest.approx(
        alone.report().cross_validation.accuracy, abs=0.015
    )


def test_the_refit_without_one_view_is_the_model_of_the_others():
    options, kept = {"kernels": RBF, "alpha": 0.02, "evaluate": True}, ("rna", "protein")
    whole = ConvMKL(**options).fit(VIEWS, Y)
    others = ConvMKL(**options).fit({name: VIEWS[name] for name in kept}, Y)
    new = {name: NEW[name] for name in kept}
    assert np.abs(whole.class_scores(new) - others.class_scores(new)).mean() < 0.04


def test_a_tuned_refit_keeps_the_cost_and_not_alpha():
    """Four equal views with p = 2 are one view with a quarter of alpha."""
    y, views = layers(shift=0.5)
    copies = dict.fromkeys("abcd", views["rna"])
    whole = ConvMKL(RBF, p=2).fit(copies, y)
    alone = whole.class_scores({"a": views["rna"]})
    assert np.abs(alone - whole.class_scores(copies)).mean() < 0.03


def test_a_row_that_lacks_a_view_is_zero_in_that_kernel():
    lacking = np.arange(150) % 4 == 0
    rna, protein = VIEWS["rna"].to_numpy().copy(), VIEWS["protein"].to_numpy()
    grams = [
        rbf_kernel(rna, gamma=0.1) * np.outer(~lacking, ~lacking),
        rbf_kernel(protein, gamma=0.1),
    ]
    rna[lacking] = np.nan
    options = {"alpha": 0.02, "tol": 1e-5}
    found = ConvMKL([{"type": "rbf", "gamma": 0.1}], scale="none", **options).fit([rna, protein], Y)
    expected = ConvMKL("precomputed", **options).fit(grams, Y)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-4)
    assert found.tail_sums_ == pytest.approx(expected.tail_sums_, rel=1e-4)
    untabulated = [{"type": "rbf", "center": True}, {"type": "polynomial"}]
    assert ConvMKL(untabulated, alpha=0.02).fit([rna, protein], Y).score([rna, protein], Y) > 0.9


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_rows_that_lack_a_view_help_to_train():
    y, views = layers(120, shift=1.0)
    new_y, new = layers(3000, seed=1, shift=1.0)
    patchy = {**views, "protein": views["protein"][:24]}
    dropped = {name: frame[:24] for name, frame in views.items()}
    with_all = ConvMKL(RBF).fit(patchy, y)
    assert with_all.score(new, new_y) > ConvMKL(RBF, evaluate=False).fit(dropped, y[:24]).score(
        new, new_y
    )
    assert with_all.report().cross_validation.rows == 120


def test_the_low_rank_path_takes_absent_views_too():
    y, views = layers(600)
    with pytest.warns(UserWarning, match="low-rank"):
        model = ConvMKL(RBF, memory_mb=2).fit({**views, "rna": views["rna"][200:]}, y)
    assert model.score(NEW, NEW_Y) > 0.95
    assert model.score({"rna": NEW["rna"]}, NEW_Y) > 0.9


def test_in_one_table_a_view_is_absent_where_all_its_cells_are():
    frame = pd.concat({"r": VIEWS["rna"], "p": VIEWS["protein"]}, axis=1)
    frame.columns = frame.columns.map("_".join)
    model = ConvMKL(RBF, views={"rna": "r_*", "protein": "p_*"}).fit(frame[:100], Y[:100])
    rows = frame[100:103].copy()
    rows.iloc[0, :6], rows.iloc[1, :5], rows.iloc[2] = np.nan, np.nan, np.nan
    with pytest.warns(UserWarning, match=r"class priors for 1 row \(3\)"):
        found = model.answer(rows, probabilities=True)
    assert found.absent_views == [["rna"], [], ["rna", "protein"]]
    assert found.probabilities[2] == pytest.approx([0.34, 0.33, 0.33])
    lacking = frame[100:101].filter(like="p_")
    with pytest.raises(InvalidInputError, match="set allow_absent_views"):
        model.model_.predict(lacking)
    assert (
        model.answer(lacking, probabilities=True, allow_absent_views=True).probabilities
        == found.probabilities[:1]
    )
    with pytest.raises(InvalidInputError, match="lacks columns"):
        model.answer(frame.iloc[:, 1:], allow_absent_views=True)


def test_a_model_without_refits_refuses_to_fill_a_view():
    model = ConvMKL(RBF, alpha=0.01).fit(VIEWS, Y)
    with pytest.raises(ValueError, match="can only fill in typical values"):
        model.predict({"rna": NEW["rna"]})


def test_a_duplicated_view_is_good_alone_and_costs_nothing_to_lose():
    rna, copy, noise = (
        ConvMKL(RBF)
        .fit({"rna": VIEWS["rna"], "copy": VIEWS["rna"], "noise": VIEWS["noise"]}, Y)
        .report()
        .views
    )
    assert rna.accuracy_alone == pytest.approx(copy.accuracy_alone, abs=0.015)
    assert rna.accuracy_alone_interval[0] > 0.8
    assert noise.accuracy_alone_interval[0] < 1 / 3 < noise.accuracy_alone_interval[1]
    assert rna.loss_without_interval[0] < 0 < rna.loss_without_interval[1] < 0.06
    assert rna.importance == pytest.approx(copy.importance, abs=0.05)
    needed, _ = ConvMKL(RBF).fit({"rna": VIEWS["rna"], "noise": VIEWS["noise"]}, Y).report().views
    assert needed.loss_without_interval[0] > 0.4


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_among_many_views_the_light_ones_are_refitted_too():
    many = {f"noise {i}": layers(seed=i + 5)[1]["noise"].set_axis(Y.index) for i in range(11)}
    model = SMSDMKL(RBF, solver="dual").fit({"rna": VIEWS["rna"], **many}, Y)
    rna, *noise = model.report().views
    assert rna.loss_without > 0.3
    assert max(abs(view.loss_without) for view in noise) < 0.05
    for left_out in many:
        rest = {"rna": NEW["rna"], **{name: NEW["noise"] for name in many if name != left_out}}
        found = model.answer(rest, contributions=True)
        assert not np.any(found.contributions[left_out])


def test_gene_sets_are_overlapping_views():
    frame = VIEWS["rna"].join(VIEWS["noise"])
    sets = {"first": ["G0", "g1", "g2", "TP53"], "both": ["g2", "g3", "n0"], "none": ["BRCA1"]}
    with pytest.warns(UserWarning, match="gene sets"):
        model = ConvMKL(RBF, gene_sets=sets).fit(frame, Y)
    assert [view.name for view in model.kernel_weights().views] == ["first", "both"]
    assert {column.name for column in model.columns("both").columns} == {"g2", "g3", "n0"}
    assert any("2 of the 7 members were not measured" in warning for warning in model.warnings_)


def test_planted_columns_come_first_and_noise_gets_about_zero():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 300)), np.arange(200) % 2
    X[:, 10:15] += 1.2 * y[:, None]
    ranked = MKLClassifier().fit(X, y).columns().columns
    assert {column.name for column in ranked[:5]} == {f"x{j}" for j in range(10, 15)}
    assert abs(np.mean([column.importance for column in ranked[5:]])) < ranked[4].importance / 50


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "rbf", "metric": "whitened"},
        {"type": "exponential", "metric": "relevance"},
        {"type": "laplacian", "scale": "rank"},
        {"type": "laplacian", "metric": "whitened"},
        {"type": "polynomial", "center": True},
        *({"type": name} for name in ("linear", "cosine", "tanimoto", "chi2", "intersection")),
    ],
    ids=str,
)
def test_the_quick_effects_are_those_of_a_small_change(spec):
    X, y = load_wine(return_X_y=True)
    X = X / X.max(axis=0)
    expansion = ConvMKL([spec], alpha=0.01).fit(X[1:], y[1:]).model_.state.classifier.expansion
    row = X[:1] * 0.9
    near, contrast = row[0] * (1 + 1e-3), contrasts(expansion.scores(row), y[:1])
    ((_, effects),) = feature_effects(expansion, row, near, contrast)
    changed = np.where(np.eye(13, dtype=bool), near, row)
    exact = (expansion.scores(row) - expansion.scores(changed)) @ contrast[0]
    assert effects[0] == pytest.approx(exact, abs=0.05 * np.abs(exact).max())


def test_reasons_name_the_column_that_decides():
    frame = mixed_frame()
    model = MKLClassifier().fit(frame.iloc[:, :-1], frame["label"])
    _, second, third = model.answer(frame.iloc[:3, :-1], explain=2).reasons
    assert [(r[0].column, r[0].value) for r in (second, third)] == [
        ("dose", None),
        ("colour", "red"),
    ]
    assert third[0].effect > 3 * abs(third[1].effect)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_reasons_effect_is_the_fall_in_the_margin(form):
    X, y = load_wine(return_X_y=True)
    model = ConvMKL(RBF, as_given=True).fit(form(X), y)
    (reason,), scores = (
        model.answer(form(X[:1]), explain=1).reasons[0],
        model.class_scores(X[:1])[0],
    )
    column, changed = int(reason.column[1:]), X[:1].copy()
    changed[0, column] = np.median(X[:, column]) * (form is np.asarray)
    rival, label = np.argsort(scores)[-2:]
    fall = scores - model.class_scores(changed)[0]
    assert (reason.value, reason.effect) == (X[0, column], pytest.approx(fall[label] - fall[rival]))


def test_rows_in_the_wrong_unit_are_unfamiliar_and_ordinary_ones_seldom():
    (y, views), (_, new) = layers(600), layers(3000, seed=1)
    model = ConvMKL(RBF, alpha=0.01, out_of_range="answer").fit(views["rna"], y)
    assert 0.002 < np.mean(model.answer(new["rna"]).unfamiliar) < 0.025
    with pytest.warns(UserWarning, match="Far from every|unlike the training|far outside"):
        assert all(model.answer(new["rna"].assign(g4=new["rna"]["g4"] * 1000)).unfamiliar)
