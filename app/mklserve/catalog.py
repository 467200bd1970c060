"""The algorithms, file formats and column kinds, each listed once.

Options, schemas and help texts are derived from these tables, so nothing heavy is imported here.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Algorithm:
    """One member of the family of objectives in learn/solvers/objective.py."""

    solver: str
    normalises: bool = False  # Divides each kernel by its mean tail sum.
    penalty: Literal["tail", "one"] | None = None  # What β multiplies.
    fixed_p: float | None = None
    q_counts: Literal["classes", "kernels"] = "classes"  # By default, q = 2 ln of their number.


ALGORITHMS = {
    "conv-mkl": Algorithm("dual", normalises=True),
    "smsd-mkl": Algorithm("mirror", penalty="tail"),
    "ufo-mkl": Algorithm("mirror", penalty="one", q_counts="kernels"),
    "l1-mkl": Algorithm("dual", fixed_p=1.0),
    "l2-mkl": Algorithm("dual", fixed_p=4 / 3),
}

BASELINES = ("lmc", "one-vs-one", "one-vs-rest", "gmnp")

# Each format's module in data/readers. A file is of the first format that recognises it.
FILE_FORMATS = {
    "parquet": "parquet",
    "xlsx": "workbook",
    "xls": "workbook",
    "ods": "workbook",
    "npz": "npz",
    "h5ad": "h5ad",
    "mat": "mat",
    "json": "json_text",
    "arff": "arff",
    "geo": "geo",
    "gct": "gct",
    "adat": "adat",
    "cls": "cls",
    "libsvm": "libsvm",
    "orange": "orange",
    "csv": "delimited",
}

# Each kind's class in data/columns. A column is of the first kind that claims it.
COLUMN_KINDS = {
    "numeric": "numeric.NumericColumn",
    "boolean": "boolean.BooleanColumn",
    "sequence": "sequence.SequenceColumn",
    "date": "date.DateColumn",
    "text": "text.TextColumn",
    "categorical": "categorical.CategoricalColumn",
}

NEGLIGIBLE = 0.015  # A rise in the Brier score: about two points of accuracy.

# From this ratio of the commonest class to the next, accuracy says little.
RARE_RATIO = 3.5
