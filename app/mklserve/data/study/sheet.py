"""Finds the table of samples where it comes in pieces, or inside a container."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mklserve.data.study.ids import ids_of, repeated
from mklserve.data.tables.pairing import Names, pair_exactly
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice

Files = Mapping[str, Table]
_PATIENT, _SAMPLE = "PATIENT_ID", "SAMPLE_ID"  # As cBioPortal spells them.


def sheet_and_views(table: Table, files: Files) -> tuple[Table, Files]:
    files = modalities(files, table.parts)
    table, files = _with_patients(replace(table, parts={}), files)
    return _labelled_by_position(table, files) if files else (table, files)


def modalities(files: Files, known: Files | None = None) -> Files:
    """A container among the view files stands for its parts."""
    found = dict(known or {})
    for name, file in files.items():
        parts = file.parts or {name: file}
        if twice := sorted(found.keys() & parts.keys()):
            raise InvalidInputError(f"Two views have the name {listing(twice)}; rename one.")
        found |= parts
    return found


def _with_patients(table: Table, files: Files) -> tuple[Table, Files]:
    """cBioPortal keeps what is known of patients in one file, and their samples in another."""
    clinical = {name: t for name, t in (("", table), *files.items()) if _PATIENT in t.names}
    of_samples = [name for name, t in clinical.items() if _SAMPLE in t.names]
    of_patients = [name for name in clinical if name not in of_samples]
    if "" not in clinical or len(of_samples) != 1 or len(of_patients) > 1:
        return table, files
    samples = clinical[of_samples[0]]
    group = samples.names.index(_PATIENT)
    owners = ids_of(samples, group)
    if of_patients:
        samples = _beside_patients(samples, owners, clinical[of_patients[0]])
    if of_patients or (repeated(owners) and all(owners)):
        samples = replace(samples, id_position=samples.names.index(_SAMPLE), group_position=group)
    return samples, {name: file for name, file in files.items() if name not in clinical}


def _beside_patients(samples: Table, owners: list[str | None], patients: Table) -> Table:
    ids = ids_of(patients, patients.names.index(_PATIENT))
    if twice := repeated(ids):
        raise InvalidInputError(f"The file of patients repeats {listing(twice, 4)}.")
    if not (found := pair_exactly(Names(owners), Names(ids))).hits:
        raise InvalidInputError(
            f"The files of samples and of patients have no {_PATIENT} in common: "
            f"{listing(owners, 3)}, and {listing(ids, 3)}."
        )
    own = patients.take(found.at)
    for position, name in enumerate(own.names):
        if name != _PATIENT:
            kind = {len(samples.names): own.declared[position]} if position in own.declared else {}
            samples = samples.with_column(name, own.column(position))
            samples = replace(samples, declared={**samples.declared, **kind})
    joined = notice("patients_joined", samples=int(np.sum(found.at >= 0)), patients=found.hits)
    return samples.noting(*patients.notices, joined)


def _labelled_by_position(table: Table, files: Files) -> tuple[Table, Files]:
    """The labels may be the table or one of the view files. As the table, they follow the first
    view file, and the others are joined to that by their ids."""
    for name, labels in files.items():
        if labels.origin.labels_only:
            _check_counts(labels, table)
            labelled = table.annotated({labels.names[0]: labels.column(0)}).noting(*labels.notices)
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
