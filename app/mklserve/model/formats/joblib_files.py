"""The joblib files that users get, and a way to open them that runs nothing in them.

A pickle can call whatever it names. Here every name stands for an inert record, and arrays are
read as plain bytes, so a stranger's file can do no more than an export can.
"""

import math
import pickle
import re
from typing import IO, Any

import numpy as np

from mklserve.errors import UnreadableModelError

_PLAIN_DTYPE = re.compile(r"[biufUS]\d{1,6}")


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayHeader(_Record):
    """joblib writes the array's bytes right after it."""


def _dtype(record: _Record) -> np.dtype:
    code, byte_order = record.arguments[0], record.state[1]
    if not _PLAIN_DTYPE.fullmatch(code) or byte_order not in ("<", ">", "|", "="):
        raise ValueError("an array of objects")
    return np.dtype(f"{byte_order}{code}")


def _scalar(dtype: _Record, content: bytes) -> Any:
    return np.frombuffer(content, _dtype(dtype))[0].item()


_STAND_INS = {
    ("joblib.numpy_pickle", "NumpyArrayWrapper"): _ArrayHeader,
    ("numpy", "ndarray"): _Record,
    ("numpy", "dtype"): _Record,
    ("numpy._core.multiarray", "scalar"): _scalar,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("mklserve.estimators", "from_export"): lambda export: export,
}


class _Reader(pickle._Unpickler):
    dispatch = pickle._Unpickler.dispatch.copy()
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        return _STAND_INS[module, name]

    def _build(self) -> None:
        state, record = self.stack.pop(), self.stack[-1]
        if not isinstance(record, _Record):
            raise ValueError("not a record")
        record.state = state
        if isinstance(record, _ArrayHeader):
            self.stack[-1] = self._array(state)

    def _array(self, header: dict[str, Any]) -> np.ndarray:
        if header.get("numpy_array_alignment_bytes"):
            self._file.read(self._file.read(1)[0])
        dtype, shape = _dtype(header["dtype"]), header["shape"]
        content = bytearray(self._file.read(math.prod(shape) * dtype.itemsize))
        return np.frombuffer(content, dtype).reshape(shape, order=header["order"])

    dispatch[pickle.BUILD[0]] = _build  # type: ignore[assignment]


def read_safely(file: IO[bytes]) -> Any:
    """A stored form, as the server keeps it; or the bytes of the export that the file wraps."""
    try:
        return _Reader(file).load()
    except Exception:  # A damaged pickle raises every kind of error.
        raise UnreadableModelError(
            "The file is neither an exported mklserve model nor a server's stored one, or is "
            "damaged. If you pickled an estimator yourself, open it with joblib.load."
        ) from None


def as_estimator_file(export: bytes) -> bytes:
    """A pickle of the one call `mklserve.estimators.from_export(export)`. It holds no object of
    ours or of scikit-learn's, so it opens in every release that can read the export."""
    call = pickle.GLOBAL + b"mklserve.estimators\nfrom_export\n"
    argument = pickle.BINBYTES8 + len(export).to_bytes(8, "little") + export
    return pickle.PROTO + b"\x04" + call + argument + pickle.TUPLE1 + pickle.REDUCE + pickle.STOP
