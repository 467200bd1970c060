"""GEO series matrix files: lines about the samples, then a table with a column for each."""

from collections.abc import Collection
from dataclasses import replace

from mklserve.data.readers.grid import table_from_pieces
from mklserve.data.readers.header import Top
from mklserve.data.readers.source import Source
from mklserve.data.readers.splitting import split_text
from mklserve.data.tables.table import Origin, Table
from mklserve.data.tables.transpose import turned
from mklserve.errors import InvalidInputError
from mklserve.notices import listing

IS_TEXT = True

_DESCRIBING = ("title", "source_name_ch1", "source_name_ch2", "organism_ch1", "platform_id")


def recognises(source: Source) -> bool:
    return source.start.lstrip('\n"').startswith(("!Series_", "!Sample_", "!series_matrix_"))


def read(source: Source) -> Table:
    lines, limits = enumerate(map(_cells, source.lines()), 1), source.limits
    about: list[tuple[str, list[str]]] = []
    for _, cells in lines:
        if cells[:1] == ["!series_matrix_table_begin"]:
            break
        if cells and cells[0].startswith("!Sample_"):
            about.append((cells[0].removeprefix("!Sample_"), cells[1:]))
            limits.check_shape(len(cells) - 1, len(about))
    row, header = next(lines, (0, []))
    if len(header) < 2 or len(next(lines, (0, []))[1]) < 2:
        return _sample_sheet(about, source)
    pieces = split_text(source.text(), "\t", len(header), limits)
    probes, _ = table_from_pieces(pieces, Top(len(header), header, row + 1), source)
    if not any("!series_matrix_table_end" in line[:30] for line in source.lines()):
        raise InvalidInputError(
            "The GEO series matrix lacks its last line, !series_matrix_table_end; it may be cut "
            "short."
        )
    ids = probes.names[1:]
    names = [name or "" for name in probes.column(0).to_pylist()]
    table = turned(probes, names, range(1, len(probes.names)), limits)
    table = table.annotated(_annotations(about, len(ids), source)).with_ids("geo_accession", ids)
    return replace(table, origin=replace(table.origin, textual=True))


def _cells(line: str) -> list[str]:
    """GEO quotes every text, but does not escape the quotes inside."""
    cells = line.rstrip("\n").split("\t")
    return [c[1:-1] if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells]


def _sample_sheet(about: list[tuple[str, list[str]]], source: Source) -> Table:
    ids = [*filter(None, dict(about).get("geo_accession", ()))]
    if not (ids and source.expected.has_ids):
        raise InvalidInputError(
            "The GEO series matrix has no table of values. For sequencing studies, GEO keeps the "
            "counts in a supplementary file: send that as a view file, beside this one."
        )
    columns = _annotations(about, len(ids), source, (*_DESCRIBING, "description"))
    table = Table([], len(ids), origin=Origin(textual=True))
    return table.annotated(columns).with_ids("geo_accession", ids)


def _annotations(
    about: list[tuple[str, list[str]]],
    n_samples: int,
    source: Source,
    wanted: Collection[str] = _DESCRIBING,
) -> dict[str, list[str | None]]:
    """A characteristic is "key: value", and a key need not be on the same line for all samples."""
    columns: dict[str, list[str | None]] = {}
    for number, (field, cells) in enumerate(about):
        is_characteristic = field.startswith("characteristics")
        if not (is_characteristic or field in wanted):
            continue
        if any(cells[n_samples:]) or len(cells) < n_samples:
            raise InvalidInputError(
                f"The line {listing(['!Sample_' + field])} has {len(cells)} cells for {n_samples} "
                "samples."
            )
        for sample, cell in enumerate(cells[:n_samples]):
            key, colon, value = cell.partition(":") if is_characteristic else ("", "", cell)
            if not colon:
                key, value = f"{field}.{number}" if is_characteristic else field, cell
            if value.strip():
                key = key.strip() + " (ch2)" * (is_characteristic and field.endswith("ch2"))
                if key not in columns:
                    source.limits.check_shape(n_samples, len(columns))
                    columns[key] = [None] * n_samples
                columns[key][sample] = value.strip()
    return columns
