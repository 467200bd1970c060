"""Two models for a table with doubtful columns, such as a date, or codes that may name subjects.

One reads those columns as it reads any other, and answers the rows whose values training knew. The
other does without them, and answers the rest. The reported accuracy is that of the second.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.held_out import HeldOut
from mklserve.learn.known import KnownValues
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, make_plan
from mklserve.learn.training.train import Trained
from mklserve.learn.training.tuning import Testing

Train = Callable[[Samples, Plan, Testing], Trained]

_FEWEST_KNOWN_ROWS = 10
_LEAST_GAIN = 0.01  # In accuracy, or in a search's merit.


@dataclass(frozen=True)
class Doubts:
    samples: Samples
    plan: Plan  # On all the columns.
    known: Mapping[int, KnownValues]  # By column.

    @property
    def cautious_plan(self) -> Plan:
        return _without(self.plan, [*self.known])

    def with_fallback(self, full: Trained, train: Train) -> Trained:
        """For a model on all the columns that has been tested already."""
        cautious = train(self.samples, self.cautious_plan, "none")
        return _joined(full, cautious, [*self.known.values()])

    def with_full_model(self, cautious: Trained, train: Train) -> Trained:
        """For a cautious model that has been tested already. It stays alone if it does as well."""
        samples, names = self.samples, self.plan.layout.names
        alone = replace(
            cautious, classifier=replace(cautious.classifier, known=[*self.known.values()])
        )
        recur = {column: known.recur(samples.features) for column, known in self.known.items()}
        # A column that is seldom known would send most rows to the cautious model.
        read = [column for column, rows in recur.items() if 2 * rows.sum() >= len(samples)]
        read = read or [max(recur, key=lambda column: recur[column].sum())]
        if (
            is_known := np.all([recur[column] for column in read], axis=0)
        ).sum() < _FEWEST_KNOWN_ROWS:
            return alone
        if samples.tie and samples.tie.column in [names[column] for column in read]:
            samples = samples.untied()
        full = train(samples, _without(self.plan, [*self.known.keys() - read]), "search folds")
        if not _gains(full, cautious):
            return alone
        answers = full.seen_before or full.held_out
        tested = replace(
            full,
            tuned=replace(full.tuned, held_out=cautious.tuned.held_out),
            held_out=cautious.held_out,
            seen_before=answers.among(is_known)
            if answers and is_known[answers.rows].any()
            else None,
        )
        return _joined(tested, cautious, [self.known[column] for column in read])


def _without(plan: Plan, columns: Sequence[int]) -> Plan:
    if not columns:
        return plan
    roles = np.where(np.isin(plan.layout.owners, columns), "unread", plan.layout.roles)
    options, layout = plan.options, replace(plan.layout, roles=roles)
    # Fewer columns may not have the set of kernels that was asked for.
    any_set = options.params.model_copy(update={"kernel_set": None})
    free = make_plan(options.model_copy(update={"params": any_set}), layout)
    if options.params.kernel_set in free.kernel_sets:
        return make_plan(options, layout)
    return replace(free, options=options)


def _gains(full: Trained, cautious: Trained) -> bool:
    """Whether the doubtful columns help: in the searches' folds or, if rows are tied, on further
    rows of known subjects. Without any search they are kept."""
    if full.tuned.merit is None or cautious.tuned.merit is None:
        return True
    gain = full.tuned.merit - cautious.tuned.merit
    if full.seen_before and cautious.seen_before:
        gain = max(gain, _accuracy(full.seen_before) - _accuracy(cautious.seen_before))
    return gain > _LEAST_GAIN


def _accuracy(answers: HeldOut) -> float:
    return float(np.mean(answers.scores.argmax(axis=2) == answers.labels))


def _joined(full: Trained, cautious: Trained, known: Sequence[KnownValues]) -> Trained:
    classifier = replace(full.classifier, fallback=cautious.classifier, known=known)
    return replace(full, classifier=classifier)
