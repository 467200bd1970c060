"""What a release stored must open in every later one. The fixtures are never regenerated: a new
format gets a new folder beside them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import mklserve

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_models_predict_as_they_did(site, release):
    shutil.copytree(release / "data", site.data_dir)
    with closing(sqlite3.connect(site.data_dir / "mklserve.db")) as database:
        database.executescript((release / "database.sql").read_text())
    server = site.server()
    expected = json.loads((release / "expected.json").read_text())
    for name, case in expected["models"].items():
        found = server.predict(name, scores=True, **case["rows"])
        assert found["predictions"] == case["predictions"]
        np.testing.assert_allclose(found["scores"], case["scores"], atol=1e-7)
        assert server.get(f"/models/{name}/kernel-weights").json()["kernels"] == case["kernels"]
        assert server.get(f"/models/{name}/report").status_code == 200
    mixed = expected["models"]["mixed"]
    np.testing.assert_allclose(
        mklserve.load(release / "mixed.npz").scores(mixed["rows"]["records"]),
        mixed["scores"],
        atol=1e-7,
    )
    assert server.model(expected["queued"], wait=60)["status"] == "ready"
    assert server.train({"dataset_id": expected["dataset"]})["n_rows"] == 30
