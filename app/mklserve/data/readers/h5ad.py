"""AnnData: X holds the features, and the columns of `obs` describe the samples. MuData is a table
of samples with one AnnData for each view."""

from collections import Counter
from dataclasses import replace
from typing import Any

from mklserve.data.readers.decoders import decode, require_hdf5
from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_rows
from mklserve.data.tables.table import Table
from mklserve.notices import notice

IS_TEXT = False


def recognises(source: Source) -> bool:
    return source.head.startswith((b"\x89HDF\r\n", b"MuData (format-version"))


def read(source: Source) -> Table:
    require_hdf5("HDF5, as AnnData and MuData are")
    from mklserve.data.readers.decoders.anndata import Annotated

    found = decode("anndata", "h5ad", source.file, source.limits, layer=source.options.layer)
    parts = {name: Annotated(*fields) for name, fields in found.items()}
    whole = parts.pop("")
    table = _table(_with_modalities(whole, parts), source)
    return replace(table, parts={name: _table(part, source) for name, part in parts.items()})


def _table(found: Any, source: Source) -> Table:
    table = Table([], len(found.ids))
    if found.matrix is not None:
        table = from_rows(found.matrix, found.names, source.limits)
    if found.layers and not found.layer and source.options.layer != "X":
        table = table.noting(notice("layers_unread", layers=[*found.layers]))
    places = {name: position for position, name in enumerate(found.obs, len(table.names))}
    declared = {places[name]: "categorical" for name in found.categorical}
    return replace(table.annotated(found.obs), declared=declared).with_ids("obs_names", found.ids)


def _with_modalities(whole: Any, parts: dict[str, Any]) -> Any:
    """What one modality knows of the samples goes by its plain name, where that is free."""
    obs, categorical = dict(whole.obs), list(whole.categorical)
    uses = Counter([*obs, *(column for part in parts.values() for column in part.obs)])
    for name, part in parts.items():
        for column, cells in part.obs.items():
            title, by_id = (
                column if uses[column] == 1 else f"{name}:{column}",
                dict(zip(part.ids, cells, strict=True)),
            )
            obs.pop(f"{name}:{column}", None)
            obs[title] = [by_id.get(sample) for sample in whole.ids]
            categorical += [title] * (column in part.categorical)
    return whole._replace(obs=obs, categorical=[name for name in categorical if name in obs])
