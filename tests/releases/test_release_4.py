"""Release 4's client, and estimators that it pickled, with rows of nines, words and far values."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.harness import environment, require
from tests.releases.stored import FIXTURES

RELEASE = FIXTURES / "release-4"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore::UserWarning"
)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_answers_exactly_as_it_did(name):
    expected, stored = EXPECTED[name], pickle.loads((RELEASE / f"{name}.pickle").read_bytes())
    rows = pd.DataFrame(expected["rows"])
    for model in (stored, pickle.loads(pickle.dumps(stored))):
        found = model.answer(rows, scores=True, probabilities=True, out_of_range="answer")
        assert found.predictions == expected["predictions"]
        np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-9)
        np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=1e-9)
        assert model.report().cross_validation.accuracy == pytest.approx(expected["accuracy"])
        assert "How good it is" in model.model_.report_html()


CALLS = """
import mklserve
from sklearn.datasets import load_wine

assert mklserve.__version__ == "4.0.0"
X, y = load_wine(return_X_y=True, as_frame=True)
X["year"] = 2000 + X.index % 7
with mklserve.Client(URL) as client:
    good, broken = (client.train(X, labels, name="wine") for labels in (y, y.to_numpy()[::-1]))
    assert (good.promotion.promoted, broken.promotion.promoted) == (True, False)
    assert len(client.predict("wine", X.assign(year=2030), explain=1).predictions) == len(X)
    for call in (client.report, client.kernel_weights, client.columns, client.inputs, client.name):
        call("wine")
    client.evaluate("wine", X, y), client.drift("wine", X), client.upload(X.assign(label=y))
    client.models(), client.names(), client.datasets(), client.health()
"""


@pytest.mark.slow
def test_its_client_works_with_this_server(site):
    archive = ["git", "archive", "69f472c963d73676b08149afde8cfe869394091b", "app"]
    found = subprocess.run(archive, cwd=FIXTURES.parents[1], capture_output=True)
    require(not found.returncode, "this is no clone with the project's history")
    subprocess.run(["tar", "-x"], input=found.stdout, cwd=site.folder, check=True)
    program = [sys.executable, "-c", f"URL = {site.server().url!r}{CALLS}"]
    env = environment(PYTHONPATH=str(site.folder / "app"))
    run = subprocess.run(program, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
