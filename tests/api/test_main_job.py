"""Train, predict and read results, over HTTP."""

import csv
import io
import json
import signal

import numpy as np
import pytest

import mklserve
from tests.harness import eventually, noise_job
from tests.learn.test_reference import CASES

TINY = {"X": [[0, 1], [1, 0.5], [5, 6], [6, 5.5]], "y": ["a", "a", "b", "b"]}
FIXED = {"algorithm": "conv-mkl", "kernels": [{"type": "rbf"}], "params": {"alpha": 0.1}}


def upload(server, path, content, **fields):
    return server.post(path, files={"file": ("../data.csv", content)}, data=fields)


def test_a_model_outlasts_a_restart(any_site, iris_csv):
    server = any_site.server()
    model = server.train(file=iris_csv, target="species", name="iris")
    assert model["fit"]["converged"]
    before = upload(server, "/predict", iris_csv, model_id="iris", scores="true").json()
    truth = [row["species"] for row in csv.DictReader(io.StringIO(iris_csv.decode()))]
    assert np.mean(np.array(before["predictions"]) == truth) > 0.95
    assert server.signal(signal.SIGTERM) == 0
    server.start()
    assert (
        upload(server, "/predict", iris_csv, model_id=model["id"], scores="true").json() == before
    )
    kernels = server.get("/models/iris/kernel-weights").json()["kernels"]
    assert sum(kernel["weight"] for kernel in kernels) == pytest.approx(1)


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_reference_optima_hold_through_the_service(server, case):
    body = {name: case[name] for name in ("X", "y", "algorithm", "kernels")}
    model = server.train(
        {**body, "scale": "none", "params": {**case["params"], "solver": "dual", "tol": 1e-5}}
    )
    assert model["fit"]["objective"] == pytest.approx(case["expected"]["objective"], rel=1e-4)
    scores = server.predict(model["id"], X=case["X_test"], scores=True)["scores"]
    np.testing.assert_allclose(scores, case["expected"]["test_scores"], atol=0.02)
    kernels = server.get(f"/models/{model['id']}/kernel-weights").json()["kernels"]
    assert [kernel["tail_sum"] for kernel in kernels] == pytest.approx(
        case["expected"]["tail_sums"], rel=1e-5
    )


