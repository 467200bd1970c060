"""Whether the parts of a model fit together. An export may come from anyone, and compiled loops
trust every shape and index, so those are checked before anything runs."""

import math
from dataclasses import replace

import numpy as np
import orjson
from scipy import sparse

from mklserve.data.limits import Limits, enforce
from mklserve.errors import LimitExceededError, UnreadableModelError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import Family
from mklserve.learn.gram.patchwork import Patchwork
from mklserve.learn.kernels.kernel import KERNEL_TYPES
from mklserve.learn.kernels.scaling import Scaler
from mklserve.learn.kernels.signals import FEWEST_POINTS, N_FILTERS, Transform
from mklserve.model.evaluating.replay import challenge
from mklserve.model.report import replies
from mklserve.model.state import ModelState


def check_model(state: ModelState, limits: Limits) -> None:
    try:
        with np.errstate(all="ignore"):
            _check_schema(state, limits)
            _check_classifier(state)
            _check_fallback(state)
            _try_out(state)
    except LimitExceededError:
        raise
    except Exception as error:  # Whatever a made-up file may cause.
        raise UnreadableModelError(f"The model is inconsistent: {error!s:.200}.") from None


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} cannot be right")


def _numbers(array: Array, shape: tuple[int, ...], what: str) -> None:
    _require(array.dtype.kind in "fiu" and array.shape == shape and np.isfinite(array).all(), what)


def _indices(array: Array, bound: int, what: str) -> None:
    is_listed = array.dtype.kind == "i" and array.dtype.isnative and array.ndim == 1
    _require(is_listed and np.all((array >= 0) & (array < bound)), what)


def _rows(rows: Matrix, widest: int, what: str) -> None:
    _require(rows.dtype == np.float64 and rows.ndim == 2 and rows.shape[1] <= widest, what)


def _width(state: ModelState) -> int:
    return len(state.schema.owners) + sum(gram.size for gram in state.schema.grams.values())


def _check_schema(state: ModelState, limits: Limits) -> None:
    schema, labels = state.schema, state.classes
    is_plain = all(isinstance(label, bool | int | float | str) for label in labels)
    _require(isinstance(labels, list) and len(labels) > 1 and is_plain, "the classes")
    _require(all(isinstance(name, str) for name in (*schema.names, schema.target)), "the names")
    _require(all(isinstance(w, str) for w in schema.plan.missing or ()), "the words for missing")
    _require(isinstance(schema.target_position, int), "the target")
    _require(isinstance(state.summary.n_rows, int) and state.summary.n_rows > 0, "the row count")
    for file in (schema.plan.table, *schema.plan.view_files.values()):
        _require(file.delimiter is None or len(file.delimiter) == 1, "a delimiter")
    for name in (schema.id_column, schema.group_column, *(c.source for c in schema.columns)):
        _require(isinstance(name, str | None), "the names")
    for parts in schema.views.values():
        _require({*parts.columns} <= {*schema.used} and {*parts.grams} <= {*schema.grams}, "a view")
    _require({*schema.read} <= {*schema.used}, "the panel")
    for block in schema.measured:
        _require({*block.columns} <= {*schema.scalars} and 0 < block.total < math.inf, "the counts")
        if block.kind == "counts":
            _numbers(np.asarray(block.detected), (len(block.columns),), "the counts")
    if ranges := schema.ranges:
        ends = (ranges.low, ranges.high, *ranges.edges)
        _require(all(end.shape == (len(schema.scalars),) for end in ends), "the ranges")
    for part in vars(schema.adaptation).values() if schema.adaptation else ():
        _numbers(part, (len(schema.scalars),), "the adaptation")
    for column in schema.worded.values():
        _require(all(isinstance(word, str | None) for word in column.words), "a column's words")
    enforce(len(labels), limits.max_classes, "classes", "max_classes")
    limits.check_shape(
        max((g.size for g in schema.grams.values()), default=0), len(schema.names), 0
    )
    orjson.dumps([labels, schema.names, dict(state.summary.params), list(state.summary.notices)])


def _check_classifier(state: ModelState) -> None:
    classifier, n_classes, width = state.classifier, len(state.classes), _width(state)
    scorer = classifier.expansion
    for expansion in (*scorer.regions, *classifier.refits.values()):
        _check_expansion(expansion, n_classes, width)
        _require({k.group for k in expansion.kernels} <= {*classifier.views}, "the views")
    if isinstance(scorer, Patchwork):
        cuts, count = scorer.cuts, len(scorer.cuts.thresholds)
        _indices(cuts.features, width, "the cuts")
        _numbers(cuts.directions, (count, len(cuts.features)), "the cuts")
        _require(cuts.children.shape == (count, 2), "the cuts")
        _indices(
            cuts.children.ravel() + len(scorer.regions), len(scorer.regions) + count, "the cuts"
        )
    router, (all_views, *routed) = classifier.router, classifier.router.calibrations
    _require(all_views == tuple(range(len(classifier.views))), "the views")
    _require({*routed} <= classifier.refits.keys(), "the refits")
    for calibration in router.calibrations.values():
        _check_calibration(calibration, n_classes)
    if (counts := router.class_counts) is not None:
        _numbers(counts, (n_classes,), "the class counts")
        _require(counts.min() >= 0 < counts.sum(), "the counts")
    if state.costs is not None:
        _numbers(state.costs, (n_classes,), "the costs")
        _require(classifier.calibration, "the costs")
    if donors := classifier.donors:
        _require(classifier.calibration, "the donors")
        _numbers(donors.rows, (max(1, len(donors.rows)), width), "the donors")
        _require(np.array_equal(donors.owners, state.schema.owners), "the donors")
        _indices(np.array(donors.marks, dtype=np.int64), width, "the donors")
        for marks in (donors.is_filled, donors.is_category):
            _require(marks.dtype == bool and marks.shape == (width,), "the donors")
    if known := state.familiarity:
        n_rows, n_features = known.reference.shape[0], len(state.schema.owners)
        _rows(known.reference, n_features, "the sample of rows")
        _require(known.reference.shape[1] == len(known.indicators) == n_features, "the sample")
        _indices(known.features, n_features, "the sample's features")
        bounds = ((known.fold_of, 20), (known.labels, n_classes), (known.groups, 10**8))
        for values, bound in bounds:
            if values is not None:
                _require(len(values) == n_rows, "the sample of rows")
                _indices(values, bound, "the sample of rows")
        if (origin := state.provenance) and known.groups is not None:
            _indices(known.groups, len(origin.group_names), "the sample's groups")
        _require(not origin or len(origin.sample_ids) in (0, n_rows), "the sample's ids")


