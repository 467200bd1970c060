"""Made-up studies, in which the truth is known. Each has the views main, extra and idle.

Constants were set on the family "setting", and figures are reported on the family "report".
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

VIEWS = ("main", "extra", "idle")


@dataclass(frozen=True)
class MadeUp:
    """`idle` is noise, or a noisy copy of `main`. The rows of a group share a label and a shift."""

    family: str
    seed: int
    rows: int
    priors: tuple[float, ...]
    widths: tuple[int, int, int]
    strengths: tuple[float, float]  # Of main and extra: the distance between two classes' means.
    idle_is_copy: bool
    group_size: int

    @classmethod
    def drawn(cls, family: str, seed: int) -> "MadeUp":
        rng = np.random.default_rng([seed, family == "report"])
        priors = [(0.5, 0.5), (0.65, 0.35), (0.4, 0.3, 0.3)][rng.integers(3)]
        widths = rng.choice([5, 20, 100] if family == "setting" else [8, 40, 150], 3)
        strengths = rng.uniform(0.8, 2.8), rng.uniform(0, 2)
        rows, group_size = int(rng.integers(60, 301)), int(rng.choice([1, 1, 3]))
        return cls(family, seed, rows, priors, tuple(widths), strengths, bool(seed % 2), group_size)

    def sample(self, rows: int, draw: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None]:
        rng, fixed = np.random.default_rng([self.seed, 1, draw]), np.random.default_rng(self.seed)
        groups = np.arange(rows) // self.group_size
        labels = rng.choice(len(self.priors), groups[-1] + 1, p=self.priors)[groups]
        views = []
        for width, strength in zip(self.widths, (*self.strengths, 0), strict=True):
            marked = width if self.family == "setting" else min(width, 6)
            means = np.zeros((len(self.priors), width))
            means[:, :marked] = np.linalg.qr(fixed.normal(size=(marked, len(self.priors))))[0].T
            noise = rng.normal(size=(rows, width)) + rng.normal(size=(rows, width))[groups]
            views.append(strength * means[labels] / np.sqrt(2) + noise / np.sqrt(2))
            if self.family == "report":  # Columns that go together, as in a pathway.
                views[-1] += 0.5 * rng.normal(size=(rows, 3)) @ fixed.normal(size=(3, width))
        if self.idle_is_copy:
            views[2] = views[0] + rng.normal(size=views[0].shape)
        if self.family == "report" and self.seed % 4 < 2:
            views = [np.exp(view) for view in views]
        frames = [pd.DataFrame(v).add_prefix(f"{n}_") for n, v in zip(VIEWS, views, strict=True)]
        return pd.concat(frames, axis=1), labels, groups if self.group_size > 1 else None
