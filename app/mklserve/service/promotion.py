"""Whether a model that has become ready takes over its name."""

from collections.abc import Mapping
from typing import Any

from mklserve.data.tables.spelling import cell_text
from mklserve.notices import listing
from mklserve.schemas import Promotion
from mklserve.store.jobs import Rival

Summary = Mapping[str, Any]


def settled(values: dict[str, Any], name: str | None, rival: Rival | None) -> dict[str, Any]:
    """The values of the model's row, with the decision."""
    summary = values["summary"]
    if name is None:
        return values
    rule = summary.get("request", {}).get("promote", "always")
    if rule == "if_better" and rival:
        is_eligible, reason = _compare(summary, rival)
    else:
        is_eligible = rule != "never"
        reason = "No other model had this name." if rule == "if_better" else f"promote is {rule}."
    promoted = is_eligible and not (rival and (rival.is_pinned or rival.is_newer))
    if is_eligible and rival and rival.is_pinned:
        reason += f" But the name is pinned to {rival.id}, so nothing changes until it is unpinned."
    elif is_eligible and not promoted and rival:
        reason += f" But the name stands for {rival.id}, which was asked for later."
    decision = Promotion(rule=rule, promoted=promoted, reason=reason, rival_id=rival and rival.id)
    summary = {**summary, "promotion": decision.model_dump()}
    return {**values, "summary": summary, "withheld": not is_eligible}


def _compare(new: Summary, rival: Rival) -> tuple[bool, str]:
    old, trial = rival.summary, new.get("trial") or {}
    known = {*map(cell_text, new["classes"])}
    # A file that has lost a class, or its signal, would make a comparison on it meaningless.
    if lost := [label for label in old["classes"] if cell_text(label) not in known]:
        return False, f"It lacks the classes {listing(lost)}, which {rival.id} has."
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

    def is_grouped(summary: Summary) -> bool:
        return bool(summary.get("grouped") or summary.get("request", {}).get("group_column"))

    if is_optimistic(new, our_kind) and not is_optimistic(old, their_kind):
        return "its own figure is optimistic, since tuning saw those rows, and the other is not"
    if is_grouped(old) and not is_grouped(new):
        return "only the other model's test kept groups whole, which is the harder test"
    return None


def _measured(summary: Summary, shared: list[str]) -> tuple[float | None, str]:
    for kind in shared or ("holdout", "cv"):
        if (accuracy := summary.get(f"{kind}_accuracy")) is not None:
            return accuracy, {"cv": "cross-validated", "holdout": "test"}[kind]
    return None, ""
