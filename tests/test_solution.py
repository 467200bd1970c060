"""What a researcher or an engineer gives and gets: kernels, folds, coefficients and files."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.preprocessing import scale

import mklserve
from mklserve import SMSDMKL, ConvMKL
from mklserve.errors import InvalidInputError, UnreadableModelError
from mklserve.model.formats.stored import model_from_stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = load_wine(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
X, Y, NEW = scale(X)[ORDER[:120]], Y[ORDER[:120]], scale(X)[ORDER[120:]]
FUNCTIONS = [rbf_kernel, linear_kernel]


def grams(rows):
    return [function(rows, X) for function in FUNCTIONS]


@pytest.mark.parametrize("kind", [ConvMKL, SMSDMKL])
@pytest.mark.parametrize("kernels", ["precomputed", [{"type": "rbf"}, {"type": "linear"}]])
def test_the_solution_gives_the_scores(kind, kernels):
    old, new = (grams(X), grams(NEW)) if kernels == "precomputed" else (X, NEW)
    model = kind(kernels, scale="none", nested=False, balanced=True)
    model.fit(old, Y, sample_weight=np.arange(120) % 7)  # Rows of weight zero do not train.
    combined = sum(c * K for c, K in zip(model.coefficients_, grams(NEW), strict=True))
    scores = combined[:, model.support_] @ model.dual_coef_.T + model.intercept_
    assert model.class_scores(new) == pytest.approx(scores, abs=1e-3)
    assert model.combined_kernel(new) == pytest.approx(
        combined[:, model.support_], rel=1e-3, abs=1e-4
    )
    assert [k.coefficient for k in model.kernel_weights().kernels] == [*model.coefficients_]
    assert model.n_iter_ > 0


def test_functions_are_kernels_that_cannot_be_exported(tmp_path):
    model = ConvMKL(FUNCTIONS, alpha=0.01).fit(X, Y)
    expected = ConvMKL("precomputed", alpha=0.01).fit(grams(X), Y).class_scores(grams(NEW))
    mixed = ConvMKL([rbf_kernel, {"type": "linear"}], alpha=0.01, scale="none").fit(X, Y)
    assert pickle.loads(pickle.dumps(model)).class_scores(NEW) == pytest.approx(expected)
    assert mixed.class_scores(NEW) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InvalidInputError, match="holds no code"):
        model.export(tmp_path / "model")


@pytest.mark.parametrize("folds", [KFold(4), [*KFold(4).split(X)], np.arange(120) // 30])
def test_given_folds_are_used(folds):
    model = ConvMKL([{"type": "rbf"}], folds=folds, nested=True).fit(X, Y)
    found = model.out_of_fold()
    assert found.repeats == 1
    assert sorted((row.id, row.fold) for row in found.rows) == [
        (r + 1, r // 30 + 1) for r in range(120)
    ]
    assert "with folds that were given" in model.model_.report_html()


@pytest.mark.parametrize(
    ("folds", "cause"), [(ShuffleSplit(random_state=0), "tested twice"), ([0, 1], "2 entries")]
)
def test_folds_that_cannot_be_used(folds, cause):
    with pytest.raises(InvalidInputError, match=cause):
        ConvMKL(folds=folds).fit(X, Y)


def test_an_indefinite_kernel_is_clipped_and_distances_are_refused(tmp_path):
    old, new = (np.exp(-(cdist(rows, X, "chebyshev") ** 2) / 6) for rows in (X, NEW))
    values, vectors = np.linalg.eigh(old)
    projection = vectors[:, values > 0] @ vectors[:, values > 0].T
    model, by_hand = (ConvMKL("precomputed", alpha=0.01).fit(K, Y) for K in (old, old @ projection))
    assert model.class_scores(new) == pytest.approx(
        by_hand.class_scores(new @ projection), abs=1e-3
    )
    (told,) = (each for each in model.notices_ if each.code == "kernel_clipped")
    assert told.fields["share"] == pytest.approx(-values[values < 0].sum() / abs(values).sum())
    model.export(tmp_path / "model")
    assert mklserve.load(tmp_path / "model").scores({"K0": new}) == pytest.approx(
        model.class_scores(new)
    )
    many = np.exp(-(cdist(*[np.vstack([X, X + 0.1, X - 0.1])] * 2, "chebyshev") ** 2) / 6)
    low_rank = ConvMKL("precomputed", alpha=0.01, memory_mb=0.01).fit(many, np.tile(Y, 3))
    assert len(low_rank.support_) <= 128
    assert low_rank.score(many, np.tile(Y, 3)) > 0.9
    with pytest.raises(InvalidInputError, match="holds distances"):
        model.fit(cdist(X, X), Y)


def test_the_joblib_files(server, tmp_path):
    body = {"X": X.tolist(), "y": Y.tolist(), "kernels": [{"type": "rbf"}, {"type": "linear"}]}
    model = server.train({**body, "folds": [0, 1, 2] * 40})["id"]
    expected = server.predict(model, X=NEW.tolist())["predictions"]
    path = tmp_path / "model.joblib"
    path.write_bytes(server.get(f"/models/{model}/export?format=joblib").content)
    estimator, kernels = joblib.load(path), server.get(f"/models/{model}/kernel-weights").json()
    assert estimator.predict(NEW).tolist() == mklserve.load(path).predict(NEW) == expected
    assert [*estimator.mu_] == [kernel["mu"] for kernel in kernels["kernels"]]
    assert [*estimator.coefficients_] == [kernel["coefficient"] for kernel in kernels["kernels"]]
    assert server.post("/models/import", files={"file": path.read_bytes()}).status_code == 422
    joblib.dump(estimator.model_.__getstate__()["_state"], path)  # As the server stores it.
    assert mklserve.load(path).predict(NEW) == expected


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: np.array([each], dtype=object)])
def test_load_runs_nothing(tmp_path, wrap):
    joblib.dump({"format_version": wrap(Touching(tmp_path / "ran"))}, tmp_path / "model")
    with pytest.raises(UnreadableModelError):
        mklserve.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "folder",
    sorted(Path(__file__).parent.glob("fixtures/*/data")),
    ids=lambda folder: folder.parent.name,
)
def test_the_stored_models_of_every_release_open(folder):
    paths = [path for path in folder.rglob("*.joblib") if path.name != "input.joblib"]
    assert paths
    for path in paths:
        assert mklserve.load(path).classes == model_from_stored(joblib.load(path)).classes
