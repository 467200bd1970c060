"""Whether a model that has become ready takes over its name."""

import math
from collections.abc import Mapping
from typing import Any

from mklserve.data.tables.spelling import cell_text, numbered_names
from mklserve.notices import listing
from mklserve.schemas import Promotion
from mklserve.store.jobs import Rival

Summary = Mapping[str, Any]


def settled(values: dict[str, Any], name: str | None, rival: Rival | None) -> dict[str, Any]:
    """The values of the model's row, with the decision."""
    summary = values["summary"]
    if name is None:
        return values
    # A job that was queued by release 3 has the rule of its request, or that release's default.
    rule = summary.get("promote") or summary.get("request", {}).get("promote", "always")
    if rule in ("always", "never"):
        is_eligible, reason = rule == "always", f"promote is {rule}."
    elif rival is None:
        is_eligible, reason = True, "No other model had this name."
    elif obstacle := _cannot_stand_in(summary, rival):
        is_eligible, reason = False, obstacle
    else:
        is_eligible, reason = (_is_better if rule == "if_better" else _is_sound)(summary, rival)
    promoted = is_eligible and not (rival and (rival.is_pinned or rival.is_newer))
    if is_eligible and rival and rival.is_pinned:
        reason += f" But the name is pinned to {rival.id}, so nothing changes until it is unpinned."
    elif is_eligible and not promoted and rival:
        reason += f" But the name stands for {rival.id}, which was asked for later."
    decision = Promotion(rule=rule, promoted=promoted, reason=reason, rival_id=rival and rival.id)
    summary = {**summary, "promotion": decision.model_dump()}
    return {**values, "summary": summary, "withheld": not is_eligible}


def _cannot_stand_in(new: Summary, rival: Rival) -> str | None:
    """Why a program that calls the rival could not call the new model."""
    old, known = rival.summary, {*map(cell_text, new["classes"])}
    if lost := [label for label in old["classes"] if cell_text(label) not in known]:
        return f"It lacks the classes {listing(lost)}, which {rival.id} has."
    if old.get("cv_accuracy") is not None and new.get("cv_accuracy") is None:
        return f"It gives no probabilities, as {rival.id} does. Train it with evaluate set to true."
    sent = old["input_columns"]
    if added := sorted({*new["columns"]}.difference(sent)):
        return f"It needs the columns {listing(added)}, which {rival.id} was never sent."
    if sent == numbered_names(len(sent)) and len(new["input_columns"]) != len(sent):
        return f"It takes rows of {len(new['input_columns'])} cells, and {rival.id} of {len(sent)}."
    return None


def _is_sound(new: Summary, rival: Rival) -> tuple[bool, str]:
    """Unless it is clearly worse. A figure that ties or leaks flattered is no measure for it."""
    old, trial = rival.summary, new.get("trial") or {}
    ours, theirs = _measured(new, [])[0], _measured(old, [])[0]
    was_flattered = {*new.get("leaks", ())} & {*old["columns"]} or (
        _is_grouped(new) and not _is_grouped(old)
    )
    if on_same_rows := trial.get("model_id") == rival.id and "accuracy" in trial:
        theirs = trial["accuracy"]
    if ours is None or theirs is None:
        return True, f"Its accuracy cannot be compared with that of {rival.id}."
    reason = f"Its accuracy is {ours:.1%}, and that of {rival.id} {theirs:.1%}."
    if was_flattered and not on_same_rows:
        return True, f"{reason} That figure had help from tied rows, or from a column left out now."
    doubt = math.hypot(_half_width(new, ours), 0 if on_same_rows else _half_width(old, theirs))
    ranks_as_well = (new.get("auc") or 0) >= (old.get("auc") or 1)
    is_same_task = len(new["classes"]) == len(old["classes"])
    if ours < theirs - doubt and is_same_task and (on_same_rows or not ranks_as_well):
        return False, f"{reason} That is clearly worse."
    lost_signal = new.get("beats_baseline") is False and old.get("beats_baseline")
    # A signal that was only just clear can lapse by luck.
    if lost_signal and (new.get("auc") or ours) < (old.get("auc") or theirs) - doubt / 2:
        return False, f"{reason} It has no clear signal, where that model had."
    return True, f"{reason} That is not clearly worse."


def _half_width(summary: Summary, accuracy: float) -> float:
    """Of the 95% interval, which earlier releases did not note."""
    if interval := summary.get("interval"):
        return float(interval[1] - interval[0]) / 2
    return 2 * math.sqrt(2 * accuracy * (1 - accuracy) / summary["n_rows"])


def _is_grouped(summary: Summary) -> bool:
    return bool(summary.get("grouped") or summary.get("request", {}).get("group_column"))


def _is_better(new: Summary, rival: Rival) -> tuple[bool, str]:
    old, trial = rival.summary, new.get("trial") or {}
    if new.get("holdout_accuracy") is not None and new.get("optimistic"):
        return False, "It was trained on some of its test rows or their groups, which flatters it."
    if trial.get("model_id") == rival.id and "accuracy" in trial:
        ours, theirs = new["holdout_accuracy"], trial["accuracy"]
        reason = (
            f"On the test rows its accuracy is {ours:.1%}, and that of {rival.id} {theirs:.1%}."
        )
    else:
        kinds = ("holdout", "cv")
        shared = [
            k for k in kinds if None not in (new.get(f"{k}_accuracy"), old.get(f"{k}_accuracy"))
        ]
        (ours, our_kind), (theirs, their_kind) = (_measured(s, shared) for s in (new, old))
        if ours is None or theirs is None:
            which = "it" if ours is None else rival.id
            return (
                False,
                f"No accuracy was measured for {which}. Give test rows to compare them on.",
            )
        reason = (
            f"Its {our_kind} accuracy is {ours:.1%}; the {their_kind} accuracy of {rival.id}, on "
            f"that model's own data, is {theirs:.1%}."
        )
        if unlike := _unlike(new, old, our_kind, their_kind):
            remedy = "Train both alike, or give test rows to compare them on."
            return False, f"{reason} These cannot be compared: {unlike}. {remedy}"
        if new.get("holdout_accuracy") is not None:
            why = trial.get("obstacle") if trial.get("model_id") == rival.id else None
            reason += (
                f" That model was not tested on these test rows: {why or 'it took the name later.'}"
            )
    if ours >= theirs and new.get("beats_baseline") is False and old.get("beats_baseline", True):
        return False, f"{reason} But it is not clearly better than answering the commonest class."
    return ours >= theirs, reason


def _unlike(new: Summary, old: Summary, our_kind: str, their_kind: str) -> str | None:
    """Why the new figure is flattered beside the old. If the old one is, a win still counts."""

    def is_optimistic(summary: Summary, kind: str) -> bool:
        if kind == "holdout" or summary.get("holdout_accuracy") is None:
            return bool(summary.get("optimistic"))
        return bool(summary.get("cv_optimistic", not summary.get("request", {}).get("nested")))

    if is_optimistic(new, our_kind) and not is_optimistic(old, their_kind):
        return "its own figure is optimistic, since tuning saw those rows, and the other is not"
    if _is_grouped(old) and not _is_grouped(new):
        return "only the other model's test kept groups whole, which is the harder test"
    return None


def _measured(summary: Summary, shared: list[str]) -> tuple[float | None, str]:
    for kind in shared or ("holdout", "cv"):
        if (accuracy := summary.get(f"{kind}_accuracy")) is not None:
            return accuracy, {"cv": "cross-validated", "holdout": "test"}[kind]
    return None, ""
