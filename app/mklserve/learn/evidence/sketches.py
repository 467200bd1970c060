"""Recognises the rows that a model trained on, even if some of their columns have changed since.

A row's sketch is a hash of each of a few runs of its features.
"""

import numpy as np

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evidence.copies import fingerprints

_PARTS = 8
_LEAST_ODDS = 20  # That a partial match is no coincidence among all the training rows.


def sketch(rows: Matrix, width: int) -> Array:
    """Of the first `width` features."""
    parts = np.array_split(np.arange(width), _PARTS)
    hashes = np.column_stack([fingerprints(rows, part) for part in parts])
    return np.asarray(hashes >> np.uint64(32), dtype=np.uint32)


def find_rows(known: Array, wanted: Array) -> tuple[Array, Array]:
    """For each wanted sketch: its row among the `known`, or -1; and whether all its parts agree."""
    found, is_whole = np.full(len(wanted), -1), np.zeros(len(wanted), dtype=bool)
    for number, own in enumerate(wanted):
        is_equal = known == own
        # A part that many rows share says little.
        evidence = is_equal @ np.log((len(known) + 1) / np.maximum(is_equal.sum(axis=0), 1))
        best = int(evidence.argmax())
        is_whole[number] = is_equal[best].all()
        if is_whole[number] or evidence[best] > np.log(_LEAST_ODDS * len(known)):
            found[number] = best
    return found, is_whole
