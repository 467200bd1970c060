"""AnnData and MuData objects, as the files that they would write. Every door reads those."""

import io
from typing import IO, Any


def is_annotated(data: Any) -> bool:
    return hasattr(data, "obs_names") and hasattr(data, "obsm")


def annotated_file(data: Any) -> IO[bytes]:
    """Their own `write` would change them, and needs a path."""
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as root:
        _write(root, data)
    buffer.seek(0)
    return buffer


def _write(group: Any, data: Any) -> None:
    from anndata.io import write_elem

    write_elem(group, "obs", _storable(data.obs))
    obsm = {n: _storable(m) if hasattr(m, "iloc") else m for n, m in data.obsm.items()}
    write_elem(group, "obsm", obsm)
    if hasattr(data, "mod"):
        group.attrs["axis"] = data.axis
        for name, modality in data.mod.items():
            _write(group.require_group("mod").create_group(name), modality)
        group["mod"].attrs["mod-order"] = list(data.mod)
        return
    layers = {name: layer for name, layer in data.layers.items() if name is not None}  # None is X.
    parts = {"X": data.X, "var": _storable(data.var[[]]), "layers": layers}
    if data.raw is not None:
        parts["raw"] = {"X": data.raw.X, "var": _storable(data.raw.var[[]])}
    for name, part in parts.items():
        if part is not None:
            write_elem(group, name, part)


def _storable(frame: Any) -> Any:
    """Text with gaps can only be stored as categories."""
    texts = [name for name, kind in frame.dtypes.items() if kind.kind == "O" and kind != "category"]
    frame = frame.set_axis(frame.index.astype(object)).astype(dict.fromkeys(texts, "category"))
    for name in frame.select_dtypes("category"):
        kinds = frame[name].cat.categories
        if kinds.dtype.kind == "O":
            frame[name] = frame[name].cat.rename_categories(kinds.astype(str).astype(object))
    return frame
