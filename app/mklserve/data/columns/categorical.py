"""Any other text, with one feature for each of its commonest values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Reading, Survey, WordColumn
from mklserve.data.study.ids import is_named_as_id, words_identify
from mklserve.data.tables.dates import is_date
from mklserve.data.tables.spelling import lookalikes, loose_key
from mklserve.data.tables.table import Matrix
from mklserve.notices import notice

MOST_CATEGORIES = 100
_JUDGED_WORDS = 20
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\d_-][^\d]{0,7}")


@dataclass(frozen=True, kw_only=True)
class CategoricalColumn(WordColumn):
    """The word None stands for a missing cell."""

    kind: ClassVar[str] = "categorical"

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        return True

    @classmethod
    def learn(cls, survey: Survey, position: int) -> Self:
        (seen, missing), basics, name = (
            survey.words(position),
            survey.basics(position),
            survey.name(position),
        )
        if len(seen) > 5 and all(map(_WITH_UNIT.fullmatch, seen)) and not is_named_as_id(name):
            survey.warnings.append(notice("units_differ", column=name, cells=list(seen)))
        some = list(islice(seen, _JUDGED_WORDS))
        if 2 * sum(map(is_date, some)) > len(some) and (odd := [w for w in seen if not is_date(w)]):
            survey.warnings.append(notice("not_all_dates", column=name, cells=odd))
        if words_identify(name, len(survey.rows) - missing, len(seen)):
            basics["left_out"] = "identifier"
        elif len(seen) > MOST_CATEGORIES:
            survey.warnings.append(
                notice("categories_many", column=name, count=len(seen), kept=MOST_CATEGORIES)
            )
        commonest = sorted(sorted(seen, key=lambda word: (-seen[word], word))[:MOST_CATEGORIES])
        if not basics["left_out"] and (alike := lookalikes(commonest)):
            survey.warnings.append(notice("categories_alike", column=name, categories=alike))
        return cls(**basics, words=[*commonest, *([None] if missing else [])])

    def roles(self) -> Iterable[str]:
        return ["indicator"] * len(self.words)

    @cached_property
    def _numbers(self) -> tuple[dict[str | None, int], dict[str, int]]:
        exact = {word: number for number, word in enumerate(self.words)}
        return exact, {
            loose_key(word): number for word, number in exact.items() if word is not None
        }

    def features(self, reading: Reading, texts: list[str]) -> Matrix:
        """An unseen category sets no feature."""
        exact, loose = self._numbers
        found = [exact[text] if text in exact else loose.get(loose_key(text), -1) for text in texts]
        unseen = [text for text, number in zip(texts, found, strict=True) if number < 0]
        if unseen and not reading.is_training:
            reading.warnings.append(
                notice("categories_unknown", column=self.name, categories=unseen)
            )
        numbers = np.array([*found, exact.get(None, -1)])
        rows = np.flatnonzero(numbers >= 0)
        shape = len(numbers), len(self.words)
        return sparse.csr_array((np.ones(len(rows)), (rows, numbers[rows])), shape)
