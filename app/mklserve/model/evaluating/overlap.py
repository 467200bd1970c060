"""Whether test rows were also trained on, which makes a test optimistic."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.data.columns.schema import Schema
from mklserve.learn.arrays import Matrix
from mklserve.learn.evidence.copies import fingerprints
from mklserve.learn.routing import by_pattern
from mklserve.model.evaluating.holdout import Holdout
from mklserve.model.predicting.reading import blocks_of, subset
from mklserve.model.state import ModelState
from mklserve.notices import Notice, notice

_NOTABLE_SHARE = 0.05  # So few known rows hardly move an accuracy.
_MOST_PATTERNS = 20  # Of absent views. Each costs a pass over the known rows.


@dataclass(frozen=True)
class Known:
    """What is known of the rows that a model was trained on."""

    schema: Schema
    groups: Collection[str]
    sample: Matrix  # Of those rows, drawn at random.
    n_rows: int
    others: Sequence[Matrix] = ()  # More of them, not at random.

    @classmethod
    def to(cls, state: ModelState) -> "Known":
        support = [region.support for region in state.classifier.expansion.regions]
        sample, others = (
            (state.familiarity.reference, support) if state.familiarity else (support[0], [])
        )
        groups = state.provenance.trained_groups if state.provenance else ()
        return cls(state.schema, {*groups}, sample, state.summary.n_rows, others)

    def overlaps(self, tested: Holdout) -> list[Notice]:
        used = () if tested.groups is None else np.unique(tested.groups).tolist()
        shared = [name for group in used if (name := tested.group_names[group]) in self.groups]
        found = [notice("test_groups_trained_on", groups=shared)] if shared else []
        if share := self._notable_share(tested):
            found.append(notice("test_rows_trained_on", share=share))
        return found

    def _notable_share(self, tested: Holdout) -> float:
        """The share of test rows that equal a training row, on the views that they have. It is 0 if
        training rows equal each other as often, as they do in a table of few categories."""
        n_tested, schema = len(tested.labels), self.schema
        width = min(rows.shape[1] for rows in (self.sample, *self.others))
        has_view = ~np.array([np.zeros(n_tested, bool), *tested.absent.values()])
        patterns = sorted(by_pattern(has_view), key=lambda pair: -len(pair[1]))[:_MOST_PATTERNS]
        # Against the sample alone, and against all that is known.
        equal, by_chance = np.zeros((2, 2))
        for pattern, rows in patterns if width else ():
            lacked = [view for v, view in enumerate(tested.absent, 1) if v not in pattern]
            hidden = np.isin(schema.owners, [c for v in lacked for c in schema.views[v].columns])
            shown = np.setdiff1d(np.arange(width), np.flatnonzero(hidden))
            features = subset(tested.features, rows)
            own = np.hstack([fingerprints(features[b], shown) for b in blocks_of(features)])
            sample, *others = (fingerprints(part, shown) for part in (self.sample, *self.others))
            counts = np.unique(sample, return_counts=True)[1]
            unique = np.mean(np.repeat(counts, counts) == 1)
            by_chance += len(rows) * (1 - unique ** np.array([1, self.n_rows / len(sample)]))
            equal += [np.isin(own, known).sum() for known in (sample, np.hstack([sample, *others]))]
        shares, by_chance = equal / n_tested, by_chance / n_tested
        noise = 3 * np.sqrt(by_chance * (1 - by_chance) * (1 / n_tested + 2 / self.sample.shape[0]))
        return float(shares.max()) * bool(np.any(shares > by_chance + noise + _NOTABLE_SHARE))
