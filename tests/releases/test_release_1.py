"""What release 1 let users keep, beside the folder format-1. It made these fixtures itself."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import mklserve
from tests.releases.stored import FIXTURES, assert_within, restored

RELEASE = FIXTURES / "release-1"
ESTIMATORS = json.loads((RELEASE / "pickles" / "expected.json").read_text())
SERVED = json.loads((RELEASE / "expected.json").read_text())
FORMS = {
    "array": np.array,
    "frame": lambda rows: pd.DataFrame(rows, columns=list("abcd")),
    "sparse": lambda rows: sparse.hstack([sparse.csr_array(rows), sparse.csr_array((8, 2100))]),
    "grams": lambda rows: list(np.array(rows)),
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_opens_whole_and_can_be_pickled_again(name):
    expected = ESTIMATORS[name]
    rows = FORMS[expected["form"]](expected["rows"])
    for model in (unpickled(name), pickle.loads(pickle.dumps(unpickled(name)))):
        found = {
            "predictions": model.predict(rows).tolist(),
            "scores": model.class_scores(rows).tolist(),
            "weights": model.kernel_weights().model_dump(mode="json"),
            "report": model.report().model_dump(mode="json"),
            "params": model.params_,
        }
        if hasattr(model, "predict_proba"):
            found["probabilities"] = model.predict_proba(rows).tolist()
        assert_within({**expected, "form": None, "rows": None}, found)
        assert clone(model).get_params()["tol"] == 0.01


def test_an_unfitted_pickle_can_be_fitted():
    X = np.random.default_rng(0).normal(size=(40, 3))
    assert unpickled("unfitted").fit(X, X[:, 0] > 0).params_["seed"] == 3


def test_a_pickle_of_a_loaded_model_or_a_display_opens():
    mixed = json.loads((FIXTURES / "format-1" / "expected.json").read_text())["models"]["mixed"]
    assert_within(mixed["scores"], unpickled("loaded").scores(mixed["rows"]["records"]).tolist())
    weights = unpickled("display").weights.model_dump(mode="json")
    assert_within(ESTIMATORS["views"]["weights"], weights)


@pytest.mark.parametrize("name", SERVED["models"])
def test_an_export_opens_whole(name, tmp_path):
    expected, model = SERVED["models"][name], mklserve.load(RELEASE / f"{name}.npz")
    (tmp_path / "rows").write_text(expected.get("file", ""))
    rows = expected["rows"]["gram"] if "rows" in expected else tmp_path / "rows"
    assert_within(expected["probabilities"], model.predict_proba(rows).tolist())
    assert_within(expected["report"], model.report().model_dump(mode="json"))


def test_models_uploads_and_queued_jobs_outlast_the_upgrade(site):
    server = restored(site, RELEASE).server()
    for name, expected in SERVED["models"].items():
        asked = {"model_id": name, "scores": True, "probabilities": True}
        found = (
            server.post("/predict", json={**asked, **expected["rows"]})
            if "rows" in expected
            else server.post("/predict", data=asked, files={"file": expected["file"].encode()})
        ).json()
        found |= {
            "kernels": server.get(f"/models/{name}/kernel-weights").json()["kernels"],
            "report": server.get(f"/models/{name}/report").json(),
            "model": server.model(name),
        }
        assert_within({**expected, "rows": None, "file": None}, found)
    for job_id, expected in SERVED["queued"].items():
        model = server.model(job_id, wait=60)
        assert model["status"] == "ready", model["error"]
        # The defaults may improve, so only their rough level is that of release 1.
        assert model["cv_accuracy"] == pytest.approx(expected["cv_accuracy"], abs=0.15)
        assert server.get(f"/models/{job_id}/report").json()["holdout"]["rows"] == 9
    results = server.get(f"/comparisons/{SERVED['comparison']}?wait=60").json()["results"]
    assert [result["method"] for result in results] == ["lmc", "conv-mkl"]
    dataset = SERVED["dataset"]
    assert_within(dataset, server.get(f"/datasets/{dataset['id']}").json())
    assert server.train({"dataset_id": dataset["id"]})["columns"] == ["size", "mass"]
