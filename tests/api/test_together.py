"""Features that each work alone must work together."""

import csv
import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mklserve import Client, ConvMKL, errors
from mklserve.api.replies import json_reply
from mklserve.schemas import Dataset, Prediction
from tests.api.test_main_job import FIXED, TINY
from tests.model.studies import QUICK, layers, mixed_frame

VIEWS = {"body": ["size", "dose"], "look": ["colour", "smoker"], "visit": ["count", "seen"]}
CALIBRATED = {**QUICK, "params": {"alpha": 0.01}, "evaluate": True}
PER_ROW = {"scores": "scores", "probabilities": "probabilities", "coverage": "sets"}
PER_ROW |= {"explain": "reasons"}


def patients(n, seed):
    frame = mixed_frame(n, seed).astype({"size": object, "count": float, "smoker": object})
    return frame.assign(
        id=[f"p{seed}-{row}" for row in range(n)], ward=np.arange(n) // 3 + 100 * seed
    )


def awkward_rows():
    """Row 1 has a cell that cannot be read, row 3 lacks a view, and row 5 lacks them all."""
    frame = patients(8, 1)
    frame.loc[0, "size"] = "tall"
    frame.loc[2, VIEWS["look"]] = None
    frame.loc[4, [column for view in VIEWS.values() for column in view]] = None
    return frame


def send(server, path, frame, accept="*/*", **spec):
    upload = {"files": {"file": frame.to_csv(index=False)}, "data": {"spec": json.dumps(spec)}}
    return server.post(path, **upload, headers={"Accept": accept})


def lines(reply):
    assert reply.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(reply.text)))


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={n: st.sampled_from(c) for n, c in choices.items()})


@settings(max_examples=20)
@given(
    training=some_of(
        views=[VIEWS],
        evaluate=[True],
        nested=[True],
        holdout=[0.25],
        id_column=["id"],
        group_column=["ward"],
        weight_column=["count"],
        algorithm=["smsd-mkl", "l1-mkl"],
        kernels=[[{"type": "linear", "center": True}], "auto"],
    ),
    asked=some_of(
        scores=[True],
        probabilities=[True],
        contributions=[True],
        coverage=[0.9],
        explain=[2],
        costs=[{"a": 3}],
        allow_absent_views=[True],
    ),
    has_gaps=st.booleans(),
)
def test_any_model_can_be_read_in_every_way(server, training, asked, has_gaps):
    frame, new = patients(48, 0), awkward_rows()
    frame.loc[: 8 * has_gaps - 1, VIEWS["look"]] = None
    spec = {**QUICK, "target": "label", "folds": 3, "params": {"alpha": 0.01}, **training}
    model = server.train(file=frame.to_csv(index=False), spec=json.dumps(spec))
    path = f"/models/{model['id']}"
    for part in ("report", "report.html", "kernel-weights", "inputs", "columns", "export"):
        assert server.get(f"{path}/{part}").status_code == 200, part
    tested = server.get(f"{path}/out-of-fold").json()["rows"] or []
    tunes = spec["algorithm"] == "smsd-mkl" or (spec["kernels"], spec["algorithm"]) == (
        "auto",
        "conv-mkl",
    )
    ran_folds = tunes or training.keys() & {"evaluate", "nested"}
    assert len(tested) == (model["n_rows"] if ran_folds else 0)
    assert len(lines(server.get(f"{path}/out-of-fold", headers={"Accept": "text/csv"}))) == len(
        tested
    )
    for part in ("evaluate", "drift"):
        found = send(server, f"{path}/{part}", new, on_error="skip", out_of_range="answer").json()
        assert (found["rows"], [error["row"] for error in found["errors"]]) == (7, [2])
        assert [n["message"] for n in found["notices"] if not n["routine"]] == found["warnings"]
    asked = {**asked, "model_id": model["id"], "on_error": "skip", "out_of_range": "answer"}
    reply = send(server, "/predict", new, **asked)
    if not tested and asked.keys() & {"probabilities", "coverage", "costs"}:
        assert reply.status_code == 422
        return
    found = reply.json()
    wanted = ["predictions", "unfamiliar", *(PER_ROW[name] for name in asked if name in PER_ROW)]
    parts = found["contributions"].values() if "contributions" in asked else ()
    assert {len(values) for values in (*(found[name] for name in wanted), *parts)} == {8}
    table = lines(send(server, "/predict", new, "text/csv", **asked))
    assert [row["prediction"] or None for row in table] == found["predictions"]


@pytest.fixture(scope="module")
def model(server):
    spec = {**CALIBRATED, "views": VIEWS, "target": "label", "drop": ["ward"]}
    return server.train(file=patients(60, 0).to_csv(index=False), spec=json.dumps(spec))["id"]


def test_a_skipped_row_shifts_nothing_and_the_csv_has_all_of_the_reply(server, model):
    asked = {"model_id": model, "on_error": "skip", "contributions": True}
    found = send(server, "/predict", awkward_rows(), **asked).json()
    assert found["absent_views"][:4] == [None, [], ["look"], []]
    table = lines(send(server, "/predict", awkward_rows(), "text/csv", **asked))
    assert [row["absent_views"] for row in table[:4]] == ["", "", "look", ""]
    assert [row["error"] for row in table[:2]] == [found["errors"][0]["detail"], ""]
    assert float(table[1]["contribution_look_c"]) == found["contributions"]["look"][1][2]
    assert [row for row, each in enumerate(table) if "class priors" in each["warnings"]] == [4]


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("text/csv; charset=utf-8", "text/csv"),
        ("Text/CSV, */*;q=0.1", "text/csv"),
        ("application/json;q=0.5, text/csv", "text/csv"),
        ("application/json, text/csv", "application/json"),
        ("text/csv;q=0", "application/json"),
        ("text/csv;q=x", "text/csv"),
    ],
)
def test_accept_is_read_as_http_defines_it(server, model, accept, kind):
    for reply in (
        send(server, "/predict", patients(2, 1), accept, model_id=model),
        server.get(f"/models/{model}/out-of-fold", headers={"Accept": accept}),
    ):
        assert reply.headers["content-type"].startswith(kind)


