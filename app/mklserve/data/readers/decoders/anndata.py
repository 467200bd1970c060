"""The matrices and annotations of AnnData and MuData files, in any layout that they have had."""

from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits, enforce
from mklserve.data.readers.decoders import FROM_BIOM
from mklserve.data.readers.decoders.hdf5 import open_closed, values_of
from mklserve.errors import InvalidInputError
from mklserve.notices import listing

Columns = dict[str, list[Any]]
_NUMBERED = {
    ("dataframe", "0.3.0"): ("columns", "df:columns", "column"),
    ("dict", "0.2.0"): ("keys", "dict:keys", "item"),
}


class Annotated(NamedTuple):
    ids: list[Any]
    obs: Columns
    categorical: list[str]  # Those of `obs` whose numbers are categories.
    matrix: Any = None
    names: list[Any] | None = None
    layer: str | None = None  # None for X.
    layers: Sequence[str] = ()  # All that it has beside X.


def decode(file: IO[bytes], limits: Limits, layer: str | None) -> dict[str, tuple[Any, ...]]:
    """The fields of `Annotated`: under "" of the file itself, and of each modality by its name."""
    root = open_closed(file)
    if {"observation", "sample"} <= root.keys():
        raise InvalidInputError(f"The file is a BIOM table; run {FROM_BIOM}.")
    if not ({"obs", "var"} <= root.keys() or {"obs", "mod"} <= root.keys()):
        raise InvalidInputError(
            f"The file is HDF5, but neither AnnData nor MuData: it has {listing(root)}."
        )
    groups = {"": root}
    # A MuData's own obsm also has a mask for each modality, under that one's name.
    joint = [name for name in _children(root.get("obsm")) if name not in root.get("mod", ())]
    if "mod" in root and layer not in joint:
        _check_modalities(root)
        enforce(len(root["mod"]), limits.max_kernels, "modalities", "max_kernels")
        order = [_text(name) for name in root["mod"].attrs.get("mod-order", ())]
        groups = {name: root["mod"][name] for name in dict.fromkeys([*order, *root["mod"]])}
    offered = {name: _layers(group) for name, group in groups.items()}
    if layer not in (None, "X") and not any(layer in own for own in offered.values()):
        known = dict.fromkeys(["X", *(name for own in offered.values() for name in own), *joint])
        raise InvalidInputError(
            f"read.layer: the file has no {listing([layer])}. It has {listing(known)}."
        )
    found, cells = {"": _about_samples(root, limits)} if "" not in groups else {}, 0
    for name, group in groups.items():
        found[name] = _annotated(group, offered[name], layer, limits)
        limits.check_shape(1, 1, cells := cells + found[name].matrix.size)
    return {name: tuple(each) for name, each in found.items()}


def _check_modalities(root: Any) -> None:
    if root.attrs.get("axis", 0) != 0:
        raise InvalidInputError(
            "The MuData holds several cohorts of the same features, and no views of the same "
            'samples. Join them first: anndata.concat(mdata.mod, label="cohort").'
        )
    if nested := [name for name, group in root["mod"].items() if "mod" in group]:
        raise InvalidInputError(
            f"In the MuData, {listing(nested)} is a MuData itself. Move its modalities to the top."
        )


def _layers(group: Any) -> dict[str, Any]:
    found = _children(group.get("obsm")) | _children(group.get("layers"))
    is_there = isinstance(group.get("raw"), h5py.Group)
    raw = group.get("raw/X") if is_there else group.get("raw.X")
    return found | ({} if raw is None else {"raw": raw})


def _about_samples(group: Any, limits: Limits) -> Annotated:
    ids, obs = _frame(group, "obs", limits)
    if any(len(cells) != len(ids) for cells in obs.values()):
        raise ValueError("the columns of obs differ in size")
    nodes = _children(group["obs"])
    coded = [name for name in obs if name in nodes and _is_categorical(nodes[name])]
    are_numbers = [name for name in coded if not any(isinstance(c, str) for c in obs[name])]
    return Annotated(ids, obs, are_numbers)


def _is_categorical(node: Any) -> bool:
    return "categories" in (node if isinstance(node, h5py.Group) else node.attrs)


