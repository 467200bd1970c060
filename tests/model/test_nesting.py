"""With no options, tuning is kept out of the figure, and that never changes the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from mklserve import ConvMKL, MKLClassifier
from mklserve.learn.selection import folds
from mklserve.learn.training import nesting
from tests.model.studies import layers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RBF = [{"type": "rbf", "width": 1}]


def out_of_fold(model, repeat=1):
    rows = model.out_of_fold(repeat).rows
    return np.array([row.fold for row in rows]), np.array([row.probabilities for row in rows])


def test_the_default_is_one_nested_draw_and_serves_the_quick_models_answers():
    labels, views = layers(90, shift=1.2)
    default, once, quick = (
        MKLClassifier(**given).fit(views, labels)
        for given in ({}, {"repeats": 1}, {"nested": False})
    )
    figures = default.report().cross_validation
    assert (figures.design.kind, figures.seen_by_tuning, figures.optimistic) == ("nested", 0, 0)
    assert np.array_equal(out_of_fold(default)[1], out_of_fold(once)[1])
    assert all(view.verdict for view in default.report().views)
    assert quick.report().cross_validation.optimistic
    assert not any(view.verdict for view in quick.report().views)
    for other in (once, quick):
        assert np.array_equal(default.predict_proba(views), other.predict_proba(views))


def test_a_folds_answers_owe_nothing_to_its_own_labels(monkeypatch):
    """Its inner folds are shared with the other outer folds, which do see those labels."""
    labels, views = layers(75, shift=1.0)
    drawn, assign = [], folds.Splits.draw.__func__

    def same_folds(cls, *given):
        drawn.append(assign(cls, *given))
        return drawn[0]

    monkeypatch.setattr(folds.Splits, "draw", classmethod(same_folds))
    fold_of, before = out_of_fold(MKLClassifier().fit(views, labels))
    changed = labels.where(fold_of != 3, np.roll(labels, 1))
    after = out_of_fold(MKLClassifier().fit(views, changed))[1]
    assert np.array_equal(before[fold_of == 3], after[fold_of == 3])
    assert not np.allclose(before[fold_of != 3], after[fold_of != 3])


def test_five_shared_folds_take_fifteen_sets_of_matrices(monkeypatch):
    made, make = [], folds.make_workspace
    monkeypatch.setattr(folds, "make_workspace", lambda *given: made.append(1) or make(*given))
    ConvMKL(RBF).fit(*load_wine(return_X_y=True))
    assert len(made) == 15


@pytest.mark.parametrize("shares", [True, False])
def test_a_nested_fold_is_a_whole_training_on_the_other_rows(shares):
    """Exactly so where its inner folds are its own, and else as nearly as another seed is."""
    X, y = load_wine(return_X_y=True)
    options = {"memory_mb": 3000 if shares else 1.5}
    fold_of, stated = out_of_fold(ConvMKL(RBF, repeats=2, **options).fit(X, y), 2)
    held = fold_of == 2
    expected = ConvMKL(RBF, **options).fit(X[~held], y[~held]).predict_proba(X[held])
    assert np.abs(stated[held] - expected).mean() < (0.03 if shares else 1e-9)


def test_beyond_the_rows_that_tuning_flatters_the_quick_figure_stands(monkeypatch):
    monkeypatch.setattr(nesting, "_MOST_ROWS_NESTED", 100)
    labels, views = layers(120)
    report = ConvMKL(RBF).fit(views, labels).report()
    figures = report.cross_validation
    assert (figures.design.kind, figures.optimistic) == ("cross-validation", False)
    assert all(view.verdict for view in report.views)
    in_groups = ConvMKL(RBF).fit(views, labels, groups=np.arange(120) // 6)
    assert in_groups.report().cross_validation.design.kind == "nested"


def test_a_stratified_split_of_a_large_table_says_so():
    X = np.random.default_rng(0).normal(size=(7600, 2))
    model = ConvMKL(RBF, alpha=0.01, evaluate=True).fit(X, X[:, 0] > 0)
    design = model.report().cross_validation.design
    assert (design.kind, design.folds, design.stratified) == ("split", 1, True)
    assert "in one part that was stratified" in model.model_.report_html()


def test_a_fold_may_train_on_one_class():
    X, groups = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 10
    y = np.where(groups == 0, "sick", "well")
    model = MKLClassifier(nested=True, folds=2).fit(X, y, groups=groups)
    assert model.report().cross_validation.classes[0].recall == 0


@pytest.mark.parametrize("nested", [None, False])
@pytest.mark.parametrize("groups", [None, np.arange(60) // 10], ids=["one row", "one group"])
def test_a_figure_that_no_fold_could_test_is_null(groups, nested):
    X = np.random.default_rng(0).normal(size=(60, 4))
    y = np.arange(60) < (1 if groups is None else 10)
    figures = MKLClassifier(nested=nested).fit(X, y, groups=groups).report().cross_validation
    assert (figures.auc, figures.auc_interval, figures.average_precision) == (None, None, None)
    assert figures.curves == figures.operating_points == []


def test_the_other_classes_keep_their_auc_beside_one_that_no_fold_could_test():
    rng = np.random.default_rng(0)
    y = np.append(np.arange(60) % 2, 2)
    X = pd.DataFrame(rng.normal(size=(61, 3)) + 4 * (y == 1)[:, None])
    figures = ConvMKL(RBF).fit(X, y).report().cross_validation
    assert [curve.label for curve in figures.curves] == [0, 1]
    assert figures.auc > 0.99
