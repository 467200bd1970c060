"""NumPy archives: `X` and `y`, or a stack of kernels `K`. Nothing is ever unpickled."""

import math
import zipfile
from functools import partial

import numpy as np

from mklserve.data.limits import Limits
from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_grams, from_rows
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing

IS_TEXT = False


def recognises(source: Source) -> bool:
    return bool(source.members) and all(name.endswith(".npy") for name in source.members)


def read(source: Source) -> Table:
    keys, limits = [name.removesuffix(".npy") for name in source.members], source.limits
    with source.blaming_damage("npz") as file:
        load = partial(_load, zipfile.ZipFile(file), limits)
        names_key = next((key for key in ("names", "columns") if key in keys), None)
        names = load(names_key).ravel().tolist() if names_key else None
        if "K" in keys:
            table = _kernels(load("K"), names, limits)
        elif "X" in keys:
            table = from_rows(load("X"), names, limits)
        else:
            raise InvalidInputError(
                f"The .npz file has {listing(keys)}; save it with savez(file, X=X, y=y), or K=K."
            )
        return table.with_role("target", "y", _labels(load("y"))) if "y" in keys else table


def _labels(y: Array) -> list[object]:
    if y.squeeze().ndim > 1:
        raise InvalidInputError(
            f"y has the shape {y.shape}; give one label for each row, such as y.argmax(axis=1)."
        )
    return list(y.ravel().tolist())


def _kernels(stack: Array, names: list[object] | None, limits: Limits) -> Table:
    stack = stack[None] if stack.ndim == 2 else stack
    if stack.ndim != 3 or (names is not None and len(names) != len(stack)):
        raise InvalidInputError(
            f"K must have the shape kernels x rows x training rows, with one of `names` for "
            f"each kernel, but its shape is {stack.shape}."
        )
    tidy, _ = tidy_names(names or (f"K{position}" for position in range(len(stack))))
    return from_grams(dict(zip(tidy, stack, strict=True)), limits, named=names is not None)


def _load(archive: zipfile.ZipFile, limits: Limits, key: str) -> Array:
    with archive.open(f"{key}.npy") as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(member)
        if dtype.hasobject:
            raise InvalidInputError(
                f"Array '{key}' holds pickled objects, which are never opened. "
                "Save it as numbers or with dtype=str."
            )
        limits.check_unpacked(math.prod(shape) * max(dtype.itemsize, 8))
        member.seek(0)
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(str) if dtype.kind == "S" else array
