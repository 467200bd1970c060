"""Expands what a user wrote about kernels and views into a list of kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, product
from typing import Any

from mklserve.column_names import ColumnIndex
from mklserve.errors import InvalidInputError
from mklserve.learn.kernels.kernel import KERNEL_TYPES, Kernel
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.scaling import WIDEST_DENSIFIED
from mklserve.learn.kernels.signals import FEWEST_POINTS
from mklserve.notices import listing
from mklserve.options import DEFAULT_KMER, KernelSpec, Selectors, as_list

# exp(-|x - x'|² / 2τ) for τ = 2^-10 … 2^10, as in the paper's experiment.
PAPER_GAMMAS = [1 / (2 * 2.0**power) for power in range(-10, 11)]
PAPER = [KernelSpec(type="rbf", gamma=PAPER_GAMMAS)]

_NAMED_COLUMNS = 3
_PARAMETERS = ("gamma", "width", "degree", "coef0", "k")


def resolve_views(views: Mapping[str, Selectors] | None, layout: Layout) -> dict[str, list[int]]:
    if views and not len(layout.owners) and layout.grams:
        raise InvalidInputError("views select columns; each precomputed kernel is already a view.")
    return {
        name: layout.index.select(as_list(s), f"views.{name}") for name, s in (views or {}).items()
    }


def count_kernels(specs: Sequence[KernelSpec], n_views: int) -> int:
    """How many kernels the specs stand for, without making them."""
    total = 0
    for spec in specs:
        made = 1 if spec.view or spec.columns or spec.name else max(1, n_views)
        for parameter in _PARAMETERS:
            made *= max(1, len(as_list(getattr(spec, parameter))))
        total += made
    return total


def expand(
    specs: Sequence[KernelSpec], views: Mapping[str, list[int]], layout: Layout, scale: str
) -> list[Kernel]:
    """`scale` applies to every spec that names none; it may be "auto"."""
    index = layout.index

    @cache
    def features_of(columns: tuple[int, ...] | None, role: str | None) -> tuple[int, ...]:
        return layout.features(columns, role)

    kernels = []
    for number, spec in enumerate(specs):
        field = f"kernels[{number}]"
        _check_parameters(spec, field)
        if (layout.grams and not len(layout.owners)) or spec.type == "precomputed":
            kernels += _precomputed(spec, layout, field)
            continue
        for view, columns in _scopes(spec, views, index, field):
            for name, parameters in _variants(spec, view):
                role = "value" if spec.features else spec.terms
                features = features_of(
                    columns, f"{parameters['k']}-mer" if "k" in parameters else role
                )
                if spec.features and len(features) < FEWEST_POINTS:
                    raise InvalidInputError(
                        f"{field}: a signal needs at least {FEWEST_POINTS} columns of numbers, "
                        f"and this one has {len(features)}."
                    )
                if not features:
                    raise InvalidInputError(_no_features(spec, field, view))
                kernel = Kernel(
                    name,
                    spec.type,
                    features,
                    columns=tuple(layout.names[c] for c in columns)
                    if columns and not view
                    else None,
                    view=view,
                    group=view or "all",
                    scale=_scale(spec, scale, features, layout),
                    metric=spec.metric,
                    terms=spec.terms,
                    reads=spec.features,
                    center=spec.center,
                    **parameters,
                )
                kernels.append(_with_defaults(kernel))
    return _grouped_apart(_named_apart(kernels))


def stays_sparse(features: Sequence[int], layout: Layout) -> bool:
    return layout.sparse and len(features) > WIDEST_DENSIFIED


def _check_parameters(spec: KernelSpec, field: str) -> None:
    kind = KERNEL_TYPES[spec.type]
    for parameter in _PARAMETERS:
        if getattr(spec, parameter) is not None and parameter not in kind.parameters:
            raise InvalidInputError(f"{field}: a {spec.type} kernel has no {parameter}.")
    if spec.metric and kind.needs_raw_values:
        raise InvalidInputError(f"{field}: a {spec.type} kernel cannot take a learned metric.")
    if spec.features and kind.needs_raw_values:
        raise InvalidInputError(f"{field}: a {spec.type} kernel cannot read a signal's features.")
    for one, other in (("gamma", "width"), ("columns", "view"), ("features", "terms")):
        if getattr(spec, one) is not None and getattr(spec, other) is not None:
            raise InvalidInputError(f"{field}: give {one} or {other}, not both.")


def _precomputed(spec: KernelSpec, layout: Layout, field: str) -> list[Kernel]:
    if not layout.grams:
        raise InvalidInputError(
            f"{field}: a precomputed kernel needs its matrix, sent as gram or as a view file."
        )
    if spec.type != "precomputed" or spec.columns:
        raise InvalidInputError(f"{field}: gram has no columns, so kernels must be 'precomputed'.")
    if spec.name and spec.name not in layout.grams:
        raise InvalidInputError(f"{field}: gram has {listing(layout.grams)}, not {spec.name!r}.")
    return [
        Kernel(
            name,
            "precomputed",
            tuple(layout.grams[name]),
            view=spec.view or name,
            group=spec.view or name,
            center=spec.center,
            clipped=name in layout.indefinite,
        )
        for name in ([spec.name] if spec.name else layout.grams)
    ]


def _scopes(
    spec: KernelSpec, views: Mapping[str, list[int]], index: ColumnIndex, field: str
) -> list[tuple[str | None, tuple[int, ...] | None]]:
    if spec.columns:
        return [(None, tuple(index.select(as_list(spec.columns), f"{field}.columns")))]
    if spec.view and spec.view not in views:
        known = f"There are {listing(views)}." if views else "Define it in views."
        raise InvalidInputError(f"{field}: there is no view {spec.view!r}. {known}")
    chosen = [spec.view] if spec.view else list(views)
    return [(view, tuple(views[view])) for view in chosen] or [(None, None)]


def _variants(spec: KernelSpec, view: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    given = {name: values for name in _PARAMETERS if (values := as_list(getattr(spec, name)))}
    if spec.type == "spectrum":
        given.setdefault("k", [DEFAULT_KMER])
    for combination in product(*given.values()):
        parameters = dict(zip(given, combination, strict=True))
        details = [
            f"{n}={v:g}" for n, v in parameters.items() if not spec.name or len(given[n]) > 1
        ]
        if not spec.name:
            details += filter(
                None,
                [
                    spec.terms,
                    spec.features,
                    spec.scale * (spec.scale in ("rank", "tfidf")),
                    spec.metric,
                ],
            )
        name = (spec.name or spec.type) + (f"({', '.join(details)})" if details else "")
        yield f"{view}: {name}" if view and not (spec.name and spec.view) else name, parameters


def _no_features(spec: KernelSpec, field: str, view: str | None) -> str:
    where = f"View {view!r}" if view else field
    if spec.terms:
        return f"{where} has no column of text, as a kernel with terms needs."
    if spec.type == "spectrum":
        return f"{where} has no column of sequences that are at least k long, as spectrum needs."
    return (
        f"{where} has no column that a {spec.type} kernel can use: they are sequences or text, or "
        "were left out as constant, empty or identifiers. To use one anyway, list it in keep."
    )


def _scale(spec: KernelSpec, shared: str, features: Sequence[int], layout: Layout) -> str:
    if spec.type == "spectrum":
        return "none"
    if spec.features:
        if spec.scale in ("log", "tfidf"):
            raise InvalidInputError(f"A signal's {spec.features} cannot be scaled by {spec.scale}.")
        return "standard" if spec.scale == "auto" else spec.scale
    scale, is_sparse = (
        spec.scale if spec.scale != "auto" else shared,
        stays_sparse(features, layout),
    )
    scale = "tfidf" if spec.terms and spec.scale == "auto" else scale
    if (is_sparse or scale == "tfidf") and (spec.metric == "whitened" or scale == "rank"):
        raise InvalidInputError(
            "Rank scaling and whitening cannot keep wide input or tfidf sparse. Choose another "
            "scale or metric; for counts, leave both out and set measurements."
        )
    if scale != "auto":
        return scale
    if KERNEL_TYPES[spec.type].needs_raw_values:
        return "none"
    if layout.need_logs(features):
        return "log"
    # Standardising would blow up the rare columns of which wide sparse data is made.
    return "minmax" if is_sparse else "standard"


def _with_defaults(kernel: Kernel) -> Kernel:
    """scikit-learn's defaults."""
    if "gamma" in kernel.kind.parameters and kernel.gamma is None and kernel.width is None:
        kernel = replace(kernel, gamma=1.0 if kernel.type == "chi2" else 1 / len(kernel.features))
    if kernel.type == "polynomial":
        coef0 = 1.0 if kernel.coef0 is None else kernel.coef0
        kernel = replace(kernel, degree=kernel.degree or 3, coef0=coef0)
    return kernel


