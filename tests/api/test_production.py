"""Names, promotion, imports, retests and what /metrics says of predictions."""

import gzip
import json
import zlib

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton

from mklserve import Client, MKLClassifier, errors
from tests.api.test_main_job import FIXED, TINY
from tests.releases.stored import FIXTURES, assert_within

QUICK = {"algorithm": "conv-mkl", "kernels": [{"type": "rbf"}], "params": {"alpha": 0.001}}


def customers(seed, rows=200, noise=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=["age", "spend", "calls"])
    frame["plan"] = rng.choice(["basic", "plus"], rows)
    leaves = (frame["age"] + frame["spend"] > 0) ^ (rng.random(rows) < noise)
    return frame.assign(label=np.where(leaves, "leaves", "stays"))


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


def test_a_pin_holds_on_every_api_process_and_rollbacks_go_further_back(any_site):
    first, second = any_site.server(), any_site.server("--no-worker")

    def serving():
        (found,) = {s.predict("churn", X=[[0, 1]])["model_id"] for s in (first, second)}
        assert second.get("/names/churn").json()["model_id"] == found
        return found

    a, b, c = (first.train({**TINY, **FIXED, "name": "churn"})["id"] for _ in range(3))
    assert serving() == c
    assert (first.post("/names/churn/rollback").json()["pinned"], serving()) == (True, b)
    assert (first.post("/names/churn/rollback").status_code, serving()) == (200, a)
    assert first.post("/names/churn/rollback").status_code == 409
    refusal = second.delete(f"/models/{a}")
    assert (refusal.status_code, "'churn' is pinned" in refusal.json()["detail"]) == (409, True)
    d = first.train({**TINY, **FIXED, "name": "churn"})
    assert (d["promotion"]["promoted"], serving()) == (False, a)
    assert f"pinned to {a}" in d["promotion"]["reason"]
    assert (second.put("/names/churn", json={"model_id": b}).status_code, serving()) == (200, b)
    assert (first.delete("/names/churn").status_code, serving()) == (204, d["id"])
    assert (first.delete(f"/models/{d['id']}").status_code, serving()) == (204, a)
    (listed,) = first.get("/names").json()["names"]
    assert [(entry["model_id"], entry["cause"]) for entry in listed["history"]] == [
        *((model_id, "trained") for model_id in (a, b, c)),
        *((model_id, "rolled back") for model_id in (b, a)),
        (b, "pinned"),
        (d["id"], "unpinned"),
        (a, "deleted"),
    ]


def test_only_a_ready_model_and_a_proper_name_can_be_pinned(server, iris):
    assert server.put("/names/x", json={"model_id": "none"}).status_code == 404
    assert server.put("/names/.x", json={"model_id": iris["id"]}).status_code == 422
    assert server.get("/names/never used").status_code == 404
    assert server.put("/names/alias", json={"model_id": iris["id"]}).json()["pinned"]
    assert server.model("alias")["id"] == iris["id"]
    assert server.delete("/names/alias").status_code == 204
    assert server.get("/models/alias").status_code == 404


def test_a_worse_model_does_not_take_over(client):
    def train(frame, **options):
        return client.train(frame, name="guarded", **{"promote": "if_better", **QUICK, **options})

    good = train(customers(0, noise=0.1), evaluate=True)
    assert good.promotion.promoted
    broken = train(customers(1, noise=0.5), evaluate=True)
    assert f"{good.cv_accuracy:.1%}" in broken.promotion.reason
    test = customers(2, 400)
    worse = train(customers(3, 30, noise=0.3), holdout_data=test, evaluate=True)
    assert f"{client.evaluate(good, test).accuracy:.1%}" in worse.promotion.reason
    chance = train(customers(7, noise=0.5), holdout=0.3)
    assert not any(model.promotion.promoted for model in (broken, worse, chance))
    assert not train(customers(4), promote="never").promotion.promoted
    assert client.predict("guarded", test).model_id == good.id
    better = train(customers(5, 600), holdout_data=test, evaluate=True)
    assert (better.promotion.promoted, better.promotion.rival_id) == (True, good.id)
    assert [entry.model_id for entry in client.name("guarded").history] == [good.id, better.id]
    with pytest.raises(errors.InvalidInputError, match="needs an accuracy"):
        train(customers(6))


