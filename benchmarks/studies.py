"""Whether the claims about a study are true: groups, absent views, importance, sets and reasons."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks import folded
from benchmarks.common import print_table, run_parts
from benchmarks.folded import Folded
from benchmarks.speed import Problem
from mklserve import MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.model.evaluating.drift import drift_of
from mklserve.options import PredictOptions

SEVERAL_VIEWS = [name for name in folded.STUDIES if name != "stemcells"]


def percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]


def fitted(
    data: Folded, rows: np.ndarray, X: pd.DataFrame | None = None, **options: Any
) -> MKLClassifier:
    X = data.X.iloc[rows] if X is None else X
    views = {view: columns for view, columns in data.views.items() if columns[0] in X}
    return MKLClassifier(views=views or None, **options).fit(
        X, data.y[rows], groups=data.groups_of(rows)
    )


def groups(folder: Path) -> None:
    """The nested figure against an outer grouped split by scikit-learn."""
    rows = []
    tables = [
        folded.table(folder / "grouped" / f"{n}.csv.gz") for n in ("mice_protein", "parkinsons")
    ]
    for data in (folded.study(folder, "stemcells"), folded.study(folder, "hydraulic"), *tables):
        nested = fitted(data, np.arange(len(data.y)), nested=True).report().cross_validation
        right = sum(
            np.sum(fitted(data, a).predict(data.X.iloc[b]) == data.y[b]) for a, b in data.folds()
        )
        ungrouped = MKLClassifier(views=data.views or None).fit(data.X, data.y)
        low, high = percent(*nested.interval)
        figures = percent(
            ungrouped.report().cross_validation.accuracy, nested.accuracy, right / len(data.y)
        )
        rows.append([data.name, nested.groups, *figures[:2], f"{low} to {high}", figures[2]])
    print_table(
        ("study", "groups", "without groups", "nested", "its interval", "outer split"), rows
    )


def nulls(folder: Path) -> None:
    def replicates(rng: np.random.Generator) -> tuple[Any, ...]:
        X = np.repeat(rng.normal(size=(40, 20)), 3, axis=0) + 0.2 * rng.normal(size=(120, 20))
        return X, np.repeat(rng.integers(2, size=40), 3), None, np.repeat(np.arange(40), 3)

    def wide(rng: np.random.Generator) -> tuple[Any, ...]:
        return rng.normal(size=(60, 5000)), rng.integers(2, size=60)

    rows = []
    for name, make in (("40 subjects, 3 replicates", replicates), ("60 x 5,000", wide)):
        models = [
            MKLClassifier(nested=True).fit(*make(np.random.default_rng(s))) for s in range(50)
        ]
        found = [model.report().cross_validation for model in models]
        covered = sum(f.interval[0] <= 0.5 <= f.interval[1] for f in found)
        warned = sum(any("baseline" in w for w in model.warnings_) for model in models)
        rows.append([name, *percent(np.mean([f.accuracy for f in found])), covered, warned])
    print_table(("50 null studies", "mean accuracy", "intervals that cover 50%", "warned"), rows)


def _splits(data: Folded, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if data.groups is not None:
        return data.folds()[:count]
    return list(StratifiedShuffleSplit(count, test_size=0.4, random_state=0).split(data.X, data.y))


def absent(folder: Path) -> None:
    """Each view alone and each view absent, against a model that is tuned anew on those views."""
    rows = []
    for name in SEVERAL_VIEWS:
        data, found = folded.study(folder, name, most=800), []
        names = list(data.views)
        patterns = {(v,) for v in names} | {tuple(n for n in names if n != v) for v in names}
        for train, test in _splits(data, 5 if data.groups is not None else 3):
            model = fitted(data, train)
            for pattern in sorted(patterns):
                X = data.X[[column for view in pattern for column in data.views[view]]]
                answer = model.answer(X.iloc[test], probabilities=True, allow_absent_views=True)
                refit = fitted(data, train, X.iloc[train], evaluate=False)
                accuracy = np.mean(answer.predictions == data.y[test])
                confidence = np.max(answer.probabilities, axis=1).mean()
                found.append([accuracy, refit.score(X.iloc[test], data.y[test]), confidence])
        rows.append([name, len(patterns), *percent(*np.mean(found, axis=0))])
    print_table(("study", "patterns", "accuracy", "refitted", "mean confidence"), rows)


def patchy(folder: Path) -> None:
    """Training when 30% of the rows lack one view, chosen at random for each."""
    rows = []
    for name in SEVERAL_VIEWS:
        data, found = folded.study(folder, name, most=800), []
        for seed, (train, test) in enumerate(_splits(data, 10)):
            rng, X = np.random.default_rng(seed), data.X.iloc[train].astype(float)
            lacks = np.where(
                rng.random(len(train)) < 0.3, rng.integers(len(data.views), size=len(train)), -1
            )
            for number, columns in enumerate(data.views.values()):
                X.loc[lacks == number, columns] = np.nan
            models = fitted(data, train, X), fitted(data, train[lacks < 0])
            found.append([model.score(data.X.iloc[test], data.y[test]) for model in models])
        rows.append([name, *percent(*np.mean(found, axis=0))])
    print_table(("study", "with those rows", "without them"), rows)


def given_split(folder: Path) -> None:
    study = folder / "studies" / "breast_tcga"
    labels = pd.read_csv(study / "labels.csv", index_col=0)
    views = {
        n: pd.read_csv(study / f"{n}.csv.gz", index_col=0) for n in ("mrna", "mirna", "protein")
    }
    train, test = (labels["label"][labels["split"] == part] for part in ("train", "test"))
    model = MKLClassifier().fit(views, train)
    cases = {"mRNA and miRNA": ("mrna", "mirna"), "miRNA alone": ("mirna",)}
    print_table(
        ("breast_tcga's 70 test samples", "accuracy"),
        (
            [case, *percent(model.score({v: views[v].loc[test.index] for v in some}, test))]
            for case, some in cases.items()
        ),
    )


def views(folder: Path) -> None:
    data = folded.table(folder / "multiview" / "mfeat.csv.gz", 2000)
    named = {
        view: f"{view}_*" for view in dict.fromkeys(name.rpartition("_")[0] for name in data.X)
    }
    runs = [
        MKLClassifier(views=named, seed=seed).fit(data.X, data.y).report().views
        for seed in range(10)
    ]
    rows = []
    for same in zip(*runs, strict=True):
        importance, error, alone, loss = np.array(
            [(v.importance, v.importance_error, v.accuracy_alone, v.loss_without) for v in same]
        ).T
        rows.append(
            [
                same[0].name,
                *percent(
                    importance.mean(),
                    importance.std(ddof=1),
                    error.mean(),
                    alone.mean(),
                    loss.mean(),
                ),
            ]
        )
    twice = (
        MKLClassifier(views={**named, "fac again": named["fac"]})
        .fit(data.X, data.y)
        .report()
        .views[-1]
    )
    rows.append(
        [
            twice.name,
            *percent(twice.importance),
            "",
            *percent(twice.importance_error, twice.accuracy_alone, twice.loss_without),
        ]
    )
    print_table(
        ("mfeat", "importance", "deviation over 10 seeds", "stated error", "alone", "loss without"),
        rows,
    )


def columns(folder: Path) -> None:
    """10 of 5,000 columns differ between the classes by 0.8 of a deviation."""
    hits, falls = [], []
    for seed in range(5):
        rng, y = np.random.default_rng(seed), np.arange(350) % 2
        X, planted = rng.normal(size=(350, 5000)), rng.choice(5000, 10, replace=False)
        X[:, planted] += 0.8 * y[:, None]
        model, new = MKLClassifier().fit(X[:300], y[:300]), X[300:]
        hits.append(sum(int(c.name[1:]) in planted for c in model.columns(limit=20).columns))
        top = [
            [int(r.column[1:]) for r in reasons] for reasons in model.answer(new, explain=5).reasons
        ]
        margins = model.decision_function(new)
        for removed in (top, rng.integers(5000, size=(50, 5))):
            changed = new.copy()
            np.put_along_axis(changed, np.array(removed), np.nan, axis=1)
            falls.append(np.mean(np.sign(margins) * (margins - model.decision_function(changed))))
    print_table(
        (
            "planted columns in the top 20",
            "fall in the margin without 5 reasons",
            "without 5 others",
        ),
        [[", ".join(map(str, hits)), f"{np.mean(falls[::2]):.3f}", f"{np.mean(falls[1::2]):.4f}"]],
    )


def doubts(folder: Path) -> None:
    """One column of each row, chosen among its numbers that are not 0, is multiplied by 1,000."""
    rows = []
    for name in (*folded.DEVELOPMENT, *folded.RESERVED):
        data, found = folded.broad(folder, name), []
        for train, test in data.folds()[:3]:
            model, X = fitted(data, train), data.X.iloc[test]
            answer = model.answer(X, coverage=0.9)
            numbers = X.select_dtypes("number").astype(float)
            chance = np.random.default_rng(0).random(numbers.shape) * (numbers.fillna(0) != 0)
            wrong = X.assign(**numbers.mask(chance.eq(chance.max(axis=1), axis=0), 1000 * numbers))
            covered = [label in kept for label, kept in zip(data.y[test], answer.sets, strict=True)]
            found.append(
                [*map(np.mean, (covered, answer.unfamiliar, model.answer(wrong).unfamiliar))]
            )
        rows.append([name, *np.mean(found, axis=0)])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = ("set", "covered at 0.9", "unfamiliar", "unfamiliar in the wrong unit")
    print_table(header, ([row[0], *percent(*row[1:])] for row in rows))


def drift(folder: Path) -> None:
    """At most 200 held-out rows, as they are and with one varied column moved by its deviation."""
    rows, rng = [], np.random.default_rng(0)
    quick = {"algorithm": "conv-mkl", "kernels": [{"type": "rbf"}], "alpha": 0.01}
    for name in (*folded.DEVELOPMENT, *folded.RESERVED):
        data, alarms, found = folded.broad(folder, name), [], []
        for train, test in data.folds():
            model, X = fitted(data, train, **quick).model_, data.X.iloc[rng.permutation(test)[:200]]
            numbers = X.select_dtypes("number")
            column = rng.choice(numbers.columns[numbers.nunique() > 2])
            moved = X.assign(**{column: X[column] + data.X[column].std()})
            same, other = (
                drift_of(model.respond(from_frame(frame), PredictOptions())) for frame in (X, moved)
            )
            alarms.append(same.drifted)
            found.append(any(c.drifted and c.name == column for c in other.columns))
        rows.append([name, len(X), len(alarms), sum(alarms), sum(found)])
    print_table(("set", "rows", "folds", "false alarms", "shifts found"), rows)


def gene_sets(folder: Path) -> None:
    lines = (folder / "exports" / "h.all.v7.0.symbols.gmt").read_text().splitlines()
    genes = list(dict.fromkeys(gene for line in lines for gene in line.split("\t")[2:]))
    number = {gene: position for position, gene in enumerate(genes)}
    sets = {
        cells[0]: [f"x{number[gene]}" for gene in cells[2:]]
        for cells in (line.split("\t") for line in lines)
    }
    y, X = np.arange(400) % 3, np.random.default_rng(0).normal(size=(400, 5000))
    X[:, :30] += 0.6 * y[:, None]
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines("\t".join([name, "", *members]) + "\n" for name, members in sets.items())
        file.flush()
        found = Problem(X, y, 300).run(gene_sets=file.name)
    print_table(
        ("300 x 5,000 in 50 hallmark sets", "seconds", "peak MB"),
        [["", f"{found['seconds']:.1f}", f"{found['mb']:,.0f}"]],
    )


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__: part
    for part in (
        groups,
        nulls,
        absent,
        patchy,
        given_split,
        views,
        columns,
        doubts,
        drift,
        gene_sets,
    )
}


def main() -> None:
    warnings.simplefilter("ignore")  # The benchmarks read them from the models.
    run_parts(__doc__, PARTS)


if __name__ == "__main__":
    main()
