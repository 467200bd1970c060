"""A long table has a row for each sample and assay, as laboratory systems export them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, replace
from itertools import product

import numpy as np
import pyarrow as pa

from mklserve.column_names import ColumnIndex, fold
from mklserve.data.limits import Limits
from mklserve.data.profiles import ASSAY, OWN_VALUE, RUN_DETAIL, VALUE
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.pairing import Names, pair
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import notice
from mklserve.reading_plan import Pivot

_SAMPLE = re.compile(r".*(sample|specimen|patient|subject|participant).*|id")
_UNIT = re.compile(r"(\w+ )?units?|uom|lb(or|st)resu")
_WIDEST, _FEWEST_VALUES, _MOST_CLASSES = 60, 5, 20
_STRAY_SHARE = 0.1  # A column that varies in fewer of the samples may have a mere slip.


def widened(
    table: Table,
    limits: Limits,
    needed: Sequence[str] = (),
    planned: Pivot | None = None,
    assays: Sequence[str] | None = None,
    keeps_faulty_samples: bool = False,
    value: str | None = None,
) -> Table:
    """With a row for each sample, if it is long. Columns that are `needed` stay columns. For a
    prediction, `assays` are all that the model reads."""
    if len(table.names) > _WIDEST or not table.origin.named or table.roles:
        return table
    index = ColumnIndex(table.names)
    if not (planned and all(index.find(name) is not None for name in astuple(planned))):
        planned = None
    if not (pivot := planned or _guess(table, {*map(fold, needed)}, value)):
        return table
    if value is not None:
        pivot = replace(pivot, value=table.names[index.require(value, "read.value")])
    wide, faults = _pivoted(table, pivot, limits, needed, assays, bool(planned))
    if faults and not keeps_faulty_samples:
        fault = next(iter(faults.values()))
        raise InvalidInputError(notice("long_table_faulty", **asdict(pivot), fault=fault))
    return replace(wide, broken={row: f"In the long table, {why}." for row, why in faults.items()})


def _guess(table: Table, needed: set[str], given: str | None) -> Pivot | None:
    names, cells = table.names, Cells(table)
    free = [(p, name) for p, name in enumerate(map(fold, names)) if name not in needed]
    assays = [p for p, name in free if ASSAY.fullmatch(name)]
    if not assays:
        return None
    values = [names[p] for p, name in free if VALUE.fullmatch(name) and _is_measured(cells, p)]
    values = [given] if given else [n for n in values if OWN_VALUE.fullmatch(fold(n))] or values
    if not values:
        return None
    samples = [p for p, name in enumerate(names) if _SAMPLE.fullmatch(fold(name))]
    repeats: dict[Pivot, int] = {}
    for sample, assay in product(samples, assays):
        (ids, rows), (assayed, columns) = cells.categories(sample), cells.categories(assay)
        if len(assayed) > 1 and 0 < 2 * len(ids) <= table.n_rows:
            pairs = np.unique(np.c_[rows, columns], axis=0)
            repeats[Pivot(names[sample], names[assay], values[0])] = table.n_rows - len(pairs)
    if repeats and len(values) > 1:
        raise InvalidInputError(notice("long_value_unclear", columns=values))
    return min(repeats, key=repeats.__getitem__, default=None)


def _is_measured(cells: Cells, position: int) -> bool:
    """A column of a few results is more likely the label."""
    numbers = cells.numbers([position]).either().ravel()
    known = numbers[~np.isnan(numbers)]
    is_varied = len(np.unique(known)) >= min(_FEWEST_VALUES, len(known))
    return is_varied and 2 * len(known) > len(numbers)


def _pivoted(
    table: Table,
    pivot: Pivot,
    limits: Limits,
    needed: Sequence[str],
    assays: Sequence[str] | None,
    is_planned: bool,
) -> tuple[Table, dict[int, str]]:
    """Also gives what is wrong with any sample."""
    cells, index = Cells(table), ColumnIndex(table.names)
    sample, assay, value = (index.require(name, "The long table") for name in astuple(pivot))
    (ids, rows), (names, columns) = cells.categories(sample), cells.categories(assay)
    unnamed = np.flatnonzero((rows < 0) | (columns < 0)).tolist()
    rows = np.where(rows < 0, len(ids), rows)  # Rows without an id count as one more sample.
    n_samples = int(rows.max()) + 1
    faults = {int(rows[r]): f"row {table.row_number(r)} does not name both" for r in unnamed}
    faults |= {int(rows[r]): f"row {table.row_number(r)} is broken" for r in table.broken}
    if assays is not None:
        others = {*map(fold, table.names)}
        wanted = [name for name in assays if fold(name) not in others]
        names, columns = _only_wanted(names, columns, wanted, is_planned)
    used = np.flatnonzero(columns >= 0)
    names, columns = _with_spellings_merged(names, columns[used], rows[used])
    limits.check_shape(n_samples, len(names))
    places = np.full((len(names), n_samples), -1)
    places[columns, rows[used]] = used
    for at in np.flatnonzero(places[columns, rows[used]] != used).tolist():
        if (own := int(rows[used[at]])) not in faults:
            faults[own] = f"{ids[own]!r:.60} has {names[columns[at]]!r:.60} more than once"

    firsts = np.unique(rows, return_index=True)[1]
    about, unread, strays, read = {}, [], [], set() if assays is None else {*map(fold, needed)}
    for position in (p for p in range(len(table.names)) if p not in (assay, value)):
        name = table.names[position]
        sources, varying = _by_sample(cells.categories(position)[1], rows, firsts)
        if _UNIT.fullmatch(fold(name)):
            for row, why in _other_units(cells, position, used, columns, names):
                faults.setdefault(int(rows[row]), why)
        if not len(varying := varying[varying < len(ids)]) or fold(name) in read:
            about[name] = table.column(position).take(sources)
            faults |= {
                s: f"{ids[s]!r:.60} has several values of {name!r:.60}" for s in varying.tolist()
            }
        elif len(varying) <= _STRAY_SHARE * len(ids) or _may_be_label(cells, position, assay):
            strays.append(notice("long_column_varies", column=name, sample=ids[varying[0]]))
        else:
            unread.append(name)
    measured = [table.column(value).take(pa.array(each, mask=each < 0)) for each in places]
    wide = Table(
        tidy_names([*about, *names])[0],
        n_samples,
        arrays=[*about.values(), *measured],
        id_position=[*about].index(table.names[sample]),
        file_rows=firsts + 1 if table.file_rows is None else table.file_rows[firsts],
        origin=replace(table.origin, further_headers=(), pivot=pivot, described_by=[*about]),
    ).noting(notice("long_table", assay=pivot.assay, value=pivot.value, samples=len(ids)), *strays)
    return wide.noting(notice("long_columns_unread", columns=unread)) if unread else wide, faults


def _other_units(
    cells: Cells, position: int, rows: Array, assays: Array, names: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """Those of `rows` whose unit is not their assay's commonest."""
    units, codes = cells.categories(position)
    keys = [fold(unit).replace("μ", "u").replace(" ", "") for unit in units]
    firsts = np.array([*map({key: at for at, key in enumerate(keys)}.get, keys), -1])
    is_given = codes[rows] >= 0
    rows, assays, codes = rows[is_given], assays[is_given], firsts[codes[rows[is_given]]]
    pairs, counts = np.unique(np.c_[assays, codes], axis=0, return_counts=True)
    usual = np.zeros(len(names), dtype=int)
    by_count = pairs[np.argsort(counts, kind="stable")]
    usual[by_count[:, 0]] = by_count[:, 1]  # The last, which is the commonest, stays.
    for at in np.flatnonzero(codes != usual[assays]).tolist():
        both = f"{units[usual[assays[at]]]!r:.30} and in {units[codes[at]]!r:.30}"
        yield int(rows[at]), f"{names[assays[at]]!r:.60} is given in {both}"


