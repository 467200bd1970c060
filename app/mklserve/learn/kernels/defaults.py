"""The kernels that `auto` chooses among. Each view gets its own.

Widths are relative to the mean distance, so none is near the identity, which would only memorise.
Three ways to measure distance complement each other: whitened, for correlated columns; weighted by
relevance, for useless ones; and Manhattan on ranks, which shrugs off skew and outliers.

A very wide kernel is, but for a constant, its distance. So a very wide Gaussian acts as a linear
kernel, without a matrix of its own; and its large constant gives the scores a nearly free offset.

On a few hundred rows of counts, of intensities, or of more columns than rows, choosing among those
is mostly noise. Such a study gets the set "weighted", with two distances for each view: one counts
all columns alike, for a signal that is spread thinly, and one weighs them by their rank correlation
with the label, for a few markers. Plain numbers, which may hide their signal under a few strong
factors, also get to try "linear". A view of few plain columns in such a study gets all the sets
for its fit alone, which would otherwise fall short of a model of its own.

A signal adds two candidates, and the folds decide. "signal" reads its shapes and quantiles, which
do not mind where a pattern lies. "aligned" whitens its values and slopes, which suits a spectrum,
whose peaks stay in place.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.metric import WIDEST_FULLY_WHITENED
from mklserve.learn.kernels.screening import SCREENED_BEYOND
from mklserve.learn.kernels.signals import FEWEST_POINTS
from mklserve.learn.kernels.specs import expand, stays_sparse
from mklserve.options import DEFAULT_KMER, KernelSpec

Family = Callable[..., KernelSpec]
Recipe = dict[str, list[KernelSpec]]

WEIGHTED, MIXED, LINEAR = "weighted", "mixed", "linear"
SIGNAL, ALIGNED = "signal", "aligned"
SEARCHED = (MIXED, "smooth", LINEAR)
_MOST_ROWS_UNSEARCHED, _FEWEST_WIDE = 600, 20
_ROWS_A_COLUMN_IF_NARROW = 4


def _family(**fields: Any) -> Family:
    return lambda *widths: KernelSpec(**fields, width=list(widths))


_whitened = _family(type="rbf", metric="whitened")
_relevant = _family(type="rbf", metric="relevance")
_rough = _family(type="exponential", metric="relevance")
_ranked = _family(type="laplacian", metric="relevance", scale="rank")
_plain = _family(type="rbf")
_correlated = _family(type="rbf", metric="correlation")
_rank_correlated = _family(type="rbf", metric="correlation", scale="rank")
_counted = _family(type="rbf", scale="tfidf")
_telling = _family(type="rbf", scale="tfidf", metric="relevance")

_USUAL: Recipe = {
    WEIGHTED: [_plain(16, 1.5), _rank_correlated(16, 1.5)],
    MIXED: [_whitened(8, 1), _rough(2, 0.5), _ranked(8, 1, 0.25)],
    "smooth": [_whitened(8, 2, 0.5), _relevant(8, 2), _rough(1)],
    LINEAR: [_whitened(16, 2)],
}
# Manhattan distances cost ten times what Euclidean ones do, and a third matrix for each view.
_LARGE: Recipe = {
    WEIGHTED: _USUAL[WEIGHTED],
    MIXED: [_whitened(8, 1), _rough(2, 0.5)],
    "smooth": [_rough(2, 0.5)],
    LINEAR: [_whitened(16, 2)],
}
_SPARSE: Recipe = {
    WEIGHTED: [_plain(16, 1.5), _correlated(16, 1.5)],
    MIXED: [_plain(2, 0.5), _rough(2)],
    "smooth": [_rough(2, 0.5)],
    LINEAR: [KernelSpec(type="cosine")],
}
_TERMS: Recipe = {
    WEIGHTED: [_counted(2), _telling(2)],
    MIXED: [_counted(2), _telling(2)],
    "smooth": [_counted(0.5)],
    LINEAR: [_counted(16)],
}
_OF_SIGNAL: Recipe = {
    SIGNAL: [
        _family(type="rbf", features="shapes")(16),
        _family(type="laplacian", features="quantiles")(16),
    ],
    ALIGNED: [
        _family(type="rbf", features="values", metric="whitened")(16, 2),
        _family(type="rbf", features="slopes", metric="whitened")(16, 2),
    ],
}
_TEXT = [KernelSpec(type="rbf", width=0.5, terms=terms) for terms in ("words", "letters")]
_MOST_VIEWS_WITH_RANKS = 16


def default_kernel_sets(
    views: Mapping[str, list[int]], layout: Layout, scale: str, panel: int | None = None
) -> tuple[list[Kernel], dict[str, list[int]]]:
    """All the kernels, and each candidate set that differs from the others, as their positions.
    The last sets may cover only some of the views."""
    kernels: dict[Kernel, int] = {}
    usual = _set_names(views, layout, panel)
    # Pixels and sorted assays may pass for a signal, so the first usual set stays a candidate.
    names = [*_OF_SIGNAL, usual[0]] if layout.signals else usual
    sets: dict[str, list[int]] = {name: [] for name in names}
    for view, columns in views.items() if views else [(None, None)]:
        features = layout.features(columns)
        is_narrow = 1 < len(views) <= _MOST_VIEWS_WITH_RANKS and _is_narrow(features, layout)
        kernels_of = partial(_kernels_of, view, layout, scale, len(views), panel)
        for name in dict.fromkeys([*names, *SEARCHED] if is_narrow and names is usual else names):
            if name in _OF_SIGNAL:
                made, rest = _on_signals(name, view, columns, layout)
                made += kernels_of(usual[0], rest) if rest else []
            else:
                made = kernels_of(name, columns)
            members = sets.setdefault(name, [])
            members += [kernels.setdefault(kernel, len(kernels)) for kernel in made]
    firsts = {tuple(members): name for name, members in reversed(sets.items())}
    return list(kernels), {
        name: members for name, members in sets.items() if name in firsts.values()
    }


def _kernels_of(
    view: str | None,
    layout: Layout,
    scale: str,
    n_views: int,
    panel: int | None,
    name: str,
    columns: list[int] | None,
) -> list[Kernel]:
    features = layout.features(columns)
    others = [spec for spec in _TEXT if layout.features(columns, spec.terms)]
    if layout.features(columns, f"{DEFAULT_KMER}-mer"):
        others.append(KernelSpec(type="spectrum"))
    recipe = _USUAL if panel else _recipe(features, layout, n_views, scale)
    specs = [
        spec.model_copy(update={"view": view} | ({} if scale == "auto" else {"scale": "auto"}))
        for spec in [*(recipe[name] if features or not others else []), *others]
    ]
    made = expand(specs, {view: columns} if view and columns else {}, layout, scale)
    if len(features) <= SCREENED_BEYOND or recipe is not _LARGE or layout.sparse:
        return made
    return [replace(kernel, screened=len(kernel.features) > SCREENED_BEYOND) for kernel in made]


def _on_signals(
    name: str, view: str | None, columns: list[int] | None, layout: Layout
) -> tuple[list[Kernel], list[int]]:
    """The kernels on a view's signals, and its other columns."""
    made, rest = [], set(layout.owners[layout.roles != "unread"].tolist())
    rest = rest if columns is None else rest.intersection(columns)
    for signal in layout.signals:
        if len(own := [column for column in signal if column in rest]) >= FEWEST_POINTS:
            specs = [spec.model_copy(update={"view": view}) for spec in _OF_SIGNAL[name]]
            made += expand(specs, {view: own} if view else {}, layout, "auto")
            rest -= {*own}
    return made, sorted(rest)


