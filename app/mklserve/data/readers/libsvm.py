"""LIBSVM text: a label, then index:value pairs. Column "7" is the feature of index 7."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_grams
from mklserve.data.tables.table import Array, Matrix, Origin, Table
from mklserve.errors import InvalidInputError

IS_TEXT = True

_PAIRS = re.compile(
    r"([^\s:,;]+\s+|(-?\d+, ?)+-?\d+\s+)?(qid:\d+\s+)?\d+:[-+.?\w]+(\s+\d+:|\s*$|\s+#)"
)
_LABEL = re.compile(r"(?:[^\s:]++(?!:)\s*+)?")
_BATCH_CHARACTERS = 2**20


def recognises(source: Source) -> bool:
    lines = [line.strip() for line in source.start.splitlines()[:50]]
    lines = [
        line for line in lines if line and not line.startswith("#") and re.search(r"[\s:]", line)
    ]
    found = _PAIRS.match(lines[0]) if lines else None
    # With one pair, "1,2 10:30" is as likely a row of a CSV file.
    return bool(found and (not found[2] or ":" in found[4]))


def read(source: Source) -> Table:
    numbers: list[int] = []
    labels: list[object] = []
    blocks, width, cells = [], 0, 0
    for batch in _batches(source):
        pairs = []
        for number, line in batch:
            label = _LABEL.match(line)[0]  # type: ignore[index]
            if re.match(r"[^,]+,", label):
                raise InvalidInputError(
                    f"The file is multi-label LIBSVM: line {number} has several labels. Each row "
                    "needs one class, so train a model for each label."
                )
            labels.append(_label(label.strip()) if label else None)
            # The rows to predict of a precomputed kernel need no serial number.
            pairs.append(line[len(label) :].removeprefix("0:?"))
        block = _parsed(pairs)
        if block is None:
            block = _parsed([*map(_in_order, pairs)])
        blocks += _line_by_line(batch, pairs, len(numbers), source) if block is None else [block]
        numbers += [number for number, _ in batch]
        added = blocks[-(len(batch) if block is None else 1) :]
        width, cells = max(width, *(b.shape[1] for b in added)), cells + sum(b.nnz for b in added)
        source.limits.check_shape(len(numbers), width - 1, cells)
    if not cells:
        raise InvalidInputError("The LIBSVM file has no index:value pair.")
    for block in blocks:
        block.resize(block.shape[0], width)
    return _table(sparse.csr_array(sparse.vstack(blocks)), labels, np.array(numbers), source)


def _table(block: Matrix, labels: list[object], numbers: Array, source: Source) -> Table:
    is_kernel, order = source.expected.is_kernel, np.arange(len(labels))
    if is_kernel is None and (is_kernel := _is_kernel(block)):
        order = np.argsort(block[:, [0]].toarray().ravel())
    if is_kernel:
        source.limits.check_shape(*block.shape)
        table = from_grams({"K0": block[:, 1:].toarray()[order]}, source.limits, named=False)
    else:
        first = min(1, int(block.indices.min()))
        names = [*map(str, range(first, block.shape[1]))]
        table = Table(names, len(labels), block[:, first:], origin=Origin(open_ended=True))
    table = replace(table, file_rows=numbers[order])
    return table.with_role("target", "label", [labels[row] for row in order.tolist()])


def _is_kernel(block: Matrix) -> bool:
    """With `-t 4`, index 0 numbers the samples, and the other indices are those numbers."""
    serials, n_rows = block[:, [0]].toarray().ravel(), block.shape[0]
    if n_rows < 3 or len({*serials.tolist()} & {*range(1, block.shape[1])}) < n_rows:
        return False
    square = block[:, serials.astype(int)]
    if not abs(square - square.T).max() <= 1e-3 * abs(square).max() != 0:
        return False
    if n_rows < block.shape[1] - 1:
        raise InvalidInputError(
            f"The file is a precomputed kernel (LIBSVM -t 4) with {block.shape[1] - 1} columns but "
            f"only {n_rows} rows. To train, it needs a row for each column."
        )
    return True


def _batches(source: Source) -> Iterator[list[tuple[int, str]]]:
    batch, size = [], 0
    for number, line in source.numbered_lines("#"):
        source.limits.check_shape(1, line.count(":") - 2)
        batch.append((number, line.partition("#")[0]))
        if (size := size + len(line)) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parsed(pairs: list[str]) -> Matrix | None:
    """The labels are read apart, since scikit-learn wants a number on each line."""
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    with suppress(ValueError, OverflowError):
        text = "".join(f"0 {line}\n" for line in pairs)
        block = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
        if block.shape[0] == len(pairs):
            return sparse.csr_array(block)
    return None


def _in_order(pairs: str) -> str:
    indices = ((pair.partition(":")[0], pair) for pair in pairs.split() if pair[:4] != "qid:")
    return " ".join(pair for _, pair in sorted(indices, key=lambda each: each[0].zfill(12)))


def _line_by_line(
    batch: list[tuple[int, str]], pairs: list[str], first_row: int, source: Source
) -> list[Matrix]:
    blocks = []
    for row, ((number, line), own) in enumerate(zip(batch, pairs, strict=True), first_row):
        if (block := _parsed([_in_order(own)])) is None:
            indices = re.findall(r"(?<!\S)(\d{1,30}):", own)
            source.limits.check_shape(1, max(map(int, indices), default=0))
            source.break_row(
                row,
                f"Line {number} is not LIBSVM: it must be a label, then index:value pairs with "
                f"each index once. It starts {line[:60].strip()!r}.",
            )
        blocks.append(sparse.csr_array((1, 1)) if block is None else block)
    return blocks


def _label(token: str) -> object:
    """Labels are numbers in this format, so +1 is 1; a word is tolerated."""
    try:
        number = float(token)
    except ValueError:
        return token
    return int(number) if number.is_integer() else number
