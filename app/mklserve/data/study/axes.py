"""Which column or header of each file names the samples.

Row numbers, a run order and a measurement are no ids, however well their values overlap. Where two
joins are as likely and differ, neither is made.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from mklserve.column_names import fold
from mklserve.data.readers.header import NUMBER_LIKE
from mklserve.data.study.ids import ids_of, is_named_as_id, repeated
from mklserve.data.tables.cells import MISSING, is_text
from mklserve.data.tables.numbers import NO_NUMBER
from mklserve.data.tables.pairing import Names, Pairing, pair, pair_exactly
from mklserve.data.tables.spelling import counts_rows
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import names_features
from mklserve.errors import InvalidInputError
from mklserve.notices import notice

_OF_SAMPLES = re.compile(
    r"#?(sample|patient|subject|participant|donor|individual|animal|mouse|specimen|case|barcode)"
    r"s?([ .-]?(id|name|no|nr|number|code)\.?)?"
)
_UNNAMED = re.compile(r"unnamed: [\d.]+|\.\.\.1|x|index level \d+")
_COUNTING = re.compile(
    r"index|idx|#|no\.?|(row|run|injection)([ .]?(id|no|num|number))?|.*\border\b.*"
)
_PROBED_ROWS, _MOST_COLUMNS = 20, 20
_MANY_COLUMNS = 5000  # In a wider matrix of numbers, only the first may hold ids.
_LEAST_OVERLAP = 0.8  # Of numbers that nothing marks as ids.


class Rank(IntEnum):
    COUNTER = 0  # Row numbers, or a run order.
    NUMBERS = 1  # Distinct whole numbers, of which nothing more is known.
    NUMBERED = 2  # Called an id, but 1, 2, 3, …
    NAMES = 3  # Text, or numbers under a heading such as "patient".
    STATED = 4  # By the file's format, the request, or the model.


@dataclass(frozen=True)
class Axis:
    position: int | None  # None for the header.
    title: str
    names: Names
    rank: Rank
    is_first: bool = False

    @property
    def numbers_rows(self) -> bool:
        is_index = self.rank == Rank.COUNTER and self.is_first
        return is_index or (
            self.rank < Rank.NAMES and len(self.names) > 9 and counts_rows(self.names.names)
        )


def column_axis(table: Table, position: int) -> Axis:
    return Axis(position, table.names[position], Names(ids_of(table, position)), Rank.STATED)


def header_axis(table: Table) -> Axis:
    are_numbers = 2 * sum(bool(NUMBER_LIKE.fullmatch(n)) for n in table.names[:50]) > len(
        table.names[:50]
    )
    names = Names([None, *table.names[1:]])
    return Axis(None, "", names, Rank.NUMBERS if are_numbers else Rank.NAMES)


def id_columns(
    table: Table, shared: Collection[str] = (), others: Collection[str] = ()
) -> list[Axis]:
    """The likeliest first. `shared` are the headings of ids in another file, and `others` those of
    columns that are known to be none."""
    found = islice(_id_columns(table, {*map(fold, shared)}, others), _MOST_COLUMNS)
    stated = [] if table.id_position is None else [column_axis(table, table.id_position)]
    return stated + sorted(found, key=lambda axis: (-axis.rank, not _is_named(axis.title)))


def naming_column(table: Table, others: Collection[str]) -> int | None:
    """Its cells are only given back, so a few repeats or blanks do no harm."""
    found = (axis for axis in id_columns(table, others=others) if axis.rank > Rank.NUMBERS)
    varied = (a for a in found if _is_named(a.title) or 2 * len(a.names) > len(a.names.names))
    return next((axis.position for axis in varied), None)


def _is_named(heading: str) -> bool:
    name = fold(heading)
    is_counting = _UNNAMED.fullmatch(name) or _COUNTING.fullmatch(name)
    return not is_counting and (is_named_as_id(heading) or bool(_OF_SAMPLES.fullmatch(name)))


def _id_columns(table: Table, shared: set[str], others: Collection[str]) -> Iterator[Axis]:
    skipped, is_first = {table.id_position, *table.roles.values(), *table.unreadable}, True
    in_block = (table.places < table.block_width).tolist()
    for position, title in enumerate(table.names):
        if position in skipped or title in others:
            continue
        if in_block[position] and not is_first and len(table.names) > _MANY_COLUMNS:
            continue
        name, has_words = fold(title), not in_block[position] and _has_varied_words(table, position)
        if not (has_words or is_first or name in shared or _is_named(title)):
            continue
        ids = ids_of(table, position)
        rank = _rank(title, ids)
        if rank is not None and not (names_features(title) and rank < Rank.NAMES):
            yield Axis(position, title, Names(ids), rank, is_first)
        is_first &= rank == Rank.COUNTER


def _has_varied_words(table: Table, position: int) -> bool:
    column = table.column(position)
    if not is_text(column) or NUMBER_LIKE.fullmatch(column[0].as_py() or ""):
        return False
    words = [word for word in column[:_PROBED_ROWS].to_pylist() if _is_word(word)]
    return 3 * len({*words}) > min(len(column), _PROBED_ROWS)


def _is_word(text: str | None) -> bool:
    is_blank = text is None or text.strip().lower() in (*MISSING, *NO_NUMBER)
    return not is_blank and not re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text or "")


def _rank(title: str, ids: Sequence[str | None]) -> Rank | None:
    name, known = fold(title), [*filter(None, ids)]
    if any(map(_is_word, known[:1000])):
        return Rank.NAMES
    if _is_named(title):
        is_vague = counts_rows(ids) and not _OF_SAMPLES.fullmatch(name)
        return Rank.NUMBERED if is_vague else Rank.NAMES
    if (
        not known
        or len({*known}) < len(known)
        or not all(n.isdecimal() and len(n) < 30 for n in known)
    ):
        return None
    # Rows that were sorted or filtered keep their old numbers.
    is_index = _UNNAMED.fullmatch(name) and max(map(int, known)) <= 2 * len(known)
    return Rank.COUNTER if is_index or _COUNTING.fullmatch(name) else Rank.NUMBERS


@dataclass(frozen=True)
class Link:
    """One way to join a file to the table of samples."""

    ours: Axis
    theirs: Axis
    pairing: Pairing

    @property
    def has_one_heading(self) -> bool:
        return fold(self.ours.title) == fold(self.theirs.title)

    @property
    def has_repeats(self) -> bool:
        return any(repeated(axis.names.names) for axis in (self.ours, self.theirs))

    @property
    def rank(self) -> tuple[int, bool, bool]:
        least = min(self.ours.rank, self.theirs.rank, Rank.NAMES)
        is_stated = min(self.ours.rank, self.theirs.rank) == Rank.STATED
        return least, self.has_one_heading or is_stated, self.pairing.example is None

    @property
    def score(self) -> float:
        """Numbered features can look like numbered samples, but then most of them match none."""
        return self.pairing.hits**2 / len(self.theirs.names)

    def differs_from(self, other: "Link") -> bool:
        if (self.theirs.position is None) != (other.theirs.position is None):
            return True
        both = (self.pairing.at >= 0) & (other.pairing.at >= 0)
        return bool(np.any(self.pairing.at[both] != other.pairing.at[both]))

    def __str__(self) -> str:
        return join_words(
            self.ours.title, None if self.theirs.position is None else self.theirs.title
        )


def join_words(column: str, file_column: str | None) -> str:
    theirs = (
        "the file's header" if file_column is None else f"the file's column {file_column!r:.60}"
    )
    return f"column {column!r:.60} with {theirs}"


def best_link(name: str, ours: Sequence[Axis], theirs: Sequence[Axis]) -> Link | None:
    """None if the view file `name` has no id in common with the table."""
    have_names = all(
        any(a.rank >= Rank.NAMES and a.position is not None and _is_unique(a) for a in axes)
        for axes in (ours, theirs)
    )
    exact = [Link(a, b, pair_exactly(a.names, b.names)) for a in ours for b in theirs]
    exact = [link for link in exact if _may_join(link, have_names)]
    # Matching ids by prefixes and suffixes is slow on a long axis, and cannot beat an exact match.
    is_plain = any(
        link.rank[0] == Rank.NAMES and 2 * link.pairing.hits > len(link.ours.names)
        for link in exact
    )
    links = [
        Link(link.ours, link.theirs, pair(link.ours.names, link.theirs.names))
        for link in exact
        if link.pairing.hits or not is_plain
    ]
    if not (links := [link for link in links if _overlaps_enough(link)]):
        return None
    close = [link for link in links if 2 * link.score >= max(each.score for each in links)]
    # A column of subjects, whose ids repeat, is no rival to one of samples.
    close = [link for link in close if not link.has_repeats] or close
    best = max(close, key=lambda link: (link.rank, link.score))
    if rivals := best.pairing.rivals:
        raise InvalidInputError(notice("ids_match_twice", view_file=name, ids=[*rivals]))
    for other in close:
        is_across = (best.theirs.position is None) != (other.theirs.position is None)
        is_unsure = is_across and best.theirs.rank < Rank.NAMES and not best.has_one_heading
        if (other.rank == best.rank or is_unsure) and other.differs_from(best):
            joins = {"first": str(best), "second": str(other)}
            raise InvalidInputError(notice("join_ambiguous", view_file=name, **joins))
    return best


def _is_unique(axis: Axis) -> bool:
    return len(axis.names) >= 0.9 * len(axis.names.names)


def _may_join(link: Link, have_names: bool) -> bool:
    """Two files that both name their samples are not joined on mere numbers instead."""
    ranks = link.ours.rank, link.theirs.rank
    if have_names and max(ranks) < Rank.NAMES:
        are_first = link.ours.is_first and link.theirs.is_first
        return are_first and link.has_one_heading and max(ranks) == Rank.NUMBERS
    return True


def _overlaps_enough(link: Link) -> bool:
    hits, fewest = link.pairing.hits, min(len(link.ours.names), len(link.theirs.names))
    if link.theirs.position is None:
        return hits >= min(2, fewest) > 0
    is_unmarked = link.rank[0] <= Rank.NUMBERS and not link.has_one_heading
    return hits >= max(1, _LEAST_OVERLAP * fewest * is_unmarked)
