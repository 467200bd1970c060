"""Pinning names to models, and rolling them back."""

import re
from itertools import chain, count

from mklserve.column_names import view_name
from mklserve.errors import InvalidInputError
from mklserve.options import parse
from mklserve.schemas import NamedModel, NamePage, NameState
from mklserve.service.context import Context
from mklserve.store.jobs import storable
from mklserve.store.names import NameRecord


def _state(record: NameRecord) -> NameState:
    history = [{**entry._asdict(), "held_back": []} for entry in record.history]
    for row in record.held_back if history else ():
        then = [entry for entry in history if entry["since"] <= row.finished_at] or history[:1]
        told = {"model_id": row.id, "at": row.finished_at, "reason": row.promotion["reason"]}
        then[-1]["held_back"].append(told)
    return NameState.model_validate({**vars(record), "history": history})


def check_name(context: Context, request: NamedModel) -> None:
    if request.promote == "if_better" and request.name is None:
        raise InvalidInputError("promote: if_better compares models of one name; give a name.")
    if request.name and context.jobs.get(request.name, "model"):
        raise InvalidInputError(
            f"name: {request.name} is a model's id, so it cannot be a name too."
        )


def free_name(context: Context, file_name: str) -> str:
    """After a file. No other model has it, not even one that is still being trained."""
    stem = re.sub(r"[\x00-\x1f\x7f/\\]", "-", view_name(file_name)).lstrip(". ")[:90].strip()
    taken = context.names.starting_with(stem := storable(stem) or "model")
    numbered = (f"{stem}-{number}" for number in count(2))
    return next(name for name in chain([stem], numbered) if name not in taken)


def get(context: Context, name: str) -> NameState:
    return _state(context.names.get(storable(name)))


def page(context: Context, limit: int, offset: int) -> NamePage:
    records, total = context.names.page(limit, offset)
    return NamePage(names=[*map(_state, records)], total=total, limit=limit, offset=offset)


def pin(context: Context, name: str, model_id: str) -> NameState:
    check_name(context, parse(NamedModel, {"name": name}))
    return _state(context.names.pin(name, storable(model_id)))


def unpin(context: Context, name: str) -> None:
    context.names.unpin(storable(name))


def roll_back(context: Context, name: str, expected: str | None) -> NameState:
    return _state(context.names.roll_back(storable(name), expected))
