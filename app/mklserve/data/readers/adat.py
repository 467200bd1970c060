"""SomaScan's ADAT: rows that describe the analytes, and then the samples beside their values."""

from itertools import dropwhile, islice

import pyarrow as pa

from mklserve.data.readers.grid import MOST_OTHER_LINES
from mklserve.data.readers.source import Source
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Origin, Table
from mklserve.errors import InvalidInputError

IS_TEXT = True


def recognises(source: Source) -> bool:
    return source.start.startswith(("^HEADER", "!Checksum"))


def read(source: Source) -> Table:
    lines = dropwhile(lambda line: not line.startswith("^TABLE_BEGIN"), source.lines())
    rows = (line.rstrip("\r\n").split("\t") for line in islice(lines, 1, None) if line.strip())
    analytes, header = list[str](), None
    for cells in islice(rows, MOST_OTHER_LINES):
        if cells[0]:
            header = cells
            break
        analytes = cells if "SeqId" in cells else analytes
    if header is None or not analytes:
        raise InvalidInputError("The ADAT file has no table with a row of SeqId, and samples.")
    gap, samples = (
        analytes.index("SeqId"),
        list[list[str]](),
    )  # One empty column parts the two halves.
    for cells in rows:
        if len(cells) != len(analytes):
            raise InvalidInputError(
                f"Sample {len(samples) + 1} of the ADAT file has {len(cells)} cells, and not "
                f"{len(analytes)}."
            )
        samples.append(cells[:gap] + cells[gap + 1 :])
        source.limits.check_shape(len(samples), len(cells))
    about = [*header, *[""] * gap][:gap]
    names = tidy_names([*about, *(f"seq.{each.replace('-', '.')}" for each in analytes[gap + 1 :])])
    arrays = [pa.array(column, pa.string()) for column in zip(*samples, strict=True)]
    return Table(
        names[0], len(samples), arrays=arrays, annotations=range(gap), origin=Origin(textual=True)
    )
