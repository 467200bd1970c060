"""The classifiers that accuracy is measured against, on the columns that mklserve itself sees."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold

from benchmarks.common import DataSet, svc_grid


def log_loss(probabilities: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)).mean())


def tuned_svc(data: DataSet, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    X, y = data.scaled(train), data.y
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About classes with fewer rows than folds.
        start = time.perf_counter()
        search = svc_grid(X[train], y[train])
        seconds = time.perf_counter() - start
        folds = list(KFold(5, shuffle=True, random_state=0).split(train))
        calibrated = CalibratedClassifierCV(search.best_estimator_, cv=folds, ensemble=False)
        try:
            loss = log_loss(calibrated.fit(X[train], y[train]).predict_proba(X[test]), y[test])
        except ValueError:  # A fold lacks a class.
            loss = float("nan")
    return {"accuracy": search.score(X[test], y[test]), "log_loss": loss, "seconds": seconds}


def boosting(data: DataSet, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    X, y = data.scaled(train), data.y
    model = HistGradientBoostingClassifier(random_state=0).fit(X[train], y[train])
    return {"accuracy": model.score(X[test], y[test])}
