"""What release 3 let users keep, beside the folder format-3. It made these fixtures itself."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mklserve
from tests.releases.stored import FIXTURES, assert_within, restored

RELEASE = FIXTURES / "release-3"
ESTIMATORS = json.loads((RELEASE / "pickles" / "expected.json").read_text())
SERVED = json.loads((RELEASE / "expected.json").read_text())
FORMS = {
    "array": np.array,
    "frame": lambda rows: pd.DataFrame(**rows),
    "grams": lambda rows: list(np.array(rows)),
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore::UserWarning"
)


def unpickled(name):
    return pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_opens_whole_and_can_be_pickled_again(name):
    expected = ESTIMATORS[name]
    rows = FORMS[expected["form"]](expected["rows"])
    for model in (unpickled(name), pickle.loads(pickle.dumps(unpickled(name)))):
        answer = model.answer(
            rows, scores=True, probabilities=True, coverage=0.8, contributions=True
        )
        replies = {
            "answer": answer,
            "report": model.report(),
            "columns": model.columns(limit=3),
            "weights": model.kernel_weights(),
            "out_of_fold": model.out_of_fold(),
        }
        found = {name: reply.model_dump(mode="json") for name, reply in replies.items()}
        found |= {"params": model.params_, "warnings": model.warnings_}
        assert_within({name: expected[name] for name in found}, found)
        assert "How good it is" in model.model_.report_html()
        assert clone(model).get_params()["nested"] is not False


def test_whatever_else_could_be_pickled_opens():
    found, X = unpickled("others"), np.random.default_rng(0).normal(size=(40, 3))
    refitted = found["unfitted"].fit(X, X[:, 0] > 0)
    assert refitted.params_["seed"] == 3
    assert refitted.report().cross_validation.design.kind == "nested"
    assert found["model"].report().cross_validation.auc == found["report"].cross_validation.auc
    assert (found["options"].nested, found["listed"].status) == (True, "ready")


def test_an_export_opens_whole(tmp_path):
    expected, model = SERVED["study"], mklserve.load(RELEASE / "study.npz")
    for name, content in expected["view_files"].items():
        (tmp_path / name).write_text(content)
    files = {name: tmp_path / name for name in expected["view_files"]}
    found = model.answer(None, scores=True, probabilities=True, explain=1, view_files=files)
    assert_within({**expected["answer"], "warnings": None, "notices": None}, found.model_dump())
    assert_within(expected["report"], model.report().model_dump(mode="json"))
    assert_within(expected["out_of_fold"], model.out_of_fold().model_dump(mode="json"))
    assert model.versus(model).accuracy.difference == 0


@pytest.mark.slow
def test_models_names_uploads_and_queued_jobs_outlast_the_upgrade(site):
    server = restored(site, RELEASE).server()
    assert_within(SERVED["study"]["report"], server.get("/models/study/report").json())
    for model in SERVED["models"]:
        assert_within(model, server.model(model["id"]))
    assert_within(SERVED["names"], server.get("/names").json()["names"])
    queued = {name: server.model(job_id, wait=120) for name, job_id in SERVED["queued"].items()}
    assert {(job["status"], job["cv_design"]["kind"]) for job in queued.values()} == {
        ("ready", "nested")
    }
    report = server.get(f"/models/{queued['spread']['id']}/report").json()
    assert len(report["permutation"]["shuffled_aucs"]) == 60
    results = server.get(f"/comparisons/{SERVED['comparison']}?wait=60").json()["results"]
    assert [result["method"] for result in results] == ["lmc", "conv-mkl"]
    dataset = SERVED["dataset"]
    assert_within(dataset, server.get(f"/datasets/{dataset['id']}").json())
    assert server.train({"dataset_id": dataset["id"], "kernels": [{"type": "rbf"}]})["n_rows"] == 48