def test_the_documented_examples_run(server):
    paths = server.get("/openapi.json").json()["paths"]
    for path in ("/train", "/predict", "/v2/models/{name}/infer"):
        for example in paths[path]["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values():
            reply = server.post(path.format(name="flowers") + "?wait=60", json=example["value"])
            assert (reply.status_code, reply.json().get("error")) == (200, None), reply.text


def test_train_answers_at_once_with_a_location(server):
    reply = server.post("/train", json={**TINY, **FIXED})
    assert reply.status_code == 202
    assert server.get(reply.headers["Location"] + "?wait=60").json()["status"] == "ready"


def test_a_name_stands_for_the_newest_ready_model(server):
    old, new = (server.train({**TINY, **FIXED, "name": "twice"})["id"] for _ in range(2))
    running = server.submit(noise_job(10**7, name="twice"))
    assert server.predict("twice", X=[[0, 0]])["model_id"] == new
    assert server.delete("/models/twice").status_code == 404
    assert [server.delete(f"/models/{model_id}").status_code for model_id in (running, new)] == [
        204,
        204,
    ]
    assert server.predict("twice", X=[[0, 0]])["model_id"] == old
    page = server.get("/models?name=twice&limit=1").json()
    assert ([model["id"] for model in page["models"]], page["total"]) == ([old], 1)


def test_views_have_weights_and_contributions(server, iris_csv):
    views = {"sepal": "sepal_*", "petal": [2, "PETAL WIDTH"], "overlap": ["*_width"]}
    model = server.train(file=iris_csv, spec=json.dumps({"views": views}))
    weights = server.get(f"/models/{model['id']}/kernel-weights").json()
    for view in weights["views"]:
        assert view["weight"] == pytest.approx(
            sum(k["weight"] for k in weights["kernels"] if k["view"] == view["name"])
        )
    reply = server.predict(
        model["id"], X=[[5, 3, 1, 0], [6, 3, 5, 2]], scores=True, contributions=True
    )
    assert list(reply["contributions"]) == list(views)
    np.testing.assert_allclose(
        np.sum(list(reply["contributions"].values()), axis=0), reply["scores"]
    )


def test_columns_that_no_kernel_reads_are_not_needed(server, iris_csv):
    model = server.train(file=iris_csv, spec=json.dumps({"views": {"petal": "petal*"}}))
    assert (model["columns"], len(model["input_columns"])) == (["petal_length", "petal_width"], 4)
    assert server.predict(model["id"], records=[{"petal_width": 0.2, "petal_length": 1}])[
        "predictions"
    ] == ["setosa"]
    assert server.predict(model["id"], X=[[0, 0, 6, 2.4]])["predictions"] == ["virginica"]


def test_mixed_records_and_exact_labels(server):
    labels = ["β-cell", "01", 7, True]
    records = [
        {
            "kind": f"k{row % 4}",
            "when": f"2024-01-{1 + row:02}",
            "size": row % 3 or None,
            "dna": "ACGT"[row % 4] * (20 + row),
            "is": label,
        }
        for row, label in enumerate(labels * 6)
    ]
    model = server.train({"records": records, "target": "is"})
    assert json.dumps(
        server.predict(model["id"], records=records[:4])["predictions"]
    ) == json.dumps(labels)
    assert (
        len(
            server.predict(model["id"], records=[{**records[0], "kind": "new", "when": None}])[
                "predictions"
            ]
        )
        == 1
    )


def test_precomputed_kernels(server):
    X = np.random.default_rng(0).normal(size=(40, 3))
    gram, y = (X @ X.T).round(3), (X[:, 0] > 0).tolist()
    body = {
        "gram": {"signal": gram.tolist(), "noise": np.eye(40).tolist()},
        "y": [None, *y[1:]],
        "holdout": 0.2,
    }
    model = server.train(body)
    found = server.predict(
        model["id"], gram={"noise": np.zeros((40, 40)).tolist(), "signal": gram.tolist()}
    )
    assert np.mean(np.equal(found["predictions"], y)) > 0.85
    square = np.eye(5).tolist()
    reply = server.post(
        "/predict", json={"model_id": model["id"], "gram": {"signal": square, "noise": square}}
    )
    assert "5 x 40 is expected" in reply.json()["detail"]


def test_a_holdout_is_a_fraction_or_a_second_file(server, iris_csv):
    model = server.train(file=iris_csv, spec=json.dumps({"holdout": 0.2}))
    report = server.get(f"/models/{model['id']}/report?delta=0.1").json()
    assert (model["n_rows"], report["cross_validation"]["rows"], report["holdout"]["rows"]) == (
        120,
        120,
        30,
    )
    assert (report["cross_validation"]["seen_by_tuning"], report["holdout"]["seen_by_tuning"]) == (
        False,
        False,
    )
    assert (
        report["holdout"]["lower_bound"]
        < report["holdout"]["accuracy"]
        == model["holdout_accuracy"]
    )

    second = b"species,petal_width,petal_length,sepal_width,sepal_length\n"
    second += b"setosa,.2,1.4,3.5,5\nrose,1,1,1,1\n"
    model = server.post("/train?wait=60", files={"file": iris_csv, "holdout_file": second}).json()
    assert (model["n_rows"], model["holdout_accuracy"]) == (150, 0.5)


def test_datasets_are_uploaded_once_and_trained_on(any_site):
    server = any_site.server()
    content = "Id;a_1;a_2;a_3;b_1;b_2;b_3;kind\n" + "".join(
        f"{row};{';'.join(f'{(row * k) % 7},5' for k in range(1, 7))};{'xy'[row % 2]}\n"
        for row in range(20)
    )
    dataset = upload(server, "/datasets", content, spec=json.dumps({"drop": ["b_3"]})).json()
    assert (dataset["n_rows"], dataset["target"], dataset["dropped_columns"]) == (
        20,
        "kind",
        ["Id", "b_3"],
    )
    assert dataset["class_counts"] == [{"label": "x", "rows": 10}, {"label": "y", "rows": 10}]
    assert dataset["read"]["delimiter"] == ";"
    assert len(server.train({"dataset_id": dataset["id"], **FIXED})["columns"]) == 5
    assert server.get("/datasets").json()["datasets"] == [dataset]
    assert server.delete(f"/datasets/{dataset['id']}").status_code == 204
    assert server.post("/train", json={"dataset_id": dataset["id"]}).status_code == 404


def test_an_export_predicts_the_same_offline(server, iris, iris_csv, tmp_path):
    (tmp_path / "iris.csv").write_bytes(iris_csv)
    (tmp_path / "model.npz").write_bytes(server.get(f"/models/{iris['id']}/export").content)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)
    offline = mklserve.load(tmp_path / "model.npz")
    online = upload(server, "/predict", iris_csv, model_id=iris["id"], probabilities="true").json()
    assert offline.predict(tmp_path / "iris.csv") == online["predictions"]
    assert offline.predict_proba(tmp_path / "iris.csv").tolist() == online["probabilities"]
    assert (
        offline.report().model_dump(mode="json")
        == server.get(f"/models/{iris['id']}/report").json()
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": [[1, 2], [3], [4, 5], [6, 7]]}, "row 2 has 1 values"),
        ({"y": ["a"] * 4}, "only one class"),
        ({"y": ["a", "b"]}, "4 rows but y has 2"),
        ({"y": None}, "y is missing"),
        ({"X": [[0, 1], [1, float("inf")], [5, 6], [6, 5]]}, "Row 2 of column 'x1' is infinite"),
        ({"kernels": [{"type": "rfb"}]}, "not 'rfb'"),
        ({"kernel": "paper"}, "Unknown field 'kernel'"),
        ({"params": {"alhpa": 1}}, "Unknown field 'params.alhpa'"),
        ({"params": {"class_weight": {"c": 2}}}, "no class 'c'"),
        ({"algorithm": "conv-mkl", "params": {"beta": 1}}, "has no beta"),
        ({"views": {"v": ["gene_*"]}}, "'gene_*' matches no column"),
        ({"kernels": [{"type": "chi2"}], "X": [[-1, 1], [1, 0], [5, 6], [6, 5]]}, "negative"),
        ({"records": [{"a": 1}]}, "exactly one of"),
        ({"name": "../x"}, "name"),
        ({"X": None, "gram": {"k": [[1, 2], [2, 1]]}, "y": [0, 1]}, "eigenvalue -1"),
        ({"X": None, "gram": {"k": np.ones((4, 6)).tolist()}}, "4 x 6, which is not a kernel"),
        ({"X": None, "gram": {"k": [[1, 0], [0.5, 1]]}, "y": [0, 1]}, "not symmetric"),
    ],
)
def test_bad_training_input_is_refused_before_queueing(server, change, cause):
    reply = server.post("/train", content=json.dumps({**TINY, **change}))
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert reply.json()["code"] == "invalid_input"
    assert cause in reply.json()["detail"]


