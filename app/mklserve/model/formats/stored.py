"""The stored form of a model and of a queued job: plain dicts of arrays and built-in values.

A dataclass is stored by its fields' names, so those are the format, and tests/releases pins them. A
change to one needs a new FORMAT_VERSION, a conversion in upgrades.py, and a fixture. What is
written out here is stored otherwise, to save room or time.
"""

import collections.abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from types import GenericAlias
from typing import Any, get_args, get_origin

import cattrs
import numpy as np
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from pydantic import BaseModel
from scipy import sparse

from mklserve.data.columns import KINDS, Column
from mklserve.errors import UnreadableModelError
from mklserve.learn.arrays import Absences, Array, Matrix
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import Family
from mklserve.learn.gram.patchwork import Patchwork, Scorer
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.selection.refits import Pattern
from mklserve.model.formats import upgrades
from mklserve.model.formats.archive import FORMAT_VERSION, Stored
from mklserve.model.state import ModelState
from mklserve.model.training.prepare import JobInput
from mklserve.schemas import ClassLabel

_SPARSE_PARTS = ("data", "indices", "indptr")
_OF_EVERY_COLUMN = {field.name for field in fields(Column)}

_OWN_DEFAULTS = {
    name: {f.name: f.default for f in fields(kind) if f.name not in _OF_EVERY_COLUMN}
    for name, kind in KINDS.items()
}

_converter = cattrs.Converter(
    detailed_validation=False,
    unstruct_collection_overrides={collections.abc.Sequence: list, tuple: list},
)


def model_to_stored(state: ModelState) -> Stored:
    return {"format_version": FORMAT_VERSION, **_converter.unstructure(state)}


def model_from_stored(stored: Stored) -> ModelState:
    try:
        return _converter.structure(upgrades.current_model(stored), ModelState)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise UnreadableModelError(f"The model is damaged: {error!r:.300}.") from None


def job_to_stored(job: JobInput) -> Stored:
    return {"format_version": FORMAT_VERSION, **_converter.unstructure(job)}


def job_from_stored(stored: Stored) -> JobInput:
    return _converter.structure(upgrades.current_job(stored), JobInput)


def _store_as(kind: Any, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> None:
    _converter.register_unstructure_hook_func(lambda other: other == kind, write)
    _converter.register_structure_hook_func(lambda other: other == kind, lambda v, _: read(v))


def _store_without(kind: type, name: str, default: object) -> None:
    write: Any = make_dict_unstructure_fn(kind, _converter, **{name: override(omit=True)})  # type: ignore[arg-type]
    read: Any = make_dict_structure_fn(kind, _converter)
    _converter.register_unstructure_hook(kind, write)
    _converter.register_structure_hook(kind, lambda stored, _: read({name: default, **stored}))


def _write_matrix(matrix: Matrix) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    return {"shape": list(matrix.shape), **{part: getattr(matrix, part) for part in _SPARSE_PARTS}}


def _read_matrix(stored: Any) -> Matrix:
    if not isinstance(stored, dict):
        return stored
    matrix = sparse.csr_array(tuple(stored[part] for part in _SPARSE_PARTS), tuple(stored["shape"]))
    matrix.check_format()  # Compiled loops trust the indices, and an export may come from anyone.
    return matrix


def _write_columns(columns: Sequence[Column]) -> Stored:
    """By field and not by column, since there may be very many."""

    def details(column: Column) -> Stored:
        defaults = _OWN_DEFAULTS[column.kind].items()
        return {
            name: value for name, usual in defaults if (value := getattr(column, name)) != usual
        }

    return {
        "names": [column.name for column in columns],
        "kinds": [column.kind for column in columns],
        "left_out": [column.left_out for column in columns],
        "missing": np.array([column.missing for column in columns], dtype=np.int64),
        "sources": [column.source for column in columns],
        "keys": [column.key for column in columns],
        "details": {str(p): own for p, column in enumerate(columns) if (own := details(column))},
    }


def _read_columns(stored: Stored) -> list[Column]:
    parts = (stored[part] for part in ("names", "kinds", "left_out", "sources"))
    keys = stored.get("keys") or [None] * len(stored["names"])  # Formats 1 and 2 have none.
    rows, details = zip(*parts, stored["missing"].tolist(), strict=True), stored["details"]
    return [
        KINDS[kind](
            name=name,
            left_out=why,
            missing=missing,
            source=source,
            key=keys[p],
            **details.get(str(p), {}),
        )
        for p, (name, kind, why, source, missing) in enumerate(rows)
    ]


def _write_expansions(expansions: Sequence[Expansion]) -> Stored:
    """They share their families, and so their support rows."""
    first = expansions[0]
    return {
        "support": _write_matrix(first.support),
        "families": _converter.unstructure(first.families, list[Family]),
        "column_means": {str(position): means for position, means in first.column_means.items()},
        "weights": np.array([expansion.weights for expansion in expansions]),
        "coefficients": np.array([expansion.coefficients for expansion in expansions]),
    }


def _read_expansions(stored: Stored) -> list[Expansion]:
    support, families = _read_matrix(stored["support"]), stored["families"]
    families = [replace(f, reference=support) for f in _converter.structure(families, list[Family])]
    means = {int(position): values for position, values in stored["column_means"].items()}
    found = zip(stored["weights"], stored["coefficients"], strict=True)
    return [Expansion(families, weights, coefficients, means) for weights, coefficients in found]


def _write_refits(refits: Mapping[Pattern, Expansion]) -> Stored | None:
    if not refits:
        return None
    return {"patterns": [*map(list, refits)], "expansions": _write_expansions([*refits.values()])}


def _read_refits(stored: Stored | None) -> dict[Pattern, Expansion]:
    if stored is None:
        return {}
    patterns, expansions = map(tuple, stored["patterns"]), _read_expansions(stored["expansions"])
    return dict(zip(patterns, expansions, strict=True))


def _is_mapping(kind: Any) -> bool:
    return get_origin(kind) is collections.abc.Mapping


def _as_pairs(mapping: Any) -> Any:
    return GenericAlias(list, GenericAlias(tuple, get_args(mapping)))


# A Mapping is stored as a list of pairs, since its keys may be no text, or a user's own.
_converter.register_unstructure_hook_factory(
    _is_mapping, lambda kind: lambda found: _converter.unstructure(found.items(), _as_pairs(kind))
)
_converter.register_structure_hook_func(
    _is_mapping, lambda pairs, kind: dict(_converter.structure(pairs, _as_pairs(kind)))
)
_converter.register_unstructure_hook(BaseModel, lambda reply: reply.model_dump())
_converter.register_structure_hook(BaseModel, lambda stored, kind: kind.model_validate(stored))
for _plain in (Array, ClassLabel, Sequence[Any], Sequence[str | None]):
    _store_as(_plain, lambda value: value, lambda value: value)
_store_as(Absences, dict, dict)
_store_as(Matrix, _write_matrix, _read_matrix)
_store_as(Sequence[Column], _write_columns, _read_columns)
_store_as(Mapping[Pattern, Expansion], _write_refits, _read_refits)
_store_without(Kernel, "features", ())  # Its family's scaler holds them.
_store_without(Family, "reference", None)  # Its expansion's support rows.
_converter.register_unstructure_hook(Expansion, lambda one: _write_expansions([one]))
_converter.register_structure_hook(Expansion, lambda stored, _: _read_expansions(stored)[0])
_converter.register_unstructure_hook(Scorer, _converter.unstructure)
_converter.register_structure_hook(
    Scorer,
    lambda stored, _: _converter.structure(stored, Patchwork if "cuts" in stored else Expansion),
)
