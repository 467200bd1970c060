"""Labels without ids, which go with another file's samples by their position."""

from collections.abc import Mapping
from dataclasses import replace

from mklserve.data.table import Table
from mklserve.errors import InvalidInputError


def labelled_by_position(
    table: Table, files: Mapping[str, Table]
) -> tuple[Table, Mapping[str, Table]]:
    """The labels may be the table or one of the view files. As the table, they follow the first
    view file, and the others are joined to that by their ids."""
    for name, labels in files.items():
        if labels.origin.labels_only:
            _check_counts(labels, table)
            labelled = table.annotated({labels.names[0]: labels.column(0)}).noting(*labels.notes)
            others = {other: file for other, file in files.items() if other != name}
            return replace(labelled, target_position=len(table.names)), others
    if not table.origin.labels_only:
        return table, files
    name, first = next(iter(files.items()))
    if first.id_position is None and first.n_rows != table.n_rows:
        ids = first.names[-table.n_rows :] if 0 < len(first.names) - table.n_rows <= 2 else None
        if ids is not None:
            return table.with_ids("id", ids), files
    _check_counts(table, first)
    if first.id_position is None:
        first = first.with_ids("sample number", list(range(1, first.n_rows + 1)))
    assert first.id_position is not None
    return table.with_ids("id", first.column(first.id_position)), {**files, name: first}


def _check_counts(labels: Table, samples: Table) -> None:
    if labels.n_rows != samples.n_rows:
        raise InvalidInputError(
            f"The CLS file has {labels.n_rows} labels, but the data has {samples.n_rows} samples. "
            "They are matched by position, so the counts must agree."
        )
