"""Could a new model stand in for the one that serves? It answers that model's kept rows as a caller
would send them, and must not do clearly worse than that model did when they were held out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mklserve.column_names import fold
from mklserve.data.study.labels import class_positions
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.measures import mean_of
from mklserve.learn.evidence.sketches import find_rows, sketch
from mklserve.learn.samples import Tie
from mklserve.model.evaluating.evaluation import evaluate, evaluate_both
from mklserve.model.kept_rows import KeptRows
from mklserve.model.predicting.answers import Answer, respond
from mklserve.model.predicting.reading import blocks_of
from mklserve.model.state import Assessment, ModelState
from mklserve.notices import listing
from mklserve.options import PredictOptions

_STANDARD_ERRORS = 2.0
_SUSPECT = 0.5  # In standard errors. Below this, harder rows of its own do not count against it.
_NOTABLE_LOSS = 0.1  # Of what the serving model gains over the class priors, in Brier score.
_LEAST_LOSS = 0.05  # Of the priors' own Brier score, where that model gains little.
_CLEAR_GAIN = 0.05  # In accuracy.
_FEWEST_ROWS = 20


class Verdict(NamedTuple):
    is_sound: bool
    is_better: bool  # At least as accurate.
    reason: str


class Loss(NamedTuple):
    """A Brier score, or a difference of two, with its standard error."""

    value: float
    error: float

    @property
    def z(self) -> float:
        return self.value / max(self.error, 1e-12)


def challenge(new: ModelState, old: ModelState) -> Verdict:
    if obstacle := _other_question(new, old):
        return Verdict(False, False, obstacle)
    kept = old.provenance.kept_rows if old.provenance else None
    if kept is None or new.schema.grams:
        return _by_figures(new, old)
    asked = PredictOptions(
        probabilities=bool(old.classifier.calibration),
        allow_absent_views=bool(old.schema.view_files),
    )
    ways = {"by name": True} if old.schema.named else {}
    # Callers of X and of V2 name no columns.
    if not ways or (new.schema.names != old.schema.names and not old.schema.view_files):
        ways["by position"] = False
    verdicts = []
    for way, named in ways.items():
        try:
            answer = respond(new, kept.table(old.schema, named), asked)
        except InvalidInputError as error:
            return Verdict(False, False, f"It cannot answer that model's rows {way}. {error}")
        verdict = _judged(new, old, kept, answer)
        verdicts.append(
            verdict._replace(reason=f"On that model's rows, sent {way}, {verdict.reason}")
        )
    worst = min([*verdicts, *_on_known_subjects(new, old)], key=lambda verdict: verdict[:2])
    if worst.is_better and (advantage := _advantage(new, old)):
        return Verdict(True, False, f"{worst.reason} {advantage}")
    return worst


def _advantage(new: ModelState, old: ModelState) -> str | None:
    """Why the new model's test was the easier, so that it cannot show it to be better."""
    ours, theirs = new.evidence.cross_validation, old.evidence.cross_validation
    if _tie(old) and not _tie(new):
        return "But only that model was tested with groups whole."
    is_unfair = ours and theirs and ours.optimistic and not theirs.optimistic
    return "But only its own figure is optimistic." if is_unfair else None


def _on_known_subjects(new: ModelState, old: ModelState) -> Iterator[Verdict]:
    """Kept rows are scored as new subjects, so the accuracy on known subjects is compared apart."""
    ours = new.evidence.seen_before or (None if _tie(new) else new.evidence.cross_validation)
    if ours and (theirs := old.evidence.seen_before):
        mine, other = evaluate(ours, new.classes), evaluate(theirs, old.classes)
        if mine.accuracy < other.accuracy - _doubt(mine.interval, other.interval):
            figures = f"{mine.accuracy:.1%}, and that model's {other.accuracy:.1%}"
            yield Verdict(False, False, f"On random folds its accuracy is {figures}.")


