"""A study in several files, by HTTP, the client and the command line."""

import csv
import gzip
import io
import json
import re

import numpy as np
import pytest

from mklserve import Client, ConvMKL
from tests.model.studies import FIXED, layers

Y, VIEWS = layers(60)
LABELS = Y.to_frame().assign(patient=np.arange(60) // 2)
SPEC = {**FIXED, "target": "label", "group_column": "patient"}


def post(server, path, file, views, **spec):
    files = [("view_files", (name, content)) for name, content in views.items()]
    files += [("file", ("labels.csv", file))] if file else []
    return server.post(f"{path}?wait=60", files=files, data={"spec": json.dumps(spec)})


@pytest.fixture(scope="module")
def files():
    """One shuffled and gzipped; one with samples across, and lacking some; one with strangers."""
    return {
        "data/rna.csv.gz": gzip.compress(
            VIEWS["rna"].sample(frac=1, random_state=0).to_csv().encode()
        ),
        "protein.tsv": VIEWS["protein"][10:].T.to_csv(sep="\t"),
        "noise.csv": VIEWS["noise"].to_csv() + "stranger,1,2,3,4,5,6\n",
    }


@pytest.fixture(scope="module")
def model(server, files):
    reply = post(server, "/train", LABELS.to_csv(), files, **SPEC)
    assert reply.json().get("status") == "ready", reply.text
    return reply.json()


@pytest.mark.filterwarnings("ignore:View file")
def test_view_files_are_joined_on_ids_whichever_way_they_lie(server, files, model):
    views = {**VIEWS, "protein": VIEWS["protein"][10:]}
    estimator = ConvMKL(FIXED["kernels"], alpha=0.01, evaluate=True).fit(
        views, Y, groups=LABELS["patient"]
    )
    found = post(
        server, "/predict", LABELS.to_csv(), files, model_id=model["id"], scores=True
    ).json()
    assert (found["ids"], found["rows"]) == (list(Y.index), list(range(2, 62)))
    assert found["absent_views"] == [["protein"]] * 10 + [[]] * 50
    np.testing.assert_allclose(found["scores"], estimator.class_scores(views), atol=1e-6)
    assert model["id_column"] == "sample"
    assert {"rna:g0", "protein:g0", "n0"} < set(model["columns"])
    assert [warning.partition(" It was joined")[0] for warning in model["warnings"][:2]] == [
        "View file 'protein': 50 samples matched, 10 lack this view, and 0 have no label.",
        "View file 'noise': 60 samples matched, 0 lack this view, and 1 has no label.",
    ]


def test_a_view_file_may_be_left_out_and_so_may_the_table(server, files, model):
    found = post(
        server, "/predict", None, {"protein.txt": files["protein.tsv"]}, model_id=model["id"]
    ).json()
    assert (found["ids"], found["absent_views"][0]) == (list(Y.index[10:]), ["rna", "noise"])
    assert np.mean(found["predictions"] == Y[10:]) > 0.9


def test_a_view_that_is_sent_as_the_table_drops_no_sample(server, files, model):
    uploads = [("file" if "protein" in n else "view_files", (n, c)) for n, c in files.items()]
    found = server.post("/predict", files=uploads, data={"model_id": model["id"]}).json()
    assert {*found["ids"]} == {*Y.index, "stranger"}


def test_the_evidence_is_served(server, model):
    path = f"/models/{model['id']}"
    columns = server.get(f"{path}/columns?view=rna&limit=2").json()
    assert ([c["view"] for c in columns["columns"]], columns["total"]) == (["rna", "rna"], 6)
    assert server.get(f"{path}/columns?view=dna").status_code == 422
    rows = server.get(f"{path}/out-of-fold").json()["rows"]
    assert [(row["id"], row["group"]) for row in rows[:3]] == [
        ("s0-0", "0"),
        ("s0-1", "0"),
        ("s0-2", "1"),
    ]
    text = server.get(f"{path}/out-of-fold", headers={"Accept": "text/csv"}).text
    first = next(csv.DictReader(io.StringIO(text)))
    assert (first["id"], float(first["probability_a"])) == ("s0-0", rows[0]["probabilities"][0])
    report = server.get(f"{path}/report").json()["cross_validation"]
    assert (report["groups"], len(report["by_group"]), len(report["curves"])) == (30, 30, 3)


def test_a_stored_study_trains_and_compares(server, files, model):
    dataset = post(server, "/datasets", LABELS.to_csv(), files, group_column="patient").json()
    assert [(v["name"], v["transposed"], v["lacking"]) for v in dataset["view_files"]] == [
        ("rna", False, 0),
        ("protein", True, 10),
        ("noise", False, 0),
    ]
    assert (
        server.train({"dataset_id": dataset["id"], **FIXED})["fit"]["objective"]
        == model["fit"]["objective"]
    )
    asked = {"dataset_id": dataset["id"], "methods": ["auto", "lmc"], "splits": 2}
    results = server.post("/comparisons?wait=60", json=asked).json()["results"]
    assert [result["mean"] > 0.7 for result in results] == [True, True]


def test_a_holdout_file_is_joined_to_the_same_views(server, files):
    uploads = [("view_files", item) for item in files.items()]
    uploads += [
        ("file", ("a", LABELS[20:].to_csv())),
        ("holdout_file", ("b", LABELS[:21].to_csv())),
    ]
    found = server.post("/train?wait=60", files=uploads, data={"spec": json.dumps(SPEC)}).json()
    assert found["holdout_accuracy"] > 0.8
    assert "shares the groups '10'" in found["warnings"][-1]
    assert found["optimistic"]


@pytest.mark.parametrize(
    ("labels", "view", "cause"),
    [
        (
            LABELS,
            VIEWS["rna"].rename(lambda name: f"X{name}").to_csv(),
            "no id in common.*'s0-0'.*'Xs0-0'",
        ),
        (LABELS, VIEWS["rna"].iloc[[0, 1, 1, 2]].to_csv(), "repeats the ids 's0-1'"),
        (LABELS, VIEWS["rna"].iloc[[0, 1, 1, 2]].T.to_csv(), "'s0-1' are repeated"),
        (LABELS.iloc[[0, *range(60)]], VIEWS["rna"].to_csv(), "repeat: 's0-0'"),
        (LABELS, VIEWS["rna"].to_csv(header=False), "Add a header"),
        (LABELS, "sample,a\ns0-0,1\ns0-1\ns0-2,3\n", "View file 'rna'.*line 3"),
    ],
)
def test_files_that_cannot_be_joined_say_why(server, labels, view, cause):
    reply = post(server, "/train", labels.to_csv(), {"rna.csv": view}, **SPEC)
    assert reply.status_code == 422
    assert re.search(cause, reply.json()["detail"])


def test_other_columns_form_a_view_and_a_kernel_file_is_aligned(server):
    gram = VIEWS["rna"] @ VIEWS["rna"].T
    views = {"rna.csv": gram.iloc[::-1, np.roll(np.arange(60), 7)].round(3).to_csv()}
    labels = LABELS.assign(
        age=VIEWS["noise"]["n0"], dose=VIEWS["noise"]["n1"], bmi=VIEWS["noise"]["n2"]
    ).to_csv()
    kernels = [{"type": "precomputed", "name": "rna"}, {"type": "rbf"}]
    found = post(
        server,
        "/train",
        labels,
        views,
        **SPEC | {"kernels": kernels, "holdout": 0.2, "keep": ["age", "dose", "bmi"]},
    ).json()
    assert min(found["cv_accuracy"], found["holdout_accuracy"]) > 0.8
    weights = server.get(f"/models/{found['id']}/kernel-weights").json()
    assert {view["name"] for view in weights["views"]} == {"rna", "other columns"}
    answers = post(server, "/predict", labels, views, model_id=found["id"]).json()["predictions"]
    assert np.mean(answers == Y) > 0.85
    assert "samples on both axes" in post(server, "/train", labels, views, **SPEC).text


def test_a_transposed_table_is_read_so_at_prediction_too(server):
    table = VIEWS["rna"].join(Y)
    model = server.train(
        file=table.T.to_csv().encode(), spec=json.dumps({"read": {"transpose": True}, **FIXED})
    )
    for content in (table[:5].T.to_csv(), table[:5].to_csv()):
        found = server.post(
            "/predict", files={"file": content.encode()}, data={"model_id": model["id"]}
        ).json()
        assert found["predictions"] == list(Y[:5])


AWKWARD = "Measured in May\n\nname,x,z\nA,0,1\n\n,,\nB,tall,1\nC,5\n=D,5.4,6\n"


@pytest.fixture(scope="module")
def plain(server):
    rows = [
        {"name": f"r{i}", "x": i % 2 * 5 + i / 50, "z": i % 2 * 5 + i % 3, "y": "ab"[i % 2]}
        for i in range(40)
    ]
    return server.train({"records": rows, "target": "y", "id_column": "name"})["id"]


def test_bad_rows_can_be_skipped_and_no_answer_shifts(server, plain):
    def predict(**fields):
        return server.post(
            "/predict", files={"file": AWKWARD.encode()}, data={"model_id": plain, **fields}
        )

    assert predict().status_code == 422
    found = predict(on_error="skip", probabilities="true", coverage="0.9", explain="1").json()
    assert (found["rows"], found["ids"]) == ([4, 7, 8, 9], ["A", "B", None, "=D"])
    assert found["predictions"] == ["a", None, None, "b"]
    assert [found[name][1] for name in ("probabilities", "sets", "reasons", "unfamiliar")] == [
        None
    ] * 4
    assert [error["row"] for error in found["errors"]] == [7, 8]
    assert "'tall'" in found["errors"][0]["detail"]


def test_a_column_that_is_wholly_empty_is_reported_by_every_door(server, plain):
    assert "are empty: 'z'" in server.predict(plain, records=[{"x": 1, "z": None}])["warnings"][0]
    tensors = [
        {"name": n, "shape": [1], "datatype": "FP64", "data": [v]}
        for n, v in (("x", 1), ("z", None))
    ]
    assert (
        "'z'"
        in server.post(f"/v2/models/{plain}/infer", json={"inputs": tensors}).json()["parameters"][
            "warnings"
        ]
    )


def test_the_command_lines_csv_can_be_joined_to_its_input(site, server, plain):
    (path := site.folder / "new.csv").write_text(AWKWARD)
    command = ("predict", plain, path, "--skip-errors", "--url", server.url)
    assert site.run(*command).stdout == 'prediction\na\n\n\n""\n""\nb\n'
    assert site.run(*command, "--ids").stdout.splitlines()[::4] == [
        "id,prediction,unfamiliar",
        "'=D,b,false",
    ]


@pytest.mark.parametrize("remote", [False, True])
def test_a_study_by_the_command_line(site, server, remote):
    def run(*arguments):
        result = site.run(*arguments, *(["--url", server.url] if remote else []))
        assert result.returncode == 0, result.stderr
        return result.stdout

    folder = site.folder
    LABELS.assign(w=1).to_csv(folder / "labels.csv")
    VIEWS["rna"].to_csv(folder / "rna.csv")
    VIEWS["noise"].to_csv(folder / "x.csv")
    (folder / "sets.gmt").write_text("low\t\tg0\tg1\tg2\nhigh\tsome text\tg3\tg4\tg5\n")
    run(
        *(
            "train",
            folder / "labels.csv",
            "--name",
            "study",
            "--gene-sets",
            folder / "sets.gmt",
            "--nested",
        ),
        *("--view-file", folder / "rna.csv", "--view-file", f"junk={folder / 'x.csv'}"),
        *("--id", "sample", "--group", "patient", "--weight", "w", "--spec", json.dumps(FIXED)),
    )
    views = json.loads(run("weights", "study", "--json"))["views"]
    assert [view["name"] for view in views] == ["low", "high", "junk"]
    rows = list(
        csv.DictReader(
            io.StringIO(
                run(
                    "predict",
                    "study",
                    "--view-file",
                    folder / "rna.csv",
                    "--explain",
                    1,
                    "--coverage",
                    0.9,
                )
            )
        )
    )
    assert (rows[0]["id"], rows[0]["absent_views"], rows[0]["reasons"][0]) == ("s0-0", "junk", "g")
    assert rows[0]["prediction"] in rows[0]["set"].split("|")
    assert run("columns", "study", "--limit", 1).splitlines()[3].startswith("g")
    assert run("out-of-fold", "study").startswith("id,group,fold,label,prediction,probability_a")


def test_a_study_by_the_client(server):
    with Client(server.url) as client:
        model = client.train(LABELS, view_files=VIEWS, gene_sets={"set": ["n0", "n1"]}, **SPEC)
        beside = client.train(
            y=Y, view_files=VIEWS, groups=LABELS["patient"], sample_weight=np.ones(60), **FIXED
        )
        assert [view.name for view in client.report(model).views] == ["set", "rna", "protein"]
        found = client.predict(beside, view_files={"rna": VIEWS["rna"][:4]}, coverage=0.9)
        assert (found.ids, found.predictions) == (list(Y.index[:4]), list(Y[:4]))
        assert client.columns(model, limit=1).columns[0].name.startswith("g")
        assert len(client.out_of_fold(beside).rows) == 60
