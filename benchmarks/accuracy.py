"""The defaults against a grid-searched SVC and gradient boosting, on the same splits."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import PAPER_SETS, DataSet, Journal, parser, print_table
from benchmarks.peers import boosting, log_loss, tuned_svc
from mklserve.learn.comparison.compare import significantly_positive

MOST_TRAINING_ROWS = 1600  # The SVC grid takes minutes a split beyond this.

# Never looked at while the defaults were chosen.
UNSEEN = {
    "Date_Fruit_Datasets": {},
    "anneal.orig": {},
    "ecoli": {},
    "olive": {"target": "Area", "drop": ["Region"]},
    "winequality-red": {},
    "letter": {},
}


def defaults(data: DataSet, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    start = time.perf_counter()
    model = data.fit(train)
    seconds = time.perf_counter() - start
    chances, y = model.predict_proba(data.table)[test], data.y[test]
    return {
        "accuracy": float(np.mean(chances.argmax(axis=1) == y)),
        "log_loss": log_loss(chances, y),
        "seconds": seconds,
    }


def table_row(data: DataSet, journal: Journal) -> list[Any]:
    splits = 10 if len(data.y) < 1000 else 5
    found = {
        name: [
            journal.get((data.name, s, name), method, data, *data.split(s, MOST_TRAINING_ROWS))
            for s in range(splits)
        ]
        for name, method in (("mklserve", defaults), ("svc", tuned_svc), ("boosting", boosting))
    }
    ours, svc, trees = (100 * np.array([r["accuracy"] for r in runs]) for runs in found.values())
    losses = np.array([[r["log_loss"] for r in found[name]] for name in ("mklserve", "svc")])
    both = losses[:, ~np.isnan(losses[1])].mean(axis=1)
    worse = "yes" if significantly_positive(svc - ours - 1) else ""
    return [
        data.name,
        splits,
        ours.mean(),
        svc.mean(),
        (ours - svc).mean(),
        trees.mean(),
        *both,
        worse,
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--unseen", action="store_true", help="other sets than the usual 19")
    given = arguments.parse_args()
    folder: Path = given.data
    usual = [*PAPER_SETS, *sorted(path.stem for path in (folder / "tabular").iterdir())]
    sets = UNSEEN if given.unseen else {name: {} for name in usual}
    journal = Journal(given.results / "accuracy.jsonl")
    rows = [table_row(DataSet(folder, name, **options), journal) for name, options in sets.items()]
    rows.append(["mean", "", *np.mean([row[2:-1] for row in rows], axis=0), ""])
    formats = ("", "", ".2f", ".2f", "+.2f", ".2f", ".3f", ".3f", "")
    print_table(
        (
            "set",
            "splits",
            "mklserve",
            "SVC grid",
            "lead",
            "boosting",
            "log loss",
            "SVC's",
            "over 1 point worse",
        ),
        ([format(cell, spec) for cell, spec in zip(row, formats, strict=True)] for row in rows),
    )


if __name__ == "__main__":
    main()