def _doubt(*intervals: tuple[float, float]) -> float:
    return math.hypot(*((high - low) / 2 for low, high in intervals))


def _other_question(new: ModelState, old: ModelState) -> str | None:
    ours, theirs = new.schema, old.schema
    if ours.named and theirs.named and len({fold(ours.target), fold(theirs.target)} - {"y"}) > 1:
        return f"It predicts {ours.target!r}, and that model {theirs.target!r}."
    horizons = [schema.event and schema.event.horizon for schema in (ours, theirs)]
    if horizons[0] != horizons[1]:
        questions = [f"an event by {each:g}" if each else "a class" for each in horizons]
        return f"It predicts {questions[0]}, and that model {questions[1]}."
    positions = class_positions(old.classes, new.classes)
    if lost := [label for label, at in zip(old.classes, positions, strict=True) if at < 0]:
        return f"It lacks the classes {listing(lost)}, which that model has."
    if theirs.event and len(new.classes) > len(old.classes):
        return f"It counts other events than that model: {listing(new.classes[:-1])}."
    if old.classifier.calibration and not new.classifier.calibration:
        return "It gives no probabilities, as that model does. Train it with evaluate set to true."
    needed = {fold(ours.names[p]): ours.names[p] for p in ours.read if p not in ours.doubtful}
    added = [needed[key] for key in needed.keys() - {*map(fold, theirs.names)}]
    if added and ours.named and theirs.named:
        return f"It needs the columns {listing(sorted(added))}, which that model was never sent."
    return None


def _judged(new: ModelState, old: ModelState, kept: KeptRows, answer: Answer) -> Verdict:
    truth = np.array(class_positions(old.classes, new.classes))[kept.labels]
    if old.evidence.cross_validation is None:
        # The serving model ran no folds, so it has no held-out predictions to compare with.
        own = respond(
            old,
            kept.table(old.schema, old.schema.named),
            PredictOptions(out_of_range="answer", allow_absent_views=True),
        )
        right, lead = _lead(answer.choices, truth)
        is_sound = (
            lead > _STANDARD_ERRORS or _lead(own.choices, kept.labels)[1] <= 2 * _STANDARD_ERRORS
        )
        found = "clearly beats" if lead > _STANDARD_ERRORS else "does not clearly beat"
        reason = f"its balanced accuracy is {right:.1%}, which {found} the baseline."
        return Verdict(is_sound, lead > _STANDARD_ERRORS, reason)

    features = [answer.rows.features[block] for block in blocks_of(answer.rows.features)]
    is_known = ~np.concatenate([*map(new.classifier.has_new_values, features)])
    reference, is_easy = _reference(old, kept, is_known & bool(new.classifier.known))
    direct, honest = answer.by_row["probabilities"], answer.by_row["probabilities"].copy()
    if new.provenance and new.provenance.sketches is not None and new.provenance.labels is not None:
        sketches = np.vstack([sketch(block, len(new.schema.owners)) for block in features])
        rows, is_whole = find_rows(new.provenance.sketches, sketches)
        cautious, easy = (
            _held_out(new, rows, on_random_folds) for on_random_folds in (False, True)
        )
        # Only a row of the same class can have helped the model to remember this one.
        was_trained = (rows >= 0) & (new.provenance.labels[rows] == truth)
        # If only the new model was given groups, its held-out prediction for the same row would be
        # the harder test, so the direct one is used.
        if (tie := _tie(new)) and not tie.was_found:
            was_trained &= ~(is_easy & is_whole)
        honest[was_trained] = np.where(is_easy[:, None], easy, cautious)[was_trained]
    if _tie(new) and not _tie(old):
        # Only the new model is calibrated for new subjects, so labels are compared and not
        # probabilities.
        honest, direct, reference = map(_as_certain, (honest, direct, reference))
    # Both must pass: direct predictions are optimistic for rows that it trained on, and held-out
    # ones would miss swapped columns.
    decline = _decline(new, old)
    verdicts = [_compared(chances, truth, reference, kept, decline) for chances in (honest, direct)]
    return min(verdicts, key=lambda verdict: verdict[:2])


