"""Any supported file to a Table. The format is told from the content, never from the name.

Each format in `catalog.FILE_FORMATS` is a module here that has what `Reader` lists.
"""

import re
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from itertools import islice
from typing import IO, Protocol, cast

import numpy as np

from mklserve.catalog import FILE_FORMATS
from mklserve.data.limits import Limits
from mklserve.data.readers.archives import QIIME_ARTIFACT, unpacked
from mklserve.data.readers.decoders import FROM_BIOM
from mklserve.data.readers.source import Expected, Source
from mklserve.data.readers.text import is_code_page
from mklserve.data.tables.long import widened
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import transposed
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice
from mklserve.options import ReadOptions

_UNSUPPORTED = {
    b"%PDF": "a PDF document; send the table as CSV or .xlsx",
    b"\x80\x04\x95": "a pickle, which is never opened; send CSV, Parquet or .npz",
    b"\x80\x05\x95": "a pickle, which is never opened; send CSV, Parquet or .npz",
    b"\xfd7zXZ": "xz-compressed; unpack it or use gzip",
    b"BZh91AY": "bzip2-compressed; unpack it or use gzip",
    b"RDX": 'an R workspace; in R, run write.csv(get(load("x.RData")[1]), "x.csv")',
    b"X\n\0\0\0": 'an R object (.rds); in R, run write.csv(readRDS("x.rds"), "x.csv")',
    b"%%MatrixMarket": (
        "a Matrix Market matrix, which names neither its samples nor its features; for a 10x "
        'folder, run scanpy.read_10x_mtx("folder").write_h5ad("x.h5ad")'
    ),
    b"\x93NUMPY": "a bare .npy array; save it with numpy.savez(file, X=X, y=y)",
}
_NOTHING = Expected()


class Reader(Protocol):
    IS_TEXT: bool

    def recognises(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Table: ...


_READERS = {
    name: cast(Reader, import_module(f"{__name__}.{module}"))
    for name, module in FILE_FORMATS.items()
}


def read_table(
    file: IO[bytes], options: ReadOptions, limits: Limits, expected: Expected = _NOTHING
) -> Table:
    """Read a seekable file."""
    known = expected.names
    if options.transpose:  # The names that are expected are then in a column, and mark no header.
        options, expected = options.model_copy(update={"header": True}), replace(expected, names=())
    with unpacked(file, limits) as content, ExitStack() as opened:
        source = Source(content, options, limits, expected, opened)
        name = _format(source)
        table = _READERS[name].read(source)
        is_turned = table.id_position is not None or table.origin.read.transpose is not None
        table = table.noting(*_encoding_notes(source))
    if not table.n_rows:
        raise InvalidInputError("The file has no data rows.")
    found = {
        "format": name,
        "encoding": source.encoding,
        **table.origin.read.model_dump(exclude_none=True),
        **({} if options.missing is None else {"missing": options.missing}),
    }
    table = replace(
        table,
        file_rows=np.arange(table.n_rows) + 1 if table.file_rows is None else table.file_rows,
        broken=source.broken,
        origin=replace(table.origin, read=options.model_copy(update=found)),
    )
    if options.transpose and not is_turned:
        return transposed(table, limits, known)
    if options.long is False:
        return table
    pivot, assays, skips = expected.plan.pivot, expected.assays, expected.keeps_faulty_samples
    return widened(table, limits, known, pivot, assays, skips, options.value)


def read_view_file(
    file: IO[bytes], options: ReadOptions, limits: Limits, expected: Expected = _NOTHING
) -> Table:
    """A view file always has a header: with ids on one axis, numbers there prove nothing. The
    options that describe one file in particular do not apply to it."""
    own = ReadOptions(
        header=True, encoding=options.encoding, decimal=options.decimal, layer=options.layer
    )
    return read_table(file, own, limits, replace(expected, has_ids=True))


def _format(source: Source) -> str:
    for magic, what in _UNSUPPORTED.items():
        if source.head.startswith(magic):
            raise InvalidInputError(f"The file is {what}.")
    if any(map(QIIME_ARTIFACT.match, source.members)):
        raise InvalidInputError(
            "The file is a QIIME 2 artifact (.qza); run qiime tools export --input-path x.qza "
            f"--output-path . and then {FROM_BIOM}."
        )
    if b"Biological Observation Matrix" in source.head and source.head.lstrip()[:1] == b"{":
        raise InvalidInputError(f"The file is a BIOM table; run {FROM_BIOM}.")
    given = source.options.format
    binary = next((n for n, r in _READERS.items() if not r.IS_TEXT and r.recognises(source)), None)
    if source.members and not binary:
        raise InvalidInputError(
            f"The file is a zip archive of {listing(source.members)}. Send the table alone, or a "
            "zip with a table of labels and a file for each view."
        )
    if (
        given
        and _READERS[given] is not _READERS.get(binary or "")
        and (binary or not _READERS[given].IS_TEXT)
    ):
        raise InvalidInputError(f"read.format is '{given}', but the file is not.")
    return (
        binary
        or given
        or next(n for n, r in _READERS.items() if r.IS_TEXT and r.recognises(source))
    )


def _encoding_notes(source: Source) -> list[Notice]:
    """A code page is only ever a guess, and the user can tell at a glance if it was wrong."""
    if source.options.encoding or not is_code_page(source.encoding or "utf-8"):
        return []
    lines = islice((line for line in source.lines() if not line.isascii()), 20)
    words = re.findall(r"[^\W\d]{0,20}[^\0-\x7f][^\W\d]{0,20}", "".join(lines)[: 2**20])
    return [notice("encoding_guessed", encoding=source.encoding, words=[*dict.fromkeys(words)][:3])]
