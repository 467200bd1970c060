"""Whether a model that has become ready takes over its name."""

from typing import Any

from mklserve.schemas import Promotion
from mklserve.service.tasks import Replayed, ReplayTask
from mklserve.store.files import StoredFile
from mklserve.store.jobs import Rival


class ReplayNeededError(Exception):
    """The names are locked while a model is settled, and a replay takes too long for that. So the
    caller replays the rows of this rival, and tries again."""

    def __init__(self, rival: Rival) -> None:
        self.rival = rival

    def task(self, job_id: str, values: dict[str, Any]) -> ReplayTask:
        rival, own = self.rival, StoredFile(values["file"], values["checksum"])
        return ReplayTask(job_id, own, rival.id, StoredFile(rival.file, rival.checksum))


def settled(
    values: dict[str, Any], name: str | None, replayed: Replayed | None, rival: Rival | None
) -> dict[str, Any]:
    """The values of the model's row, with the decision."""
    summary = values["summary"]
    if name is None:
        return values
    # A stored job may have its rule only in its request, or none.
    rule = summary.get("promote") or summary.get("request", {}).get("promote", "always")
    if rule in ("always", "never"):
        is_eligible, reason = rule == "always", f"promote is {rule}."
    elif rival is None:
        is_eligible, reason = True, "No other model had this name."
    elif replayed is None or replayed.rival_id != rival.id:
        raise ReplayNeededError(rival)
    else:
        is_eligible, reason = (
            replayed.is_sound,
            f"It was compared with {rival.id}. {replayed.reason}",
        )
        if rule == "if_better":
            is_better, addition = _is_better(summary, replayed)
            is_eligible, reason = is_eligible and is_better, reason + addition
    promoted = is_eligible and not (rival and (rival.is_pinned or rival.is_newer))
    if is_eligible and rival and rival.is_pinned:
        reason += f" But the name is pinned to {rival.id}, so nothing changes until it is unpinned."
    elif is_eligible and not promoted and rival:
        reason += f" But the name stands for {rival.id}, which was asked for later."
    decision = Promotion(rule=rule, promoted=promoted, reason=reason, rival_id=rival and rival.id)
    summary = {**summary, "promotion": decision.model_dump()}
    return {**values, "summary": summary, "withheld": not is_eligible}


def _is_better(summary: dict[str, Any], replayed: Replayed) -> tuple[bool, str]:
    """On the new model's test rows, if the serving model could be tested on them too."""
    trial, ours = summary.get("trial") or {}, summary.get("holdout_accuracy")
    if ours is not None and summary.get("optimistic"):
        return False, " It was trained on some of its test rows or their groups."
    if trial.get("model_id") == replayed.rival_id and "accuracy" in trial:
        theirs = trial["accuracy"]
        return (
            ours >= theirs,
            f" On the test rows its accuracy is {ours:.1%}, against {theirs:.1%}.",
        )
    untested = (
        f" That model was not tested on the test rows: {trial['obstacle']}"
        if "obstacle" in trial
        else ""
    )
    return replayed.is_better, " It is not shown to be as accurate." * (
        not replayed.is_better
    ) + untested
