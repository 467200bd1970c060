"""Removing the files that no row needs. See store/orphans.py."""

import re
import time

from mklserve.errors import UnavailableError
from mklserve.service.context import Context
from mklserve.store.orphans import Area

_AREAS: tuple[Area, ...] = ("trained", "datasets")


def tidy(context: Context, area: Area, item_id: str) -> None:
    """Clear a listed folder of all but what its row needs, if it has a row."""
    context.orphans.claim(item_id)
    if area == "trained":
        is_over, needed = context.jobs.file_of(item_id)
    else:
        is_over, needed = context.datasets.get(item_id) is None, None
    if is_over:
        context.files.clear(f"{area}/{item_id}", keep=needed)
    context.orphans.strike_off(item_id)


def finish_deleting(context: Context, area: Area, item_id: str) -> None:
    try:
        tidy(context, area, item_id)
    except UnavailableError as error:
        raise UnavailableError(
            f"{error} It is deleted, but its files are still there. Repeat the request, or leave "
            "them for a worker to remove."
        ) from None


def sweep(context: Context) -> int:
    due = context.orphans.due()
    for entry in due:
        tidy(context, entry.area, entry.id)
    return len(due)


def unlisted_folders(context: Context) -> list[tuple[Area, str]]:
    """Old folders that the database knows nothing of. With the wrong database, that is all."""
    newest = time.time() - context.settings.sweep_after_seconds
    return [
        (area, item_id)
        for area in _AREAS
        for item_id, changed in context.files.last_changes(area).items()
        if changed < newest
        and re.fullmatch(r"[0-9a-f]{20}", item_id)
        and (
            context.jobs.file_of(item_id) == (True, None)
            if area == "trained"
            else context.datasets.get(item_id) is None
        )
    ]
