"""AnnData: X holds the features, and the columns of `obs` describe the samples."""

from mklserve.data.readers.decoders import decode, require_hdf5
from mklserve.data.readers.source import Source
from mklserve.data.tables.inline import from_rows
from mklserve.data.tables.table import Table

IS_TEXT = False


def recognises(source: Source) -> bool:
    return source.head.startswith(b"\x89HDF\r\n")


def read(source: Source) -> Table:
    require_hdf5("HDF5, as AnnData is")
    matrix, names, ids, obs = decode("anndata", "h5ad", source.file, source.limits)
    return from_rows(matrix, names, source.limits).annotated(obs).with_ids("obs_names", ids)
