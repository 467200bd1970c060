"""Any other text, with one feature for each of its commonest values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import NOT_A_CELL, Reading, Survey, WordColumn, Words
from mklserve.data.study.ids import is_named_as_id
from mklserve.data.tables.cells import MISSING, Cells
from mklserve.data.tables.dates import is_date
from mklserve.data.tables.spelling import lookalikes, loose_key
from mklserve.data.tables.table import Matrix
from mklserve.notices import notice

MOST_CATEGORIES = 100
_JUDGED_WORDS = 20
_WHOLE = re.compile(r"-?[0-9]{1,30}(\.0+)?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\d_-][^\d]{0,7}")


@dataclass(frozen=True, kw_only=True)
class CategoricalColumn(WordColumn):
    """The word None stands for a missing cell. Codes that are all whole numbers may measure
    something too, so they also give their number, as the feature NOT_A_CELL."""

    kind: ClassVar[str] = "categorical"

    ignores_padding: bool = False  # Whether 01002 and 1002 are one value.
    literal: Sequence[str] = ()  # Such as "na": beside blanks, it may be North America.

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        return True

    @classmethod
    def learn(cls, survey: Survey, position: int) -> Self:
        literal, name = _missing_words_beside_blanks(survey, position), survey.name(position)
        if literal:
            survey = replace(survey, cells=_keeping(survey.cells, literal), _counted={})
        spellings, missing = survey.words(position)
        seen, spelt = Counter[str](), dict[str, str]()
        for word in sorted(spellings, key=len, reverse=True):
            seen[spelt.setdefault(_unpadded(word), word)] += spellings[word]
        if len(seen) > 5 and all(map(_WITH_UNIT.fullmatch, seen)) and not is_named_as_id(name):
            survey.warnings.append(notice("units_differ", column=name, cells=list(seen)))
        some = list(islice(seen, _JUDGED_WORDS))
        if 2 * sum(map(is_date, some)) > len(some) and (odd := [w for w in seen if not is_date(w)]):
            survey.warnings.append(notice("not_all_dates", column=name, cells=odd))
        if len(seen) > MOST_CATEGORIES:
            survey.warnings.append(
                notice("categories_many", column=name, count=len(seen), kept=MOST_CATEGORIES)
            )
        commonest = sorted(sorted(seen, key=lambda word: (-seen[word], word))[:MOST_CATEGORIES])
        if alike := lookalikes(commonest):
            survey.warnings.append(notice("categories_alike", column=name, categories=alike))
        words = [*commonest, *([None] if missing else [])]
        return cls(**survey.basics(position), words=words, ignores_padding=True, literal=literal)

    @classmethod
    def learn_all(
        cls, survey: Survey, positions: Sequence[int], told: Collection[int]
    ) -> Mapping[int, Self]:
        found = dict(super().learn_all(survey, positions, told))
        for position, column in found.items():
            if position not in told and all(map(_WHOLE.fullmatch, survey.words(position)[0])):
                found[position] = replace(column, words=[*column.words, NOT_A_CELL])
        return found

    def roles(self) -> Iterable[str]:
        return ["value" if word == NOT_A_CELL else "indicator" for word in self.words]

    def encoded(self, reading: Reading, source: int) -> Words:
        cells = reading.cells
        is_literal = self.literal and cells.given_missing is None
        texts, codes = (_keeping(cells, self.literal) if is_literal else cells).categories(source)
        is_unseen = [self._number_of(text) < 0 for text in texts]
        if any(is_unseen) and not (reading.is_training or self.name in reading.may_be_new):
            rows, unseen = np.append(is_unseen, False)[codes], [*compress(texts, is_unseen)]
            reading.mark(
                np.flatnonzero(rows), "categories_unknown", column=self.name, categories=unseen
            )
        return Words(sparse.csr_array(self.features(reading, texts)), codes)

    def _number_of(self, text: str) -> int:
        exact, loose = self._numbers
        return exact[text] if text in exact else loose.get(self._key(text), -1)

    def _key(self, text: str) -> str:
        return _unpadded(loose_key(text)) if self.ignores_padding else loose_key(text)

    @cached_property
    def _numbers(self) -> tuple[dict[str | None, int], dict[str, int]]:
        exact = {word: number for number, word in enumerate(self.words)}
        return exact, {self._key(word): number for word, number in exact.items() if word}

    def features(self, reading: Reading, texts: list[str]) -> Matrix:
        """An unseen category sets no indicator."""
        exact = self._numbers[0]
        numbers = np.array([*map(self._number_of, texts), exact.get(None, -1)])
        rows = np.flatnonzero(numbers >= 0)
        shape = len(numbers), len(self.words) - (NOT_A_CELL in exact)
        indicators = sparse.csr_array((np.ones(len(rows)), (rows, numbers[rows])), shape)
        if NOT_A_CELL not in exact:
            return indicators
        values = [[float(text) if _WHOLE.fullmatch(text) else np.nan] for text in (*texts, "")]
        return sparse.hstack([indicators, sparse.csr_array(values)])


def _unpadded(word: str) -> str:
    return (word.lstrip("0") or "0") if word.isdecimal() else word


def _missing_words_beside_blanks(survey: Survey, position: int) -> tuple[str, ...]:
    missing = survey.words(position)[1]
    if not missing or survey.cells.given_missing is not None:
        return ()
    written = Cells(survey.cells.table, missing=()).texts(position).take(survey.rows)
    words = {word.lower() for word in written.drop_null().unique().to_pylist()}
    return tuple(sorted(words.intersection(MISSING))) if written.null_count else ()


def _keeping(cells: Cells, literal: Collection[str]) -> Cells:
    return Cells(cells.table, [word for word in MISSING if word not in literal])
