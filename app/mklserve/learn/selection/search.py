"""Chooses a candidate by cross-validation.

Lists that the user gave are tried in full. What is left out is searched one coordinate at a time,
each along a ladder that is climbed only while it pays, and each fit starts from its neighbour's.
Alpha is searched as a *cost*: the C of an SVM whose kernel has a variance of 1, which means the
same for any kernels and any number of rows.

A small study starts from a setting that suits most, and leaves it only for a gain beyond luck.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Shifting, fit_offsets
from mklserve.learn.evidence.scores import judge
from mklserve.learn.gram.footprint import exact_size
from mklserve.learn.kernels.defaults import LINEAR
from mklserve.learn.kernels.kernel import families
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import CrossValidation
from mklserve.learn.selection.plan import Plan, algorithms, may_use_regions, tunes, tunes_p
from mklserve.learn.selection.refits import Pattern
from mklserve.learn.solvers.objective import default_p
from mklserve.learn.solvers.workspace import Candidate, Optimum
from mklserve.learn.splits import stratified_order
from mklserve.options import LearningOptions, as_list

_MOST_ROWS = 3000  # More would rank the candidates no better, at a quadratic price.
_FIRST_COST, _COST_STEP, _COST_RANGE = 2.0, 4.0, (0.02, 5000.0)
_FIRST_BETA, _BETA_STEP, _BETA_STEPS = 1e-4, math.sqrt(10), 7
_SPARSE_P = 1.1  # Pays with many unequal views. Lower values won in the folds but not beyond them.
_WORTHWHILE = 1e-4  # The least gain in merit for which the search moves.
_MOST_RUNNERS_UP = 4
_PROMISING = 0.003  # A kernel set that is further behind the best is not worth a cost of its own.
_LINEAR_COST = 0.25  # A nearly linear model is best when it is held tightly.
_FEWEST_GROUPS_FOR_OFFSETS = 30
_BALANCED_COST, _DOMINANCE = 0.125, 2.0
_SMALL_COST, _SMALL_IMBALANCE = 1.25, 1.1
_SMALL_LUCK = 0.1  # Over the root of the rows: the gain in merit for which a small study moves.
_FEWEST_JUDGED_ROWS = 10


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    cost: float | None  # None if the user gave alpha.
    score: float
    merit: float
    optima: list[Optimum]


@dataclass(frozen=True)
class SearchRecord:
    trials: Sequence[Trial]
    chosen: int
    folds: int
    rows: int
    ran_out_of_time: bool


def _starts(plan: Plan, kernel_set: str, algorithm: str, n_classes: int) -> list[Candidate]:
    """Every combination of the user's values. What is to be tuned is 0."""
    params = plan.options.params
    usual_p = default_p(algorithm, n_classes, len(plan.kernel_sets[kernel_set]))
    return [
        Candidate(kernel_set, algorithm, alpha, beta, zeta, p)
        for zeta, p, beta, alpha in product(
            as_list(params.zeta),
            as_list(params.p) or [usual_p],
            as_list(params.beta) or [0.0],
            sorted(as_list(params.alpha), reverse=True) or [0.0],
        )
    ]


def _affordable_sets(plan: Plan, samples: Samples, budget: int) -> list[str]:
    """An exact fit on fewer kernels beats a low-rank one on more, unless all are nearly linear."""
    names = plan.joint_sets
    sizes = (exact_size(len(samples), len(families(plan.kernels_of(name)))) for name in names)
    exact = [name for name, size in zip(names, sizes, strict=True) if size <= budget]
    return names if may_use_regions(plan, samples) or {*exact} <= {LINEAR} else exact


def fixed_candidate(plan: Plan, samples: Samples, budget: int) -> Candidate:
    """The one candidate of a plan that tunes nothing."""
    kernel_set = _affordable_sets(plan, samples, budget)[0]
    return _starts(plan, kernel_set, algorithms(plan.options)[0], samples.n_classes)[0]


