"""The defaults on counts and intensities as they were measured, against what a practitioner does.

The peers get row totals and a logarithm first. The measure is the AUC, averaged over classes, over
five folds that keep groups whole, and over repeats of those folds.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c

from benchmarks import folded
from benchmarks.common import Journal, parser, print_table
from benchmarks.folded import Folded
from mklserve import MKLClassifier

REPEATS = 3
PEERS_KEPT = Path(__file__).with_name("rivals.jsonl")
COMPOSITIONS = ("species", "genera", "counts")  # By the views' names. Ours must find that out.

Method = Callable[[Folded, np.ndarray, np.ndarray], np.ndarray]


def logged(data: Folded, train: np.ndarray) -> np.ndarray:
    """Row totals for compositions; a logarithm with half the least value added; standardised."""
    parts = []
    for view, columns in data.views.items():
        values = data.X[columns].to_numpy(float)
        if view in COMPOSITIONS:
            values = values / values.sum(axis=1, keepdims=True)
        if np.nanmin(values) >= 0:
            known = values[train]
            values = np.log(values + known[known > 0].min() / 2)
        parts.append(np.where(np.isnan(values), np.nanmedian(values[train], axis=0), values))
    return StandardScaler().fit(np.hstack(parts)[train]).transform(np.hstack(parts))


def peer(make: Callable[[], Any]) -> Method:
    def run(data: Folded, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        X = logged(data, train)
        return make().fit(X[train], data.y[train]).predict_proba(X[test])

    return run


def _lasso(**options: Any) -> Any:
    return LogisticRegression(l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0, **options)


def pls_da(data: Folded, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    X, targets = logged(data, train), np.eye(data.y.max() + 1)[data.y[train]]
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(PLSRegression(scale=False), {"n_components": [1, 2, 3, 5, 8]}, cv=folds)
    return search.fit(X[train], targets).predict(X[test])


PEERS: dict[str, Method] = {
    "ridge": peer(lambda: LogisticRegressionCV(Cs=np.logspace(-4, 1, 6), scoring="neg_log_loss")),
    "lasso": peer(
        lambda: GridSearchCV(
            OneVsRestClassifier(_lasso()),
            {"estimator__C": [0.03, 0.1, 0.3, 1, 3]},
            scoring="neg_log_loss",
        )
    ),
    "PLS-DA": pls_da,
    "random forest": peer(lambda: RandomForestClassifier(500, random_state=0)),
    "extra trees": peer(lambda: ExtraTreesClassifier(500, random_state=0)),
}


def ours(**options: Any) -> Method:
    def run(data: Folded, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = MKLClassifier(views=data.views, out_of_range="answer", **options)
        model.fit(data.X.iloc[train], data.y[train], groups=data.groups_of(train))
        return model.predict_proba(data.X.iloc[test])

    return run


def lasso_panel(size: int) -> Method:
    """The weakest penalty on a path at which the lasso keeps at most `size` columns."""

    def run(data: Folded, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        X, y, scores = logged(data, train), data.y[train], None
        targets = [y == label for label in np.unique(y)]
        least = min(l1_min_c(X[train], target, loss="log") for target in targets)
        for cost in least * np.geomspace(1, 100, 60):
            fits = [_lasso(C=cost).fit(X[train], target) for target in targets]
            if scores is not None and np.any([fit.coef_[0] for fit in fits], axis=0).sum() > size:
                break
            scores = np.array([fit.decision_function(X[test]) for fit in fits]).T
        return softmax(scores, axis=1)

    return run


def auc(method: Method, data: Folded, seed: int) -> float:
    areas = []
    for train, test in data.folds(seed):
        chances, y = method(data, train, test), data.y[test]
        areas.append(np.mean([roc_auc_score(y == c, chances[:, c]) for c in np.unique(y)]))
    return 100 * float(np.mean(areas))


def compare(
    folder: Path, journal: Journal, own: dict[str, Method], peers: dict[str, Method], repeats: int
) -> None:
    kept, rows = Journal(PEERS_KEPT), {}
    for path in sorted((folder / "raw").iterdir()):
        data = folded.study(folder, path.name, "raw")
        found = [
            np.mean(
                [
                    store.get((path.name, name, seed), auc, run, data, seed)
                    for seed in range(repeats)
                ]
            )
            for store, methods in ((journal, own), (kept, peers))
            for name, run in methods.items()
        ]
        rows[path.name] = [*found, max(found[len(own) :])]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    header = ("AUC", *own, *peers, "best peer")
    print_table(header, ([name, *(f"{a:.1f}" for a in row)] for name, row in rows.items()))


def defaults(folder: Path, journal: Journal) -> None:
    compare(folder, journal, {"mklserve": ours()}, PEERS, REPEATS)


def panel_peers(size: int) -> dict[str, Method]:
    def f_test(data: Folded, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = make_pipeline(SelectKBest(k=min(size, data.X.shape[1])), LogisticRegression())
        return peer(lambda: model)(data, train, test)

    return {f"lasso, {size}": lasso_panel(size), f"F-test, {size}": f_test}


def panels(folder: Path, journal: Journal) -> None:
    for size in (10, 30):
        own = {
            f"panel, {size}": lambda data, *rows, size=size: ours(
                panel=min(size, data.X.shape[1]), repeats=1, folds=3
            )(data, *rows)
        }
        compare(folder, journal, own, panel_peers(size), 2)


def depth(folder: Path, journal: Journal) -> None:
    """Healthy people against those with cancer, whose reads are thinned at random."""
    data, rng, rows = folded.study(folder, "platelets", "raw"), np.random.default_rng(0), []
    labels = pd.read_csv(folder / "raw" / "platelets" / "labels.csv", index_col=0)["label"]
    is_ill = np.unique(labels)[data.y] != "HC"
    for train, test in data.folds(0):
        model, counts = (
            MKLClassifier(out_of_range="answer").fit(data.X.iloc[train], is_ill[train]),
            data.X.iloc[test],
        )
        thinned = counts.apply(lambda gene: rng.binomial(gene.astype(int), 0.1))
        full, tenth = (model.predict_proba(each)[:, 1] for each in (counts, thinned))
        alarms = [np.sum(chances[~is_ill[test]] > 0.5) for chances in (full, tenth)]
        rows.append([np.abs(full - tenth).mean() / 5, np.sum(~is_ill[test]), *alarms])
    header = ("mean move at a tenth", "healthy", "called ill", "at a tenth")
    print_table(header, [[f"{value:.3g}" for value in np.sum(rows, axis=0)]])


PARTS = {part.__name__: part for part in (defaults, panels, depth)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in given.only:
        PARTS[name](given.data, Journal(given.results / "raw.jsonl"))


if __name__ == "__main__":
    main()