def _may_be_label(cells: Cells, position: int, assay: int) -> bool:
    """Whether it has a few values, and describes neither the assays nor the run."""
    values, codes = cells.categories(position)
    name, (assays, which) = fold(cells.table.names[position]), cells.categories(assay)
    if len(values) > _MOST_CLASSES or RUN_DETAIL.fullmatch(name) or _UNIT.fullmatch(name):
        return False
    return len(np.unique(np.c_[which, codes][codes >= 0], axis=0)) > len(assays)


def _only_wanted(
    names: list[str], columns: Array, wanted: Sequence[str], adds_lacking: bool
) -> tuple[list[str], Array]:
    """Other assays get -1, and take no room. One that no sample has is added, since a sample must
    be read alike whether or not another has it."""
    at = pair(Names(wanted), Names(names)).at.tolist()
    found = {fold(names[number]) for number in at if number >= 0}
    kept = [number for number, name in enumerate(names) if fold(name) in found]
    lacking = [name for name, number in zip(wanted, at, strict=True) if number < 0]
    renumbered = np.full(len(names) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    return [names[n] for n in kept] + lacking * bool(adds_lacking and kept), renumbered[columns]


def _with_spellings_merged(
    names: list[str], columns: Array, rows: Array
) -> tuple[list[str], Array]:
    """Assays that differ only in letter case are one, unless a sample has both."""
    first_of: dict[str, int] = {}
    firsts = np.array([first_of.setdefault(fold(name), i) for i, name in enumerate(names)], int)
    merged = firsts[columns]
    pairs, counts = np.unique(np.c_[rows, merged], axis=0, return_counts=True)
    are_distinct = np.isin(merged, pairs[counts > 1, 1])
    merged = np.where(are_distinct, columns, merged)
    kept = np.union1d(merged, firsts).astype(int)
    return [names[number] for number in kept], np.searchsorted(kept, merged)


def _by_sample(codes: Array, rows: Array, firsts: Array) -> tuple[Array, Array]:
    """For each sample, a row that has its value; and the samples that have several values."""
    sources = firsts.copy()
    filled = np.flatnonzero(codes >= 0)
    sources[rows[filled]] = filled
    differs = codes[filled] != codes[sources][rows[filled]]
    return sources, np.unique(rows[filled[differs]])