class Search:
    def __init__(
        self, samples: Samples, plan: Plan, budget: int, progress: Callable[[float], None]
    ) -> None:
        options = plan.options
        self._samples, self._plan, self._progress = samples, plan, progress
        self._deadline = time.monotonic() + (options.time_budget or math.inf)
        self._out_of_time = False
        self._sets = _affordable_sets(plan, samples, budget)[: None if tunes(options) else 1]
        self._trials: list[Trial] = []  # Without their optima, which would fill the memory.
        self._leaders: dict[tuple[str, str, float, bool], Trial] = {}
        rng = np.random.default_rng(options.params.seed)
        rows = tuning_rows(samples, plan, budget, rng)
        self.folds = CrossValidation(
            samples, rows, plan.kernels, options.folds, max(as_list(options.params.zeta)), rng
        )
        # What a search on some of the views narrows: kernels, samples, and the rows of the folds.
        self._members: Mapping[str, list[int]] = plan.kernel_sets
        self._is_small = plan.is_small_study
        self._counted: Array | None = None
        self._judged: Array | slice = slice(None)

    @property
    def _worthwhile(self) -> float:
        return _SMALL_LUCK / math.sqrt(len(self.folds.rows)) if self._is_small else _WORTHWHILE

    def run(self) -> Trial:
        plan, (first, *others) = self._plan, algorithms(self._plan.options)
        (best,) = self._tune_kernels(first, self._sets)
        for algorithm in others if best.cost is None or not self._is_small else ():
            best = self._best([best, *self._rivals(best, algorithm)])
        if tunes_p(plan.options) and (len(plan.views) > 1 or not self._is_small):
            best = self._best(
                [best, *self._try(replace(best.candidate, p=_SPARSE_P), best.cost, best)]
            )
        if ALGORITHMS[best.candidate.algorithm].penalty and plan.options.params.beta is None:
            best = self._raise_beta(best)
        return best

    def runners_up(self, best: Trial) -> list[Trial]:
        """The best trials of other kinds that, with other folds, might have won."""
        luck = 2 * math.sqrt(max(best.merit * (1 - best.merit), 0) / len(self.folds.rows))
        close = [t for t in self._leaders.values() if t.merit > best.merit - luck]
        others = [
            trial
            for trial in close
            if _kind(trial) != _kind(best) and trial.candidate.balanced == best.candidate.balanced
        ]
        return sorted(others, key=lambda trial: -trial.merit)[:_MOST_RUNNERS_UP]

    def on_views(self, best: Trial, pattern: Pattern, may_change_kernels: bool) -> Trial:
        """The best trial on some of the views. A setting that suits all of them together can
        cripple a few, so it is kept only where several views lose nothing by it."""
        search, plan = copy(self), self._plan
        search._trials, search._leaders, search._progress = [], {}, lambda fraction: None
        is_free = len(pattern) == 1 and may_change_kernels and best.cost is not None
        if own := plan.own_sets(pattern[0]) if is_free else []:
            search._sets, search._is_small = own, False
        search._members = {name: plan.members(name, pattern) for name in search._sets}
        search._counted = counted = np.asarray(
            self._samples.has(plan.views[v] for v in pattern).any(0)
        )
        if np.sum(judged := counted[self.folds.rows]) >= _FEWEST_JUDGED_ROWS:
            search._judged = judged
        if own:
            return search.run()
        return search._tune_from(best, len(pattern) > 1, may_change_kernels)

    def _tune_from(self, whole: Trial, has_several: bool, may_change_kernels: bool) -> Trial:
        candidate = whole.candidate
        # A beta that drops weak views in company would leave them no model of their own.
        kept = self._trial(replace(candidate, beta=candidate.beta * has_several), whole.cost, whole)
        if not all(optimum.mu.any() for optimum in kept.optima):
            kept = self._trial(replace(candidate, beta=0.0), whole.cost, whole)
        loss = self._judge(candidate, whole.optima)[1] - kept.merit
        if whole.cost is None or (has_several and loss < max(_PROMISING, self._worthwhile)):
            return kept
        sets = self._sets if may_change_kernels else [candidate.kernel_set]
        if len(sets) == 1 and not self._is_small:
            return self._walk_cost(kept)
        found = self._tune_kernels(algorithms(self._plan.options)[0], sets)
        return self._best([*found, kept])

    def record(self, best: Trial) -> SearchRecord:
        chosen = [(t.candidate, t.merit) for t in self._trials].index((best.candidate, best.merit))
        sizes = len(self.folds.folds), len(self.folds.rows)
        return SearchRecord(self._trials, chosen, *sizes, self._out_of_time)

    def _tune_kernels(self, algorithm: str, sets: Sequence[str]) -> list[Trial]:
        if self._is_small:
            return self._tune(algorithm, sets, _SMALL_COST, self._may_balance(_SMALL_IMBALANCE, 0))
        found = self._tune(algorithm, sets)
        if found and self._may_balance(_DOMINANCE, -2):
            return [self._best([*found, *self._balanced(found[0], sets)])]
        return found

    def _tune(
        self,
        algorithm: str,
        sets: Sequence[str],
        first_cost: float = _FIRST_COST,
        balanced: bool = False,
    ) -> list[Trial]:
        """The best trial, if there was time for any."""
        cost = first_cost if self._plan.options.params.alpha is None else None
        best: list[Trial] = []
        for name in sets:
            last = None
            for candidate in _starts(self._plan, name, algorithm, self._samples.n_classes):
                if tried := self._try(
                    self._with_beta(replace(candidate, balanced=balanced)),
                    _LINEAR_COST if cost and name == LINEAR else cost,
                    last,
                ):
                    (last,) = tried
                    behind = len(sets) > 1 and best and last.merit < best[0].merit - _PROMISING
                    last = self._walk_cost(last) if cost and not behind else last
                    best = [self._best([*best, last])]
            cost = best[0].cost if best else cost
        return best

    def _may_balance(self, ratio: float, rank: int) -> bool:
        """Whether the largest class is `ratio` times that of this rank, and the search is free."""
        options, counts = self._plan.options, np.sort(np.bincount(self.folds.labels))
        given = options.params.alpha, options.params.class_weight
        return bool(
            given == (None, None)
            and options.kernels == "auto"
            and options.scoring in ("accuracy", "auc", "log_loss")
            and counts[-1] >= ratio * counts[rank]
        )

    def _balanced(self, best: Trial, allowed: Sequence[str]) -> list[Trial]:
        """Where one class is the likelier nearly everywhere, the hinge loss has nothing to learn,
        and ranks the rows badly. With equal classes it has, and offsets then restore the priors."""
        name = LINEAR if LINEAR in allowed else allowed[0]
        tried = self._try(
            replace(best.candidate, kernel_set=name, balanced=True), _BALANCED_COST, None
        )
        close = [trial for trial in tried if trial.merit > best.merit - 5 * _PROMISING]
        return [self._walk_cost(trial) for trial in close]

    def _rivals(self, best: Trial, algorithm: str) -> list[Trial]:
        """Another algorithm, on the best kernels; and with alpha left out, at the best zeta and
        p."""
        if best.cost is None:
            return self._tune(algorithm, [best.candidate.kernel_set])
        rival = self._with_beta(replace(best.candidate, algorithm=algorithm))
        close = [t for t in self._try(rival, best.cost, best) if t.merit > best.merit]
        return [self._walk_cost(trial) for trial in close]

    def _with_beta(self, candidate: Candidate) -> Candidate:
        """Start a beta that is to be tuned small, in the units of the kernels."""
        penalty = ALGORITHMS[candidate.algorithm].penalty
        if not penalty or self._plan.options.params.beta is not None:
            return candidate
        size = math.sqrt(self.folds.mean_tail(candidate, self._members[candidate.kernel_set]))
        return replace(candidate, beta=_FIRST_BETA * (1 / size if penalty == "tail" else size))

    def _walk_cost(self, start: Trial) -> Trial:
        """Go up from the first cost, or else down, for as long as each step is better."""
        for factor in (_COST_STEP, 1 / _COST_STEP):
            best = start
            while _COST_RANGE[0] <= (cost := factor * (best.cost or 0)) <= _COST_RANGE[1]:
                step = self._best([best, *self._try(best.candidate, cost, best)])
                if step is best:
                    break
                best = step
            if best is not start:
                break
        return best

    def _raise_beta(self, best: Trial) -> Trial:
        """A small beta changes little, so the ladder is climbed until it does clear harm."""
        last = best
        for _ in range(_BETA_STEPS):
            raised = replace(last.candidate, beta=last.candidate.beta * _BETA_STEP)
            (last,) = self._try(raised, last.cost, last) or [last]
            best = self._best([best, last])
            if last.merit < best.merit - 0.005 or self._out_of_time:
                break
        return best

    def _try(
        self, candidate: Candidate, cost: float | None, neighbour: Trial | None
    ) -> list[Trial]:
        """The trial; or nothing, once the time budget is spent."""
        self._out_of_time = bool(self._trials) and time.monotonic() > self._deadline
        return [] if self._out_of_time else [self._trial(candidate, cost, neighbour)]

    def _trial(self, candidate: Candidate, cost: float | None, neighbour: Trial | None) -> Trial:
        members = self._members[candidate.kernel_set]
        if cost is not None:
            candidate = replace(
                candidate,
                alpha=self.folds.strength(candidate, members) / (cost * len(self._samples)),
            )
        starts = neighbour.optima if neighbour else None
        optima = self.folds.run(candidate, members, starts, self._counted)
        trial = Trial(candidate, cost, *self._judge(candidate, optima), optima)
        self._trials.append(replace(trial, optima=[]))
        self._leaders[_kind(trial)] = self._best([self._leaders.get(_kind(trial), trial), trial])
        self._progress(len(self._trials) / (len(self._trials) + 6))
        return trial

    def _judge(self, candidate: Candidate, optima: Sequence[Optimum]) -> tuple[float, float]:
        samples, rows = self._samples, self.folds.rows[self._judged]
        scores, labels = self.folds.scores(optima)[self._judged], samples.labels[rows]
        if candidate.balanced:
            scores += fit_offsets(scores, labels, samples.repeats(rows))
        scoring = self._plan.options.scoring
        score, merit = judge(scoring, scores, labels, samples.repeats(rows), samples.class_weights)
        # The offsets were fitted on these very rows, and owe them about this much.
        return score, merit * (1 - candidate.balanced * (samples.n_classes - 1) / (2 * len(rows)))

    def _best(self, trials: Iterable[Trial]) -> Trial:
        """Earlier trials are the safer ones, so a later one has to be worth the change."""
        best, *others = trials
        for trial in others:
            best = trial if trial.merit > best.merit + self._worthwhile else best
        return best


