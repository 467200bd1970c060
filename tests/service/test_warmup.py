"""Start-up must compile every signature that a request can need."""

import subprocess
import sys

SCRIPT = """
import gc, warnings
import numpy as np
from numba.core.registry import CPUDispatcher
from scipy import sparse
from mklserve import MKLClassifier
from mklserve.service.warmup import warm_training

def signatures():
    compiled = [found for found in gc.get_objects() if type(found) is CPUDispatcher]
    ours = [function for function in compiled if "mklserve" in function.__module__]
    return {(function.__name__, str(types)) for function in ours for types in function.signatures}

warm_training()
warmed = signatures()
warnings.simplefilter("ignore")
X, y = np.random.default_rng(0).random((300, 4)), np.arange(300) % 3
wide = sparse.random_array((300, 2500), density=0.01, rng=0).tocsr()
kernels = [{"type": name} for name in ("chi2", "linear", "laplacian", "intersection", "tanimoto")]
for data, options in [
    (X, {}),
    (X[:, :1], {"memory_mb": 0}),
    (np.asfortranarray(X), {"algorithm": "ufo-mkl", "kernels": kernels, "p": 2}),
    (wide, {"kernels": kernels, "memory_mb": 0}),
    (X @ X.T, {"kernels": "precomputed"}),
]:
    model = MKLClassifier(**options).fit(data, y)
    model.predict(data), model.predict(data[:1])
print(len(warmed) > 5, sorted(signatures() - warmed))
"""


def test_nothing_is_compiled_after_the_warm_up():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "True []\n"
