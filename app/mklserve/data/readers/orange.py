"""Orange's tables, which give each column a type and a role: in two more header rows, or in a
prefix such as cD#."""

import re
from dataclasses import replace
from itertools import islice, zip_longest

from mklserve.data.readers.grid import table_from_pieces
from mklserve.data.readers.header import Top
from mklserve.data.readers.source import Source
from mklserve.data.readers.splitting import split_lines, split_text
from mklserve.data.tables.cells import MISSING
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError

IS_TEXT = True

_TYPE = re.compile(r"c|continuous|numeric|n|d|discrete|categorical|s|string|text|t|time|basket")
_ROLE = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=(\\ |\S)*)( +|$))*")
_PREFIX = re.compile(r"([cmiw]?[CDST]|[CDST]?[cmiw])#(?=.)")
_TYPED = re.compile(r"([cmiw]?[CDST]|[CDST][cmiw])#[^\W\d]")
_ROLES = {"class": "c", "meta": "m", "ignore": "i", "weight": "w"}


def recognises(source: Source) -> bool:
    return _described(source) is not None


def _described(source: Source) -> tuple[str, int, list[tuple[str, str, set[str]]]] | None:
    """The delimiter, the rows of the header, and each column's name, type and roles."""
    lines = list(islice(source.lines(), 3))
    delimiter = "\t" if "\t" in "".join(lines[:1]) else ","
    # Splitting a wide file's lines takes time, and most files show at once that they are not this.
    if not lines or not ("#" in lines[0] or re.search(r"\b[cdnst]|^[\s,]*$", "".join(lines[1:2]))):
        return None
    rows = [
        [c.strip() for c in line.cells] for line in split_lines(lines, delimiter, source.limits)
    ]
    names, types, roles = (*rows, [], [])[:3]
    if (
        len(rows) == 3
        and len(names) > 1
        and (any(map(_TYPE.fullmatch, types)) or (not any(types) and _ROLES.keys() & {*roles}))
        and all(not kind or " " in kind or _TYPE.fullmatch(kind) for kind in types)
        and all(map(_ROLE.fullmatch, roles))
        and not all(
            len(role) == 1 for role in roles or [""]
        )  # Those are samples, coded in letters.
    ):
        columns = islice(zip_longest(names, types, roles, fillvalue=""), len(names))
        return (
            delimiter,
            3,
            [
                (
                    name,
                    "d" if " " in kind or kind == "categorical" else kind[:1],
                    {_ROLES.get(r, r) for r in role.split()},
                )
                for name, kind, role in columns
            ],
        )
    flags = [(found[1] if (found := _PREFIX.match(name)) else "") for name in names]
    if sum(map(bool, flags)) < 2 and not any(map(_TYPED.match, names)):
        return None
    return (
        delimiter,
        1,
        [
            (
                name.removeprefix(f"{own}#" if own else ""),
                "d" * ("D" in own) + "s" * ("S" in own),
                {*own},
            )
            for name, own in zip(names, flags, strict=True)
        ],
    )


def read(source: Source) -> Table:
    if not (described := _described(source)):
        raise InvalidInputError("The file's header gives no types, as that of Orange does.")
    delimiter, n_rows, columns = described
    top = Top(len(columns), [name for name, _, _ in columns], n_rows + 1, pads=True)
    pieces = split_text(source.text(), delimiter, top.width, source.limits)
    table, real = table_from_pieces(pieces, top, source)
    kinds = {position: columns[column][1] for position, column in enumerate(real)}

    def having(role: str) -> list[int]:
        return [position for position, column in enumerate(real) if role in columns[column][2]]

    strings = [position for position, kind in kinds.items() if kind == "s"]
    return replace(
        table.read_as(delimiter=delimiter, missing=_missing(source, delimiter, n_rows)),
        declared={position: "categorical" for position, kind in kinds.items() if kind == "d"},
        target_position=next(iter(having("c")), None),
        annotations=frozenset([*having("c"), *having("m"), *having("i"), *strings]),
        roles={"weight": having("w")[0]} if having("w") else {},
    )


def _missing(source: Source, delimiter: str, n_rows: int) -> list[str]:
    """The usual words and Orange's own, unless the row of types lists one as a value."""
    types = split_lines(islice(source.lines(), 1, min(2, n_rows)), delimiter, source.limits)
    values = {word for line in types for kind in line.cells for word in kind.lower().split()}
    return [word for word in (*MISSING, "~", ".") if word and word not in values]
