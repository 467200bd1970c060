"""Gene sets in the GMT format: on each line a name, a description, and the members."""

from collections.abc import Mapping, Sequence
from typing import IO

from mklserve.data.limits import Limits, enforce
from mklserve.data.readers.archives import unpacked
from mklserve.data.readers.text import bounded_lines, encoding_of, open_text
from mklserve.errors import InvalidInputError

GeneSets = Mapping[str, Sequence[str]]


def read_gene_sets(file: IO[bytes], limits: Limits) -> GeneSets:
    sets: dict[str, list[str]] = {}
    with unpacked(file, limits) as content, open_text(content, encoding_of(content)) as text:
        for number, line in enumerate(bounded_lines(text, limits), 1):
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if not (name or any(rest)) or name.startswith("#"):
                continue
            if not name or len(rest) < 2:
                raise InvalidInputError(
                    f"gene_sets: line {number} is not GMT, which has a name, a description and the "
                    f"members, with tabs between. It starts {line[:60].strip()!r}."
                )
            if name in sets:
                raise InvalidInputError(f"gene_sets: line {number} repeats the name {name[:60]!r}.")
            sets[name[:200]] = list(dict.fromkeys(filter(None, rest[1:])))
            enforce(len(sets), limits.max_kernels, "gene sets", "max_kernels")
    if not sets:
        raise InvalidInputError("gene_sets: the file has no set.")
    return sets
