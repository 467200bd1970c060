"""Checks a request against its data, and lays out the kernels that training may use."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from mklserve.errors import InvalidInputError
from mklserve.learn.defaults import default_kernel_sets
from mklserve.learn.kernels import Kernel
from mklserve.learn.layout import Layout
from mklserve.learn.objective import ALGORITHMS
from mklserve.learn.specs import PAPER, count_kernels, expand, resolve_views
from mklserve.options import KernelSpec, LearningOptions, as_list

_SEARCHABLE = ("alpha", "beta", "zeta", "p")


@dataclass(frozen=True)
class Plan:
    options: LearningOptions
    kernels: list[Kernel]
    kernel_sets: dict[str, list[int]]  # The candidates, as positions; the first is the default.
    views: list[str]

    @property
    def algorithms(self) -> list[str]:
        if self.options.algorithm != "auto":
            return [self.options.algorithm]
        return ["conv-mkl", "smsd-mkl"] if self.options.params.beta is None else ["smsd-mkl"]

    @property
    def tunes_p(self) -> bool:
        fixed = self.options.params.p or ALGORITHMS[self.algorithms[0]].fixed_p
        return self.options.kernels == "auto" and not fixed

    @property
    def tunes(self) -> bool:
        params = self.options.params
        penalised = any(ALGORITHMS[name].penalty for name in self.algorithms)
        left_out = params.alpha is None or (penalised and params.beta is None) or self.tunes_p
        return left_out or grid_size(self.options) > 1

    @property
    def evaluates(self) -> bool:
        return self.tunes if self.options.evaluate is None else self.options.evaluate

    def kernels_of(self, kernel_set: str) -> list[Kernel]:
        return [self.kernels[position] for position in self.kernel_sets[kernel_set]]


def grid_size(options: LearningOptions) -> int:
    return prod(max(1, len(as_list(getattr(options.params, name)))) for name in _SEARCHABLE)


def kernel_count(options: LearningOptions, layout: Layout) -> int:
    """How many kernels were asked for, known before any is made."""
    views = len(options.views or layout.grams)
    if options.kernels == "auto":
        return max(1, views)
    return count_kernels(PAPER if options.kernels == "paper" else options.kernels, views)


def make_plan(options: LearningOptions, layout: Layout) -> Plan:
    _check_algorithm(options)
    views = resolve_views(options.views, layout)
    specs: Sequence[KernelSpec]
    scale = options.scale
    if options.kernels == "auto" and not layout.grams:
        kernels, kernel_sets = default_kernel_sets(views, layout, scale)
        return Plan(options, kernels, kernel_sets, list(views))
    if options.kernels == "auto":
        name, specs = "precomputed", [KernelSpec(type="precomputed")]
    elif options.kernels == "paper":
        name, specs, scale = "paper", PAPER, "minmax" if scale == "auto" else scale
    else:
        name, specs = "given", options.kernels
    kernels = expand(specs, views, layout, scale)
    return Plan(options, kernels, {name: list(range(len(kernels)))}, list(views))


def _check_algorithm(options: LearningOptions) -> None:
    params, name = options.params, options.algorithm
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
    if params.solver == "mirror" and (name == "l1-mkl" or 1 in as_list(params.p)):
        raise InvalidInputError(
            "params.solver: mirror descent needs p above 1. Use the dual solver."
        )
