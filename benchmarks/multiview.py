"""The defaults on data with several views, and whether importance sees through noise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks.common import (
    SVC_COSTS,
    SVC_FOLDS,
    DataSet,
    Journal,
    parser,
    print_table,
    svc_gammas,
)
from mklserve import MKLClassifier

PROTEIN_TRAINING_ROWS = 311


def views_of(data: DataSet) -> dict[str, list[int]]:
    views: dict[str, list[int]] = {}
    for position, name in enumerate(data.table.names[:-1]):
        views.setdefault(name.rpartition("_")[0], []).append(position)
    return views


def ours(data: DataSet, train: np.ndarray, test: np.ndarray) -> float:
    scores = data.fit(train, views=views_of(data)).scores(data.table)
    return float(np.mean(scores[test].argmax(axis=1) == data.y[test]))


def peers(data: DataSet, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    X, y = data.scaled(train), data.y
    assert X.shape[1] == len(data.table.names) - 1, (
        "a view's positions assume that no column is left out"
    )

    def tuned_on(grams: Iterable[np.ndarray]) -> float:
        """The test accuracy of the kernel and C that cross-validate best."""
        tried = []
        for gram in grams:
            search = GridSearchCV(
                SVC(kernel="precomputed"), {"C": SVC_COSTS}, cv=SVC_FOLDS, n_jobs=-1
            )
            search.fit(gram[train], y[train])
            tried.append((search.best_score_, search.score(gram[test], y[test])))
        return max(tried, key=lambda pair: pair[0])[1]

    by_view = {view: rbf_kernel(X[:, at], X[train][:, at]) for view, at in views_of(data).items()}
    return {
        # The usual grid; with this many columns it is far quicker on precomputed kernels.
        "SVC grid": tuned_on(rbf_kernel(X, X[train], gamma) for gamma in svc_gammas(X[train])),
        "plain average of kernels": tuned_on([np.mean(list(by_view.values()), axis=0)]),
        **{f"view {view}": tuned_on([gram]) for view, gram in by_view.items()},
    }


def compared(data: DataSet, splits: list[Any], journal: Journal) -> list[str]:
    mine = [
        journal.get((data.name, s, "mklserve"), ours, data, *split)
        for s, split in enumerate(splits)
    ]
    theirs = [
        journal.get((data.name, s, "peers"), peers, data, *split) for s, split in enumerate(splits)
    ]
    svc, average, *single = (np.mean([found[name] for found in theirs]) for name in theirs[0])
    return [
        data.name,
        str(len(splits)),
        *(f"{100 * a:.2f}" for a in (np.mean(mine), svc, max(single), average)),
    ]


def with_noise(data: DataSet) -> list[dict[str, Any]]:
    X = data.scaled(np.arange(len(data.y)))
    width = X.shape[1]
    views = {
        **views_of(data),
        "noise 5": range(width, width + 5),
        "noise 200": range(width + 5, width + 205),
    }
    noisy = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 205))])
    return [
        view.model_dump()
        for view in MKLClassifier(views=views).fit(noisy, data.y).kernel_weights().views
    ]


def main() -> None:
    given = parser(__doc__).parse_args()
    journal = Journal(given.results / "multiview.jsonl")
    mfeat, protein = DataSet(given.data, "mfeat"), DataSet(given.data, "proteinfold")
    standard = np.split(np.arange(len(protein.y)), [PROTEIN_TRAINING_ROWS])
    print_table(
        ("set", "splits", "mklserve", "SVC grid", "best single view", "average of kernels"),
        [
            compared(protein, [standard], journal),
            compared(mfeat, [mfeat.split(s) for s in range(5)], journal),
        ],
    )
    views = sorted(
        journal.get(("mfeat", "noise", "mklserve"), with_noise, mfeat),
        key=lambda view: -view["importance"],
    )
    print_table(
        ("view", "weight (%)", "importance (points)"),
        (
            (
                v["name"],
                f"{100 * v['weight']:.1f}",
                f"{100 * v['importance']:.2f} ± {100 * v['importance_error']:.2f}",
            )
            for v in views
        ),
    )


if __name__ == "__main__":
    main()
