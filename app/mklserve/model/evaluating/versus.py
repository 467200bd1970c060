"""Is one model better than another? Their paired differences, on the samples that both held out."""

from itertools import product
from typing import NamedTuple

import numpy as np

from mklserve.data.tables.spelling import cell_text
from mklserve.errors import ConflictError
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import Estimate, accuracy, auc
from mklserve.model.state import ModelState, TestedRows
from mklserve.notices import as_fields, listing, notice
from mklserve.schemas import Evaluation, PairedDifference, Versus

_FEWEST_ROWS = 10


class _Test(NamedTuple):
    rows: TestedRows
    figures: Evaluation
    in_folds: bool


def versus(model: ModelState, other: ModelState) -> Versus:
    ours, theirs = ([*map(cell_text, state.classes)] for state in (model, other))
    if sorted(ours) != sorted(theirs):
        raise _unpaired(f"their classes differ: {listing(ours)} and {listing(theirs)}")
    by_number = [state.schema.id_column is None for state in (model, other)]
    if by_number[0] != by_number[1]:
        raise _unpaired("only one of them has ids for its samples")
    pairs = [(a, b, *_shared(a, b)) for a, b in product(_tests(model), _tests(other))]
    first, second, here, there = max(pairs, key=lambda pair: len(pair[2]))
    if len(here) < _FEWEST_ROWS:
        raise _unpaired(f"they share {len(here)} held-out ids, and {_FEWEST_ROWS} are needed")
    order = np.array([theirs.index(label) for label in ours])
    # A holdout may have classes that training lacks, which come last and count as errors.
    labels = np.minimum(first.rows.labels[here], len(ours))
    if count := np.sum(
        np.append(order, len(ours))[labels] != np.minimum(second.rows.labels[there], len(ours))
    ):
        raise _unpaired(f"{count} of the {len(here)} ids that they share have different labels")
    chances = first.rows.probabilities[:, here], second.rows.probabilities[:, there][:, :, order]
    named = [
        np.array(t.rows.groups)[at] for t, at in ((first, here), (second, there)) if t.rows.groups
    ]
    groups = min(named, key=lambda names: len(set(names))) if named else None
    dependence = Dependence(groups, first.in_folds or second.in_folds)

    def paired(one: Estimate, two: Estimate) -> PairedDifference:
        interval = dependence.of_difference(one - two)
        return PairedDifference(
            model=one.value, other=two.value, difference=one.value - two.value, interval=interval
        )

    areas = [area for each in chances if (area := auc(each, labels))]
    ids = model.weights.model_id, other.weights.model_id
    flattered = [t.figures.seen_by_tuning or t.figures.seen_by_training for t in (first, second)]
    notices = [
        notice("versus_optimistic", model=i) for i, f in zip(ids, flattered, strict=True) if f
    ]
    notices += [notice("versus_one_ungrouped")] * (len(named) == 1)
    notices += [notice("versus_by_row_number")] * by_number[0]
    return Versus(
        model_id=ids[0],
        other_id=ids[1],
        rows=len(here),
        grouped=groups is not None,
        accuracy=paired(*(accuracy(each, labels) for each in chances)),
        auc=paired(*areas) if areas else None,
        **as_fields(notices),
    )


def _unpaired(why: str) -> ConflictError:
    return ConflictError(f"The two models cannot be paired: {why}.")


def _tests(state: ModelState) -> list[_Test]:
    evidence = state.evidence
    kept = (evidence.held_out, evidence.holdout), (evidence.out_of_fold, evidence.cross_validation)
    found = [_Test(r, figures, bool(r.folds.any())) for r, figures in kept if r and figures]
    if not found:
        raise _unpaired(f"{state.weights.model_id or 'one'} kept no answers for held-out rows")
    return found


def _shared(one: _Test, two: _Test) -> tuple[Array, Array]:
    ours, theirs = (np.array([*map(cell_text, test.rows.ids)]) for test in (one, two))
    if np.array_equal(ours, theirs):
        return np.arange(len(ours)), np.arange(len(ours))
    if any(len(np.unique(ids)) < len(ids) for ids in (ours, theirs)):
        raise _unpaired("ids repeat, so they do not say which row is which")
    return np.intersect1d(ours, theirs, return_indices=True)[1:]
