"""Building blocks that turn records into plain values and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from scipy import sparse

_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Codec:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_PLAIN = Codec(lambda value: value, lambda value: value)


def record(make: Callable[..., Any], /, **fields: str | tuple[str, Codec]) -> Codec:
    """Each keyword is an attribute, and its value the stored name, with a codec if it needs one."""
    spec = {name: (how, _PLAIN) if isinstance(how, str) else how for name, how in fields.items()}
    return Codec(
        lambda value: {
            key: codec.write(getattr(value, name)) for name, (key, codec) in spec.items()
        },
        lambda stored: make(
            **{name: codec.read(stored[key]) for name, (key, codec) in spec.items()}
        ),
    )


def reply(model: type[BaseModel]) -> Codec:
    return Codec(lambda value: value.model_dump(), model.model_validate)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda stored: None if stored is None else codec.read(stored),
    )


def each(codec: Codec) -> Codec:
    return Codec(
        lambda values: [*map(codec.write, values)], lambda stored: [*map(codec.read, stored)]
    )


def pairs(key: Codec, value: Codec) -> Codec:
    """A mapping, as a list of its items."""
    return Codec(
        lambda mapping: [[key.write(k), value.write(v)] for k, v in mapping.items()],
        lambda stored: {key.read(k): value.read(v) for k, v in stored},
    )


def by_name(value: Codec) -> Codec:
    return pairs(_PLAIN, value)


def _write_matrix(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    return {"shape": list(matrix.shape), **{part: getattr(matrix, part) for part in _SPARSE_PARTS}}


def _read_matrix(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    matrix = sparse.csr_array(tuple(stored[part] for part in _SPARSE_PARTS), tuple(stored["shape"]))
    matrix.check_format()  # Compiled loops trust the indices, and an export may come from anyone.
    return matrix


MATRIX = Codec(_write_matrix, _read_matrix)
