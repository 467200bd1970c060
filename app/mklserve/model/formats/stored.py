"""The stored form of a model and of a queued job: plain dicts of arrays and built-in values.

Every stored name is written out here, so that renaming an attribute cannot change the format. The
replies of schemas.py are stored by their own field names, which are public and so never change. A
change here needs a new FORMAT_VERSION, a conversion in upgrades.py, and a fixture.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mklserve.data.columns import KINDS, Column
from mklserve.data.columns.schema import GramColumns, Schema, ViewParts
from mklserve.errors import UnreadableModelError
from mklserve.learn.classifier import Classifier, Record, Router
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.evidence.weights import Theory
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import Family
from mklserve.learn.gram.patchwork import Cuts, Patchwork, Scorer
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.scaling import Scaler
from mklserve.model.formats import upgrades
from mklserve.model.formats.archive import FORMAT_VERSION, Stored
from mklserve.model.formats.codecs import (
    MATRIX,
    Codec,
    by_name,
    each,
    optional,
    pairs,
    record,
    reply,
)
from mklserve.model.state import (
    ColumnEffects,
    Evidence,
    ModelState,
    Provenance,
    Summary,
    TestedRows,
)
from mklserve.schemas import (
    Evaluation,
    FitSummary,
    KernelSpectrum,
    KernelWeights,
    TracePoint,
    Tuning,
)


def _write_columns(columns: Sequence[Column]) -> Stored:
    """By field and not by column, since there may be very many."""
    details = {str(position): own for position, c in enumerate(columns) if (own := _details(c))}
    return {
        "names": [column.name for column in columns],
        "kinds": [column.kind for column in columns],
        "left_out": [column.left_out for column in columns],
        "missing": np.array([column.missing for column in columns], dtype=np.int64),
        "sources": [column.source for column in columns],
        "details": details,
    }


def _details(column: Column) -> Stored:
    values = {key: getattr(column, name) for key, name in column.stored.items()}
    return {k: v for k, v in values.items() if v != getattr(type(column), column.stored[k])}


def _read_columns(stored: Stored) -> list[Column]:
    fields = (
        stored["names"],
        stored["kinds"],
        stored["left_out"],
        stored["missing"].tolist(),
        stored["sources"],
    )
    return [
        KINDS[kind](
            name=name,
            left_out=left_out,
            missing=missing,
            source=source,
            **{
                KINDS[kind].stored[k]: v
                for k, v in stored["details"].get(str(position), {}).items()
            },
        )
        for position, (name, kind, left_out, missing, source) in enumerate(
            zip(*fields, strict=True)
        )
    ]


SCHEMA = record(
    Schema,
    columns=("columns", Codec(_write_columns, _read_columns)),
    target="target",
    target_position="target_position",
    named="named",
    missing="missing",
    delimiter="delimiter",
    encoding="encoding",
    transposed="transposed",
    id_column="id_column",
    group_column="group_column",
    grams=("grams", by_name(record(GramColumns, size="size", ids="ids"))),
    views=("views", by_name(record(ViewParts, columns="columns", grams="grams"))),
)

_KERNEL = record(
    lambda **fields: Kernel(features=(), **fields),  # Its family's scaler holds the features.
    name="name",
    type="type",
    columns=("columns", optional(Codec(list, tuple))),
    view="view",
    group="group",
    scale="scale",
    metric="metric",
    gamma="gamma",
    width="width",
    degree="degree",
    coef0="coef0",
    k="k",
    terms="terms",
    center="center",
)
_SCALER = record(
    Scaler,
    features="features",
    fill="fill",
    shift="shift",
    factor="factor",
    keeps_sparse="keeps_sparse",
    quantiles="quantiles",
    projection="projection",
    damper="damper",
    counts="counts",
)


def _family(support: Any) -> Codec:
    return record(
        lambda **fields: Family(reference=support, **fields),
        positions="positions",
        kernels=("kernels", each(_KERNEL)),
        scaler=("scaler", _SCALER),
        typical_distance="typical_distance",
        lacking="lacking",
    )


def _write_expansions(expansions: Sequence[Expansion]) -> Stored:
    """They share their families, and so their support rows."""
    first = expansions[0]
    return {
        "support": MATRIX.write(first.support),
        "families": each(_family(None)).write(first.families),
        "column_means": {str(position): means for position, means in first.column_means.items()},
        "weights": np.array([expansion.weights for expansion in expansions]),
        "coefficients": np.array([expansion.coefficients for expansion in expansions]),
    }


def _read_expansions(stored: Stored) -> list[Expansion]:
    families = each(_family(MATRIX.read(stored["support"]))).read(stored["families"])
    means = {int(position): values for position, values in stored["column_means"].items()}
    found = zip(stored["weights"], stored["coefficients"], strict=True)
    return [Expansion(families, weights, coefficients, means) for weights, coefficients in found]


_EXPANSION = Codec(lambda one: _write_expansions([one]), lambda s: _read_expansions(s)[0])
_CUTS = record(
    Cuts,
    features="features",
    fill="fill",
    directions="directions",
    thresholds="thresholds",
    children="children",
)
_PATCHWORK = record(Patchwork, cuts=("cuts", _CUTS), regions=("regions", each(_EXPANSION)))


def _write_scorer(scorer: Scorer) -> Any:
    return (_PATCHWORK if isinstance(scorer, Patchwork) else _EXPANSION).write(scorer)


def _read_scorer(stored: Stored) -> Any:
    return (_PATCHWORK if "cuts" in stored else _EXPANSION).read(stored)


def _write_refits(refits: Mapping[tuple[int, ...], Expansion]) -> Stored | None:
    if not refits:
        return None
    return {"patterns": [*map(list, refits)], "expansions": _write_expansions([*refits.values()])}


def _read_refits(stored: Stored | None) -> dict[tuple[int, ...], Expansion]:
    if stored is None:
        return {}
    return dict(
        zip(map(tuple, stored["patterns"]), _read_expansions(stored["expansions"]), strict=True)
    )


_CALIBRATION = optional(
    record(Calibration, sharpness="sharpness", offsets="offsets", own_chances="own_chances")
)
_RECORD = record(
    Record,
    scores="scores",
    labels="labels",
    has_view="has_view",
    weights="weights",
    shifting="shifting",
)
_ROUTER = record(
    Router,
    calibrations=("calibrations", pairs(Codec(list, tuple), _CALIBRATION)),
    record=("record", optional(_RECORD)),
)
_CLASSIFIER = record(
    Classifier,
    expansion=("expansion", Codec(_write_scorer, _read_scorer)),
    calibration=("calibration", _CALIBRATION),
    views="views",
    class_counts="class_counts",
    refits=("refits", Codec(_write_refits, _read_refits)),
    router=("router", optional(_ROUTER)),
)
_FAMILIARITY = record(
    Familiarity,
    reference=("reference", MATRIX),
    fold_of="fold_of",
    features="features",
    indicators="indicators",
    labels="labels",
    groups="groups",
)
_THEORY = record(
    Theory,
    convergence=("convergence", each(reply(TracePoint))),
    spectra=("spectra", each(reply(KernelSpectrum))),
    margins="margins",
    radius_squared="radius_squared",
    norm_squared="norm_squared",
    q="q",
)
_COLUMN_EFFECTS = record(ColumnEffects, columns="columns", views="views", values="values")
_TESTED_ROWS = record(
    TestedRows,
    ids="ids",
    groups="groups",
    folds="folds",
    labels="labels",
    probabilities="probabilities",
)
_EVIDENCE = record(
    Evidence,
    theory=("theory", _THEORY),
    tuning=("tuning", optional(reply(Tuning))),
    cross_validation=("cross_validation", optional(reply(Evaluation))),
    holdout=("holdout", optional(reply(Evaluation))),
    notes="notes",
    column_effects=("column_effects", optional(_COLUMN_EFFECTS)),
    out_of_fold=("out_of_fold", optional(_TESTED_ROWS)),
)
TEXTS = each(Codec(str, str))
_SUMMARY = record(
    Summary,
    params="params",
    fit=("fit", optional(reply(FitSummary))),
    n_rows="n_rows",
    warnings=("warnings", TEXTS),
)
_PROVENANCE = record(
    Provenance, versions="versions", sample_ids="sample_ids", group_names="group_names"
)
_MODEL = record(
    ModelState,
    classes="classes",
    schema=("schema", SCHEMA),
    classifier=("classifier", _CLASSIFIER),
    familiarity=("familiarity", optional(_FAMILIARITY)),
    weights=("weights", reply(KernelWeights)),
    evidence=("evidence", _EVIDENCE),
    summary=("summary", _SUMMARY),
    provenance=("provenance", optional(_PROVENANCE)),
)


def model_to_stored(state: ModelState) -> Stored:
    return {"format_version": FORMAT_VERSION, **_MODEL.write(state)}


def model_from_stored(stored: Stored) -> ModelState:
    try:
        state: ModelState = _MODEL.read(upgrades.current_model(stored))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise UnreadableModelError(f"The model is damaged: {error!r:.300}.") from None
    return state
