"""The bank, the tail sums and the expansion against plain float64 Gram matrices."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import KernelCenterer

from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.tails import spectra
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.samples import Samples
from tests.learn import naive

SPECS = [
    *({"type": "rbf", "gamma": gamma} for gamma in (1e-4, 0.1, 30.0)),
    {"type": "exponential", "gamma": 0.7},
    {"type": "laplacian", "gamma": 0.2},
    {"type": "chi2", "gamma": 0.5},
    {"type": "linear"},
    {"type": "polynomial", "gamma": 0.3, "degree": 3, "coef0": 1.0},
    {"type": "cosine"},
    {"type": "intersection"},
]


def bank_of(specs, X, held_out=None):
    features = tuple(range(X.shape[1]))
    kernels = [Kernel(str(m), features=features, **spec) for m, spec in enumerate(specs)]
    samples = Samples(X, np.zeros(X.shape[0], int), 1, np.zeros(X.shape[1], bool), np.ones(1))
    return KernelBank(fit_families(kernels, samples, np.arange(X.shape[0])), held_out)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_combined_kernels_match_plain_ones(rng):
    X, new = rng.random((700, 5)), 3 * rng.random((40, 5))
    A = rng.normal(size=(700, 3)) * (rng.random((700, 3)) < 0.5)
    weights, bank = rng.random(len(SPECS)), bank_of(SPECS, X, new)
    grams = [naive.kernel(spec, X, X) for spec in SPECS]
    expected = (
        sum(w * naive.kernel(spec, new, X) for w, spec in zip(weights, SPECS, strict=True)) @ A
    )

    assert bank.gram(weights, 700) == pytest.approx(np.tensordot(weights, grams, 1), abs=1e-5)
    assert bank.quadratic_forms(A, weights) == pytest.approx(
        [np.trace(A.T @ K @ A) for K in grams], rel=1e-5
    )
    assert bank.scores(weights, A)[700:] == pytest.approx(expected, abs=1e-3)
    assert Expansion(bank.families, weights, A, {}).compacted().scores(new) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(("n_rows", "n_lacking"), [(60, 0), (60, 15), (300, 75)])
def test_a_width_comes_from_the_rows_that_have_the_view(rng, n_rows, n_lacking):
    X, lacks = rng.random((n_rows, 4)), rng.permutation(n_rows) < n_lacking
    X[lacks] = 100
    labels, absent = np.zeros(n_rows, int), {"a": lacks} if n_lacking else {}
    samples = Samples(X, labels, 1, np.zeros(4, bool), np.ones(1), absent=absent)
    kernel = Kernel("k", type="rbf", features=(0, 1, 2, 3), group="a", width=2.0)
    bank = KernelBank(fit_families([kernel], samples, np.arange(n_rows)))

    gamma = 1 / (2 * pdist(X[~lacks], "sqeuclidean").mean())
    expected = naive.kernel({"type": "rbf", "gamma": gamma}, X, X) * np.outer(~lacks, ~lacks)
    assert bank.gram(np.ones(1), n_rows) == pytest.approx(expected, abs=1e-5)


def test_kernels_on_one_distance_share_one_matrix(rng):
    specs = [{"type": "rbf", "gamma": gamma} for gamma in np.geomspace(1e-3, 1e3, 84)]
    assert bank_of(specs, rng.random((50, 3))).matrices.shape == (1, 50, 50)


def test_jaccard_on_bits_with_empty_rows(rng):
    X = (rng.random((30, 12)) < 0.3) * (np.arange(30) > 1)[:, None] * 1.0
    spec = {"type": "jaccard"}
    assert bank_of([spec], X).gram(np.ones(1), 30) == pytest.approx(
        naive.kernel(spec, X, X), abs=1e-6
    )


@pytest.mark.parametrize("spec", [{"type": "rbf", "gamma": 0.5}, {"type": "linear"}])
def test_centring_matches_scikit_learn(rng, spec):
    X, new, A = rng.random((40, 3)), rng.random((5, 3)), rng.normal(size=(40, 2))
    A[::2] = 0
    bank = bank_of([{**spec, "center": True}], X, new)
    expected = (
        KernelCenterer().fit(naive.kernel(spec, X, X)).transform(naive.kernel(spec, new, X)) @ A
    )
    assert bank.scores(np.ones(1), A)[40:] == pytest.approx(expected, abs=1e-5)
    expansion = Expansion(bank.families, np.ones(1), A, bank.column_means).compacted()
    assert expansion.scores(new) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "name", ["sqeuclidean", "manhattan", "chi2", "intersection", "dot", "cosine", "tanimoto"]
)
def test_sparse_measures_equal_dense_ones(rng, name):
    A, B = (rng.random((rows, 30)) * (rng.random((rows, 30)) < 0.1) for rows in (8, 20))
    found = measure_against(name, sparse.csr_array(B))(sparse.csr_array(A))
    assert found == pytest.approx(measure_against(name, B)(A), abs=1e-12)


@pytest.mark.parametrize(
    ("rows", "columns", "zeta"), [(60, 4, 2), (500, 4, 2), (500, 2, 2), (400, 12, 8)]
)
def test_tail_sums_from_very_wide_to_very_narrow(rng, rows, columns, zeta):
    X = rng.uniform(-1, 1, (rows, columns))
    X[1] = X[0]  # A near-identity kernel then has one large eigenvalue in a cluster of ones.
    specs = [{"type": "rbf", "gamma": 2.0**power} for power in range(-17, 14)]
    found = [spectrum.mean_tail(zeta) * rows for spectrum in spectra(bank_of(specs, X), zeta, rows)]
    expected = [naive.tail_sum(naive.kernel(spec, X, X), zeta) for spec in specs]
    assert found[:21] == pytest.approx(expected[:21], rel=1e-5)
    # Near the identity, one of many almost equal eigenvalues may stand in for another.
    assert found[21:] == pytest.approx(expected[21:], rel=2e-4)


@pytest.mark.parametrize("tol", [1e-2, 1e-3])
def test_tail_sums_are_as_accurate_as_the_fit_needs(rng, tol):
    X = rng.uniform(-1, 1, (500, 6))
    specs = [{"type": "rbf", "gamma": 2.0**power} for power in range(-11, 10)]
    found = [spectrum.mean_tail(2) * 500 for spectrum in spectra(bank_of(specs, X), 2, 500, tol)]
    expected = [naive.tail_sum(naive.kernel(spec, X, X), 2) for spec in specs]
    assert found == pytest.approx(expected, rel=tol / 2)


def test_tail_sums_of_close_widths_are_interpolated_accurately(rng, monkeypatch):
    X = rng.uniform(-1, 1, (300, 6))
    specs = [{"type": "rbf", "gamma": gamma} for gamma in np.geomspace(1e-3, 30, 150)]
    bank, multiplied = bank_of(specs, X), set()
    multiply = bank.multiply
    monkeypatch.setattr(bank, "multiply", lambda m, v: multiplied.add(m) or multiply(m, v))
    found = [spectrum.mean_tail(2) * 300 for spectrum in spectra(bank, 2, 300)]
    assert found == pytest.approx(
        [naive.tail_sum(naive.kernel(s, X, X), 2) for s in specs], rel=1e-4
    )
    assert len(multiplied) < 100


def test_tail_sums_of_unrelated_kernels(rng):
    X = rng.random((300, 5))
    found = [spectrum.mean_tail(2) * 300 for spectrum in spectra(bank_of(SPECS, X), 2, 300)]
    assert found == pytest.approx(
        [naive.tail_sum(naive.kernel(s, X, X), 2) for s in SPECS], rel=1e-5
    )
