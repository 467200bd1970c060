"""Is one model better than another? Their paired differences, on the samples that both held out."""

from itertools import product
from typing import NamedTuple

import numpy as np

from mklserve.data.tables.spelling import cell_text
from mklserve.errors import ConflictError
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import Estimate, accuracy, auc
from mklserve.learn.held_out import HeldOut
from mklserve.model.state import Assessment, ModelState
from mklserve.notices import as_fields, listing, notice
from mklserve.schemas import PairedDifference, Versus

_FEWEST_ROWS = 10


class _Test(NamedTuple):
    assessment: Assessment
    answers: HeldOut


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
    labels = np.minimum(first.answers.labels[here], len(ours))
    if count := np.sum(
        np.append(order, len(ours))[labels] != np.minimum(second.answers.labels[there], len(ours))
    ):
        raise _unpaired(f"{count} of the {len(here)} ids that they share have different labels")
    rankings = first.answers.ranking[:, here], second.answers.ranking[:, there][:, :, order]
    grouped = [
        test.answers.groups[rows]
        for test, rows in ((first, here), (second, there))
        if test.answers.groups is not None
    ]
    groups = min(grouped, key=lambda codes: len(np.unique(codes)), default=None)
    in_folds = any(Dependence.of(test.answers).in_folds for test in (first, second))
    dependence, taught = Dependence(groups, in_folds), first.answers.taught[here]
    taught = taught & second.answers.taught[there]

    def paired(one: Estimate, two: Estimate, among: Dependence) -> PairedDifference:
        interval = among.of_difference(one - two)
        return PairedDifference(
            model=one.value, other=two.value, difference=one.value - two.value, interval=interval
        )

    weights = first.answers.weights[here]
    rights = [accuracy(each, labels, weights) for each in rankings]
    found = (auc(each[:, taught], labels[taught], weights=weights[taught]) for each in rankings)
    areas = [area for area in found if area]
    ids = model.weights.model_id, other.weights.model_id
    notices = [
        notice("versus_optimistic", model=model_id)
        for model_id, test in zip(ids, (first, second), strict=True)
        if test.assessment.optimistic
    ]
    if len(grouped) == 1:
        notices.append(notice("versus_one_ungrouped"))
    if by_number[0]:
        notices.append(notice("versus_by_row_number"))
    return Versus(
        model_id=ids[0],
        other_id=ids[1],
        rows=len(here),
        grouped=groups is not None,
        accuracy=paired(rights[0], rights[1], dependence),
        auc=paired(areas[0], areas[1], dependence.among(taught)) if areas else None,
        **as_fields(notices),
    )


def _unpaired(why: str) -> ConflictError:
    return ConflictError(f"The two models cannot be paired: {why}.")


def _tests(state: ModelState) -> list[_Test]:
    tests = [
        _Test(each, each.answers)
        for each in (state.evidence.holdout, state.evidence.cross_validation)
        if each and each.answers and each.answers.probabilities is not None
    ]
    if not tests:
        raise _unpaired(f"{state.weights.model_id or 'one'} kept no answers for held-out rows")
    return tests


def _shared(one: _Test, two: _Test) -> tuple[Array, Array]:
    ours, theirs = (np.array([*map(cell_text, test.assessment.ids)]) for test in (one, two))
    if np.array_equal(ours, theirs):
        return np.arange(len(ours)), np.arange(len(ours))
    if any(len(np.unique(ids)) < len(ids) for ids in (ours, theirs)):
        raise _unpaired("ids repeat, so they do not say which row is which")
    return np.intersect1d(ours, theirs, return_indices=True)[1:]
