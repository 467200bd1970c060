"""A retrain cannot break a running application, and every door screens rows alike."""

import pickle

import numpy as np
import pandas as pd
import pytest

from mklserve import ConvMKL
from mklserve.model.evaluating import replay
from tests.model.studies import replicates
from tests.model.test_outcomes import cohort
from tests.model.test_screening import NEW, TRUTH, clinic, genes
from tests.releases.stored import FIXTURES

QUICK = {"kernels": [{"type": "rbf"}], "algorithm": "conv-mkl", "params": {"alpha": 0.01}}
ROWS, LABELS = clinic(120)
SCRAMBLED = ROWS.assign(glucose=np.roll(ROWS["glucose"], 1), box=np.roll(ROWS["box"], 2))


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
        (body(pd.concat([ROWS] * 2), np.tile(np.roll(LABELS, 1), 2)), "is clearly worse"),
        (body(ROWS.assign(g=np.arange(120) // 3), np.roll(LABELS, 1), group_column="g"), "rows"),
        (body(SCRAMBLED, np.where(np.arange(120) < 2, "unknown", LABELS)), "Brier score"),
        (body(ROWS[["height", "glucose", "year", "box"]]), "by position"),
        (body(ROWS.assign(glucose=ROWS["glucose"] / 18)), "cannot answer"),
    ],
)
def test_by_default_only_a_sound_retrain_takes_the_name(server, retrain, why):
    name = f"retrained: {why}"
    old, new = (server.train({**each, "name": name}) for each in (body(), retrain))
    assert server.model(name)["id"] == (old if why else new)["id"]
    assert (why or "not clearly worse") in new["promotion"]["reason"]
    held = server.get(f"/names/{name}").json()["history"][-1]["held_back"]
    expected = [(new["id"], new["promotion"]["reason"])] * bool(why)
    assert [(each["model_id"], each["reason"]) for each in held] == expected


def test_a_worker_replays_the_model_that_serves_when_its_job_ends(any_site):
    """Both jobs are queued before either is ready."""
    server, shuffled = any_site.server("--no-worker"), body(labels=np.roll(LABELS, 1))
    good, broken = (server.submit({**each, "name": "nightly"}) for each in (body(), shuffled))
    any_site.server()
    assert [server.model(job, wait=60)["promotion"]["promoted"] for job in (good, broken)] == [
        True,
        False,
    ]
    (entry,) = server.get("/names/nightly").json()["history"]
    assert (entry["model_id"], entry["held_back"][0]["model_id"]) == (good, broken)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_doubtful_loss_counts_if_the_retrains_own_folds_are_worse_too(monkeypatch):
    def fitted(seed, n_wrong=0):
        rng = np.random.default_rng(seed)
        y = np.arange(100) % 2
        X = rng.normal(size=(100, 8)) + 0.8 * y[:, None]
        y[:n_wrong] = rng.permutation(y[:n_wrong])
        return ConvMKL([{"type": "rbf"}], alpha=0.001, evaluate=True).fit(X, y).model_.state

    def promoted(pairs):
        return sum(replay.challenge(new, old).is_sound for new, old in pairs)

    sound, noisy = ([(fitted(seed + 50, n), fitted(seed)) for seed in range(20)] for n in (0, 30))
    with_own_folds = promoted(noisy)
    assert promoted(sound) >= 16
    monkeypatch.setattr(replay, "_decline", lambda new, old: None)
    assert with_own_folds < promoted(noisy)


def test_without_folds_a_retrain_must_beat_the_baseline(server):
    retrains = (body(), body(labels=np.roll(LABELS, 1)), body(*clinic(120, seed=2)))
    found = [server.train({**each, "evaluate": False, "name": "no folds"}) for each in retrains]
    assert [model["promotion"]["promoted"] for model in found] == [True, False, True]


def test_a_retrain_that_stops_finding_a_rare_class_is_held_back(server):
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.08
    rows = pd.DataFrame(rng.normal(size=(500, 4)) + [1.8, 1.8, 0, 0] * labels[:, None]).add_prefix(
        "m"
    )
    broken = rows.assign(m0=rng.permutation(rows["m0"]), m1=rng.permutation(rows["m1"]))
    found = [server.train(body(each, labels, name="rare")) for each in (rows, broken)]
    assert [model["promotion"]["promoted"] for model in found] == [True, False]


def test_another_horizon_or_a_lopsided_cohort_does_not_take_the_name(server):
    frame, seen, _ = cohort()
    event = {"duration_column": "years", "horizon": 1.0, "name": "risk"}
    server.train(body(frame, seen, **event))
    other = server.train(
        {"records": body(frame, seen)["records"], "like": "risk", "horizon": 0.2, "name": "risk"}
    )
    assert "by 0.2, and that model an event by 1" in other["promotion"]["reason"]
    old, (rows, truth) = server.train(body(name="ward")), clinic(200, seed=3)
    asked = {"records": rows[truth == "ill"].to_dict("records"), "name": "ward"}
    assert server.post("/models/ward/adapt", json=asked).status_code == 201
    assert server.model("ward")["id"] == old["id"]


def test_a_model_that_kept_no_rows_is_protected_by_its_figures(server, tmp_path):
    old = pickle.loads((FIXTURES / "release-4" / "guesses.pickle").read_bytes())
    old.export(tmp_path / "old.npz")
    sent = {"files": {"file": (tmp_path / "old.npz").read_bytes()}, "data": {"name": "release 4"}}
    names = server.post("/models/import", **sent).json()["input_columns"]
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, len(names))), columns=names)
    reason = server.train(body(noise, name="release 4"))["promotion"]["reason"]
    assert reason.endswith("each on its own rows. That is clearly worse.")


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
    assert found["warnings"] == []
    assert "adapted to a cohort of 60 rows" in server.get("/models/second cohort/report.html").text