def test_a_rival_is_not_tested_on_rows_that_it_trained_on(client):
    frame = customers(0, noise=0.1)
    client.train(frame, name="seen", evaluate=True, **QUICK)
    again = client.train(
        frame, name="seen", promote="if_better", holdout=0.3, evaluate=True, **QUICK
    )
    assert "it was trained on some of these rows" in again.promotion.reason


def test_a_holdout_that_was_trained_on_is_called_so_and_promotes_nothing(server, client):
    frame, fresh = customers(0, noise=0.1), customers(1)
    honest = client.train(frame, name="leaky", holdout_data=fresh, **QUICK)
    assert (honest.optimistic, client.evaluate(honest, frame).seen_by_training) == (False, True)
    assert "so the figure is fit to publish" in server.get(f"/models/{honest.id}/report.html").text
    test = pd.concat([frame[:40], fresh[:60]])
    leaky = client.train(frame, name="leaky", holdout_data=test, promote="if_better", **QUICK)
    assert (leaky.optimistic, leaky.promotion.promoted) == (True, False)
    assert any("40% of the test rows equal" in warning for warning in leaky.warnings)
    page = server.get(f"/models/{leaky.id}/report.html").text
    assert "not fit to publish" in page
    assert "no step of training used" not in page


def test_rows_that_are_equal_by_chance_are_no_leak(client):
    coarse = customers(0, 400)[["plan", "label"]]
    assert client.train(coarse[:300], holdout_data=coarse[300:], **QUICK).optimistic is False


def test_a_model_that_lost_a_class_does_not_take_over(client):
    frame = customers(0, noise=0.2)
    client.train(
        frame.assign(label=frame["label"].where(frame.index % 5 > 0, "unsure")),
        name="three",
        evaluate=True,
        **QUICK,
    )
    two = client.train(frame, name="three", promote="if_better", evaluate=True, **QUICK)
    assert (two.promotion.promoted, "'unsure'" in two.promotion.reason) == (False, True)


def test_a_notebooks_model_is_served_with_its_evidence(client, tmp_path):
    frame = customers(0)
    X, y = frame.drop(columns="label"), frame["label"]
    estimator = MKLClassifier().fit(X, y)
    estimator.export(tmp_path / "model.npz")
    model = client.import_model(tmp_path / "model.npz", "notebook")
    found = client.predict("notebook", X, probabilities=True)
    assert (found.model_id, model.imported) == (model.id, True)
    np.testing.assert_allclose(found.probabilities, estimator.predict_proba(X))
    assert client.report(model).cross_validation == estimator.report().cross_validation
    assert model.cv_accuracy == estimator.report().cross_validation.accuracy


def test_an_export_of_release_1_is_served(server, client):
    expected = json.loads((FIXTURES / "format-1" / "expected.json").read_text())["models"]["mixed"]
    model = client.import_model(FIXTURES / "format-1" / "mixed.npz")
    assert_within(
        expected["scores"], server.predict(model.id, scores=True, **expected["rows"])["scores"]
    )
    with pytest.raises(errors.InvalidInputError, match="train it again"):
        client.drift(model, expected["rows"]["records"])


