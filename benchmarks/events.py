"""An event by a horizon: beside scikit-survival, and where the truth is known."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv

from benchmarks.common import print_table, run_parts
from mklserve import MKLClassifier

_SETS, _MOST_ROWS, _STUDIES = ("rotterdam", "gbsg", "pbc", "lung"), 1500, 150


def _areas(path: Path) -> np.ndarray:
    """At the median time of the events."""
    warnings.simplefilter("ignore")
    X = pd.read_csv(path).sample(frac=1, random_state=0)[:_MOST_ROWS]
    event = X.pop("event")
    horizon, outcome = X["days"][event == 1].median(), Surv.from_arrays(event, X["days"])
    numbers, found = pd.get_dummies(X.drop(columns="days")).astype(float).to_numpy(), []
    for train, test in RepeatedStratifiedKFold(n_repeats=2, random_state=0).split(X, event):
        model = MKLClassifier(
            duration_column="days", horizon=horizon, nested=False, out_of_range="answer"
        )
        risks = [model.fit(X.iloc[train], event.iloc[train]).predict_proba(X.iloc[test])[:, 0]]
        for peer in (
            CoxPHSurvivalAnalysis(1),
            RandomSurvivalForest(200, min_samples_leaf=10, random_state=0, low_memory=True),
        ):
            steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), peer)
            risks.append(steps.fit(numbers[train], outcome[train]).predict(numbers[test]))
        found.append([cumulative_dynamic_auc(outcome, outcome[test], r, horizon)[1] for r in risks])
    return 100 * np.mean(found, axis=0)


def peers(folder: Path) -> None:
    areas = Parallel(2)(delayed(_areas)(folder / "events" / f"{name}.csv.gz") for name in _SETS)
    rows = zip([*_SETS, "mean"], [*areas, np.mean(areas, axis=0)], strict=True)
    header = ("set", "mklserve", "ridge Cox", "survival forest")
    print_table(header, [[name, *(f"{value:.1f}" for value in row)] for name, row in rows])


def _study(seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    rng, n_rows = np.random.default_rng(seed), (200, 300, 400)[seed % 3]
    X = pd.DataFrame(rng.normal(size=(n_rows + 4000, 6))).add_prefix("x")
    times = rng.exponential(2 * np.exp(-0.8 * X["x0"] - 0.5 * X["x1"].abs() + 0.4))
    lost = rng.exponential(1.35, len(X))  # About 40% before the horizon of 1.
    X = X.assign(time=np.minimum(times, lost))
    model = MKLClassifier(duration_column="time", horizon=1.0, out_of_range="answer")
    figures = model.fit(X[:n_rows], (times <= lost)[:n_rows]).report().cross_validation
    risks, truth = model.predict_proba(X[n_rows:])[:, 0], times[n_rows:] <= 1
    ends, pairs = times[n_rows:][:2000], risks[:2000, None] > risks[:2000]
    truths = [
        (figures.interval, np.mean((risks > 0.5) == truth)),
        (figures.auc_interval, roc_auc_score(truth, risks)),
        (
            figures.survival.c_index_interval,
            pairs[(ends[:, None] < ends) & (ends <= 1)[:, None]].mean(),
        ),
    ]
    covered = [low <= value <= high for (low, high), value in truths]
    return [figures.survival.censored_early / n_rows, risks.mean() - truth.mean(), *covered]


def made_up(folder: Path) -> None:
    means = 100 * np.mean(Parallel(2)(map(delayed(_study), range(_STUDIES))), axis=0)
    header = ("censored early", "risk less the truth", "covered: accuracy", "AUC", "C-index")
    print_table(header, [[f"{value:.1f}" for value in means]])


if __name__ == "__main__":
    run_parts(__doc__, {"peers": peers, "made_up": made_up})