def test_bad_prediction_input_names_its_cause(server):
    model_id = server.train({**TINY, **FIXED})["id"]
    for body, status, cause in [
        ({"model_id": "nothing", "X": [[1, 2]]}, 404, "'nothing'"),
        ({"model_id": model_id, "X": [[1, 2, 3]]}, 422, "has 3 columns but the model expects 2"),
        ({"model_id": model_id, "X": [[1, 2]], "probabilities": True}, 422, "evaluate"),
    ]:
        reply = server.post("/predict", json=body)
        assert reply.status_code == status
        assert cause in reply.json()["detail"]


def test_a_failed_fit_leaves_a_reason_and_no_file(site):
    server = site.server()
    body = {
        **TINY,
        "algorithm": "smsd-mkl",
        "kernels": "paper",
        "params": {"alpha": 0.1, "beta": 1e9},
    }
    model = server.model(server.submit(body), wait=60)
    assert model["status"] == "failed"
    assert "largest beta that works" in model["error"]
    reply = server.post("/predict", json={"model_id": model["id"], "X": [[1, 2]]})
    assert (reply.status_code, reply.json()["code"]) == (409, "model_not_ready")
    eventually(lambda: not list((site.data_dir / "trained").iterdir()))


def test_the_light_list_leaves_out_only_what_grows_with_the_columns(server):
    server.train({**TINY, **FIXED, "name": "listed lightly"})
    (whole,), (light,) = (
        server.get("/models", params={"name": "listed lightly", "light": flag}).json()["models"]
        for flag in (False, True)
    )
    assert whole["columns"]
    assert light == whole | {"columns": [], "input_columns": [], "column_types": {}, "request": {}}


def test_warnings_hold_only_what_needs_attention(server, site, tmp_path):
    rows = [f"s{row},{row % 2}.{row},{'ab'[row % 2] if row else ''}" for row in range(12)]
    (tmp_path / "a.csv").write_text("\n".join(["My study", "id,x,label", *rows]))
    model = server.train(file=(tmp_path / "a.csv").read_text(), target="label")
    routine = {each["code"]: each["routine"] for each in model["notices"]}
    assert (routine["title_skipped"], routine["rows_unlabelled"]) == (True, False)
    assert [*routine.values()] == sorted(routine.values())
    assert model["warnings"] == [n["message"] for n in model["notices"] if not n["routine"]]
    page = server.get(f"/models/{model['id']}/report.html").text
    assert page.index("without a label") < page.index("What was done") < page.index("Skipped the")
    told = site.run("report", model["id"], "--url", server.url).stderr
    assert told.index("note: Skipped the text") < told.index("warning: Left out the rows")


def test_ids_come_back_though_one_repeats_or_is_blank(server, iris):
    header = ",".join(iris["input_columns"])

    def ids(title, cells, **spec):
        content = "\n".join([f"{title},{header}", *(f"{cell},5,3,1.5,0.2" for cell in cells)])
        form = {"model_id": iris["id"], "spec": json.dumps(spec)}
        return server.post("/predict", data=form, files={"file": content}).json().get("ids")

    assert ids("bird", ["a", "b", "a", "c", "d"], find_ids=True) == ["a", "b", "a", "c", "d"]
    assert ids("ring_number", [71, "", 35], find_ids=True) == ["71", None, "35"]
    assert (ids("nest", [7, 7], find_ids=True), ids("nest", [7, 7], id_column="nest")) == (
        None,
        ["7", "7"],
    )


def test_a_gap_is_no_reason_and_neither_has_a_toss_up_any(server):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    model = server.train({"X": (rng.normal(size=(90, 3)) + y[:, None]).tolist(), "y": y.tolist()})
    (reasons,) = server.predict(model["id"], X=[[3.5, None, None]], explain=3)["reasons"]
    assert [reason["column"] for reason in reasons] == ["x0"]
    sides = {"X": [[row % 2 + row / 1e4] for row in range(90)], "y": [0, 1] * 45}
    found = server.predict(server.train(sides)["id"], X=[[0.5045], [1]], explain=1)["reasons"]
    assert [len(each) for each in found] == [0, 1]
