"""How often sound rows are refused, and how often a column in another unit is caught."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import folded
from benchmarks.common import print_table, run_parts
from mklserve import MKLClassifier
from mklserve.errors import InvalidInputError

_ROWS, _SINGLES, _CELLS_ALONE = 750, 30, 40_000


def _of_split(data: folded.Folded, seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    is_new = np.random.default_rng(seed).random(len(data.y)) < 0.2
    model = MKLClassifier(nested=False).fit(data.X[~is_new], data.y[~is_new]).model_
    new = data.X[is_new]
    right = np.array(model.answer(new, out_of_range="answer").predictions, dtype=object)

    def refused(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        found = np.full(len(rows), None)
        with suppress(InvalidInputError):
            found = np.array(model.answer(rows, on_error="skip").predictions, dtype=object)
        return np.array([label is None for label in found]), found

    count = min(len(new), _CELLS_ALONE // new.shape[1])
    alone = np.mean([refused(new[row : row + 1])[0][0] for row in range(count)])
    numeric = {c.name for c in model.state.schema.scalars.values() if c.kind == "numeric"}
    name = next((c.name for c in model.columns().columns if c.name in numeric), None)
    if name is None:
        return [alone, refused(new)[0].any(), np.nan, np.nan]
    wrong = new.assign(**{name: 1000 * new[name]})
    singles = [refused(wrong[row : row + 1])[1][0] for row in range(min(_SINGLES, count))]
    is_refused, found = refused(wrong)
    are_safe = [label in (None, own) for label, own in zip(singles, right, strict=False)]
    return [
        alone,
        refused(new)[0].any(),
        np.mean(are_safe),
        is_refused.any() or all(found == right),
    ]


def units(folder: Path) -> None:
    lines, every = [], []
    for path in sorted((folder / "broad").glob("*.csv.gz")):
        data = folded.table(path, _ROWS)
        figures = Parallel(2)(delayed(_of_split)(data, seed) for seed in range(4))
        every += figures
        lines.append([path.name.removesuffix(".csv.gz"), *100 * np.mean(figures, axis=0).round(4)])
    lines.append(["mean", *100 * np.nanmean(every, axis=0).round(4)])
    header = ("set", "sound rows refused", "sound files", "× 1,000: rows safe", "files safe")
    print_table(header, [[name, *(f"{v:.2f}" for v in values)] for name, *values in lines])


if __name__ == "__main__":
    run_parts(__doc__, {"units": units})
