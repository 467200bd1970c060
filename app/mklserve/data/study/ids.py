"""Which columns only tell rows apart."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import numpy as np

from mklserve.column_names import fold
from mklserve.data.tables.cells import Cells, is_number
from mklserve.data.tables.table import Array, Table

Heading = Literal["person", "row", "id", "number", "code"]

_STUDIED = "subj(ect)?|patient|participant|donor|individual|volunteer|speaker|animal|mouse|rat"
_PERSON = f"{_STUDIED}|pat|pt|person|respondent|employee|user|member|student"
_SAMPLE = "sample|specimen|case|record|chart|accession|serial|ring|tag|nhs"
_NUMBER = r"id|no|nr|num|number|code|key|#"
# The first that fits. A measurement may have the heading of a "number" too, as NO is a gas.
_HEADINGS: dict[Heading, str] = {
    "person": rf"({_PERSON})[ .-]?({_NUMBER}|name)\.?|({_SAMPLE})[ .-]?({_NUMBER})\.?|{_STUDIED}"
    "|id|mrn|usubjid|ssn|medical record .*",
    "row": r"row([ .]?(id|no|num|number|names?))?|unnamed: [\d.]+|\.\.\.1",
    "id": r"(.*[ .-])?(id|uuid|guid|identifier|mrn|barcode)|id[ .-].*"
    rf"|(customer|client)[ .-]?({_NUMBER}|name)\.?",
    "number": r"index|idx|no\.?|#|pid|rid|eid",
    "code": r"(.*[ .-])?((zip|post|postal)?code|zip|icd\d*)",
}
_HEADING = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _HEADINGS.items()))
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_MOST_TOKENS = 12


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


def heading_of(name: str) -> Heading | None:
    """What a heading nominates its column for. The cells decide."""
    words = fold(re.sub(r"(?<=[a-z])(?=I[Dd]$|N[oru]|Code$)", " ", name))  # As in EmployeeID.
    found = _HEADING.fullmatch(words)
    return cast(Heading, found.lastgroup) if found else None


def is_named_as_id(name: str) -> bool:
    return heading_of(name) not in (None, "code") and not re.fullmatch(_STUDIED, fold(name))


def stems_of(ids: Sequence[str]) -> tuple[list[list[str]], list[list[str]]]:
    """The ways to shorten all these ids alike: rat11_3 to rat11, or to its end, 11_3."""
    tokens = [[match.span() for match in _TOKEN.finditer(each)] for each in ids]
    count = min(int(np.median([*map(len, tokens)])), _MOST_TOKENS)
    pairs = [(each, spans or [(0, len(each))]) for each, spans in zip(ids, tokens, strict=True)]
    starts = [[e[: s[min(n, len(s)) - 1][1]] for e, s in pairs] for n in range(1, count)]
    ends = [[e[s[-min(n, len(s))][0] :] for e, s in pairs] for n in range(1, count)]
    return starts, ends


def words_identify(name: str, known: int, distinct: int) -> bool:
    return known - distinct <= known / 10 and (known >= 8 or (known > 2 and is_named_as_id(name)))