def most_tuning_rows(samples: Samples, plan: Plan, budget: int) -> int:
    """As many as all the folds' matrices have room for."""
    room = math.isqrt(budget // (plan.options.folds * exact_size(1, len(families(plan.kernels)))))
    return max(min(_MOST_ROWS, room), 100, 2 * samples.n_classes)


def tuning_rows(samples: Samples, plan: Plan, budget: int, rng: np.random.Generator) -> Array:
    """In random order."""
    count = most_tuning_rows(samples, plan, budget)
    order = stratified_order(samples.labels, rng)
    if samples.groups is not None:  # Small groups must not be missed while the folds need them.
        firsts = np.sort(np.unique(samples.groups[order], return_index=True)[1])
        needed = firsts[: plan.options.folds]
        return rng.permutation(np.concatenate([order[:count], order[needed[needed >= count]]]))
    return rng.permutation(order[:count])


def shifting(candidate: Candidate, options: LearningOptions, groups: Array | None) -> Shifting:
    """A model whose alpha was given keeps the scores of its optimum. With few groups, offsets would
    fit those groups' own shifts, which a new group does not share."""
    if candidate.balanced:
        return "always"
    few_groups = groups is not None and len(np.unique(groups)) < _FEWEST_GROUPS_FOR_OFFSETS
    return "if helpful" if options.params.alpha is None and not few_groups else "never"


def _kind(trial: Trial) -> tuple[str, str, float, bool]:
    candidate = trial.candidate
    return candidate.kernel_set, candidate.algorithm, candidate.p, candidate.balanced
