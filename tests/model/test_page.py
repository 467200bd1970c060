"""The report says what the evidence shows, and no more."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import KernelPCA

import mklserve
from mklserve import MKLClassifier
from mklserve.learn.evidence.embedding import kernel_pca
from tests.releases.stored import FIXTURES

QUICK = {"algorithm": "conv-mkl", "kernels": [{"type": "rbf"}], "alpha": 0.003, "evaluate": True}
MARKUP = "</title><script>alert(1)</script>"


def test_the_map_is_kernel_pca():
    X = np.random.default_rng(0).normal(size=(60, 3)) * [3, 2, 1]
    options = {**QUICK, "kernels": [{"type": "rbf", "gamma": 0.05}], "scale": "none"}
    expansion = MKLClassifier(**options).fit(X, X[:, 0] > 0).model_.state.classifier.expansion
    expected = KernelPCA(2, kernel="rbf", gamma=0.05).fit_transform(X)
    found, _ = kernel_pca(expansion, X, {})
    np.testing.assert_allclose(abs(found) / np.sqrt(expansion.weights[0]), abs(expected), atol=1e-4)


def test_the_map_does_not_part_rows_by_the_views_that_they_lack():
    X, lacks = np.random.default_rng(0).normal(size=(80, 4)), np.arange(80) % 3 == 0
    X[lacks, 2:] = np.nan
    estimator = MKLClassifier(views={"a": [0, 1], "b": [2, 3]}, **QUICK).fit(X, X[:, 0] > 0)
    found, _ = kernel_pca(estimator.model_.state.classifier.expansion, X, {"b": lacks})
    assert np.abs(np.corrcoef(found.T, lacks)[2, :2]).max() < 0.25


def test_the_page_stands_alone_and_keeps_text_as_text():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = pd.DataFrame({MARKUP: y + rng.normal(size=60) / 2, "b": rng.normal(size=60)})
    estimator = MKLClassifier(views={MARKUP: [0], "b": [1]}, random_state=7, **QUICK)
    estimator.fit(X, np.where(y, MARKUP, "other"), groups=[f"{MARKUP}{n // 6}" for n in range(60)])
    page, tags, addresses = estimator.model_.report_html(), set(), set()

    class Reader(HTMLParser):
        def handle_starttag(self, tag, given):
            tags.add(tag)
            addresses.update(value[:5] for name, value in given if name in ("src", "href"))

    Reader().feed(page)
    assert "svg" in tags
    assert not tags & {"script", "link", "img"}
    assert addresses == {"data:"}
    methods = re.search(r'id="methods">(.*?)</p>', page)[1]
    accuracy = f"{estimator.report().cross_validation.accuracy:.1%}"
    for fact in (
        "60 samples",
        "5-fold",
        "10 groups",
        accuracy,
        f"mklserve {mklserve.__version__}",
        "seed 7",
    ):
        assert fact in methods


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.npz")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_stored_model_has_a_page_and_its_inputs(path):
    model = mklserve.load(path)
    assert "How good it is" in model.report_html()
    assert model.inputs().columns or model.inputs().kernels