def test_what_is_no_export_is_refused(server, iris):
    export = server.get(f"/models/{iris['id']}/export").content
    before = server.get("/models?light=true").json()["total"]
    pickled = next((FIXTURES / "format-1").rglob("*.joblib")).read_bytes()
    for content in (export[: len(export) // 2], export[:500] + b"x" + export[501:], pickled, b""):
        assert server.post("/models/import", files={"file": content}).status_code == 422
    assert server.get("/models?light=true").json()["total"] == before


def test_an_evaluation_by_any_form_counts_the_right_predictions(server, client, tmp_path):
    model, test = client.train(customers(0), evaluate=True, **QUICK), customers(1, noise=0.2)
    right = np.mean(np.array(client.predict(model, test).predictions) == test["label"])
    X, renamed = test.drop(columns="label"), test.rename(columns={"label": "truth"})
    test.to_csv(tmp_path / "test.csv", index=False)
    for found in (
        client.evaluate(model, tmp_path / "test.csv"),
        client.evaluate(model, test.to_dict("records")),
        client.evaluate(model, X.to_numpy().tolist(), test["label"]),
        client.evaluate(model, renamed, target="truth"),
        client.evaluate(model, dataset_id=client.upload(renamed, target="truth").id),
    ):
        assert (found.accuracy, found.rows, found.warnings) == (pytest.approx(right), 200, [])
    assert "equal a training row" in client.evaluate(model, customers(0)).warnings[0]
    with pytest.raises(errors.InvalidInputError, match="'label' matches no column"):
        client.evaluate(model, X)


def test_the_command_line_does_all_of_it(site):
    customers(0).to_csv(site.folder / "old.csv", index=False)
    new = customers(1)
    new.assign(spend=new["spend"] * 100).to_csv(site.folder / "new.csv", index=False)
    spec = ("--spec", json.dumps({**QUICK, "evaluate": True}))

    def run(*arguments):
        done = site.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    first = json.loads(run("train", site.folder / "old.csv", "--name", "m", "--json", *spec))["id"]
    run("export", "m", site.folder / "m.npz")
    assert "Yes" in run("import", site.folder / "m.npz", "--name", "m", "--promote", "if_better")
    assert f"m is pinned to {first}" in run("rollback", "m")
    url = ("--url", site.server("--no-worker").url)
    assert "pinned" in run("names", *url)
    assert "% test accuracy" in run(
        "evaluate", "m", site.folder / "new.csv", "--out-of-range", "answer", *url
    )
    assert "Drift in 1 column." in run("drift", "m", site.folder / "new.csv", *url)
    run("unpin", "m", *url)
    assert f"is pinned to {first}" in run("pin", "m", first, *url)


def test_metrics_count_predictions_in_bounded_series(server, client):
    frame, views = customers(0), {"person": ["age", "plan"], "use": ["spend", "calls"]}
    model = client.train(frame, name="counted", views=views, **QUICK)
    found = client.predict("counted", frame).predictions
    found += client.predict(
        model, [{"age": 500, "plan": "plus"}], allow_absent_views=True, out_of_range="answer"
    ).predictions
    text = server.get("/metrics").text
    assert (
        f'mklserve_predictions_total{{class="stays",model="counted"}} {found.count("stays")}.0'
        in text
    )
    assert 'mklserve_absent_views_total{model="counted",view="use"} 1.0' in text
    assert 'mklserve_unfamiliar_rows_total{model="counted"} 0.0' not in text


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritons_client_gets_every_output(server, iris, compression):
    tensor = triton.InferInput("X", [2, 4], "FP64")
    tensor.set_data_from_numpy(np.array([[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]))
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as inference:
        result = inference.infer(iris["id"], [tensor], request_compression_algorithm=compression)
    outputs = [output["name"] for output in result.get_response()["outputs"]]
    assert outputs == ["predictions", "scores", "probabilities"]
    assert result.as_numpy("probabilities").argmax(axis=1).tolist() == [0, 2]


def test_a_compressed_body_keeps_the_limit_and_must_be_whole(site):
    server = site.server("--no-worker", max_json_mb=1)

    def status(content, encoding="gzip"):
        return server.post(
            "/train", content=content, headers={"Content-Encoding": encoding}
        ).status_code

    body = json.dumps(TINY).encode() + b" " * 600_000
    assert (status(gzip.compress(body)), status(zlib.compress(body), "deflate")) == (202, 202)
    assert status(gzip.compress(body + b" " * 2**24)) == 413
    assert {status(gzip.compress(body)[:-9]), status(body), status(body, "br")} == {422}


def test_a_quoted_idempotency_key_is_the_bare_one(server):
    ids = {
        server.post("/train", json=TINY | FIXED, headers={"Idempotency-Key": key}).json()["id"]
        for key in ("8e03978e-40d5", '"8e03978e-40d5"')
    }
    assert len(ids) == 1


@pytest.mark.parametrize("backend", ["postgres-and-s3"], indirect=True)
def test_imports_names_and_deleted_uploads_on_shared_services(any_site, object_store, tmp_path):
    frame, storage = customers(0), any_site.settings["storage_url"]
    X, path = frame[["age", "spend"]], tmp_path / "model.npz"
    MKLClassifier(QUICK["kernels"], alpha=0.01).fit(X, frame["label"]).export(path)
    with Client(any_site.server("--no-worker").url) as client:
        first, second = (client.import_model(path, name="imported").id for _ in range(2))
        assert (
            client.rollback("imported").model_id
            == client.predict("imported", X[:1]).model_id
            == first
        )
        client.delete(second)
        upload = client.upload(frame).id
        assert object_store.holds(storage, upload)
        client.delete_dataset(upload)
    assert [object_store.holds(storage, each) for each in (first, second, upload)] == [
        True,
        False,
        False,
    ]
