"""A few hundred of a model's training rows, as a caller would send them. A model that wants to take
over its name must answer them. Only the columns that the model reads are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mklserve.data.columns.encoding import Encoded
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Origin, Table
from mklserve.learn.arrays import Array, Matrix, dense

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 500, 50, 2_000_000


@dataclass(frozen=True)
class KeptRows:
    samples: Array  # Their numbers among the training rows.
    labels: Array
    weights: Array  # A rare class is kept more often, so each of its rows counts for less.
    numbers: Matrix  # Of the scalar columns.
    texts: Mapping[int, Sequence[str | None]]  # Of the columns that are not just numbers.

    @classmethod
    def of(
        cls, encoded: Encoded, cells: Cells, positions: Sequence[int], rows: Array, labels: Array
    ) -> "KeptRows":
        """`rows` are the table's rows that train, and `positions` its input columns."""
        schema, counts = encoded.schema, np.bincount(labels)
        count = int(
            np.clip(
                _MOST_CELLS * encoded.values.shape[0] // max(encoded.values.size, 1),
                _FEWEST_ROWS,
                _MOST_ROWS,
            )
        )
        keys = np.random.default_rng(0).random(len(rows)) * np.sqrt(counts[labels])
        samples = np.sort(np.argsort(keys)[:count])
        weights = counts[labels[samples]] / np.bincount(labels[samples])[labels[samples]]
        as_text = [
            p for p in schema.used if schema.columns[p].kind != "numeric" or p in schema.worded
        ]
        written = Cells(cells.table, missing=())
        texts = {p: written.texts(positions[p]).take(rows[samples]).to_pylist() for p in as_text}
        numbers = encoded.values[rows[samples]][:, encoded.places]
        return cls(samples, labels[samples], weights, numbers, texts)

    def table(self, schema: Schema, named: bool) -> Table:
        """With all of the model's input columns, in order."""
        numbers = self.numbers
        if schema.adaptation:  # Its callers send the scale of their own cohort.
            numbers = schema.adaptation.undone(dense(numbers), slice(None))
        width, n_rows = numbers.shape[1], len(self.labels)
        places = dict(zip(schema.scalars, range(width), strict=True))
        places |= {position: width + 1 + n for n, position in enumerate(self.texts)}
        arrays = [
            pa.nulls(n_rows),
            *(pa.array(cells, pa.string()) for cells in self.texts.values()),
        ]
        order = np.array([places.get(position, width) for position in range(len(schema.columns))])
        block = numbers if width else None
        return Table(schema.names, n_rows, block, arrays, order, origin=Origin(named=named))