def codes(reply):
    return [notice.code for notice in reply.notices]


def test_a_retest_knows_training_rows_from_rows_that_are_equal_by_chance(server):
    def rows(seed):
        return mixed_frame(90, seed)[["size", "dose", "colour", "smoker", "label"]]

    lacking = {"size": None, "dose": None}
    with Client(server.url) as client:
        coarse = client.train(rows(0).drop(columns=list(lacking)), **CALIBRATED)
        assert not client.evaluate(coarse, rows(1)).seen_by_training
        model = client.train(
            rows(0), views={"body": ["size", "dose"], "look": VIEWS["look"]}, **CALIBRATED
        )
        fresh = client.evaluate(model, rows(1).assign(**lacking))
        assert (fresh.seen_by_training, codes(fresh)) == (False, ["test_view_absent"])
        assert fresh.notices[0].fields == {"view": "body", "count": 90, "rows": 90}
        assert client.evaluate(model, rows(0).assign(colour=None, smoker=None)).seen_by_training


def test_a_retest_knows_the_subjects_of_a_model_without_folds(server):
    with Client(server.url) as client:
        options = {**FIXED, "target": "label", "group_column": "ward", "holdout": 0.3}
        model, again = (
            client.train(patients(60, 0), **options),
            patients(60, 1).assign(ward=np.arange(60) // 3),
        )
        (told,) = (n for n in client.evaluate(model, again).notices if "groups" in n.fields)
        held_out = {group.group for group in client.report(model).holdout.by_group}
        assert {*told.fields["groups"]} == {*map(str, range(20))} - held_out
        assert not client.evaluate(model, patients(60, 1)).seen_by_training


def test_a_dict_of_views_is_the_same_at_every_door(server):
    (y, views), (new_y, new) = layers(45), layers(9, seed=1)
    for form in (lambda view: view, lambda view: view.reset_index(drop=True), np.asarray):
        old, fresh = ({name: form(view) for name, view in some.items()} for some in (views, new))
        estimator = ConvMKL(QUICK["kernels"], alpha=0.01, evaluate=True).fit(old, y)
        assert estimator.n_features_in_ == 18
        with Client(server.url) as client:
            model = client.train(old, y, **CALIBRATED)
            scores = client.predict(model, fresh, scores=True).scores
            assert client.evaluate(model, fresh, new_y).accuracy == estimator.score(fresh, new_y)
        np.testing.assert_allclose(scores, estimator.class_scores(fresh), atol=1e-9)
        np.testing.assert_allclose(scores, estimator.model_.scores(fresh), atol=1e-9)


def test_mixed_patterns_of_views_are_answered_as_each_alone_and_the_model_still_pickles():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    X, new = rng.normal(size=(120, 12)) + y[:, None], rng.normal(size=(30, 12)) + y[:30, None]
    new[np.repeat(rng.random((30, 6)) < 0.4, 2, axis=1) & (np.arange(12) > 1)] = np.nan
    model = ConvMKL(QUICK["kernels"], views={f"v{v}": [2 * v, 2 * v + 1] for v in range(6)}).fit(
        X, y
    )
    asked = {"probabilities": True, "contributions": True, "explain": 1}
    together = model.answer(new, **asked)
    for row in range(30):
        alone = pickle.loads(pickle.dumps(model)).model_.answer(new[[row]], **asked)
        assert alone["probabilities"][0] == pytest.approx(together.probabilities[row])
        assert alone["unfamiliar"] == [together.unfamiliar[row]]
        assert alone["reasons"][0][0]["effect"] == pytest.approx(together.reasons[row][0].effect)
    assert pickle.loads(pickle.dumps(model.model_.state.classifier)).views[0] == "v0"


def test_a_reply_in_pieces_is_the_reply(server, iris_csv):
    stored = server.post("/datasets", files={"file": iris_csv}).json()
    wide = Dataset(**{**stored, "columns": stored["columns"] * 300})
    assert json_reply(wide).body == wide.model_dump_json().encode()
    fields = {
        "model_id": "m",
        "classes": [],
        "predictions": [None] * 1001,
        "scores": np.eye(1001, 2),
    }
    assert Prediction.model_validate_json(json_reply(fields).body) == Prediction(**fields)


def test_an_id_cannot_be_a_name(server, iris):
    other = server.train(TINY | FIXED)["id"]
    export = server.get(f"/models/{other}/export").content
    for reply in (
        server.post("/train", json={**TINY, "name": iris["id"]}),
        server.put(f"/names/{iris['id']}", json={"model_id": other}),
        server.post("/models/import", files={"file": export}, data={"name": iris["id"]}),
    ):
        assert (reply.status_code, "is a model's id" in reply.text) == (422, True)


def test_a_refusal_that_an_option_settles_has_a_notice(server):
    with Client(server.url) as client, pytest.raises(errors.InvalidInputError) as refusal:
        client.train([{"a": "1,234", "y": 0}, {"a": "2,500", "y": 1}], target="y")
    told = refusal.value.notice
    assert (told.code, told.fields["column"]) == ("decimal_mark_unknown", "a")
    assert "read.decimal" in told.message.removeprefix(told.finding)
