"""Opens HDF5 so that nothing outside the file can be read."""

import math
from typing import IO, Any

import h5py
import numpy as np

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError


def open_closed(file: IO[bytes]) -> h5py.File:
    root = h5py.File(file, "r")

    def leads_outside(name: str, link: object) -> str | None:
        return None if isinstance(link, h5py.HardLink | h5py.SoftLink) else name

    if name := root.visititems_links(leads_outside):
        raise _outside(name)
    return root


def values_of(dataset: h5py.Dataset, limits: Limits) -> Any:
    if dataset.external or dataset.is_virtual:
        raise _outside(dataset.name)
    limits.check_unpacked(math.prod(dataset.shape) * dataset.dtype.itemsize)
    return np.asarray(dataset[()])


def _outside(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"The HDF5 file links to another file at {name!r:.80}, and links are never followed. Save "
        "it with all its data inside."
    )
