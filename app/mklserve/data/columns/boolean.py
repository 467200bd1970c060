"""True and false, or yes and no."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mklserve.data.columns.base import Reading, ScalarColumn, Survey
from mklserve.data.tables.spelling import loose_key
from mklserve.data.tables.table import Array

_SURE = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# These could be categories, and so are read only in a column that is known to be boolean.
_TRUTH = (
    _SURE | dict.fromkeys(("1", "y", "t", "on"), 1.0) | dict.fromkeys(("0", "n", "f", "off"), 0.0)
)


@dataclass(frozen=True, kw_only=True)
class BooleanColumn(ScalarColumn):
    kind: ClassVar[str] = "boolean"
    role: ClassVar[str] = "indicator"

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        return all(word.lower() in _SURE for word in survey.words(position)[0])

    def values(self, reading: Reading, source: int) -> Array:
        words, codes = reading.cells.categories(source)
        if unknown := [word for word in words if loose_key(word) not in _TRUTH]:
            rows = np.flatnonzero(np.append(np.isin(words, unknown), False)[codes])
            reading.mark(rows, "not_boolean", column=self.name, words=unknown)
        return np.array([*(_TRUTH.get(loose_key(word), np.nan) for word in words), np.nan])[codes]
