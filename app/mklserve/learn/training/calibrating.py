"""From the raw scores of out-of-fold rows to a router, and from a router to held-out answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Shifting
from mklserve.learn.held_out import Answers, Variant
from mklserve.learn.routing import CalibrationRows, Router, Scored
from mklserve.learn.samples import Samples
from mklserve.learn.selection.refits import Pattern

_PARTS_OF_ONE_FOLD = 5


@dataclass(frozen=True)
class RawScores:
    """Of some samples, by fits that did not train on them."""

    samples: Samples
    views: Sequence[str]
    rows: Array
    by_fit: Mapping[Pattern, Array]  # The fit on all views comes first.

    def among(self, marked: Array) -> "RawScores":
        by_fit = {pattern: scores[marked] for pattern, scores in self.by_fit.items()}
        return RawScores(self.samples, self.views, self.rows[marked], by_fit)

    def router(self, shifts: Mapping[Pattern, Shifting], trained: Array) -> Router:
        """Calibrated on these rows, for fits on the `trained` ones."""
        samples, (all_views, *refits) = self.samples, self.by_fit
        record = CalibrationRows(
            np.array([self.by_fit[pattern] for pattern in refits if len(pattern) == 1], np.float32),
            samples.labels[self.rows],
            samples.has(self.views)[:, self.rows],
            samples.weights(self.rows),
            shifts[all_views],
        )
        calibrations = {p: record.calibrate(p, self.by_fit[p], shifts[p]) for p in self.by_fit}
        return Router(calibrations, samples.class_counts(trained), record if refits else None)

    def answers(self, router: Router, judges_views: bool) -> Answers:
        """Each row is answered as the served model would answer it, by the views that it has."""
        has_view = self.samples.has(self.views)[:, self.rows]

        def with_only(views: Pattern) -> Scored:
            is_shown = np.zeros((len(has_view), 1), dtype=bool)
            is_shown[list(views)] = True
            return router.route(
                has_view & is_shown, self.samples.n_classes, lambda fit, at: self.by_fit[fit][at]
            )

        all_views, *refits = self.by_fit
        variants = {
            Variant("views", pattern): with_only(pattern).probabilities()
            for pattern in (refits if judges_views else ())
        }
        scored = with_only(all_views)
        return Answers(self.rows, scored.scores, scored.probabilities(), variants)

    def cross_calibrated(
        self, shifts: Mapping[Pattern, Shifting], fold_of: Array, judges_views: bool
    ) -> list[Answers]:
        """Each fold is calibrated on the others, since a calibration overfits its own rows."""
        parts = fold_of if np.ptp(fold_of) else np.arange(len(fold_of)) % _PARTS_OF_ONE_FOLD
        answers = []
        for part in np.unique(parts):
            others = self.among(parts != part) if len(parts) > 1 else self
            router = others.router(shifts, others.rows)
            answers.append(self.among(parts == part).answers(router, judges_views))
        return answers
