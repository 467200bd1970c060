"""One table gives one model by every door, and a model outlasts being stored."""

import inspect
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score

import mklserve
from mklserve import Client, ConvMKL, MKLClassifier
from mklserve.errors import InvalidInputError, UnreadableModelError
from mklserve.options import FitOptions, Params
from tests.model.studies import FIXED, layers, mixed_frame

X, Y = load_iris(return_X_y=True)
RBF = [{"type": "rbf"}]


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), kept=st.sets(st.sampled_from(["count", "smoker", "seen"])))
def test_one_table_gives_one_model_by_every_door(server, tmp_path_factory, seed, kept):
    frame = mixed_frame(seed=seed)[["size", "dose", "colour", *sorted(kept), "label"]]
    new, path = (
        mixed_frame(30, seed + 1)[frame.columns[:-1]],
        tmp_path_factory.mktemp("t") / "t.csv",
    )
    frame.to_csv(path, index=False, sep=";", decimal=",")
    estimator = MKLClassifier().fit(frame.drop(columns="label"), frame["label"])
    assert estimator.score(new, mixed_frame(30)["label"]) == 1
    with Client(server.url) as client:
        for data in (frame, path, json.loads(frame.to_json(orient="records"))):
            scores = client.predict(client.train(data, target="label"), new, scores=True).scores
            np.testing.assert_allclose(scores, estimator.class_scores(new), atol=1e-6)


def test_the_command_line_is_such_a_door_too(site):
    frame = mixed_frame()
    frame.to_csv(path := site.folder / "t.csv", index=False)
    assert site.run("train", path, "--name", "m").returncode == 0
    scores = json.loads(site.run("predict", "m", path, "--scores", "--json").stdout)["scores"]
    estimator = MKLClassifier().fit(frame.iloc[:, :-1], frame["label"])
    np.testing.assert_allclose(scores, estimator.class_scores(frame.iloc[:, :-1]), atol=1e-6)


def test_every_training_option_is_a_parameter_of_the_estimators():
    options = {*FitOptions.model_fields, *Params.model_fields} - {"params", "target"}
    assert options <= set(inspect.signature(MKLClassifier).parameters)


@settings(max_examples=3)
@given(seed=st.integers(0, 1000), with_views=st.booleans())
def test_save_then_load_changes_nothing(tmp_path_factory, seed, with_views):
    frame, path = mixed_frame(seed=seed), tmp_path_factory.mktemp("m") / "m.npz"
    views = {"a": ["size", "dose"], "b": "colour", "c": "count", "d": ["smoker", "seen"]}
    estimator = ConvMKL(views=views if with_views else None).fit(frame.iloc[:, :-1], frame["label"])
    estimator.export(path)
    rows = frame.iloc[:20, :-1].astype({"count": float})
    rows.loc[:5, "colour"], rows.loc[3:8, "count"] = None, None

    def everything(model):
        asked = {"scores": True, "probabilities": True, "coverage": 0.9, "explain": 2}
        reply = model.answer(rows, contributions=True, **asked)
        return reply, model.report(), model.kernel_weights(), model.columns(), model.out_of_fold()

    for reopened in (mklserve.load(path), pickle.loads(pickle.dumps(estimator)).model_):
        assert everything(reopened) == everything(estimator.model_)


def test_a_pickle_states_its_format_and_a_newer_one_is_refused():
    state = ConvMKL(RBF, alpha=0.1).fit(X, Y).__getstate__()
    assert state["_format_version"] == state["model_"]["format_version"] == 5
    with pytest.raises(UnreadableModelError, match="format 99"):
        ConvMKL().__setstate__({**state, "model_": {"format_version": 99}})


def test_a_subclass_may_have_an_init_of_its_own():
    class Narrow(ConvMKL):
        def __init__(self, width=0.5):
            super().__init__([{"type": "rbf", "width": width}], alpha=0.01)
            self.width = width

    model = clone(Narrow(0.25)).fit(X, Y)
    assert (model.kernel_names_, model.score(X, Y) > 0.9) == (["rbf(width=0.25)"], True)


