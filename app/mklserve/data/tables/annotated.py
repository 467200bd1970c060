"""AnnData and MuData objects, as the files that they would write, so that one reader serves."""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np


def is_annotated(data: Any) -> bool:
    return hasattr(data, "obs_names") and hasattr(data, "obsm")


def annotated_file(data: Any) -> IO[bytes]:
    """The object's own `write` would modify it, and needs a path."""
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as root:
        _write(root, data)
    buffer.seek(0)
    return buffer


def _write(group: Any, data: Any) -> None:
    _write_frame(group, "obs", data.obs)
    _write_items(group, "obsm", data.obsm)
    if hasattr(data, "mod"):
        group.attrs["axis"] = data.axis
        for name, modality in data.mod.items():
            _write(group.require_group("mod").create_group(name), modality)
        group["mod"].attrs["mod-order"] = list(data.mod)
        return
    # The layer None is X.
    _write_items(group, "layers", {n: m for n, m in data.layers.items() if n is not None})
    _write_matrix(group, data)
    if data.raw is not None:
        _write_matrix(group.create_group("raw"), data.raw)


def _write_matrix(group: Any, data: Any) -> None:
    from anndata.io import write_elem

    _write_frame(group, "var", data.var[[]])
    if data.X is not None:
        write_elem(group, "X", data.X)


def _write_items(group: Any, key: str, items: Mapping[str, Any]) -> None:
    """In anndata's numbered layout, in which a name may hold any character."""
    from anndata.io import write_elem

    node = group.create_group(key)
    node.attrs.update({"encoding-type": "dict", "encoding-version": "0.2.0"})
    write_elem(node, "keys", np.array([*items], dtype=object))
    for number, item in enumerate(items.values()):
        write = _write_frame if hasattr(item, "iloc") else write_elem
        write(node, f"item_{number}", item)


def _write_frame(group: Any, key: str, frame: Any) -> None:
    from anndata.io import write_elem

    names, node = [*map(str, frame.columns)], group.create_group(key)
    frame = _storable(frame.set_axis(range(len(names)), axis=1))
    node.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.3.0"})
    node.attrs["df:index"] = len(names)
    write_elem(node, "columns", np.array([*names, ""], dtype=object))
    columns = [*(frame[name].values for name in frame), frame.index.to_numpy()]
    for number, column in enumerate(columns):
        write_elem(node, f"column_{number}", column)


def _storable(frame: Any) -> Any:
    """Text with missing values can only be stored as categories, and dates only as text."""
    for name in (name for name, kind in frame.dtypes.items() if kind.kind in "Mm"):
        frame[name] = frame[name].astype(str).astype(object).where(frame[name].notna())
    texts = [name for name, kind in frame.dtypes.items() if kind.kind == "O" and kind != "category"]
    frame = frame.set_axis(frame.index.astype(object)).astype(dict.fromkeys(texts, "category"))
    for name in frame.select_dtypes("category"):
        kinds = frame[name].cat.categories
        if kinds.dtype.kind == "O":
            frame[name] = frame[name].cat.rename_categories(kinds.astype(str).astype(object))
    return frame