def _named_apart(kernels: list[Kernel]) -> list[Kernel]:
    seen: Counter[str] = Counter()
    named = []
    for kernel in kernels:
        seen[kernel.name] += 1
        number = seen[kernel.name]
        named.append(kernel if number == 1 else replace(kernel, name=f"{kernel.name} #{number}"))
    return named


def group_name(columns: Sequence[str], shown: int = _NAMED_COLUMNS) -> str:
    more = f" and {len(columns) - shown} more" if len(columns) > shown else ""
    return ", ".join(columns[:shown]) + more


def _grouped_apart(kernels: list[Kernel]) -> list[Kernel]:
    """Each distinct set of columns stands for a view, under a name that no other has."""
    distinct = list(dict.fromkeys(kernel.columns for kernel in kernels if kernel.columns))
    alike = Counter(map(group_name, distinct))
    taken = {kernel.group for kernel in kernels if not kernel.columns}
    names = {}
    for columns in distinct:
        name = base = group_name(columns, 12 if alike[group_name(columns)] > 1 else _NAMED_COLUMNS)
        numbered = (f"{base} #{number}" for number in count(2))
        while name in taken:
            name = next(numbered)
        names[columns] = name
        taken.add(name)
    return [replace(k, group=names[k.columns]) if k.columns else k for k in kernels]
