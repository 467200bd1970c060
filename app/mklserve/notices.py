"""Warnings are plain text. These two kinds are marked, for the doors that treat them apart."""

from collections.abc import Iterable


class Remark(str):
    """Says what was done, where that cannot make a result mislead."""


class NotConverged(str):
    """The solver stopped above its tolerance."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    names = list(names)
    shown = ", ".join(
        repr(name if len(str(name)) < 60 else f"{name!s:.57}…") for name in names[:most]
    )
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