def _check_fallback(state: ModelState) -> None:
    classifier = state.classifier
    _require({*state.schema.doubtful} <= {*state.schema.used}, "the doubtful columns")
    for known in classifier.known:
        _indices(known.features, _width(state), "the known values")
        _numbers(known.values, (max(1, len(known.values)),), "the known values")
    if fallback := classifier.fallback:
        is_alike = (fallback.calibration is None) == (classifier.calibration is None)
        _require(is_alike and fallback.views == classifier.views, "the second model")
        _require(fallback.fallback is None, "the second model")
        _check_classifier(replace(state, classifier=fallback))


def _check_calibration(calibration: Calibration | None, n_classes: int) -> None:
    if calibration:
        _numbers(calibration.sharpness, (n_classes,), "the calibration")
        _numbers(calibration.offsets, (n_classes,), "the calibration")
        if (stated := calibration.own_chances) is not None:
            _numbers(stated, (max(1, len(stated)),), "the calibration")


def _check_expansion(expansion: Expansion, n_classes: int, width: int) -> None:
    n_support = expansion.support.shape[0]
    positions = sorted(p for family in expansion.families for p in family.positions)
    _require(positions == list(range(len(positions))), "the order of the kernels")
    _rows(expansion.support, width, "the support rows")
    _numbers(expansion.weights, (len(positions),), "the kernel weights")
    _numbers(expansion.coefficients, (n_support, n_classes), "the coefficients")
    for means in expansion.column_means.values():
        _require(means.ndim == 1 and np.isfinite(means).all(), "a centred kernel")
    for family in expansion.families:
        _check_family(family, n_support, width)


def _check_family(family: Family, n_support: int, width: int) -> None:
    first = family.kernels[0]
    _require(len(family.kernels) == len(family.positions), "the kernels")
    _require(0 <= family.typical_distance < math.inf, "the typical distance")
    _check_scaler(family.scaler, width if family.precomputed else family.reference.shape[1])
    projection = family.scaler.projection
    n_given = len(family.scaler.features) if projection is None else projection.shape[1]
    _require(not family.precomputed or n_given == n_support, "a given kernel")
    _require(family.lacking is None or family.lacking.shape == (n_support,), "the absent views")
    for kernel in family.kernels:
        _require(KERNEL_TYPES[kernel.type].measure == first.kind.measure, "the kernels")
        if kernel.kind.decays:
            _require(kernel.gamma is not None and 0 < kernel.gamma < math.inf, "a kernel's gamma")
    if family.tabulated:
        grid = family.grid
        _require(
            1e-300 < grid.unit < math.inf and 1 <= grid.last <= 2.0**102, "the kernels' widths"
        )


def _check_scaler(scaler: Scaler, width: int) -> None:
    _indices(scaler.features, width, "a kernel's features")
    count = (
        _width_of(scaler.transform, len(scaler.features))
        if scaler.transform
        else len(scaler.features)
    )
    for values in (scaler.fill, scaler.shift, scaler.factor):
        _numbers(values, (count,), "a kernel's scaling")
    if scaler.floors is not None:
        _numbers(scaler.floors, (count,), "a kernel's scaling")
    if scaler.quantiles is not None:
        _numbers(scaler.quantiles, (count, 2, max(1, scaler.quantiles.shape[-1])), "the ranks")
    for mixing in (scaler.projection, scaler.damper):
        if mixing is not None:
            _numbers(mixing, (count, mixing.shape[-1]), "a learned metric")


def _width_of(transform: Transform, n_points: int) -> int:
    """Compiled code trusts these sizes."""
    _require(n_points >= FEWEST_POINTS, "a signal")
    if transform.reads == "shapes":
        dilations, thresholds = transform.dilations, transform.thresholds
        assert dilations is not None
        assert thresholds is not None
        _indices(dilations - 1, n_points, "a signal's filters")
        shape = (2, len(dilations), N_FILTERS, thresholds.shape[-1])
        _require(thresholds.shape == shape and 0 < thresholds.size < 10**5, "a signal's filters")
    return int(transform(np.zeros((1, n_points))).shape[1])


def _try_out(state: ModelState) -> None:
    """Predict once, so that any remaining fault fails the import and not later requests."""
    classifier, row = state.classifier, np.zeros((1, _width(state)))
    row = sparse.csr_array(row) if sparse.issparse(classifier.expansion.regions[0].support) else row
    views = list(state.schema.views)[:3]
    for absent in ({}, *({view: np.ones(1, dtype=bool)} for view in views)):
        scored = classifier.score(row, absent)
        classifier.contributions(row, scored)
    if state.familiarity:
        state.familiarity.remoteness(row)
    replies.report(state, 1.0, 0.05).model_dump_json()
    replies.column_ranking(state, None, None).model_dump_json()
    replies.out_of_fold(state).model_dump_json()
    challenge(state, state)  # Its kept rows will be replayed when another model wants its name.
