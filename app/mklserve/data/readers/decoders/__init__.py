"""Binary formats, decoded by native libraries in a process of their own.

A few bytes can make such a library ask for terabytes, or crash it. Here that ends only the child,
whose memory is capped. Each module has `decode(file, limits, **options)`, which returns plain
values and arrays, and imports little, so that the child starts quickly.
"""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from typing import IO, Any

from mklserve.data.limits import Limits, enforce
from mklserve.errors import InvalidInputError, MKLServeError

OUT_OF_MEMORY = 3  # The child's exit status.
OBJECT = ...  # Stands for a value that only the program which wrote it can read.
FROM_BIOM = "biom convert -i feature-table.biom -o table.tsv --to-tsv"

_MOST_SECONDS = 600
_ENVIRONMENT = {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"}


def decode(module: str, what: str, file: IO[bytes], limits: Limits, **options: object) -> Any:
    file.seek(0)
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", f"{__name__}.child", module],
            input=pickle.dumps((limits, options, file.read())),
            capture_output=True,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InvalidInputError(f"The {what} file was not read in {_MOST_SECONDS} s.") from None
    if child.returncode == OUT_OF_MEMORY or b"memory allocation of" in child.stderr:
        enforce(float("inf"), limits.max_unpacked_mb, "MB when unpacked", "max_unpacked_mb")
        raise InvalidInputError(f"The {what} file needs more memory than this machine has.")
    found = pickle.loads(child.stdout) if child.returncode == 0 else RuntimeError("it crashed")
    if isinstance(found, MKLServeError):
        raise found
    if isinstance(found, Exception):
        raise InvalidInputError(f"The {what} file is damaged: {found!s:.200}")
    return found


def require_hdf5(what: str) -> None:
    if find_spec("h5py") is None:
        raise InvalidInputError(f"The file is {what}. To read it, install mklserve's extra `hdf5`.")
