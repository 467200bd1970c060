"""A retrain cannot break a running application, and every door screens rows alike."""

import numpy as np
import pytest

from tests.model.studies import replicates
from tests.model.test_screening import NEW, TRUTH, clinic, genes

QUICK = {"kernels": [{"type": "rbf"}], "algorithm": "conv-mkl", "params": {"alpha": 0.01}}
ROWS, LABELS = clinic(120)


def body(rows=ROWS, labels=LABELS, **options):
    records = rows.assign(label=labels).to_dict("records")
    return {**QUICK, "evaluate": True, "records": records, "target": "label", **options}


@pytest.mark.parametrize(
    ("retrain", "why"),
    [
        (body(*clinic(120, seed=2)), None),
        (body(labels=np.roll(LABELS, 1)), "clearly worse"),
        (body(evaluate=False), "no probabilities"),
        (body(labels=np.where(LABELS == "ill", "sick", LABELS)), "lacks the classes"),
        (body(ROWS.assign(pulse=np.arange(120) % 11)), "needs the columns 'pulse'"),
    ],
)
def test_by_default_only_a_sound_retrain_takes_the_name(server, retrain, why):
    name = f"retrained: {why}"
    old, new = (server.train({**each, "name": name}) for each in (body(), retrain))
    assert server.model(name)["id"] == (old if why else new)["id"]
    assert (why or "not clearly worse") in new["promotion"]["reason"]


def test_a_flattered_figure_does_not_hold_back_an_honest_retrain(server):
    X, y, _ = replicates()
    asked = {**QUICK, "evaluate": True, "X": X.tolist(), "y": y.tolist(), "name": "once flattered"}
    old, new = server.train({**asked, "split": "random"}), server.train(asked)
    assert old["cv_accuracy"] > new["cv_accuracy"] + 0.2
    assert new["promotion"]["promoted"]


def test_like_takes_the_options_but_not_the_name(server):
    old = server.train(body(name="liked", drop=["height"], folds=3))
    new = server.train({"records": body()["records"], "like": "liked", "params": {"seed": 4}})
    assert (new["name"], new["columns"]) == (None, old["columns"])
    assert (new["params"]["alpha"], new["params"]["seed"], new["cv_design"]["folds"]) == (
        0.01,
        4,
        3,
    )


def test_a_models_own_params_can_be_posted_back(server):
    data = {"records": body()["records"], "nested": False}
    old = server.train(data)
    new = server.train({**data, "params": old["params"]})
    assert (new["algorithm"], new["params"]) == (old["algorithm"], old["params"])
    assert new["fit"]["objective"] == pytest.approx(old["fit"]["objective"], rel=0.03)


def test_a_rollback_is_neither_repeated_nor_undone_by_unpinning(server):
    _, b, _ = (server.train(body(name="rolled"))["id"] for _ in range(3))
    replies = [server.post("/names/rolled/rollback", json={"model_id": b}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [200, 409]
    server.delete("/names/rolled")
    assert server.model("rolled")["id"] == b


def test_an_import_that_is_repeated_with_its_key_makes_one_model(server):
    file = server.get(f"/models/{server.train(body())['id']}/export").content
    sent = {"files": {"file": file}, "headers": {"Idempotency-Key": "one-import"}}
    assert len({server.post("/models/import", **sent).json()["id"] for _ in range(2)}) == 1


def test_every_door_refuses_alike_and_drift_measures(server):
    model = server.train(body(kernels=[{"type": "linear"}]))["id"]
    wrong = NEW.assign(glucose=NEW["glucose"] / 18)
    records, labelled = wrong.to_dict("records"), wrong.assign(label=TRUTH)
    tensors = [
        {"name": name, "shape": [60], "datatype": "BYTES", "data": [*map(str, cells)]}
        for name, cells in wrong.items()
    ]
    files = {"file": ROWS.assign(label=LABELS).to_csv(), "holdout_file": labelled.to_csv()}
    for reply in (
        server.post("/predict", json={"model_id": model, "records": records}),
        server.post(f"/v2/models/{model}/infer", json={"inputs": tensors}),
        server.post(f"/models/{model}/evaluate", json={"records": labelled.to_dict("records")}),
        server.post("/train", files=files),
    ):
        assert "Column 'glucose' holds values around" in reply.text
    drift = server.post(f"/models/{model}/drift", json={"records": records}).json()
    assert (drift["drifted"], drift["columns"][0]["name"]) == (True, "glucose")
    shouted = NEW.assign(label=np.char.upper(TRUTH)).to_dict("records")
    found = server.post(f"/models/{model}/evaluate", json={"records": shouted}).json()
    assert (found["accuracy"] > 0.9, found["warnings"]) == (True, [])


def test_rows_that_cannot_be_read_are_drift(server):
    model, records = server.train(body())["id"], NEW.assign(height="tall").to_dict("records")
    asked = {"records": [*records, *NEW[:1].to_dict("records")], "on_error": "skip"}
    assert server.post(f"/models/{model}/drift", json=asked).json()["drifted"]


def test_one_rescaled_count_is_not_blamed_on_the_others(server):
    def counts(seed):
        means = np.exp(np.random.default_rng(0).normal(6, 1.5, 60))
        return np.random.default_rng(seed).poisson(means * np.exp(genes(100, seed)[0] / 3))

    model = server.train(
        {**QUICK, "X": counts(1).tolist(), "y": [0, 1] * 50, "measurements": "counts"}
    )
    new = counts(2)
    new[:, new.mean(axis=0).argmax()] *= 20
    drift = server.post(f"/models/{model['id']}/drift", json={"X": new.tolist()}).json()
    assert sum(column["drifted"] for column in drift["columns"]) == 1


def test_an_adapted_model_is_stored_and_served_like_any_other(server):
    (old, labels), (new, truth) = genes(80, 0), genes(60, 1)
    model = server.train(body(old / 2 + 9, labels, name="first cohort"))
    asked = {"records": new.to_dict("records"), "name": "second cohort"}
    reply = server.post("/models/first cohort/adapt", json=asked)
    assert (reply.status_code, reply.json()["adapted_from"]) == (201, model["id"])
    found = server.predict("second cohort", records=asked["records"])
    assert np.mean(found["predictions"] == truth) > 0.85
    assert found["warnings"] == found["notices"] == []
    assert "adapted to a cohort of 60 rows" in server.get("/models/second cohort/report.html").text
