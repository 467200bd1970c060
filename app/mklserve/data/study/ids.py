"""Which columns only tell rows apart."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mklserve.column_names import fold
from mklserve.data.tables.cells import Cells, is_number
from mklserve.data.tables.table import Array, Table

_STUDIED = "subj(ect)?|patient|participant|donor|individual|volunteer|speaker|animal|mouse|rat"
_SUBJECT = f"{_STUDIED}|pat|pt|person|respondent|employee|customer|client|user|member|student"
_NUMBER = r"id|no|nr|num|number|code|key|#"
_OF_SUBJECTS = re.compile(
    rf"({_SUBJECT})[ .-]?({_NUMBER}|name)\.?|id|mrn|usubjid|pid|rid|eid|ssn|medical record .*"
)
_SUBJECT_ALONE = re.compile(_STUDIED)
_NAME = re.compile(
    r"(.*[ .-])?(id|uuid|guid|identifier|mrn|barcode)|id[ .-].*|index|idx|no\.?|#"
    rf"|(sample|specimen|case|record|chart|accession|serial|ring|tag|nhs)[ .-]?({_NUMBER})\.?"
    r"|row([ .]?(id|no|num|number|names?))?|unnamed: [\d.]+|\.\.\.1"
)
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_MOST_TOKENS = 12
_FEWEST_COUNTED = 10


def ids_of(table: Table, position: int) -> list[str | None]:
    """As text. NA is an id like any other."""
    ids: list[str | None] = Cells(table, missing=()).texts(position).to_pylist()
    return ids


def sample_ids(table: Table, position: int | None, rows: Array) -> list[Any]:
    """Numbers stay numbers where the format has types. Without ids, the rows' own numbers serve."""
    if position is None:
        return list((rows + 1 if table.file_rows is None else table.file_rows[rows]).tolist())
    is_typed = not table.origin.textual and is_number(table.column(position))
    ids = table.values(position) if is_typed else ids_of(table, position)
    return [_whole(ids[row]) for row in rows.tolist()]


def _whole(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        else value
    )


def repeated(ids: Iterable[str | None]) -> list[str]:
    return [name for name, count in Counter(ids).items() if name is not None and count > 1]


def _words(name: str) -> str:
    """EmployeeID and employee_id are both "employee id"."""
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]$|N[oru])", " ", name))


def is_named_as_id(name: str) -> bool:
    return bool(_NAME.fullmatch(words := _words(name)) or _OF_SUBJECTS.fullmatch(words))


def is_named_as_subject(name: str) -> bool:
    return bool(_OF_SUBJECTS.fullmatch(words := _words(name)) or _SUBJECT_ALONE.fullmatch(words))


def stems_of(ids: Sequence[str]) -> tuple[list[list[str]], list[list[str]]]:
    """The ways to shorten all these ids alike: rat11_3 to rat11, or to its end, 11_3."""
    tokens = [[match.span() for match in _TOKEN.finditer(each)] for each in ids]
    count = min(int(np.median([*map(len, tokens)])), _MOST_TOKENS)
    pairs = [(each, spans or [(0, len(each))]) for each, spans in zip(ids, tokens, strict=True)]
    starts = [[e[: s[min(n, len(s)) - 1][1]] for e, s in pairs] for n in range(1, count)]
    ends = [[e[s[-min(n, len(s))][0] :] for e, s in pairs] for n in range(1, count)]
    return starts, ends


def may_count_rows(values: Array) -> Array:
    """For each column, whether its first values rise: a quick test that few pass."""
    first = values[:_FEWEST_COUNTED]
    return np.asarray(~np.any(first[1:] <= first[:-1], axis=0))


def numbers_identify(name: str, values: Array, rows: Array, may_count: bool) -> bool:
    known = values[~np.isnan(values)]
    if not (np.isfinite(known).all() and np.array_equal(known, np.round(known))):
        return False
    if is_named_as_id(name) and len(np.unique(known)) >= max(3, 0.9 * len(values)):
        return True
    rising = may_count and len(known) >= _FEWEST_COUNTED and np.all(np.diff(known) > 0)
    return bool(rising and np.ptp(known) < 1.5 * (np.ptp(rows[~np.isnan(values)]) + 1))


def words_identify(name: str, known: int, distinct: int) -> bool:
    return known - distinct <= known / 10 and (known >= 8 or (known > 2 and is_named_as_id(name)))
