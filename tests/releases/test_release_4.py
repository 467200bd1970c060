"""Estimators that release 4 pickled. Their rows hold nines, words, far values and later dates."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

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
