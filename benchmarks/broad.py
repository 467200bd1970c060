"""The defaults against the classifiers that a user might have picked, on the same five folds."""

import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks import folded, rivals
from benchmarks.common import Journal, parser, print_table
from benchmarks.folded import Folded
from mklserve import MKLClassifier


def defaults(data: Folded) -> dict[str, float]:
    chances, seconds = np.zeros((len(data.y), data.y.max() + 1)), 0.0
    for train, test in data.folds():
        start = time.perf_counter()
        model = MKLClassifier(views=data.views or None, nested=False, out_of_range="answer")
        model.fit(data.X.iloc[train], data.y[train], groups=data.groups_of(train))
        seconds += time.perf_counter() - start
        chances[np.ix_(test, model.classes_)] = model.predict_proba(data.X.iloc[test])
    accuracy = float(np.mean(chances.argmax(axis=1) == data.y))
    return {"accuracy": accuracy, "log_loss": log_loss(data.y, chances), "seconds": seconds}


def tables(folder: Path, names: Sequence[str], title: str, journal: Journal) -> None:
    stored, peers = Journal(rivals.RESULTS), {**rivals.FIVE, "CatBoost": rivals.catboost}
    accuracies, losses = [], []
    for name in names:
        data = folded.broad(folder, name)
        found = [journal.get((name,), defaults, data)]
        found += [
            {"accuracy": np.nan, "log_loss": np.nan}
            if (name, peer) in rivals.TOO_SLOW
            else stored.get((name, peer), rivals.measure, run, data)
            for peer, run in peers.items()
        ]
        accuracy = [100 * result["accuracy"] for result in found]
        accuracies.append([*accuracy, max(accuracy[1:6])])
        losses.append([result["log_loss"] for result in found])
    rows = [[name, *(f"{a:.2f}" for a in row)] for name, row in zip(names, accuracies, strict=True)]
    for label, kept in _comparable(np.array(accuracies)).items():
        rows.append([label, *(f"{a:.2f}" for a in np.mean(accuracies, axis=0, where=kept))])
        mean_losses = np.mean(losses, axis=0, where=kept)
        rows.append([f"{label}: log loss", *(f"{loss:.3f}" for loss in mean_losses), ""])
    print_table((title, "mklserve", *peers, "best of the five"), rows)


def _comparable(accuracies: np.ndarray) -> dict[str, np.ndarray]:
    complete = ~np.isnan(accuracies).any(axis=1, keepdims=True)
    means = {"mean": np.ones_like(complete)}
    return means if complete.all() else means | {"mean where all ran": complete}


def development(folder: Path, journal: Journal) -> None:
    tables(folder, folded.DEVELOPMENT, "development", journal)


def reserved(folder: Path, journal: Journal) -> None:
    tables(folder, folded.RESERVED, "reserved", journal)


def studies(folder: Path, journal: Journal) -> None:
    stored, rows = Journal(rivals.RESULTS), []
    for name in folded.STUDIES:
        data = folded.study(folder, name)
        found = {
            peer: stored.get((name, peer), rivals.measure, run, data)["accuracy"]
            for peer, run in rivals.of_study(data).items()
        }
        joined = max(found[peer] for peer in rivals.FIVE)
        single = max(accuracy for peer, accuracy in found.items() if ":" in peer)
        rows.append(
            [journal.get((name,), defaults, data)["accuracy"], joined, single, found["late fusion"]]
        )
    named = zip((*folded.STUDIES, "mean"), (*rows, np.mean(rows, axis=0)), strict=True)
    print_table(
        ("study", "mklserve", "best peer, joined", "best single view", "late fusion"),
        ([name, *(f"{100 * a:.2f}" for a in row)] for name, row in named),
    )


def text(folder: Path, journal: Journal) -> None:
    data = folded.table(folder / "text" / "fine_foods.csv.gz", 5000)
    words, areas = data.X.iloc[:, 0], []
    for train, test in data.folds():
        peer = make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
            GridSearchCV(LogisticRegression(max_iter=500), {"C": [1, 10, 100]}, scoring="roc_auc"),
        )
        ours = (
            MKLClassifier()
            .fit(data.X.iloc[train], data.y[train])
            .decision_function(data.X.iloc[test])
        )
        theirs = peer.fit(words.iloc[train], data.y[train]).decision_function(words.iloc[test])
        areas.append([roc_auc_score(data.y[test], scores) for scores in (ours, theirs)])
    print_table(
        ("AUC", "mklserve", "TF-IDF and logistic"),
        [[data.name, *(f"{a:.3f}" for a in np.mean(areas, axis=0))]],
    )


def _blanked(data: folded.Folded) -> list[list[float]]:
    train, test = next(iter(data.folds()))
    X, new, y = data.X.iloc[train], data.X.iloc[test], data.y[test]
    model, found = MKLClassifier().fit(X, data.y[train]), []
    for column in (each.name for each in model.columns(limit=3).columns):
        chances = model.predict_proba(new.assign(**{column: None}))
        other = MKLClassifier(drop=[column]).fit(X, data.y[train])
        right = np.mean(model.classes_[chances.argmax(axis=1)] == y)
        found.append([right, other.score(new, y), chances.max(axis=1).mean()])
    return found


def gaps(folder: Path, journal: Journal) -> None:
    """Each of a set's three most important columns is blanked in turn, on the first fold."""
    sets = (folded.broad(folder, name) for name in folded.DEVELOPMENT)
    found = np.vstack([journal.get((data.name, "gaps"), _blanked, data) for data in sets])
    header = ("accuracy with a gap", "of a model without the column", "confidence")
    print_table(header, [[f"{100 * share:.1f}" for share in found.mean(axis=0)]])


PARTS = {part.__name__: part for part in (development, reserved, studies, text, gaps)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in given.only:
        PARTS[name](given.data, Journal(given.results / "broad.jsonl"))


if __name__ == "__main__":
    main()
