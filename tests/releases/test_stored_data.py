"""What was stored in each format opens in every later one."""

import json
from dataclasses import fields, is_dataclass
from typing import get_args, get_type_hints

import numpy as np
import pytest

import mklserve
from mklserve.model.formats.archive import FORMAT_VERSION
from mklserve.model.state import ModelState
from mklserve.model.training.prepare import JobInput
from tests.releases.stored import FIXTURES, restored

RELEASES = sorted(path.parent for path in FIXTURES.glob("format-*/expected.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_models_predict_as_they_did(site, release):
    server = restored(site, release).server()
    expected = json.loads((release / "expected.json").read_text())
    for name, case in expected["models"].items():
        found = server.predict(name, scores=True, **case["rows"])
        assert found["predictions"] == case["predictions"]
        np.testing.assert_allclose(found["scores"], case["scores"], atol=1e-7)
        kernels = server.get(f"/models/{name}/kernel-weights").json()["kernels"]
        for kernel, stored in zip(kernels, case["kernels"], strict=True):
            assert {field: kernel[field] for field in stored} == stored
        assert server.get(f"/models/{name}/report").status_code == 200
    mixed = expected["models"]["mixed"]
    np.testing.assert_allclose(
        mklserve.load(release / "mixed.npz").scores(mixed["rows"]["records"]),
        mixed["scores"],
        atol=1e-7,
    )
    assert server.model(expected["queued"], wait=60)["status"] == "ready"
    assert server.train({"dataset_id": expected["dataset"]})["n_rows"] == 30


def stored_fields(kind, found):
    """Of every dataclass that can be reached from `kind`."""
    if is_dataclass(kind) and isinstance(kind, type) and kind.__name__ not in found:
        found[kind.__name__] = sorted(field.name for field in fields(kind))
        hints = get_type_hints(kind)
        for part in (*(hints[field.name] for field in fields(kind)), *kind.__subclasses__()):
            stored_fields(part, found)
    for part in get_args(kind):
        stored_fields(part, found)
    return found


def test_the_stored_fields_are_those_of_the_format():
    """If not, add a format with its conversion and its folder. A class alone may be renamed."""
    pinned = json.loads((FIXTURES / f"format-{FORMAT_VERSION}" / "fields.json").read_text())
    assert sorted(stored_fields(ModelState | JobInput, {}).values()) == sorted(pinned.values())