def _annotated(group: Any, layers: dict[str, Any], wanted: str | None, limits: Limits) -> Annotated:
    layer = wanted if wanted in layers else None
    if layer is None and "X" not in group:
        raise InvalidInputError(
            f"The AnnData has no X. Name one of {listing(layers)} in read.layer."
        )
    node, about = layers[layer] if layer else group["X"], _about_samples(group, limits)
    if _text(node.attrs.get("encoding-type")) == "dataframe":  # In obsm.
        columns = _frame({"obsm": node}, "obsm", limits)[1]
        matrix, names = np.array([*columns.values()], dtype=np.float64).T, [*columns]
    elif layer and layer != "raw" and layer not in _children(group.get("layers")):
        matrix = _matrix(node, limits)
        names = [f"{layer}_{number}" for number in range(1, matrix.shape[1] + 1)]
    else:
        var = next(v for v in ("raw/var", "raw.var", "var")[2 * (layer != "raw") :] if v in group)
        matrix, names = _matrix(node, limits), _frame(group, var, limits)[0]
    if matrix.shape != (len(about.ids), len(names)):
        raise ValueError("X, obs and var differ in size")
    return about._replace(matrix=matrix, names=names, layer=layer, layers=[*layers])


def _matrix(node: Any, limits: Limits) -> Any:
    if isinstance(node, h5py.Dataset):
        limits.check_shape(*node.shape)
        return values_of(node, limits).astype(np.float64)
    n_rows, n_columns = map(int, node.attrs.get("shape", node.attrs.get("h5sparse_shape")))
    limits.check_shape(n_rows, n_columns, node["data"].size)
    form = _text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format")))
    parts = tuple(values_of(node[part], limits) for part in ("data", "indices", "indptr"))
    make = sparse.csc_array if form.startswith("csc") else sparse.csr_array
    matrix = make(parts, (n_rows, n_columns))
    matrix.check_format()
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    matrix.sum_duplicates()
    return matrix


def _frame(root: Any, name: str, limits: Limits) -> tuple[list[Any], Columns]:
    node = root[name]
    if isinstance(node, h5py.Dataset):  # Before 0.7: one array of records, with categories apart.
        records, columns = values_of(node, limits), {}
        for field in records.dtype.names:
            kinds = root.get(f"uns/{field}_categories")
            cells = _cells(records[field])
            columns[field] = cells if kinds is None else _named(cells, _column(kinds, limits))
        return columns.pop(records.dtype.names[0]), columns
    children = _children(node)
    if "column-order" in node.attrs:
        index = _column(node[_text(node.attrs["_index"])], limits)
    elif "df:index" in node.attrs:
        index = _column(node[f"column_{int(node.attrs['df:index'])}"], limits)
    else:
        limits.check_shape(n_rows := int(node.attrs["df:shape"][0]), 1)
        index = [*map(str, range(n_rows))]
    children = children if name[:3] == "obs" else {}
    limits.check_shape(1, len(children), len(index) * len(children))
    return index, {column: _column(child, limits) for column, child in children.items()}


def _children(group: Any) -> dict[str, Any]:
    """A data frame's columns, or a mapping's items. From anndata 0.14 they may be numbered, with
    their names in an array beside them."""
    if not isinstance(group, h5py.Group):
        return {}
    if "column-order" in group.attrs:
        return {name: group[name] for name in map(_text, group.attrs["column-order"])}
    encoding = tuple(_text(group.attrs.get(f"encoding-{part}")) for part in ("type", "version"))
    if encoding not in _NUMBERED:
        return dict(group)
    (key, attribute, prefix), index = _NUMBERED[encoding], group.attrs.get("df:index")
    names = group.attrs[attribute] if attribute in group.attrs else values_of(group[key], Limits())
    return {_text(name): group[f"{prefix}_{i}"] for i, name in enumerate(names) if i != index}


def _column(node: Any, limits: Limits) -> list[Any]:
    if isinstance(node, h5py.Dataset):
        limits.check_shape(min(node.size, 1), 1, node.size)
        cells = _cells(values_of(node, limits).ravel())
        kinds = node.attrs.get("categories")  # In 0.7.
        return cells if kinds is None else _named(cells, _column(node.file[kinds], limits))
    if "codes" in node:
        return _named(_column(node["codes"], limits), _column(node["categories"], limits))
    pairs = zip(_column(node["values"], limits), _column(node["mask"], limits), strict=True)
    return [None if is_missing else value for value, is_missing in pairs]


def _cells(values: Any) -> list[Any]:
    return [_text(v) for v in values] if values.dtype.kind in "OSU" else list(values.tolist())


def _named(codes: list[int], categories: list[Any]) -> list[Any]:
    return [None if code < 0 else categories[code] for code in codes]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
