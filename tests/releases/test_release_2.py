"""What release 2 let users keep, beside the folder format-2. It made these fixtures itself."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mklserve
from tests.releases.stored import FIXTURES, assert_within, restored

RELEASE = FIXTURES / "release-2"
ESTIMATORS = json.loads((RELEASE / "pickles" / "expected.json").read_text())
SERVED = json.loads((RELEASE / "expected.json").read_text())
FORMS = {
    "array": np.array,
    "frame": lambda rows: pd.DataFrame(**rows),
    "views": lambda rows: {name: pd.DataFrame(**view) for name, view in rows.items()},
    "grams": lambda rows: list(np.array(rows)),
}
# A blend of views is calibrated when it is first needed, to the precision of the optimiser.
BLENDED = 2e-3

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
        asked = {"probabilities": True, "coverage": 0.8} if hasattr(model, "predict_proba") else {}
        answer = model.answer(rows, scores=True, contributions=True, **asked)
        within = BLENDED if name == "views" else 1e-6
        assert_within({**expected["answer"], "warnings": None}, answer.model_dump(), within=within)
        found = {
            "report": model.report().model_dump(mode="json"),
            "columns": model.columns(limit=3).model_dump(mode="json"),
            "params": model.params_,
            "warnings": model.warnings_,
        }
        assert_within({name: expected[name] for name in found}, found)
        assert "How good it is" in model.model_.report_html()
        assert clone(model).get_params()["tol"] == 0.01


def test_whatever_else_could_be_pickled_opens():
    found, frame = unpickled("others"), ESTIMATORS["frame"]
    X = np.random.default_rng(0).normal(size=(40, 3))
    assert found["unfitted"].fit(X, X[:, 0] > 0).params_["seed"] == 3
    assert_within(frame["answer"]["scores"], found["model"].scores(FORMS["frame"](frame["rows"])))
    assert isinstance(found["display"], mklserve.KernelWeightsDisplay)
    assert_within(frame["report"], found["convergence"].report.model_dump(mode="json"))
    assert found["reply"]["warnings"] == found["prediction"].warnings != []
    assert (found["options"].nested, str(found["error"])) == (True, "gone")


def test_an_export_opens_whole(tmp_path):
    expected, model = SERVED["study"], mklserve.load(RELEASE / "study.npz")
    for name, content in expected["view_files"].items():
        (tmp_path / name).write_text(content)
    files = {name: tmp_path / name for name in expected["view_files"]}
    found = model.answer(None, scores=True, probabilities=True, explain=1, view_files=files)
    assert_within({**expected["answer"], "warnings": None}, found, within=BLENDED)
    assert_within(expected["report"], model.report().model_dump(mode="json"))
    assert_within(expected["out_of_fold"], model.out_of_fold().model_dump(mode="json"))


def test_models_names_uploads_and_queued_jobs_outlast_the_upgrade(site):
    server, study = restored(site, RELEASE).server(), SERVED["study"]
    files = [("view_files", pair) for pair in study["view_files"].items()]
    asked = {"model_id": "study", "scores": True, "probabilities": True, "explain": 1}
    found = server.post("/predict", data=asked, files=files).json()
    assert_within({**study["answer"], "warnings": None}, found, within=BLENDED)
    assert_within(study["report"], server.get("/models/study/report").json())
    for model in SERVED["models"]:
        assert_within(model, listed := server.model(model["id"]))
        assert [notice["message"] for notice in listed["notices"]] == model["warnings"]
    assert_within(SERVED["names"], server.get("/names").json()["names"])
    queued = server.model(SERVED["queued"], wait=60)
    assert (queued["status"], queued["optimistic"]) == ("ready", False)
    assert [notice["message"] for notice in queued["notices"]] == queued["warnings"]
    results = server.get(f"/comparisons/{SERVED['comparison']}?wait=60").json()["results"]
    assert [result["method"] for result in results] == ["lmc", "conv-mkl"]
    dataset = SERVED["dataset"]
    assert_within(dataset, server.get(f"/datasets/{dataset['id']}").json())
    assert server.train({"dataset_id": dataset["id"], "kernels": [{"type": "rbf"}]})["n_rows"] == 45