def _tie(state: ModelState) -> Tie | None:
    test = state.evidence.cross_validation
    return test.answers.tie if test and test.answers else None


def _as_certain(chances: Array) -> Array:
    is_chosen = chances.argmax(axis=1)[:, None] == np.arange(chances.shape[1])
    return np.where(np.isnan(chances), np.nan, is_chosen)


def _reference(old: ModelState, kept: KeptRows, is_known: Array) -> tuple[Array, Array]:
    """The serving model's held-out probabilities, and which of them are from random folds.
    `is_known` marks the rows whose doubtful values the new model knows."""
    cautious, easy = (
        _held_out(old, kept.samples, on_random_folds) for on_random_folds in (False, True)
    )
    is_easy = is_known if old.classifier.fallback else np.full(len(is_known), not _tie(old))
    return np.where(is_easy[:, None], easy, cautious), is_easy


def _held_out(state: ModelState, samples: Array, on_random_folds: bool) -> Array:
    """NaN for a sample that no fold tested."""
    evidence, found = state.evidence, np.full((len(samples), len(state.classes)), np.nan)
    tests: list[Assessment | None] = [
        evidence.cross_validation,
        evidence.seen_before if on_random_folds else None,
    ]
    for answers in (test.answers for test in tests if test and test.answers):
        at = np.searchsorted(answers.rows, samples).clip(max=len(answers.rows) - 1)
        is_there = answers.rows[at] == samples
        found[is_there] = answers.ranking[0, at[is_there]]
    return found


def _lead(choices: Array, truth: Array) -> tuple[float, float]:
    """The balanced accuracy, and by how many standard errors it is above that of guessing."""
    counts = np.bincount(truth)
    recalls, counts = (
        np.bincount(truth, choices == truth)[counts > 0] / counts[counts > 0],
        counts[counts > 0],
    )
    chance = 1 / len(counts)
    error = chance * math.sqrt(chance * (1 - chance) * np.sum(1 / counts))
    return float(recalls.mean()), float((recalls.mean() - chance) / (error or math.inf))


def _decline(new: ModelState, old: ModelState) -> Loss | None:
    """How much worse the new model does on its own held-out rows than the old one on its own, in
    Brier score as a share of the priors'. None unless both were tested alike."""
    has_only_groups = [bool(_tie(state)) and not state.evidence.seen_before for state in (new, old)]
    scores = []
    for state in (new, old):
        kept = state.provenance.kept_rows if state.provenance else None
        if kept is None or has_only_groups[0] != has_only_groups[1]:
            return None
        chances = _held_out(state, kept.samples, on_random_folds=True)
        rows = np.flatnonzero(~np.isnan(chances[:, 0]))
        labels, weights = kept.labels[rows], kept.weights[rows]
        if len(rows) < _FEWEST_ROWS or len(np.unique(labels)) < 2:
            return None
        scores.append(_mean(_brier(chances[rows], labels) / _of_priors(labels, weights), weights))
    ours, theirs = scores
    return Loss(ours.value - theirs.value, math.hypot(ours.error, theirs.error))


