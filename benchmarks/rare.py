"""How well a rare class is ranked with no options, beside a forest and logistic regression."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import print_table, run_parts
from mklserve import MKLClassifier

_MOST_ROWS, _REPEATS = 1000, 2
# The file, the labels that are cases, and the share to which they are thinned if they are more.
TASKS = (
    ("broad/kc1", ["defective"], 0.2),
    ("broad/hypothyroid", ["compensated_hypothyroid"], 0.2),
    ("broad/credit_german", ["bad"], 0.1),
    ("broad/spambase", ["spam"], 0.05),
    ("broad/phoneme_nasal", ["oral"], 0.08),
    ("broad/cylinder_bands", ["band"], 0.12),
    ("broad/vertebral_column", ["Hernia"], 0.2),
    ("tabular/yeast", ["ME2"], 0.2),
    ("tabular/yeast", ["MIT"], 0.2),
    ("tabular/wine_quality_white", [3, 4], 0.2),
    ("tabular/wine_quality_white", [8, 9], 0.2),
    ("tabular/eucalyptus", ["best"], 0.2),
)


def _task(folder: Path, number: int) -> tuple[pd.DataFrame, np.ndarray]:
    name, cases, share = TASKS[number]
    frame = pd.read_csv(next(folder.glob(f"{name}.csv*"))).sample(frac=1, random_state=0)
    is_case = frame.pop("label" if "label" in frame else frame.columns[-1]).isin(cases)
    kept = ~is_case | (is_case.cumsum() <= (~is_case).sum() * share / (1 - share))
    rows = frame.index[kept].to_series().sample(frac=1, random_state=0)[:_MOST_ROWS]
    return frame.loc[rows].drop(columns=["group", "split"], errors="ignore"), is_case[rows].values


def _figures(folder: Path, number: int, method: str) -> np.ndarray:
    warnings.simplefilter("ignore")
    X, y = _task(folder, number)
    peers = {
        "forest": RandomForestClassifier(500, random_state=0),
        "logistic": LogisticRegression(),
    }
    model, found = MKLClassifier(nested=False, out_of_range="answer"), []
    if method in peers:
        X = pd.get_dummies(X).astype(float)
        model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), peers[method])
    for train, test in RepeatedStratifiedKFold(n_repeats=_REPEATS, random_state=0).split(X, y):
        chances = model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
        measures = (roc_auc_score, average_precision_score)
        found.append([*(measure(y[test], chances) for measure in measures), chances.mean()])
    return 100 * np.mean(found, axis=0)


def ranking(folder: Path) -> None:
    of_peer, numbers = Memory("benchmarks/results", verbose=0).cache(_figures), range(len(TASKS))
    ours = Parallel(2)(delayed(_figures)(folder, n, "mklserve") for n in numbers)
    forest, logistic = (
        Parallel(2)(delayed(of_peer)(folder, n, peer) for n in numbers)
        for peer in ("forest", "logistic")
    )
    every = np.stack([ours, forest, logistic, np.maximum(forest, logistic)], axis=2)
    shares = [100 * _task(folder, n)[1].mean() for n in numbers]
    table = np.column_stack([shares, every[:, 2, 0], every[:, 0], every[:, 1]])
    names = [f"{name.partition('/')[2]}: {cases[0]}" for name, cases, _ in TASKS]
    rows = zip([*names, "mean"], [*table, table.mean(axis=0)], strict=True)
    methods = ("mklserve", "forest", "logistic", "the better")
    header = ["task", "cases", "predicted", *(f"{m} {k}" for k in ("AUC", "AP") for m in methods)]
    print_table(header, [[name, *(f"{value:.1f}" for value in row)] for name, row in rows])


if __name__ == "__main__":
    run_parts(__doc__, {"ranking": ranking})
