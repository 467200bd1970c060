"""GenePattern's CLS: the classes of another file's samples, in that file's order."""

import re
from itertools import islice

from mklserve.data.readers.source import Source
from mklserve.data.tables.table import Origin, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import notice

IS_TEXT = True

_START = re.compile(r"\s*(\d{1,9})[ \t]+\d+[ \t]+1\s*\n#")
_NUMERIC = re.compile(r"\s*#numeric\s*\n#")


def recognises(source: Source) -> bool:
    return bool(_START.match(source.start) or _NUMERIC.match(source.start))


def read(source: Source) -> Table:
    if _NUMERIC.match(source.start):
        raise InvalidInputError("The CLS file holds a continuous phenotype, not classes.")
    if not (start := _START.match(source.start)):
        raise InvalidInputError("A CLS file starts with three counts, and then # and the classes.")
    count = int(start[1])
    source.limits.check_shape(count, 1)
    lines = filter(str.strip, source.lines())
    names = next(islice(lines, 1, None)).lstrip("#").split(None, count)
    cells = (cell for line in lines for cell in line.split(None, count))
    labels = list(islice(cells, count + 1))
    if len(labels) != count:
        found = "more" if len(labels) > count else len(labels)
        raise InvalidInputError(f"The CLS file states {count} samples, but has {found} labels.")
    table = Table([], count, target_position=0, origin=Origin(textual=True, labels_only=True))
    naming = _naming(labels, names)
    by_first_use = dict(zip(dict.fromkeys(labels), names, strict=False))
    if not {*labels} <= {*names} and by_first_use.items() - naming.items():
        table = table.noting(notice("cls_numbering", label=labels[0], name=naming[labels[0]]))
    return table.annotated({"class": [*map(naming.__getitem__, labels)]})


def _naming(labels: list[str], names: list[str]) -> dict[str, str]:
    """Labels are the names themselves; or numbers from 0; or other words, in order of first use."""
    used = list(dict.fromkeys(labels))
    numbered = {str(number): name for number, name in enumerate(names)}
    if {*used} <= {*names}:
        return {name: name for name in names}
    if {*used} <= numbered.keys():
        return numbered
    if len(used) != len(names):
        raise InvalidInputError(
            f"The CLS file names {len(names)} classes, but its labels have {len(used)}."
        )
    return dict(zip(used, names, strict=True))
