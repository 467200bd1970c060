"""The classifiers that a user might have picked, on the broad sets and the studies.

Their results are kept in rivals.jsonl, so they run only for a set that is not there yet. That needs
the `benchmarks` extra. They share no code with mklserve.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.folded import Folded

RESULTS = Path(__file__).with_name("rivals.jsonl")
# Stopped unfinished after 50 minutes.
TOO_SLOW = {("arcene", "CatBoost")}

Rival = Callable[[pd.DataFrame, np.ndarray, Any, pd.DataFrame], np.ndarray]


def _encoded(known: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=words
    )
    return encoder.fit_transform(known), encoder.transform(new)


def _searched(model: Any, grid: dict[str, Any], X: Any, y: np.ndarray, groups: Any) -> Any:
    folds = (
        StratifiedKFold(5, shuffle=True, random_state=0)
        if groups is None
        else StratifiedGroupKFold(min(5, len(set(groups))), shuffle=True, random_state=0)
    )
    return GridSearchCV(model, grid, cv=list(folds.split(X, y, groups))).fit(X, y)


def _log_chances(model: Any, X: Any) -> np.ndarray:
    return np.log(model.predict_proba(X) + 1e-4)


def svc(known: pd.DataFrame, y: np.ndarray, groups: Any, new: pd.DataFrame) -> np.ndarray:
    X, Z = _encoded(known, new)
    among, across = (euclidean_distances(rows, X, squared=True) for rows in (X, Z))
    machine, costs = SVC(kernel="precomputed", max_iter=10**6), {"C": 4.0 ** np.arange(-1, 7)}
    searches = {
        gamma: _searched(machine, costs, np.exp(-gamma * among), y, groups)
        for gamma in 2.0 ** np.arange(-5, 6) / (X.shape[1] * X.var())
    }
    gamma = max(searches, key=lambda gamma: searches[gamma].best_score_)
    scores = searches[gamma].decision_function(np.exp(-gamma * across))
    return scores if scores.ndim == 2 else np.c_[-scores, scores]


def logistic(known: pd.DataFrame, y: np.ndarray, groups: Any, new: pd.DataFrame) -> np.ndarray:
    X, Z = _encoded(known, new)
    costs = {"C": np.logspace(-3, 3, 7)}
    return _log_chances(_searched(LogisticRegression(max_iter=500), costs, X, y, groups), Z)


def _untuned(make: Callable[[], Any]) -> Rival:
    def run(known: pd.DataFrame, y: np.ndarray, groups: Any, new: pd.DataFrame) -> np.ndarray:
        X, Z = _encoded(known, new)
        return _log_chances(make().fit(X, y), Z)

    return run


def _lightgbm() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(random_state=0, verbose=-1, n_jobs=1)


def catboost(known: pd.DataFrame, y: np.ndarray, groups: Any, new: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier

    words = list(known.select_dtypes(exclude="number"))
    X, Z = (
        rows.astype(dict.fromkeys(words, str)).fillna(dict.fromkeys(words, ""))
        for rows in (known, new)
    )
    model = CatBoostClassifier(cat_features=words, verbose=0, allow_writing_files=False)
    return _log_chances(model.fit(X, y), Z)


FIVE: dict[str, Rival] = {
    "SVC grid": svc,
    "random forest": _untuned(lambda: RandomForestClassifier(500, random_state=0)),
    "extra trees": _untuned(lambda: ExtraTreesClassifier(500, random_state=0)),
    "LightGBM": _untuned(_lightgbm),
    "logistic": logistic,
}


def on_columns(rival: Rival, columns: list[str]) -> Rival:
    return lambda known, y, groups, new: rival(known[columns], y, groups, new[columns])


def late_fusion(views: dict[str, list[str]]) -> Rival:
    """The mean of the probabilities of one logistic model for each view."""
    members = [on_columns(logistic, columns) for columns in views.values()]
    return lambda *data: np.log(np.mean([np.exp(member(*data)) for member in members], axis=0))


def _calibrated_loss(scores: np.ndarray, y: np.ndarray, folds: list[Any], offsets: bool) -> float:
    """Each fold's scores get a sharpness, and offsets, fitted on the other folds' scores."""

    def losses(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        logs = log_softmax(values[0] * scores[rows] + offsets * values[1:], axis=1)
        return -logs[np.arange(len(rows)), y[rows]]

    def fitted(rows: np.ndarray) -> np.ndarray:
        start = np.eye(1, 1 + scores.shape[1])[0]
        return minimize(lambda v: losses(v, rows).sum() + v[1:] @ v[1:] / 2, start).x

    return float(np.concatenate([losses(fitted(train), test) for train, test in folds]).mean())


def measure(rival: Rival, data: Folded) -> dict[str, float]:
    """The log loss is that of the better of two calibrations, picked in hindsight."""
    folds, scores = data.folds(), np.full((len(data.y), data.y.max() + 1), -10.0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About small classes, empty columns and convergence.
        for train, test in folds:
            classes, y = np.unique(data.y[train], return_inverse=True)
            found = rival(data.X.iloc[train], y, data.groups_of(train), data.X.iloc[test])
            scores[np.ix_(test, classes)] = found
        loss = min(_calibrated_loss(scores, data.y, folds, offsets) for offsets in (False, True))
    return {"accuracy": float(np.mean(scores.argmax(axis=1) == data.y)), "log_loss": loss}


def of_study(data: Folded) -> dict[str, Rival]:
    single = {
        f"{view}: {name}": on_columns(FIVE[name], columns)
        for view, columns in data.views.items()
        for name in ("SVC grid", "logistic")
    }
    return {**FIVE, "late fusion": late_fusion(data.views), **single}
