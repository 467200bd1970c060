"""Pairs one file's ids or feature names with another's.

Names pair if they are the same but for case and spaces; or, one to one, if a program has decorated
them: R's X and dots, an accession's version, lost leading zeros, or one prefix and suffix on all.
"""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from mklserve.data.tables.spelling import loose_key
from mklserve.data.tables.table import Array

_VERSION = re.compile(r"^(ens[a-z]*\d{6,}|[nx][mrp] \d+)\.\d+$")
_AS_R_WRITES = re.compile(r"[\w.]+")
_PROBED_NAMES, _MOST_PARTS = 2000, 24
# A bare number is part of many a name by chance, so most names on both sides have to pair.
_NUMBERS_WITH_X, _NUMBERS_WITH_AFFIX = 0.5, 0.9

Key = Callable[[str], str]


class Names:
    def __init__(self, names: Sequence[str | None]) -> None:
        self.names, self._keyed = names, dict[Key, dict[str, int]]()

    def __len__(self) -> int:
        return len(self.exact)

    def for_repeats(self, at: Array) -> Array:
        """A name that repeats pairs wherever its last copy does."""
        return np.asarray(at[[self.exact.get(name or "", i) for i, name in enumerate(self.names)]])

    @cached_property
    def exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names) if name}

    def keyed(self, key: Key) -> dict[str, int]:
        """The position of each key that one name alone has."""
        if key not in self._keyed:
            self._keyed[key] = _by_key(self.exact, key)
        return self._keyed[key]


def _by_key(positions: Mapping[str, int], key: Key) -> dict[str, int]:
    keys = [*map(key, positions)]
    counts, places = Counter(keys), zip(keys, positions.values(), strict=True)
    return {each: at for each, at in places if counts[each] == 1}


@dataclass(frozen=True)
class Pairing:
    at: Array  # Each wanted name's position among those offered, or -1.
    example: tuple[str, str] | None = None  # A wanted and an offered name, one of them decorated.
    rivals: tuple[str, str] | None = None  # Two decorations of one name: it is not one to one.

    @cached_property
    def hits(self) -> int:
        return len(np.unique(self.at[self.at >= 0]))


def pair_exactly(wanted: Names, offered: Names) -> Pairing:
    return Pairing(np.array([offered.exact.get(name or "", -1) for name in wanted.names], int))


def pair(wanted: Names, offered: Names) -> Pairing:
    plain = _extended(pair_exactly(wanted, offered), wanted, offered, loose_key)
    found = _extended(plain, wanted, offered, _bare)
    fresh = np.flatnonzero(found.at != plain.at).tolist()
    examples = [(wanted.names[i] or "", offered.names[found.at[i]] or "") for i in fresh]
    if _is_sure(found, examples, max(len(wanted), len(offered)) * _NUMBERS_WITH_X):
        return Pairing(found.at, examples[0])
    return plain if plain.hits else _by_affix(wanted, offered)


def _bare(name: str) -> str:
    """Its runs of letters and digits, with dots between."""
    parts = re.sub(r"[\W_]+", ".", _VERSION.sub(r"\1", loose_key(name))).strip(".")
    return re.sub(r"^x?0+(?=\d+$)|^x(?=\d)", "", parts)


def _bare_file(name: str) -> str:
    return _bare(re.split(r"[/\\]", name)[-1])


def _extended(known: Pairing, wanted: Names, offered: Names, key: Key) -> Pairing:
    """With those of the names that are left over on both sides which share a key."""
    if known.hits == min(len(wanted), len(offered)):
        return known
    at, taken = known.at.copy(), set(known.at.tolist())
    ours = _by_key({name: p for name, p in wanted.exact.items() if at[p] < 0}, key)
    theirs = _by_key({name: p for name, p in offered.exact.items() if p not in taken}, key)
    for each, position in ours.items():
        if (other := theirs.get(each)) is not None:
            names = wanted.names[position] or "", offered.names[other] or ""
            # CD4+ is not CD4-, though R would spell them alike.
            if key is loose_key or any(map(_AS_R_WRITES.fullmatch, names)):
                at[position] = other
    return Pairing(wanted.for_repeats(at))


def _is_sure(found: Pairing, examples: Sequence[tuple[str, str]], fewest_numbers: float) -> bool:
    are_numbers = all(min(map(_bare, names), key=len).isdigit() for names in examples[:20])
    return bool(examples) and (not are_numbers or found.hits >= fewest_numbers)


def _by_affix(wanted: Names, offered: Names) -> Pairing:
    best = none = Pairing(np.full(len(wanted.names), -1))
    for short, long in ((wanted, offered), (offered, wanted)):
        has_paths = any("/" in name or "\\" in name for name in _some(long))
        for key in (_bare, _bare_file)[: 1 + has_paths]:
            first, *others = _inside(short, long, key) or [{}]
            if len(first) <= best.hits:
                continue
            ours, theirs = (first, first.values()) if short is wanted else (first.values(), first)
            at = np.full(len(wanted.names), -1)
            at[[*ours]] = [*theirs]
            twice = (
                (long.names[first[core]] or "", long.names[other[core]] or "")
                for other in others
                if len(other) >= min(2, len(first))
                for core in other
                if first.get(core, other[core]) != other[core]
            )
            one = next(iter(ours))
            example = wanted.names[one] or "", offered.names[at[one]] or ""
            best = Pairing(wanted.for_repeats(at), example, next(twice, None))
    fewest = 0 if best.rivals else max(len(wanted), len(offered)) * _NUMBERS_WITH_AFFIX
    has_most = 2 * best.hits > min(len(wanted), len(offered))
    return best if has_most and best.example and _is_sure(best, [best.example], fewest) else none


def _inside(short: Names, long: Names, key: Key) -> list[dict[int, int]]:
    """For each prefix and suffix, the commonest first: where the short names stand between them."""
    cores = short.keyed(_bare)

    def splits(name: str) -> Iterator[tuple[tuple[str, ...], int]]:
        parts = name.split(".")
        for start, end in combinations(range(len(parts) + 1 if len(parts) < _MOST_PARTS else 0), 2):
            if (at := cores.get(".".join(parts[start:end]))) is not None:
                yield (*parts[:start], "*", *parts[end:]), at

    found: dict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
    if any(any(splits(key(name))) for name in _some(long)):
        for name, position in long.keyed(key).items():
            for affix, at in splits(name):
                found[affix][at] = position
    if key is _bare:  # What has no affix was turned down before.
        found.pop(("*",), None)
    return sorted(found.values(), key=len, reverse=True)


def _some(names: Names, count: int = _PROBED_NAMES) -> list[str]:
    return [*names.exact][:: 1 + len(names) // count]


def nearest_pair(wanted: Names, offered: Sequence[Names]) -> tuple[str, str] | None:
    theirs = [name[:200] for names in offered for name in _some(names, 300)]
    pairs = [
        (name, close)
        for name in _some(wanted, 10)
        for close in difflib.get_close_matches(name[:200], theirs, 1, 0.3)
    ]
    return max(pairs, key=lambda two: difflib.SequenceMatcher(None, *two).ratio(), default=None)
