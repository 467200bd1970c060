"""A signal's axis, as its headings give it: nm1100, nm1102, …, or just 1100, 1102, …"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array
from mklserve.errors import InvalidInputError

# A dash before the number is a sign only at the start. A unit may follow it, as in 4000 cm-1.
_HEADING = re.compile(r"(|.*?[^\d.,]|.*?\D\.)((?<!.)-\d+|\d+)([.,]\d+)?(\D*|\s*cm-1)")
_LEAST_COVER = 0.95


def parts_of(heading: str) -> tuple[str, float] | None:
    """What it shares with the headings of its signal, and its own place on the axis."""
    if len(heading) > 100 or not (found := _HEADING.fullmatch(heading)):
        return None
    return found[1] + found[4], float(found[2] + (found[3] or "").replace(",", "."))


def axis_of(headings: Sequence[str]) -> Array | None:
    """None unless they are numbered alike, in one direction."""
    parts = [part for part in map(parts_of, headings) if part]
    axis = np.array([place for _, place in parts])
    is_alike = len(parts) == len(headings) and len({stem for stem, _ in parts}) == 1
    return axis if is_alike and abs(np.sign(np.diff(axis)).sum()) == len(axis) - 1 else None


def on_grid(headings: Sequence[str], cells: Cells, offered: Mapping[str, int]) -> Array | None:
    """The `offered` columns, interpolated at the places of these headings. None if they are on no
    other grid of the same axis."""
    if (axis := axis_of(headings)) is None or not (first := parts_of(headings[0])):
        return None
    found = ((parts_of(name), position) for name, position in offered.items())
    own = {part[1]: at for part, at in found if part and part[0].lower() == first[0].lower()}
    places = np.array(sorted(own))
    if np.isin(places, axis).all():
        return None
    low, high = axis.min(), axis.max()
    cover = (min(high, places[-1]) - max(low, places[0])) / (high - low)
    n_inside = np.sum((places >= low) & (places <= high))
    if cover < min(_LEAST_COVER, 1 - 1 / (len(axis) - 1)) or 2 * n_inside < len(axis) - 2:
        raise InvalidInputError(
            f"The signal has {n_inside} points between {low:g} and {high:g}, where the model has "
            f"{len(axis)}, and runs from {places[0]:g} to {places[-1]:g}. It must cover "
            f"{_LEAST_COVER:.0%} of that range, with at least half as many points."
        )
    values = cells.rough_numbers([own[place] for place in places], np.arange(cells.table.n_rows))
    return np.array([np.interp(axis, places, row) for row in values])
