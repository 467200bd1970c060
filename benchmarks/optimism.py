"""How much tuning flatters the accuracy of the rows that it saw, and what it costs to prevent."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import folded
from benchmarks.common import Journal, parser, print_table
from mklserve import MKLClassifier

FRESH_ROWS = 2000
SETS = (
    "cardiotocography",
    "collins_genre",
    "credit_german",
    "cylinder_bands",
    "hypothyroid",
    "iras_spectra",
    "kc1",
    "phoneme_nasal",
    "spambase",
    "noise",
)
LARGE_SETS = ("cardiotocography", "hypothyroid", "kc1", "phoneme_nasal", "spambase", "noise")


def _whole(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name == "noise":
        rng = np.random.default_rng(0)
        return pd.DataFrame(rng.normal(size=(5000, 20))), rng.integers(2, size=5000)
    data = folded.table(folder / "broad" / f"{name}.csv.gz", most=10**6)
    return data.X, data.y


def sampled(folder: Path, name: str, rows: int, seed: int) -> dict[str, float]:
    """The quick and the nested figure of one sample, and its model's accuracy on other rows."""
    X, y = _whole(folder, name)
    order = np.random.default_rng([seed, rows]).permutation(len(y))
    train, fresh = order[:rows], order[rows : rows + FRESH_ROWS]
    figures = {}
    options: dict[str, dict[str, Any]] = {"quick": {"nested": False}, "nested": {"repeats": 1}}
    for kind, given in options.items():
        start = time.process_time()
        model = MKLClassifier(seed=seed, out_of_range="answer", **given).fit(
            X.iloc[train], y[train]
        )
        figures[f"{kind} seconds"] = time.process_time() - start
        figures[kind] = np.mean([row.label == row.prediction for row in model.out_of_fold().rows])
    return {**figures, "fresh": model.score(X.iloc[fresh], y[fresh])}


def _points(differences: pd.Series) -> str:
    return f"{100 * differences.mean():+.2f} ± {100 * differences.sem():.2f}"


def _line(title: object, results: list[dict[str, float]]) -> list[object]:
    each = pd.DataFrame(results)
    pairs = ("quick", "nested"), ("quick", "fresh"), ("nested", "fresh")
    cost = each["nested seconds"].sum() / each["quick seconds"].sum()
    return [title, len(each), *(_points(each[a] - each[b]) for a, b in pairs), f"{cost:.1f}"]


def main() -> None:
    given = parser(__doc__).parse_args()
    journal = Journal(given.results / "optimism.jsonl")
    warnings.simplefilter("ignore")

    def result(name: str, rows: int, seed: int) -> dict[str, float]:
        return dict(journal.get((name, rows, seed), sampled, given.data, name, rows, seed))

    sizes = np.random.default_rng(0).integers(60, 301, 200).tolist()
    small = [result(SETS[seed % len(SETS)], rows, seed) for seed, rows in enumerate(sizes)]
    lines = [_line("60 to 300", small)]
    for rows, seeds in ((500, 6), (1000, 4), (2000, 3)):
        lines.append(_line(rows, [result(n, rows, s) for n in LARGE_SETS for s in range(seeds)]))
    header = (
        "rows",
        "samples",
        "quick − nested",
        "quick − fresh",
        "nested − fresh",
        "CPU, nested / quick",
    )
    print_table(header, lines)


if __name__ == "__main__":
    main()
