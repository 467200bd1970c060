"""The files that hold a stored form, which is a plain dict of arrays and built-in values.

No instance of our classes or scikit-learn's is in it, so neither a refactoring nor an upgrade can
break it. The store keeps it with joblib. An export holds the same dict as npz and JSON, with no
pickle, so it is safe to take from a stranger.
"""

import io
import json
import zipfile
from typing import IO, Any, cast

import joblib
import numpy as np

from mklserve.data.limits import Limits, enforce
from mklserve.errors import LimitExceededError, UnreadableModelError

FORMAT_VERSION = 5

Stored = dict[str, Any]


def dump(state: Stored) -> IO[bytes]:
    buffer = io.BytesIO()
    joblib.dump(state, buffer)
    return buffer


def load(verified_file: IO[bytes]) -> Stored:
    """Only for a file that the service wrote itself and whose checksum has been verified."""
    return cast(Stored, joblib.load(verified_file))


def dump_export(state: Stored) -> bytes:
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        key = f"array_{len(arrays)}"
        arrays[key] = array
        return {"$array": key}

    document = json.dumps(state, default=set_aside)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, model=np.frombuffer(document.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def load_export(file: IO[bytes], limits: Limits) -> Stored:
    try:
        sizes = {m.filename: m.file_size for m in zipfile.ZipFile(file).infolist()}
        limits.check_unpacked(sum(sizes.values()))
        enforce(sizes["model.npy"] / 2**20, limits.max_json_mb, "MB of JSON", "max_json_mb")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            unread = set(archive.files)  # Or a small file could ask for one array without end.

            def put_back(value: dict[str, Any]) -> Any:
                key = value.get("$array")
                if len(value) > 1 or not isinstance(key, str):
                    return value
                unread.remove(key)
                return archive[key]

            return cast(Stored, json.loads(archive["model"].tobytes(), object_hook=put_back))
    except LimitExceededError:
        raise
    except Exception:  # zipfile and NumPy raise every kind of error on a damaged file.
        raise UnreadableModelError(
            "The file is not an exported mklserve model, or is damaged."
        ) from None
