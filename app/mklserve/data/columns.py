"""Decides what each column of a training table is, and which are better left out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from mklserve.data.cells import TRUTH, Cells, is_number_type
from mklserve.data.table import Array, lookalikes
from mklserve.names import listing

_MOST_CATEGORIES = 100
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|index|idx|row([ _.]?(id|no|num|number|names?))?|no\.?|#"
    r"|unnamed: [\d.]+|\.\.\.1)|.*[a-z]I[Dd]"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\d]{1,8}")
_REASONS = {
    "identifier": "row numbers or identifiers, by the look of it",
    "constant": "the same value in every row",
    "empty": "empty",
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = "numeric"
    left_out: str | None = None  # "identifier", "constant", "empty" or "dropped".
    missing: int = 0
    # Categorical: one feature each; None stands for a missing cell. Sequence: its k-mers.
    # Numeric: texts that training took as missing, so that prediction does too.
    words: list[str | None] = field(default_factory=list)


def describe_columns(
    cells: Cells,
    positions: list[int],
    rows: Array,
    kinds: Mapping[int, str],
    dropped: set[int],
    warnings: list[str],
) -> list[Column]:
    """Describe the columns at `positions`, from `rows` alone. `kinds` overrides detection."""
    table = cells.table
    block = table.block[rows] if table.block_width else np.empty((1, 0))
    empty, constant, missing = _block_summary(block)
    columns = []
    for position in positions:
        name = table.names[position]
        if position in dropped:
            column = Column(name, left_out="dropped")
        elif (
            position < table.block_width
            and position not in kinds
            and not _IDENTIFIER_NAME.fullmatch(name)
        ):
            reason = "empty" if empty[position] else "constant" if constant[position] else None
            column = Column(name, left_out=reason, missing=int(missing[position]))
        else:
            kind = kinds.get(position) or table.declared.get(position)
            column = _describe(cells, position, rows, kind, warnings)
        columns.append(column)
    return columns


def left_out_warnings(columns: list[Column]) -> list[str]:
    return [
        f"Left out {listing(names)}: {why}. To use a column anyway, list it in keep."
        for reason, why in _REASONS.items()
        if (names := [column.name for column in columns if column.left_out == reason])
    ]


def _block_summary(block: Array) -> tuple[Array, Array, Array]:
    """For each column of a numeric block: whether it is empty, constant, and how much is
    missing."""
    if sparse.issparse(block):
        matrix = sparse.csr_array(block)
        missing = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
        low, high = matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()
    else:
        missing = np.isnan(block).sum(axis=0)
        low, high = block.min(axis=0), block.max(axis=0)
    return missing == block.shape[0], (low == high) & np.isfinite(low), missing


def _describe(
    cells: Cells, position: int, rows: Array, kind: str | None, warnings: list[str]
) -> Column:
    name, array = cells.table.names[position], cells.table.column(position)
    if kind == "numeric" or (kind is None and not pa.types.is_boolean(array.type)):
        values, unread = cells.numbers(position)
        if kind or is_number_type(array) or _mostly_numbers(values[rows], unread[rows]):
            column = _numeric(name, values[rows], position == 0 or cells.table.named)
            if unread.any():  # In any row: those that are not trained on are encoded too.
                words = sorted(set(cells.texts(position).filter(unread).to_pylist()))
                warnings.append(
                    f"Column {name!r} is numeric, so {int(unread.sum())} of its cells count as "
                    f"missing: {listing(words, 3)}. If they are categories, say so in types."
                )
                column = replace(column, words=words)
            return column

    words, codes = cells.categories(position)
    counts = np.bincount(codes[rows] + 1, minlength=len(words) + 1)
    missing, seen = int(counts[0]), {w: int(n) for w, n in zip(words, counts[1:], strict=True) if n}
    kind = kind or _text_kind(cells, position, seen)
    left_out = "empty" if not seen else "constant" if len(seen) == 1 and not missing else None
    if kind != "categorical":
        return Column(name, kind, left_out, missing)
    if len(seen) > 5 and all(_WITH_UNIT.fullmatch(word) for word in seen):
        warnings.append(
            f"Column {name!r} is read as text, since its numbers have units: {listing(seen, 2)}. "
            "Move the unit to the header to have them read as numbers."
        )
    known = len(rows) - missing
    repeats = known - len(seen)
    if repeats <= known / 10 and (known >= 8 or (known > 2 and _IDENTIFIER_NAME.fullmatch(name))):
        left_out = "identifier"
    elif len(seen) > _MOST_CATEGORIES:
        warnings.append(
            f"Column {name!r} has {len(seen)} categories; the commonest {_MOST_CATEGORIES} are "
            "told apart."
        )
    commonest = sorted(sorted(seen, key=lambda word: (-seen[word], word))[:_MOST_CATEGORIES])
    if not left_out and (alike := lookalikes(commonest)):
        warnings.append(
            f"In column {name!r} these look alike, but are separate categories: {listing(alike)}."
        )
    return Column(name, kind, left_out, missing, [*commonest, *([None] if missing else [])])


def _mostly_numbers(values: Array, unread: Array) -> bool:
    """A few words among many numbers are slips; beside few numbers they are categories."""
    known = values[~np.isnan(values)]
    if not unread.any():
        return True
    varied = len(np.unique(known)) > 10 or bool(np.any(known != np.round(known)))
    return len(known) > int(unread.sum()) * (1 if varied else 50)


def _numeric(name: str, values: Array, may_number_rows: bool) -> Column:
    known = values[~np.isnan(values)]
    missing, distinct = len(values) - len(known), len(np.unique(known))
    left_out = None
    if not len(known):
        left_out = "empty"
    elif distinct == 1 and not missing and np.isfinite(known[0]):
        left_out = "constant"
    elif np.isfinite(known).all() and np.array_equal(known, np.round(known)):
        # Rows without a label, or held out, leave gaps in the count.
        counts_rows = (
            len(known) >= 10 and np.all(np.diff(known) > 0) and np.ptp(known) < 1.5 * len(known)
        )
        named_so = _IDENTIFIER_NAME.fullmatch(name) and distinct >= max(3, 0.9 * len(values))
        left_out = "identifier" if (counts_rows and may_number_rows) or named_so else None
    return Column(name, "numeric", left_out, missing)


def _text_kind(cells: Cells, position: int, words: Iterable[str]) -> str:
    words = list(words)
    if all(word.lower() in TRUTH for word in words):
        return "boolean"
    if len(words) > 4 and all(re.fullmatch(r"[A-Z*-]{16,}|[acgtun]{16,}", word) for word in words):
        return "sequence"
    return "categorical" if cells.dates(position) is None else "date"
