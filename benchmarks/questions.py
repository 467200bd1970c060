"""Whether the answers to a study's questions hold: on made-up studies, and on the shared ones."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import folded
from benchmarks.common import Journal, parser, print_table
from benchmarks.made_up import VIEWS, MadeUp
from mklserve import MKLClassifier

FRESH_ROWS = 6000
BY_PREFIX = {view: f"{view}_*" for view in VIEWS}


def _truth(model: MKLClassifier, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    chances = model.predict_proba(X)
    areas = [roc_auc_score(y == c, chances[:, c]) for c in model.classes_]
    return np.array([np.mean(chances.argmax(axis=1) == y), np.mean(areas)])


def tried(study: MadeUp) -> dict[str, Any]:
    """Each figure with its interval and its truth, which is a model's on a large fresh sample."""
    (X, y, groups), (fresh, labels, _) = study.sample(study.rows, 0), study.sample(FRESH_ROWS, 1)

    def fitted(*views: str, **options: Any) -> MKLClassifier:
        named = {view: BY_PREFIX[view] for view in views}
        return MKLClassifier(views=named, seed=study.seed, out_of_range="answer", **options).fit(
            X, y, groups=groups
        )

    whole, alone = fitted(*VIEWS), fitted("main")
    truth, of_main = _truth(whole, fresh, labels), _truth(alone, fresh, labels)
    report, paired = whole.report(), whole.versus(alone)
    found, (main, extra, idle) = report.cross_validation, report.views
    without = [
        fitted("main", other, nested=False).score(fresh, labels) for other in ("idle", "extra")
    ]
    figures = {
        "accuracy": (found.accuracy, found.interval, truth[0]),
        "AUC": (found.auc, found.auc_interval, truth[1]),
        "accuracy alone": (main.accuracy_alone, main.accuracy_alone_interval, of_main[0]),
        "loss without extra": (
            extra.loss_without,
            extra.loss_without_interval,
            truth[0] - without[0],
        ),
        "loss without idle": (idle.loss_without, idle.loss_without_interval, truth[0] - without[1]),
        "versus, accuracy": (
            paired.accuracy.difference,
            paired.accuracy.interval,
            truth[0] - of_main[0],
        ),
        "versus, AUC": (paired.auc.difference, paired.auc.interval, truth[1] - of_main[1]),
    }
    return {"figures": figures, "extra": extra.verdict, "idle": idle.verdict}


def coverage(folder: Path, journal: Journal, family: str = "report", count: int = 200) -> None:
    studies = [MadeUp.drawn(family, seed) for seed in range(count)]
    found = [journal.get((family, study.seed), tried, study) for study in studies]
    sorts = {"all": [True] * count, "grouped": [study.group_size > 1 for study in studies]}
    rows = []
    for name in found[0]["figures"]:
        figures = [each["figures"][name] for each in found]
        held = np.array([low <= truth <= high for _, (low, high), truth in figures])
        rows.append([f"{name} holds the truth", *(held[some].mean() for some in sorts.values())])
    for verdict in ("needed", "droppable"):
        said = np.array([each["idle"] == verdict for each in found])
        rows.append([f"idle is {verdict}", *(said[some].mean() for some in sorts.values())])
    print_table((family, *sorts), ([n, *(f"{s:.1%}" for s in shares)] for n, *shares in rows))


def setting(folder: Path, journal: Journal) -> None:
    coverage(folder, journal, "setting", 120)


def _gain_and_verdict(study: MadeUp) -> tuple[float, str | None]:
    """Only a study in which extra turns out to add 8 to 12 points is asked for its verdict."""
    (X, y, _), (fresh, labels, _) = study.sample(study.rows, 0), study.sample(FRESH_ROWS, 1)
    whole, rest = (
        MKLClassifier(
            out_of_range="answer",
            views={view: BY_PREFIX[view] for view in views},
            seed=study.seed,
            nested=False,
        ).fit(X, y)
        for views in (VIEWS, ("main", "idle"))
    )
    if not 0.08 <= (gain := whole.score(fresh, labels) - rest.score(fresh, labels)) <= 0.12:
        return gain, None
    return gain, whole.set_params(nested=None).fit(X, y).report().views[1].verdict


