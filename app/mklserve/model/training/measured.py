"""Which columns were measured together, what they are taken for, and what is worth saying of it."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mklserve.data.columns.measurements import describe, row_totals
from mklserve.data.columns.schema import Measured, Schema
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import auc
from mklserve.model.training.study import OTHER_COLUMNS
from mklserve.notices import Notice, listing, notice
from mklserve.options import FitOptions

_TELLING_AUC, _RIGOUR = (
    0.65,
    3.3,
)  # A total is named if its AUC is this, and so many errors from 0.5.


def measured_blocks(
    schema: Schema,
    views: Mapping[str, list[int]],
    gene_sets: Collection[str],
    options: FitOptions,
    features: Matrix,
    rows: Array,
    warnings: list[Notice],
) -> list[Measured]:
    given, blocks = options.measurements, _blocks(schema, views, gene_sets)
    told: dict[str, str] = dict(given) if isinstance(given, dict) else {}
    told = {
        n: kind for n, kind in told.items() if n in blocks or kind != "signal" or not schema.signals
    }
    if unknown := told.keys() - blocks.keys():
        raise InvalidInputError(
            f"measurements: no numbers were measured together as {listing(sorted(unknown))}; there "
            f"are {listing(blocks) or 'none'}. Views that overlap, and gene sets, go by their file."
        )
    if isinstance(given, str):  # The sample sheet's own columns are no measurement.
        told = {name: given for name in blocks if name != OTHER_COLUMNS or len(blocks) == 1}
    usual, scalars, found = None if _may_detect(options) else "plain", [*schema.scalars], []
    for name, columns in blocks.items():
        places = np.searchsorted(scalars, columns)
        kind = "plain" if told.get(name) == "signal" else told.get(name, usual)
        block = describe(name, kind, features, rows, np.array(columns), places)
        if name not in told and block.kind != "plain":
            warnings.append(notice(f"{block.kind}_detected", view=name, count=len(block.columns)))
        found.append(block)
    return found


def _blocks(
    schema: Schema, views: Mapping[str, list[int]], gene_sets: Collection[str]
) -> dict[str, list[int]]:
    """Each view that shares no column with another; and the other columns, by their file."""
    owners: dict[int, list[str]] = {}
    for name, columns in views.items():
        for position in columns:
            owners.setdefault(position, []).append(name)
    shared = {name for names in owners.values() if len(names) > 1 for name in names}.union(
        gene_sets
    )
    blocks: dict[str, list[int]] = {}
    for position, column in schema.scalars.items():
        if column.kind == "numeric":
            own = [name for name in owners.get(position, ()) if name not in shared]
            blocks.setdefault(own[0] if own else column.source or "all", []).append(position)
    return blocks


def _may_detect(options: FitOptions) -> bool:
    """Counts and intensities are not detected if the caller has said how to scale the values."""
    specs = options.kernels if isinstance(options.kernels, list) else []
    scales = {options.scale, *(spec.scale for spec in specs)}
    has_bits = any(spec.type in ("jaccard", "tanimoto") for spec in specs)
    return not (
        options.as_given or options.kernels == "paper" or has_bits or scales & {"none", "tfidf"}
    )


def depth_warnings(
    schema: Schema, features: Matrix, labels: Array, groups: Array | None, classes: Sequence[object]
) -> list[Notice]:
    """`features` are the training rows', with counts as they were sent."""
    found = []
    for block in schema.counts:
        totals = row_totals(features, schema.features_of[block.name])
        rows = totals > 0
        if rows.sum() < 2 or totals[rows].std() < 0.1 * totals[rows].mean():
            continue
        ranking, telling = np.stack([-totals[rows], totals[rows]], axis=1)[None], []
        for label in np.unique(labels[rows]).tolist():
            if area := auc(ranking, (labels[rows] == label).astype(int)):
                effective = Dependence(groups).among(rows).effective_rows(area)
                strength = max(area.value, 1 - area.value)
                if strength > max(_TELLING_AUC, 0.5 + _RIGOUR * 0.5 / np.sqrt(effective)):
                    telling.append((strength, label))
        if telling:
            strength, label = max(telling)
            found.append(
                notice("totals_predict_label", view=block.name, label=classes[label], auc=strength)
            )
    return found
