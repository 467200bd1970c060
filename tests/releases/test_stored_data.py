"""What was stored in each format opens in every later one."""

import json

import numpy as np
import pytest

import mklserve
from tests.releases.stored import FIXTURES, restored

RELEASES = sorted(FIXTURES.glob("format-*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_models_predict_as_they_did(site, release):
    server = restored(site, release).server()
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
