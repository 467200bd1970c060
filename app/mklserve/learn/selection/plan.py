"""Checks a request against its data, and lays out the kernels that training may use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import prod

import numpy as np
from scipy import sparse

from mklserve.catalog import ALGORITHMS
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.kernels.defaults import LINEAR, SEARCHED, WEIGHTED, default_kernel_sets
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.specs import PAPER, count_kernels, expand, resolve_views
from mklserve.learn.samples import Samples
from mklserve.notices import listing
from mklserve.options import KernelSpec, LearningOptions, as_list

PANEL = "panel"  # The one view of a model that picks its columns.
_SEARCHABLE = ("alpha", "beta", "zeta", "p")


@dataclass(frozen=True)
class Plan:
    options: LearningOptions
    kernels: list[Kernel]
    kernel_sets: dict[str, list[int]]  # The candidates, as positions; the first is the default.
    layout: Layout

    @cached_property
    def views(self) -> list[str]:
        """Those that a kernel reads, in the order in which they were named."""
        used = dict.fromkeys(kernel.group for kernel in self.kernels)
        return list(dict.fromkeys([*(v for v in self.options.views or () if v in used), *used]))

    @property
    def all_views(self) -> tuple[int, ...]:
        return tuple(range(len(self.views)))

    def features_of(self, view: str) -> Array:
        """The features of columns, not of precomputed kernels, that a view's kernels read."""
        read = {k.features for k in self.kernels if k.group == view and k.type != "precomputed"}
        return np.unique(np.fromiter(chain.from_iterable(read), dtype=np.int64))

    def kernels_of(self, kernel_set: str) -> list[Kernel]:
        return [self.kernels[position] for position in self.kernel_sets[kernel_set]]

    @cached_property
    def view_numbers(self) -> Array:
        """Each kernel's view, as its position in `views`."""
        numbers = {view: number for number, view in enumerate(self.views)}
        return np.array([numbers[kernel.group] for kernel in self.kernels])

    def members(self, kernel_set: str, views: Sequence[int]) -> list[int]:
        """The positions of a set's kernels on some of the views."""
        members = np.array(self.kernel_sets[kernel_set])
        return list(members[np.isin(self.view_numbers[members], views)].tolist())

    @property
    def is_small_study(self) -> bool:
        """Whether the rows are too few to choose among many settings."""
        return next(iter(self.kernel_sets)) == WEIGHTED

    @property
    def joint_sets(self) -> list[str]:
        """The candidates for all the views together."""
        if not self.is_small_study:
            return list(self.kernel_sets)
        everywhere = all(LINEAR in self._sets_on(view) for view in range(len(self.views)))
        return [WEIGHTED, LINEAR] if everywhere else [WEIGHTED]

    def own_sets(self, view: int) -> list[str]:
        """The candidates of a small study's narrow view, which is searched in full when alone."""
        found = self._sets_on(view) if self.is_small_study else []
        return found if {*found} - {LINEAR} else []

    def _sets_on(self, view: int) -> list[str]:
        return [n for n in SEARCHED if n in self.kernel_sets and self.members(n, [view])]

    def with_panel(self, size: int | None) -> "Plan":
        if size is None:
            return self
        return replace(self, kernels=[replace(kernel, panel=size) for kernel in self.kernels])


def algorithms(options: LearningOptions) -> list[str]:
    if options.algorithm != "auto":
        return [options.algorithm]
    if options.params.kernel_set and options.params.beta == 0:  # The params of a Conv-MKL model.
        return ["conv-mkl"]
    return ["conv-mkl", "smsd-mkl"] if options.params.beta is None else ["smsd-mkl"]


def tunes_p(options: LearningOptions) -> bool:
    fixed = options.params.p or ALGORITHMS[algorithms(options)[0]].fixed_p
    return options.kernels == "auto" and not fixed


def tunes(options: LearningOptions) -> bool:
    params = options.params
    penalised = any(ALGORITHMS[name].penalty for name in algorithms(options))
    left_out = params.alpha is None or (penalised and params.beta is None) or tunes_p(options)
    return left_out or grid_size(options) > 1


