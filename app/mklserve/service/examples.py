"""Data to try the product on: small real sets that come with scikit-learn, and made-up ones."""

from functools import cache
from typing import Any, Literal

import numpy as np

from mklserve.schemas.as_csv import csv_lines

ExampleName = Literal[
    "iris", "wine", "breast-cancer", "sensors", "study", "rna", "protein", "metabolites"
]

Rows = list[list[Any]]

_STUDY = ("study", "rna", "protein", "metabolites")


@cache
def example_csv(name: ExampleName) -> str:
    if name == "sensors":
        return "".join(csv_lines(_sensors()))
    rows = _study()[name] if name in _STUDY else _real(name)
    return "".join(csv_lines(rows))


def _real(name: str) -> Rows:
    from sklearn import datasets  # Slow to import.

    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    target = {"iris": "species", "wine": "cultivar", "breast-cancer": "diagnosis"}[name]
    pairs = zip(data.data.tolist(), data.target_names[data.target], strict=True)
    return [
        [*map(_column_name, data.feature_names), target],
        *([*row, label] for row, label in pairs),
    ]


def _sensors() -> Rows:
    """A worn bearing rattles once, at any time. Only the vibration shows it, and not the heat."""
    rng, times, is_worn = np.random.default_rng(0), np.arange(80), np.arange(120) % 2
    vibration, heat = 0.3 * rng.normal(size=(2, len(is_worn), len(times))).cumsum(axis=2)
    since = times - rng.uniform(10, 70, (len(is_worn), 1))
    vibration += 1.5 * is_worn[:, None] * np.exp(-((since / 6) ** 2)) * np.sin(1.3 * since)
    header = [f"{sensor}_{time}" for sensor in ("vibration", "heat") for time in times]
    pairs = zip(np.hstack([vibration, heat]).round(3).tolist(), is_worn, strict=True)
    return [[*header, "bearing"], *([*row, ("sound", "worn")[worn]] for row, worn in pairs)]


def _study() -> dict[str, Rows]:
    """Its truth is known. The first five genes and the first three proteins each carry a part of
    the signal, and the metabolites none. Cases are older, the sites differ in every gene but not in
    their share of cases, and a fifth of the samples have no proteins."""
    rng, n = np.random.default_rng(0), 160
    ids, is_case, site = (
        [f"S{row:03}" for row in range(1, n + 1)],
        np.arange(n) % 2,
        rng.integers(2, size=n),
    )
    age = rng.normal(58 + 5 * is_case, 9).round().astype(int)
    sheet = zip(
        ids,
        age,
        np.array(["north", "south"])[site],
        np.array(["control", "case"])[is_case],
        strict=True,
    )

    def levels(width: int, marked: int, effect: float) -> Any:
        logs = rng.normal(size=(n, width))
        logs[:, :marked] += effect * is_case[:, None] * (-1) ** np.arange(marked)
        return np.exp(0.8 * logs + rng.normal(0, 1.5, width))

    def table(prefix: str, values: Any) -> Rows:
        header = ["sample", *(f"{prefix}{column + 1}" for column in range(values.shape[1]))]
        return [header, *([name, *row] for name, row in zip(ids, values.tolist(), strict=True))]

    genes = levels(200, 5, 1.0) * np.exp(rng.normal(0, 0.2, (2, 200)))[site]
    counts = rng.poisson(genes / genes.sum(axis=1)[:, None] * rng.uniform(2e4, 1e5, (n, 1)))
    by_gene = [[*row] for row in zip(*table("gene", counts), strict=True)]
    return {
        "study": [["sample", "age", "site", "status"], *map(list, sheet)],
        "rna": [["gene", *ids], *by_gene[1:]],
        "protein": table("protein", (1e4 * levels(40, 3, 1.1)).round(1))[: 1 + n * 4 // 5],
        "metabolites": table("metabolite", (1e3 * levels(60, 0, 0)).round(1)),
    }


def _column_name(name: str) -> str:
    """ "radius error" becomes "error_radius", so that each view's columns share a prefix."""
    words = name.removesuffix(" (cm)").split()
    return "_".join(sorted(words, key=lambda word: word != "error"))
