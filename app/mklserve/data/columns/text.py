"""Free text, as counts of its words and word pairs, and of the runs of letters in its words.

A term is kept if two training rows have it. Each fold then weighs the terms by its own rows, and
ignores those that it has fewer than twice, just as if it had made the vocabulary itself.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Reading, Survey, WordColumn
from mklserve.data.columns.categorical import MOST_CATEGORIES
from mklserve.data.study.ids import is_named_as_id, words_identify
from mklserve.data.tables.table import Matrix

_MOST_TERMS = 100_000  # Of each sort.
_JUDGED_TEXTS = 500
_WORD = re.compile(r"[^\W\d_]{2,}")
_SMALL_WORD = re.compile(r"(?i)\s(a|an|and|at|by|for|from|in|of|on|the|to|with)\s")
_PERSON = re.compile(r"(?i)(^|[ _.-])(full|first|last|sur)?names?$|author|address")
_LONGEST_NAME = 4.5  # In words, on average.
_SORTS: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2)},
    "letters": {"analyzer": "char_wb", "ngram_range": (4, 4)},
    "characters": {"analyzer": "char", "ngram_range": (1, 4), "lowercase": False},
}
# Peptides, and molecules as SMILES. Runs of characters describe both, and their case matters.
_PEPTIDE = re.compile(r"[ACDEFGHIKLMNPQRSTVWXY]+")
_MOLECULE = re.compile(r"(?=.*[Cc])(Cl|Br|[BCNOPSFIcnops]|\[[^]\s]+]|[-=#$:/\\().%\d])+")
_SHORTEST_STRING = 7  # The median, in letters. Ids and symbols have fewer.


@dataclass(frozen=True, kw_only=True)
class TextColumn(WordColumn):
    """Its `words` are `n_words` words and pairs, and then runs of letters."""

    kind: ClassVar[str] = "text"
    is_sparse: ClassVar[bool] = True
    is_own_view: ClassVar[bool] = True

    n_words: int = 0
    is_formula: bool = False  # If so, it has runs of characters, and no words.

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        """Phrases that seldom repeat, made of words that do. Names are short and capitalised."""
        (seen, missing), name = survey.words(position), survey.name(position)
        varied = len(seen) > MOST_CATEGORIES or words_identify(
            name, len(survey.rows) - missing, len(seen)
        )
        if not varied or is_named_as_id(name):
            return False
        texts = [text[:2000] for text in islice(seen, _JUDGED_TEXTS)]
        if _are_formulas(texts):
            return True
        words = [word for text in texts for word in _WORD.findall(text)]
        length = min(len(words), sum(len(text.split()) for text in texts)) / len(texts)
        if length < 3:
            return False
        if length < 8 and np.mean([word[0].isupper() for word in words]) > 0.6:
            # A title has small words between its capitals, or more words than a name has.
            joined = np.mean([bool(_SMALL_WORD.search(text)) for text in texts])
            if _PERSON.search(name) or (length < _LONGEST_NAME and joined < 0.3):
                return False
        return len({word.lower() for word in words}) < 0.85 * len(words)

    @classmethod
    def learn(cls, survey: Survey, position: int) -> Self:
        seen = survey.words(position)[0]
        is_formula = _are_formulas([text[:2000] for text in islice(seen, _JUDGED_TEXTS)])
        words = [] if is_formula else _vocabulary(seen, "words")
        letters = _vocabulary(seen, "characters" if is_formula else "letters")
        basics = survey.basics(position)
        basics["left_out"] = basics["left_out"] if words or letters else "identifier"
        return cls(**basics, words=words + letters, n_words=len(words), is_formula=is_formula)

    def roles(self) -> Iterable[str]:
        return ["words"] * self.n_words + ["letters"] * (len(self.words) - self.n_words)

    @cached_property
    def _counters(self) -> list[Any]:
        parts = (self.words[: self.n_words], self.words[self.n_words :])
        sorts = ("words", "characters" if self.is_formula else "letters")
        return [
            _counter(sort, vocabulary=terms)
            for sort, terms in zip(sorts, parts, strict=True)
            if terms
        ]

    def features(self, reading: Reading, texts: list[str]) -> Matrix:
        counts = [sparse.csr_array(counter.transform([*texts, ""])) for counter in self._counters]
        return sparse.hstack(counts or [sparse.csr_array((len(texts) + 1, 0))], "csr", np.float64)


def _are_formulas(texts: list[str]) -> bool:
    """Whether nearly all are peptides, or nearly all are molecules."""
    if not texts or np.median([sum(map(str.isalpha, text)) for text in texts]) < _SHORTEST_STRING:
        return False
    shares = (np.mean([bool(kind.fullmatch(t)) for t in texts]) for kind in (_PEPTIDE, _MOLECULE))
    return bool(max(shares) >= 0.9)


def _counter(sort: str, **options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # Slow to import.

    return CountVectorizer(**_SORTS[sort], **options)


def _vocabulary(texts: Mapping[str, int], sort: str) -> list[str]:
    terms_of, rows_with = _counter(sort).build_analyzer(), Counter[str]()
    for text, rows in texts.items():
        rows_with.update([*set(terms_of(text))] * min(rows, 2))
    shared = ((-rows, term) for term, rows in rows_with.items() if rows > 1)
    return sorted(term for _, term in heapq.nsmallest(_MOST_TERMS, shared))