def power(folder: Path, journal: Journal) -> None:
    alike = {"rows": 200, "group_size": 1, "strengths": (1.6, 2.2)}
    studies = (replace(MadeUp.drawn("report", seed), **alike) for seed in range(1000, 1060))
    found = [journal.get(("power", study.seed), _gain_and_verdict, study) for study in studies]
    gains, needed = np.array([(gain, said == "needed") for gain, said in found if said]).T
    row = [len(gains), f"{gains.mean():.1%}", f"{needed.mean():.1%}"]
    print_table(("studies", "mean true gain", "needed"), [row])


def _is_confounded(seed: int, follows_site: bool) -> bool:
    rng = np.random.default_rng(seed)
    rows, sites = int(rng.integers(60, 301)), int(rng.integers(2, 5))
    site, X = rng.integers(sites, size=rows), rng.normal(size=(rows, 60))
    y = rng.random(rows) < (np.linspace(0.15, 0.85, sites)[site] if follows_site else 0.5)
    X += 0.7 * rng.normal(size=(sites, 60))[site]
    X[:, :6] += 0 if follows_site else 0.7 * y[:, None]
    frame = pd.DataFrame(X).add_prefix("x").assign(site=[f"site {s}" for s in site])
    model = MKLClassifier(covariates=["site"], seed=seed).fit(frame, y)
    return "confounded" in [each.code for each in model.notices_]


def confounding(folder: Path, journal: Journal) -> None:
    shares = [
        np.mean([journal.get(("site", f, seed), _is_confounded, seed, f) for seed in range(50)])
        for f in (True, False)
    ]
    header = ("confounded: the label follows the site", "a real signal beside a site")
    print_table(header, [[f"{share:.0%}" for share in shares]])


def _panel_on_noise(seed: int) -> float:
    X = np.random.default_rng(seed).normal(size=(80, 1000))
    model = MKLClassifier(panel=[5, 20], repeats=1, seed=seed).fit(X, np.arange(80) % 2)
    return model.report().cross_validation.accuracy


def random_panels(folder: Path, journal: Journal) -> None:
    found = [journal.get(("noise", seed), _panel_on_noise, seed) for seed in range(50)]
    print_table(("panels on random labels: accuracy",), [[f"{np.mean(found):.1%}"]])


def shared_studies(folder: Path) -> list[folded.Folded]:
    named = [(name, "studies") for name in ("breast_tcga", "rosmap", "msrc_v1", "bbcsport")]
    named += [(name, "raw") for name in ("bowel_two_countries", "crc_sinha", "infant_feeding")]
    cohorts = folder / "raw" / "crc_cohorts"
    species = pd.read_csv(cohorts / "species.csv.gz", index_col=0)
    sheet = pd.read_csv(cohorts / "labels.csv", index_col=0).dropna(subset="fobt")
    sheets = {
        "zeller": sheet[sheet["group"].str.startswith("Zeller")].drop(columns="group"),
        "cohort labels": pd.read_csv(folder / "cases" / "cohort-labels.csv", index_col=0),
    }
    found = [folded.study(folder, name, part) for name, part in named]
    for name, own in sheets.items():
        labels, rest = np.unique(own["label"], return_inverse=True)[1], own.drop(columns="label")
        views = {"species": list(species), "sheet": list(rest)}
        found.append(folded.Folded(name, rest.join(species), labels, None, views))
    return found


def _views_of(data: folded.Folded, views: list[str], seed: int) -> dict[str, Any]:
    model = MKLClassifier(views={view: data.views[view] for view in views}, seed=seed)
    report = model.fit(data.X, data.y, groups=data.groups).report()
    return {view.name: (view.accuracy_alone, view.verdict) for view in report.views}


def verdicts(folder: Path, journal: Journal) -> None:
    rows = []
    for data in shared_studies(folder):
        names = list(data.views)
        whole = [journal.get((data.name, s), _views_of, data, names, s) for s in range(10)]
        for view in names:
            own = [journal.get((data.name, view, s), _views_of, data, [view], s) for s in range(3)]
            said = Counter(each[view][1] for each in whole)
            alone = [100 * np.mean([each[view][0] for each in found]) for found in (whole, own)]
            tally = ", ".join(f"{count} {verdict}" for verdict, count in said.most_common())
            rows.append([data.name, view, *(f"{a:.1f}" for a in alone), tally])
    print_table(("study", "view", "accuracy alone", "a model of its own", "ten seeds"), rows)


PARTS = {
    part.__name__: part for part in (setting, coverage, power, confounding, random_panels, verdicts)
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in given.only:
        PARTS[name](given.data, Journal(given.results / f"questions-{name}.jsonl"))


if __name__ == "__main__":
    main()
