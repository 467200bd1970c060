"""DNA, RNA or protein, as counts of its k-mers."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Reading, Survey, WordColumn
from mklserve.data.limits import enforce
from mklserve.data.tables.table import Matrix

_SEQUENCE = re.compile(r"[A-Z*-]{16,}|[acgtun]{16,}")


@dataclass(frozen=True, kw_only=True)
class SequenceColumn(WordColumn):
    kind: ClassVar[str] = "sequence"
    is_sparse: ClassVar[bool] = True

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        seen, _ = survey.words(position)
        return len(seen) > 4 and all(map(_SEQUENCE.fullmatch, seen))

    @classmethod
    def learn(cls, survey: Survey, position: int) -> Self:
        words: set[str] = set()
        for sequence in survey.words(position)[0]:
            for k in survey.kmer_lengths:
                words.update(_kmers(sequence, k))
            enforce(len(words), survey.limits.max_columns, "distinct k-mers", "max_columns")
        return cls(**survey.basics(position), words=sorted(words))

    def roles(self) -> Iterable[str]:
        return (f"{len(word or '')}-mer" for word in self.words)

    def features(self, reading: Reading, texts: list[str]) -> Matrix:
        """Counts scaled to unit length for each k, so that long sequences do not dominate."""
        features = {word: i for i, word in enumerate(self.words)}
        lengths = sorted({len(word or "") for word in self.words})
        rows, columns, values = [], [], []
        for row, sequence in enumerate(texts):
            for counts in (_kmers(sequence, k) for k in lengths):
                length = float(np.linalg.norm(list(counts.values())))
                for word in counts.keys() & features.keys():
                    rows.append(row)
                    columns.append(features[word])
                    values.append(counts[word] / length)
        shape = (len(texts) + 1, len(features))
        return sparse.csr_array((values, (rows, columns)), shape, dtype=np.float64)


def _kmers(sequence: str, k: int) -> Counter[str]:
    sequence = sequence.upper()
    return Counter(sequence[start : start + k] for start in range(len(sequence) - k + 1))
