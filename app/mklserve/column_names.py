"""Finding columns by name, glob or position, forgiving stray spaces and letter case."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from mklserve.errors import InvalidInputError
from mklserve.notices import listing


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class ColumnIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        folded: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            folded.setdefault(fold(name), []).append(position)
        return folded

    def find(self, name: str) -> int | None:
        """The column of this name, or else the only one that differs in spaces or case."""
        if name in self._exact:
            return self._exact[name]
        similar = self._folded.get(fold(name), [])
        return similar[0] if len(similar) == 1 else None

    def require(self, selector: str | int, field: str) -> int:
        """One column, by name or by position from 0."""
        if (
            isinstance(selector, str)
            and self.find(selector) is None
            and re.fullmatch(r"-?[0-9]{1,9}", selector)
        ):
            selector = int(selector)  # Forms and command lines can only send text.
        if isinstance(selector, int):
            if not -len(self.names) <= selector < len(self.names):
                raise InvalidInputError(
                    f"{field}: there is no column at position {selector}; "
                    f"positions run from 0 to {len(self.names) - 1}."
                )
            return selector % len(self.names)
        position = self.find(selector)
        if position is None:
            close = difflib.get_close_matches(selector[:100], self.names[:2000], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"There are {listing(self.names)}."
            raise InvalidInputError(f"{field}: {listing([selector])} matches no column. {hint}")
        return position

    def select(self, selectors: Iterable[str | int], field: str) -> list[int]:
        """Every column that the selectors match, in table order. Each must match something."""
        selected: set[int] = set()
        for selector in selectors:
            matches = []
            if isinstance(selector, str) and self.find(selector) is None:
                matches = self._glob(selector)
            selected.update(matches or [self.require(selector, field)])
        return sorted(selected)

    def _glob(self, pattern: str) -> list[int]:
        for tidy in (str, str.casefold):
            wanted = tidy(pattern.strip())
            matches = [i for i, n in enumerate(self.names) if fnmatch.fnmatchcase(tidy(n), wanted)]
            if matches:
                return matches
        return []


def view_name(file_name: str) -> str:
    """A file's stem: rna for data/rna.csv.gz."""
    name = re.sub(r"(?i)\.(gz|zip)$", "", re.split(r"[/\\]", file_name)[-1])
    return re.sub(r"(?<=.)\.[A-Za-z][A-Za-z0-9]{0,7}$", "", name)
