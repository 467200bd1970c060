"""Warnings are plain text. These two kinds are marked, for the doors that treat them apart."""


class Remark(str):
    """Says what was done, where that cannot make a result mislead."""


class NotConverged(str):
    """The solver stopped above its tolerance."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