def _compared(
    chances: Array, truth: Array, reference: Array, kept: KeptRows, decline: Loss | None
) -> Verdict:
    rows = np.flatnonzero(~np.isnan(chances[:, 0]) & ~np.isnan(reference[:, 0]))
    if len(rows) < min(_FEWEST_ROWS, len(truth)):
        return Verdict(True, True, "too few were held out by both to tell the two apart.")
    weights, labels = kept.weights[rows] / kept.weights[rows].sum(), kept.labels[rows]
    ours, theirs = _brier(chances[rows], truth[rows]), _brier(reference[rows], labels)
    loss, of_priors = _mean(ours - theirs, weights), _of_priors(labels, weights)
    notable = max(_NOTABLE_LOSS * (of_priors - weights @ theirs), _LEAST_LOSS * of_priors)
    size, sureness = loss.value, loss.z
    if decline and loss.z > _SUSPECT:
        # A few hundred rows show a loss only roughly. Broken data shows in the model's own folds
        # too, so the two are combined (Stouffer). But a leak there must not excuse a clear loss.
        size += max(decline.value, 0) * of_priors
        sureness = (loss.z + max(decline.z, -1)) / math.sqrt(2)
    right, was_right = (
        weights @ (p[rows].argmax(axis=1) == y[rows])
        for p, y in ((chances, truth), (reference, kept.labels))
    )
    # Probabilities that are calibrated for new subjects may be flat, with the right class on top.
    is_worse = bool(
        size > notable and sureness > _STANDARD_ERRORS and right < was_right + _CLEAR_GAIN
    )
    has_declined = is_worse and loss.z < sureness
    aside = "It does worse on its own held-out rows too. " if has_declined else ""
    reason = (
        f"its accuracy is {right:.1%} against {was_right:.1%}, and its Brier score "
        f"{weights @ ours:.3f} against {weights @ theirs:.3f}. {aside}{_conclusion(is_worse)}"
    )
    return Verdict(not is_worse, bool(right >= was_right - 1e-9 and not is_worse), reason)


def _mean(values: Array, weights: Array) -> Loss:
    mean = mean_of(values[None], weights)
    return Loss(mean.value, float(np.linalg.norm(mean.influence)) / len(values))


def _of_priors(labels: Array, weights: Array) -> float:
    """The Brier score of always answering with the classes' shares."""
    return float(1 - np.sum((np.bincount(labels, weights) / weights.sum()) ** 2))


def _conclusion(is_worse: bool) -> str:
    return "That is clearly worse." if is_worse else "That is not clearly worse."


def _brier(chances: Array, labels: Array) -> Array:
    return np.asarray(
        np.sum((chances - (labels[:, None] == np.arange(chances.shape[1]))) ** 2, axis=1)
    )


def _by_figures(new: ModelState, old: ModelState) -> Verdict:
    """For a model that kept no rows. Each figure is from that model's own data."""
    names = [[*map(fold, state.schema.names)] for state in (new, old)]
    is_named = new.schema.named and old.schema.named
    if (
        names[0] != names[1] if is_named else len(names[0]) != len(names[1])
    ) and not old.schema.view_files:
        return Verdict(False, False, "Its columns are not that model's, in that model's order.")
    (ours, theirs) = (
        folds or holdout
        for folds, holdout in (evaluate_both(s.evidence, s.classes) for s in (new, old))
    )
    if ours is None or theirs is None:
        is_constant = [
            any(n.code == "constant_model" for n in s.summary.notices) for s in (new, old)
        ]
        if is_constant == [True, False]:
            return Verdict(False, False, "It gives every training row the same class.")
        return Verdict(True, False, "The two cannot be compared, since one has no accuracy.")
    doubt = _doubt(ours.interval, theirs.interval)
    is_worse = ours.accuracy < theirs.accuracy - doubt or (
        theirs.beats_baseline
        and not ours.beats_baseline
        and (ours.auc or 0) < (theirs.auc or 1) - doubt / 2
    )
    if ours.auc_interval and theirs.auc_interval and ours.auc and theirs.auc:
        is_worse |= ours.auc < theirs.auc - _doubt(ours.auc_interval, theirs.auc_interval)
    reason = (
        f"Its accuracy is {ours.accuracy:.1%}, and that model's {theirs.accuracy:.1%}, each on its "
        f"own rows. {_conclusion(is_worse)}"
    )
    is_fair = theirs.optimistic or not ours.optimistic
    return Verdict(
        not is_worse, bool(ours.accuracy >= theirs.accuracy and is_fair and not is_worse), reason
    )
