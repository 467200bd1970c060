"""LIBSVM text: a label, then index:value pairs. Column "7" is the feature of index 7."""

import re
from array import array

import numpy as np
from scipy import sparse

from mklserve.data.readers.source import Source
from mklserve.data.table import Origin, Table
from mklserve.errors import InvalidInputError

IS_TEXT = True

_PAIRS = re.compile(r"([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[-+.\w]+(\s+\d+:|\s*$|\s+#)")


def recognises(source: Source) -> bool:
    lines = [line.strip() for line in source.start.splitlines()[:50]]
    lines = [
        line for line in lines if line and not line.startswith("#") and re.search(r"[\s:]", line)
    ]
    return bool(lines) and bool(_PAIRS.match(lines[0]))


def read(source: Source) -> Table:
    numbers = array("q")
    labels: list[object] = []
    starts, indices, values = array("q", [0]), array("q"), array("d")
    for number, line in enumerate(source.text(), 1):
        tokens = [token for token in line.partition("#")[0].split() if not token.startswith("qid:")]
        if not tokens:
            continue
        labels.append(None if ":" in tokens[0] else _label(tokens.pop(0)))
        try:
            pairs = {int(index): float(value) for index, value in (t.split(":") for t in tokens)}
        except ValueError:
            pairs = {}
        if len(pairs) != len(tokens) or min(pairs, default=0) < 0:
            pairs = {}
            source.break_row(
                len(numbers),
                f"Line {number} is not LIBSVM: it must be a label, then index:value pairs "
                f"with each index once. It starts {line[:60].strip()!r}.",
            )
        numbers.append(number)
        source.limits.check_shape(len(labels), max(pairs, default=0), len(values) + len(pairs))
        indices.extend(pairs)
        values.extend(pairs.values())
        starts.append(len(values))
    if not values:
        raise InvalidInputError("The LIBSVM file has no index:value pair.")

    columns = np.asarray(indices)
    first, last = min(1, int(columns.min())), int(columns.max())
    block = sparse.csr_array(
        (np.asarray(values), columns - first, np.asarray(starts)), (len(labels), last + 1 - first)
    )
    block.sort_indices()
    names = [str(index) for index in range(first, last + 1)]
    table = Table(
        names, len(labels), block, file_rows=np.asarray(numbers), origin=Origin(open_ended=True)
    )
    return table.with_role("target", "label", labels)


def _label(token: str) -> object:
    """Labels are numbers in this format, so +1 is 1; a word is tolerated."""
    try:
        number = float(token)
    except ValueError:
        return token
    return int(number) if number.is_integer() else number
