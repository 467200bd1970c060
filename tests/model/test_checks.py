"""An export whose parts do not fit is refused before a compiled loop sees it."""

import io

import numpy as np
import pytest

from mklserve import MKLClassifier
from mklserve.data.limits import Limits
from mklserve.errors import LimitExceededError, UnreadableModelError
from mklserve.model.formats import archive
from mklserve.model.model import from_export

X = np.random.default_rng(0).normal(size=(60, 4))
KERNELS = [{"type": "laplacian", "scale": "rank"}, {"type": "rbf", "metric": "whitened"}]


@pytest.fixture(scope="module")
def export():
    options = {"algorithm": "conv-mkl", "kernels": KERNELS, "alpha": 0.01, "evaluate": True}
    return MKLClassifier(**options).fit(X, X[:, 0] > 0).model_.export()


def altered(export, path, change):
    stored = holder = archive.load_export(io.BytesIO(export), Limits())
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in parents:
        holder = holder[step]
    holder[last] = change(holder[last])
    return io.BytesIO(archive.dump_export(stored))


FAMILY = "classifier.expansion.families.0"


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (f"{FAMILY}.scaler.quantiles", lambda a: a[:1]),
        (f"{FAMILY}.scaler.quantiles", lambda a: a[:, :1]),
        (f"{FAMILY}.scaler.features", lambda a: a + 9),
        (f"{FAMILY}.kernels.0.gamma", lambda gamma: -gamma),
        (f"{FAMILY}.kernels.0.type", lambda _: "os.system"),
        (f"{FAMILY}.typical_distance", lambda _: -1e9),
        ("classifier.expansion.coefficients", lambda a: a[:, 1:]),
        ("classifier.expansion.coefficients", lambda a: a * np.nan),
        ("classifier.expansion.support", lambda a: a.astype(complex)),
        ("classifier.router.calibrations.0.1.sharpness", lambda a: a[:1]),
        ("familiarity.features", lambda a: a + 10**6),
        ("familiarity.reference", lambda a: a[:, :2]),
        ("evidence.cross_validation.answers.labels", lambda a: a + 5),
        ("classes", lambda classes: [*classes, "more"]),
        ("summary.n_rows", lambda _: "many"),
        ("format_version", lambda _: 99),
    ],
)
def test_parts_that_do_not_fit_are_refused(export, path, change):
    assert from_export(altered(export, path, lambda same: same), Limits()).predict(X[:1])
    with pytest.raises(UnreadableModelError):
        from_export(altered(export, path, change), Limits())


def test_an_export_keeps_the_limit_on_unpacked_size(export):
    with pytest.raises(LimitExceededError):
        from_export(io.BytesIO(export), Limits(max_unpacked_mb=0.001))