def _set_names(views: Mapping[str, list[int]], layout: Layout, panel: int | None) -> Sequence[str]:
    scopes = [layout.features(columns) for columns in views.values()] or [layout.features(None)]
    has_logs, n_rows = any(map(layout.need_logs, scopes)), layout.n_rows or math.inf
    features = [*{f for scope in scopes if not layout.are_terms(scope) for f in scope}]
    is_wide = np.sum(~layout.indicators[features]) >= max(_FEWEST_WIDE, n_rows)
    if n_rows > _MOST_ROWS_UNSEARCHED or not (has_logs or panel or is_wide):
        return [*SEARCHED, WEIGHTED] if has_logs else SEARCHED
    return [WEIGHTED] if has_logs or panel else [WEIGHTED, LINEAR]


def _is_narrow(features: tuple[int, ...], layout: Layout) -> bool:
    is_few = 0 < _ROWS_A_COLUMN_IF_NARROW * len(features) <= (layout.n_rows or 0)
    return is_few and not layout.need_logs(features)


def _recipe(features: tuple[int, ...], layout: Layout, n_views: int, scale: str) -> Recipe:
    if scale == "tfidf" or (layout.are_terms(features) and not layout.need_logs(features)):
        return _TERMS
    if stays_sparse(features, layout):
        return _SPARSE
    is_large = len(features) > WIDEST_FULLY_WHITENED or n_views > _MOST_VIEWS_WITH_RANKS
    return _LARGE if is_large else _USUAL
