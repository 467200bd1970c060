"""Small real data sets to try the product on. They come with scikit-learn."""

import csv
import io
from functools import cache
from typing import Literal

ExampleName = Literal["iris", "wine", "breast-cancer"]


@cache
def example_csv(name: ExampleName) -> str:
    from sklearn import datasets  # Slow to import.

    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    target = {"iris": "species", "wine": "cultivar", "breast-cancer": "diagnosis"}[name]
    writer.writerow([*map(_column_name, data.feature_names), target])
    for row, label in zip(data.data.tolist(), data.target, strict=True):
        writer.writerow([*row, data.target_names[label]])
    return text.getvalue()


def _column_name(name: str) -> str:
    """ "radius error" becomes "error_radius", so that each view's columns share a prefix."""
    words = name.removesuffix(" (cm)").split()
    return "_".join(sorted(words, key=lambda word: word != "error"))