@pytest.mark.filterwarnings("ignore:The model gives every")
def test_a_stack_of_kernels_goes_through_cross_validation():
    grams = [rbf_kernel(X), linear_kernel(X)]
    model, stack = ConvMKL("precomputed", alpha=0.01), np.stack(grams, axis=-1)
    even, odd = np.arange(0, 150, 2), np.arange(1, 150, 2)
    by_hand = clone(model).fit([K[np.ix_(even, even)] for K in grams], Y[even])
    expected = by_hand.score([K[np.ix_(odd, even)] for K in grams], Y[odd])
    assert cross_val_score(model, stack, Y, cv=[(even, odd)]).tolist() == [expected]
    assert GridSearchCV(model, {"alpha": [0.01, 1e4]}, cv=3).fit(stack, Y).best_score_ > 0.9


def test_random_state_takes_the_place_of_the_seed():
    def folds(**seeding):
        return [row.fold for row in ConvMKL(RBF, **seeding).fit(X, Y).out_of_fold().rows]

    assert folds(random_state=3) == folds(seed=3) != folds()
    assert folds(random_state=np.random.RandomState(1)) == folds(
        random_state=np.random.RandomState(1)
    )


def test_a_class_weight_for_a_class_that_a_fold_lacks_is_no_error():
    with pytest.warns(UserWarning, match="no class 2"):
        model = ConvMKL(RBF, alpha=0.1, class_weight={0: 2, 2: 5}).fit(X[:100], Y[:100])
    assert model.params_["class_weight"] == {"0": 2}


@pytest.mark.parametrize(
    ("kernels", "data", "message"),
    [
        ("auto", [X[:, :2], X[:100, 2:]], "'view0' has 150, 'view1' has 100"),
        ("auto", {"a": X[:100]}, "100 rows but y has 150"),
        ("precomputed", [rbf_kernel(X), rbf_kernel(X[:100])], "differ in their number of rows"),
    ],
)
def test_views_of_unequal_length_are_named(kernels, data, message):
    with pytest.raises(InvalidInputError, match=message):
        ConvMKL(kernels).fit(data, Y)


def test_views_of_unequal_width_may_come_as_a_list():
    options = {"kernels": RBF, "alpha": 0.1}
    apart = ConvMKL(**options).fit([X[:, :1], X[:, 1:]], Y)
    together = ConvMKL(**options, views={"a": [0], "b": [1, 2, 3]}).fit(X, Y)
    assert apart.class_scores([X[:, :1], X[:, 1:]]) == pytest.approx(together.class_scores(X))


def test_kernels_on_different_columns_are_different_views():
    frame = pd.DataFrame(np.c_[X, X[:, 0] ** 2], columns=list("abcde"))
    kernels = [{"type": "rbf", "columns": list(names)} for names in ("abcd", "abce")]
    views = ConvMKL(kernels, alpha=0.1).fit(frame, Y).kernel_weights().views
    assert [view.name for view in views] == ["a, b, c, d", "a, b, c, e"]


def test_labelled_kernels_are_aligned_by_id(server):
    y, views = layers(60)
    grams = {n: pd.DataFrame(rbf_kernel(v), y.index, y.index) for n, v in views.items()}
    rng = np.random.default_rng(0)
    shuffled = {n: K.iloc[rng.permutation(60), rng.permutation(60)] for n, K in grams.items()}
    new = {n: K.loc[y.index[:9]] for n, K in shuffled.items()}
    plain = ConvMKL("precomputed", alpha=0.01).fit({n: K.to_numpy() for n, K in grams.items()}, y)
    expected = plain.class_scores({n: K.to_numpy()[:9] for n, K in grams.items()})
    assert ConvMKL("precomputed", alpha=0.01).fit(shuffled, y).class_scores(new) == pytest.approx(
        expected
    )
    with Client(server.url) as client:
        model = client.train(shuffled, y, algorithm="conv-mkl", params=FIXED["params"])
        np.testing.assert_allclose(
            client.predict(model, new, scores=True).scores, expected, atol=1e-9
        )
        with pytest.raises(InvalidInputError, match="a column for each training sample"):
            client.predict(model, {n: K.drop(columns="s0-0") for n, K in new.items()})
