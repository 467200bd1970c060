"""Excel, Parquet and NumPy archives."""

import math
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mklserve.data.limits import Limits
from mklserve.data.memory import from_arrow, from_grams, from_rows
from mklserve.data.readers.grid import Line, table_from_lines
from mklserve.data.table import Array, Table, cell_text, unique_names
from mklserve.errors import InvalidInputError, MKLServeError
from mklserve.names import listing
from mklserve.options import ReadOptions

FORMATS = ("xlsx", "parquet", "npz")
_SHEET_SAMPLE = 500


def read(file: IO[bytes], options: ReadOptions, limits: Limits, known: Sequence[str]) -> Table:
    file.seek(0)
    try:
        if options.format == "xlsx":
            return _read_xlsx(file, options, limits, known)
        table = (
            _read_parquet(file, limits) if options.format == "parquet" else _read_npz(file, limits)
        )
    except MKLServeError:
        raise
    except Exception as error:  # These libraries raise every kind of error on a damaged file.
        raise InvalidInputError(f"The {options.format} file is damaged: {error!s:.200}") from None
    table.options = options
    return table


def _read_xlsx(
    file: IO[bytes], options: ReadOptions, limits: Limits, known: Sequence[str]
) -> Table:
    import openpyxl  # Slow to import, and rarely needed.

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles, which are not read.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {
            s.title: s for s in book.worksheets if s.sheet_state == "visible" or options.sheet
        }
        if options.sheet and options.sheet not in sheets:
            raise InvalidInputError(f"read.sheet: the workbook has only {listing(sheets)}.")
        name = options.sheet or max(sheets, key=lambda title: _sampled_cells(sheets[title], limits))
        rows = list(_sheet_lines(sheets[name], limits))
    width = max((len(line.cells) for line in rows), default=0)
    limits.check_shape(len(rows) - 1, width)
    padded = (Line(number, cells + [""] * (width - len(cells))) for number, cells in rows)
    table = table_from_lines(padded, options.model_copy(update={"sheet": name}), limits, known)
    if len(sheets) > 1 and not options.sheet:
        table.warnings.append(f"Read {name!r}, the largest sheet; read.sheet picks another.")
    return table


def _sampled_cells(sheet: Any, limits: Limits) -> int:
    """Counted, since the size that a file states for a sheet is often wrong or absent."""
    return sum(line.filled for line in islice(_sheet_lines(sheet, limits), _SHEET_SAMPLE))


def _sheet_lines(sheet: Any, limits: Limits) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    count = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > 2**20:
            raise InvalidInputError("The xlsx file is damaged: it has more rows than Excel allows.")
        cells = ["" if value is None else cell_text(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            limits.check_shape(count, len(cells))
            count += 1
            yield Line(number, cells)


def _read_parquet(file: IO[bytes], limits: Limits) -> Table:
    import pyarrow.parquet

    source = pyarrow.parquet.ParquetFile(file)
    shape = source.metadata
    limits.check_shape(shape.num_rows, shape.num_columns)
    batches, size = [], 0
    for batch in source.iter_batches(batch_size=4096, use_threads=False):
        size += batch.nbytes
        limits.check_unpacked(size)
        batches.append(batch)
    table = pa.Table.from_batches(batches, source.schema_arrow)
    table.validate(full=True)
    # pandas stores an unnamed index under this name.
    index = [name for name in table.column_names if name.startswith("__index_level_")]
    return from_arrow(table.drop_columns(index))


def _read_npz(file: IO[bytes], limits: Limits) -> Table:
    archive = zipfile.ZipFile(file)
    members = {name.removesuffix(".npy"): name for name in archive.namelist()}

    def load(key: str) -> Array:
        with archive.open(members[key]) as member:
            old = np.lib.format.read_magic(member) == (1, 0)
            header = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = header(member)
            if dtype.hasobject:
                raise InvalidInputError(
                    f"Array '{key}' holds pickled objects, which are never opened. "
                    "Save it as numbers or with dtype=str."
                )
            limits.check_unpacked(math.prod(shape) * max(dtype.itemsize, 8))
            member.seek(0)
            array: Array = np.lib.format.read_array(member, allow_pickle=False)
        return array.astype(str) if dtype.kind == "S" else array

    names_key = next((key for key in ("names", "columns") if key in members), None)
    names = load(names_key).ravel().tolist() if names_key else None
    if "K" in members:
        stack = load("K")
        stack = stack[None] if stack.ndim == 2 else stack
        if stack.ndim != 3 or (names is not None and len(names) != len(stack)):
            raise InvalidInputError(
                f"K must have the shape kernels x rows x training rows, with one of `names` for "
                f"each kernel, but its shape is {stack.shape}."
            )
        names = unique_names(names or (f"K{position}" for position in range(len(stack))))
        table = from_grams(dict(zip(names, stack, strict=True)), limits)
        table.named = names_key is not None
    elif "X" in members:
        table = from_rows(load("X"), names, limits)
    else:
        raise InvalidInputError(
            f"The .npz file has {listing(members)}; save it with savez(file, X=X, y=y), or K=K."
        )
    if "y" in members:
        table.append_labels(load("y").ravel().tolist(), "K" if table.grams else "X")
    return table