def evaluates(options: LearningOptions) -> bool:
    if options.asked or options.params.balanced:
        return True
    is_usual = tunes(options) or options.params.kernel_set is not None
    return is_usual if options.evaluate is None else options.evaluate


def grid_size(options: LearningOptions) -> int:
    return prod(max(1, len(as_list(getattr(options.params, name)))) for name in _SEARCHABLE)


def kernel_count(options: LearningOptions, layout: Layout) -> int:
    """How many kernels were asked for, known before any is made."""
    views = len(options.views or ()) + len(layout.grams)
    if options.kernels == "auto":
        return max(1, views)
    return count_kernels(PAPER if options.kernels == "paper" else options.kernels, views)


def make_plan(options: LearningOptions, layout: Layout) -> Plan:
    _check_algorithm(options)
    views = resolve_views(options.views, layout)
    specs: Sequence[KernelSpec]
    scale = options.scale
    if panel := max(as_list(options.panel), default=None):
        layout = replace(layout, sparse=False)  # The few columns that are picked are made dense.
    if options.kernels == "auto" and (len(layout.owners) or not layout.grams):
        kernels, kernel_sets = default_kernel_sets(views, layout, scale, panel)
        if layout.grams:
            given = expand([KernelSpec(type="precomputed")], views, layout, scale)
            added = range(len(kernels), len(kernels) + len(given))
            kernels, kernel_sets = (
                kernels + given,
                {n: [*s, *added] for n, s in kernel_sets.items()},
            )
        if chosen := options.params.kernel_set:
            if chosen not in kernel_sets:
                raise InvalidInputError(
                    f"params.kernel_set: this data has the sets {listing(kernel_sets)}, and not "
                    f"{chosen!r}. Leave it out."
                )
            kernels = [kernels[position] for position in kernel_sets[chosen]]
            kernel_sets = {chosen: list(range(len(kernels)))}
        return Plan(options, kernels, kernel_sets, layout)
    if options.kernels == "auto":
        name, specs = "precomputed", [KernelSpec(type="precomputed")]
    elif options.kernels == "paper":
        name, specs, scale = "paper", PAPER, "minmax" if scale == "auto" else scale
    else:
        name, specs = "given", options.kernels
    kernels = expand(specs, views, layout, scale)
    return Plan(options, kernels, {name: list(range(len(kernels)))}, layout)


def _check_algorithm(options: LearningOptions) -> None:
    params, name = options.params, options.algorithm
    if options.asked and options.evaluate is False:
        raise InvalidInputError(f"{options.asked[0]} needs folds, so evaluate cannot be false.")
    if name != "auto":
        algorithm = ALGORITHMS[name]
        if not algorithm.penalty and any(as_list(params.beta)):
            raise InvalidInputError(
                f"params.beta: {name} has no beta. Leave it out, or use smsd-mkl."
            )
        if algorithm.fixed_p and params.p not in (None, algorithm.fixed_p):
            raise InvalidInputError(
                f"params.p: {name} fixes p at {algorithm.fixed_p:.4g}. Leave it out."
            )
    if params.solver == "mirror" and 1 in [
        *as_list(params.p),
        ALGORITHMS[algorithms(options)[0]].fixed_p,
    ]:
        raise InvalidInputError(
            "params.solver: mirror descent needs p above 1. Use the dual solver."
        )


def may_use_regions(plan: Plan, samples: Samples) -> bool:
    """Regions change the objective, so a user who gave its constants never gets them. Nor does a
    panel, of which each region would pick its own; nor do sparse rows, which no cut on a few
    directions keeps near their neighbours."""
    params = plan.options.params
    is_tuned = params.alpha is None and params.beta is None and not plan.options.panel
    are_local = all(kernel.kind.decays and not kernel.center for kernel in plan.kernels)
    return is_tuned and are_local and not sparse.issparse(samples.features)
