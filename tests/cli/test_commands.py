import csv
import io
import json
import subprocess
import sys

import pytest

from mklserve.cli import processes
from mklserve.errors import UnavailableError
from mklserve.schemas.as_csv import spreadsheet_safe
from tests.harness import free_port


@pytest.fixture
def data(tmp_path, iris_csv):
    (tmp_path / "iris.csv").write_bytes(iris_csv.replace(b"setosa", b"[bold]setosa"))
    return tmp_path / "iris.csv"


@pytest.fixture(params=["local", "remote"])
def run(request, site):
    where = ["--url", request.getfixturevalue("server").url] if request.param == "remote" else []

    def succeed(*arguments):
        result = site.run(*arguments, *where)
        assert result.returncode == 0, result.stderr
        return result

    return succeed


def test_the_main_job(run, data):
    trained = run(
        "train", data, "--name", "cli", "--view", "sepal=sepal*", "--view", "petal=petal*", "--json"
    )
    assert "is the target. --target chooses another." in trained.stderr
    rows = list(csv.DictReader(io.StringIO(run("predict", "cli", data, "--probabilities").stdout)))
    assert (len(rows), rows[0]["prediction"]) == (150, "[bold]setosa")
    assert float(rows[0]["probability_[bold]setosa"]) > 0.9
    assert "Importance" in run("weights", "cli").stdout
    assert "as [bold]setosa" in run("report", "cli").stdout
    model_id = json.loads(trained.stdout)["id"]
    assert model_id in run("models").stdout
    run("delete", model_id)
    assert model_id not in run("models", "--json").stdout


def test_compare_runs_every_method(run, data):
    results = json.loads(run("compare", data, "--splits", 2, "--json").stdout)["results"]
    assert len(results) == 10
    assert all(result["mean"] > 0.8 and len(result["accuracies"]) == 2 for result in results)
    assert max(results, key=lambda result: result["mean"])["among_best"]


def test_errors_are_one_line_with_an_exit_code(site, data):
    for arguments, code in [
        (("train", "absent.csv"), 2),
        (("train", data, "--target", "sepal_length"), 2),
        (("train", data, "--spec", "{"), 2),
        (("predict", "unknown", data), 3),
        (("models", "--url", f"http://127.0.0.1:{free_port()}"), 4),
    ]:
        result = site.run(*arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1), (
            result.stderr
        )
    assert "MKLSERVE_MAX_ROWS" in site.run("models", max_rows="many").stderr


def test_a_port_is_taken_from_the_moment_that_it_is_bound():
    with processes._bind("127.0.0.1", 0) as first, pytest.raises(UnavailableError, match="in use"):
        processes._bind(*first.getsockname())


def test_help_loads_nothing_heavy():
    heavy = {"numba", "numpy", "fastapi", "pydantic"}
    code = f"import sys, mklserve.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@x", "'@x"),
        ("-2+3", "'-2+3"),
        ("+1", "+1"),
        ("-", "-"),
        (-1, "-1"),
        (True, "true"),
    ],
)
def test_labels_stay_text_in_a_spreadsheet(label, cell):
    assert spreadsheet_safe(label) == cell


def test_redirected_output_is_utf8_whatever_the_code_page(site, server):
    model = server.train(
        {"X": [[0], [1], [5], [6]], "y": ["TGFβ", "TGFβ", "b", "b"], "params": {"alpha": 0.01}}
    )
    (site.folder / "rows.csv").write_text("x0\n0\n")
    done = site.run_apart(
        "predict",
        model["id"],
        site.folder / "rows.csv",
        "--url",
        server.url,
        PYTHONIOENCODING="cp1252",
    )
    assert done.stdout.split() == ["prediction", "TGFβ"]


def test_a_worker_and_the_list_of_models_start_without_the_learning_core():
    code = "import sys, mklserve.jobs.worker, mklserve.cli.local; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"dbos", "numba", "fastapi"}.intersection(loaded) == {"dbos"}


def test_the_check_of_the_api(server, site):
    port = server.url.rpartition(":")[2]
    assert site.run("serve", "--check", "--port", port).returncode == 0
    assert "No API answers" in site.run("serve", "--check", "--port", free_port()).stderr
