"""The broad sets and the studies as data frames, with the five folds that every method shares."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, train_test_split

MOST_ROWS = 1500

# Split before any default was changed. The defaults are tuned on the first part alone.
DEVELOPMENT = (
    "alzheimer_csf",
    "autos",
    "basehock",
    "cardiotocography",
    "collins_genre",
    "credit_german",
    "hypothyroid",
    "iras_spectra",
    "kc1",
)
RESERVED = (
    "vertebral_column",
    "arrhythmia",
    "cylinder_bands",
    "mice_protein",
    "phoneme_nasal",
    "spambase",
    "leaf_flavia",
    "arcene",
)
STUDIES = ("stemcells", "breast_tcga", "rosmap", "msrc_v1", "bbcsport", "hydraulic")


@dataclass(frozen=True)
class Folded:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None = None
    views: dict[str, list[str]] = field(default_factory=dict)

    def folds(self, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.groups is None:
            return list(StratifiedKFold(5, shuffle=True, random_state=seed).split(self.X, self.y))
        count = min(5, len(set(self.groups)))
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        return list(splitter.split(self.X, self.y, self.groups))

    def groups_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]


def _folded(name: str, frame: pd.DataFrame, views: dict[str, list[str]], most: int) -> Folded:
    if len(frame) > most:
        frame, _ = train_test_split(frame, train_size=most, stratify=frame["label"], random_state=0)
    return Folded(
        name,
        frame.drop(columns=["label", "group", "split"], errors="ignore").reset_index(drop=True),
        np.unique(frame["label"], return_inverse=True)[1],
        frame["group"].to_numpy() if "group" in frame else None,
        views,
    )


def table(path: Path, most: int = MOST_ROWS) -> Folded:
    return _folded(path.name.partition(".")[0], pd.read_csv(path), {}, most)


def broad(data: Path, name: str) -> Folded:
    return table(data / "broad" / f"{name}.csv.gz")


def study(data: Path, name: str, part: str = "studies", most: int = MOST_ROWS) -> Folded:
    """The samples that have every view, with the views' columns side by side."""
    folder = data / part / name
    views = {
        (view := path.name.partition(".")[0]): pd.read_csv(path, index_col=0).add_prefix(f"{view}.")
        for path in sorted(folder.glob("*.csv.gz"))
    }
    labels = pd.read_csv(folder / "labels.csv", index_col=0).filter(["label", "group"])
    joined = pd.concat([labels, *views.values()], axis=1, join="inner")
    return _folded(name, joined, {view: list(frame) for view, frame in views.items()}, most)
