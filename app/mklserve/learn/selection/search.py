"""Chooses a setting by cross-validation.

Lists that the user gave are tried in full. What is left out is searched one coordinate at a time,
each along a ladder that is climbed only while it pays, and each fit starts from its neighbour's.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Shifting, fit_offsets
from mklserve.learn.evidence.scores import judge
from mklserve.learn.gram.footprint import exact_size
from mklserve.learn.kernels.defaults import LINEAR, MIXED
from mklserve.learn.kernels.kernel import families
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import CrossValidation, Setting
from mklserve.learn.selection.plan import Plan
from mklserve.learn.selection.policy import SearchPolicy, choose_policy
from mklserve.learn.selection.refits import Pattern
from mklserve.learn.solvers.objective import default_p
from mklserve.learn.solvers.workspace import Candidate, Optimum
from mklserve.learn.splits import stratified_order
from mklserve.options import LearningOptions, as_list

_MOST_ROWS = 3000  # More would rank the candidates no better, at a quadratic price.
_COST_STEP, _COST_RANGE = 4.0, (0.02, 5000.0)
# A nearly linear model does best with strong regularisation.
_LINEAR_COST, _BALANCED_COST = 0.25, 0.125
_AMPLE_COST = 2.0  # The mixed kernels then fit nearly every row, so more would change nothing.
_FIRST_PENALTY, _TELLING_PENALTY, _LARGEST_PENALTY = 1e-4, 1e-3, 0.3
_PENALTY_STEP, _EARLY_PENALTY_STEP = math.sqrt(10), 10
_SPARSE_P = 1.1  # Pays with many unequal views. Lower values overfit the folds.
_PROMISING = 0.003  # A kernel set that is further behind the best is not worth a cost of its own.
_CLEAR_HARM = 0.005
# A kernel's held-out margin over its training margin, relative to the best in its view.
_LEAST_CARRIED = (0.3, 0.7)
_MOST_RUNNERS_UP = 4
_FEWEST_GROUPS_FOR_OFFSETS = 30
_FEWEST_JUDGED_ROWS = 10


@dataclass(frozen=True)
class Trial:
    setting: Setting
    candidate: Candidate  # The setting, for the final fit.
    score: float
    merit: float
    optima: list[Optimum]

    @property
    def kind(self) -> tuple[str, str, float, bool]:
        candidate = self.candidate
        return candidate.kernel_set, candidate.algorithm, candidate.p, candidate.balanced

    def but(self, **changes: Any) -> Setting:
        """Its setting, with other fields of the candidate."""
        return replace(self.setting, candidate=replace(self.setting.candidate, **changes))


@dataclass(frozen=True)
class SearchRecord:
    trials: Sequence[Trial]
    chosen: int
    folds: int
    rows: int
    ran_out_of_time: bool
    chosen_by: str


def given_candidates(
    plan: Plan, kernel_set: str, algorithm: str, n_classes: int
) -> list[Candidate]:
    """Every combination of the user's values. What is to be tuned is 0."""
    params = plan.options.params
    usual_p = default_p(algorithm, n_classes, len(plan.kernel_sets[kernel_set]))
    return [
        Candidate(kernel_set, algorithm, alpha, beta, zeta, p, bool(params.balanced))
        for zeta, p, beta, alpha in product(
            as_list(params.zeta),
            as_list(params.p) or [usual_p],
            as_list(params.beta) or [0.0],
            sorted(as_list(params.alpha), reverse=True) or [0.0],
        )
    ]


class Search:
    """On all the views, or on those of `pattern` and the rows that have any of them."""

    def __init__(
        self,
        folds: CrossValidation,
        policy: SearchPolicy,
        deadline: float = math.inf,
        progress: Callable[[float], None] = lambda fraction: None,
        pattern: Pattern | None = None,
    ) -> None:
        self.folds, self._policy, self._deadline, self._progress = folds, policy, deadline, progress
        samples, plan = folds.samples, folds.plan
        self._samples, self._plan, self._members = samples, plan, plan.kernel_sets
        self._counted: Array | None = None
        self._judged: Array | slice = slice(None)
        if pattern is not None:
            self._members = {name: plan.members(name, pattern) for name in policy.kernel_sets}
            self._counted = np.asarray(samples.has(plan.views[v] for v in pattern).any(axis=0))
            if np.sum(judged := self._counted[folds.rows]) >= _FEWEST_JUDGED_ROWS:
                self._judged = judged
        is_ranked = policy.ranks_rare_class and plan.options.scoring == "accuracy"
        self._chosen_by = "log_loss" if is_ranked else plan.options.scoring
        self._out_of_time = False
        self._trials: list[Trial] = []  # Without their optima, which would fill the memory.
        self._leaders: dict[tuple[str, str, float, bool], Trial] = {}  # The best of each kind.

    def run(self) -> Trial:
        first, *challengers = self._policy.algorithms
        (best,) = self._tune_kernels(first, self._policy.kernel_sets)
        if self._policy.drops_memorisers:
            best = self._without_memorisers(best)
        for algorithm in challengers:
            best = self._best([best, *self._challenge(best, algorithm)])
        if self._policy.tries_sparse_p:
            best = self._best([best, *self._try(best.but(p=_SPARSE_P), best)])
        return best if best.setting.penalty is None else self._raise_penalty(best)

    def runners_up(self, best: Trial) -> list[Trial]:
        """The best trials of other kinds that, with other folds, might have won."""
        standard_error = math.sqrt(max(best.merit * (1 - best.merit), 0) / len(self.folds.rows))
        others = [
            trial
            for trial in self._leaders.values()
            if trial.merit > best.merit - 2 * standard_error
            and trial.kind != best.kind
            and trial.candidate.balanced == best.candidate.balanced
        ]
        return sorted(others, key=lambda trial: -trial.merit)[:_MOST_RUNNERS_UP]

    def on_views(self, best: Trial, pattern: Pattern, may_change_kernels: bool) -> Trial:
        """The best trial on some of the views. The setting for all views can be poor for a few, so
        it is kept only if it loses nothing on these."""
        is_free = len(pattern) == 1 and may_change_kernels and best.setting.cost is not None
        if is_free and (own_sets := self._plan.own_sets(pattern[0])):
            labels = self._samples.labels[self.folds.trained]
            policy = choose_policy(self._plan, own_sets, labels, is_small_study=False)
            return Search(self.folds, policy, self._deadline, pattern=pattern).run()
        policy = self._policy
        if not may_change_kernels:
            policy = replace(policy, kernel_sets=[best.candidate.kernel_set])
        search = Search(self.folds, policy, self._deadline, pattern=pattern)
        return search.refit(best, has_several_views=len(pattern) > 1)

    def refit(self, whole: Trial, has_several_views: bool) -> Trial:
        """The best trial on this search's views, given the best on all."""
        policy = self._policy
        # Reset beta for a single view, since it could zero all of that view's kernels.
        kept = self._trial(
            whole.setting if has_several_views else whole.setting.without_beta(), whole
        )
        if not all(optimum.mu.any() for optimum in kept.optima):
            kept = self._trial(whole.setting.without_beta(), whole)
        loss = self._judge(whole.candidate, whole.optima)[1] - kept.merit
        loses_nothing = has_several_views and loss < max(_PROMISING, policy.least_gain)
        if whole.setting.cost is None or loses_nothing:
            return kept
        if len(policy.kernel_sets) == 1 and not policy.refits_start_afresh:
            return self._walk_cost(kept)
        return self._best([*self._tune_kernels(policy.algorithms[0], policy.kernel_sets), kept])

    def record(self, best: Trial) -> SearchRecord:
        chosen = [(t.candidate, t.merit) for t in self._trials].index((best.candidate, best.merit))
        sizes = len(self.folds.folds), len(self.folds.trained)
        return SearchRecord(self._trials, chosen, *sizes, self._out_of_time, self._chosen_by)

    def _tune_kernels(self, algorithm: str, sets: Sequence[str]) -> list[Trial]:
        """The best trial, if there was time for any."""
        cost, best = self._policy.first_cost, list[Trial]()
        linear_cost = _BALANCED_COST if self._policy.ranks_rare_class else _LINEAR_COST
        for name in sets:
            last = None
            for candidate in given_candidates(self._plan, name, algorithm, self._samples.n_classes):
                setting = Setting(
                    replace(candidate, balanced=candidate.balanced or self._policy.starts_balanced),
                    linear_cost if cost and name == LINEAR else cost,
                    self._first_penalty(algorithm),
                )
                for trial in self._try(setting, last):
                    is_behind = len(sets) > 1 and best and trial.merit < best[0].merit - _PROMISING
                    last = self._walk_cost(trial) if cost and not is_behind else trial
                    best = [self._best([*best, last], self._policy.ranks_rare_class)]
            cost = best[0].setting.cost if best else cost
        if best and self._policy.tries_balanced:
            return [self._best([*best, *self._balanced(best[0], sets)])]
        return best

    def _balanced(self, best: Trial, allowed: Sequence[str]) -> list[Trial]:
        """If one class is the likelier nearly everywhere, the hinge loss is minimised by a
        constant, which ranks the rows badly. So balanced classes are tried too, with offsets that
        restore the priors."""
        name = LINEAR if LINEAR in allowed else allowed[0]
        setting = replace(best.but(kernel_set=name, balanced=True), cost=_BALANCED_COST)
        close = [t for t in self._try(setting, None) if t.merit > best.merit - 5 * _PROMISING]
        return [self._walk_cost(trial) for trial in close]

    def _challenge(self, best: Trial, algorithm: str) -> list[Trial]:
        """Another algorithm on the best kernels; with alpha left out, at the best zeta and p."""
        if best.setting.cost is None:
            return self._tune_kernels(algorithm, [best.candidate.kernel_set])
        setting = replace(best.but(algorithm=algorithm), penalty=self._first_penalty(algorithm))
        return [self._walk_cost(t) for t in self._try(setting, best) if t.merit > best.merit]

    def _without_memorisers(self, best: Trial) -> Trial:
        """A very narrow kernel memorises the training rows, and so takes weight from kernels that
        generalise. Such kernels are dropped, but each view keeps its best."""
        fold, view_of = self.folds.folds[0], self._plan.view_numbers
        labels = self._samples.labels[np.append(fold.train, fold.held_out)]
        shares = fold.workspace.margin_shares(best.optima[0], labels, self.folds.tested_in(0))
        trained, tested = shares.T
        carried = np.divide(tested, trained, out=np.full(len(tested), np.nan), where=trained > 0)
        highest = np.zeros(view_of.max() + 1)
        np.fmax.at(highest, view_of, carried)
        for least in _LEAST_CARRIED:
            is_dropped = (carried < least * highest[view_of]) & (highest[view_of] > 0)
            if (dropped := tuple(np.flatnonzero(is_dropped).tolist())) != best.candidate.dropped:
                tried = self._try(best.but(dropped=dropped), None)
                walked = [self._walk_cost(t) if t.setting.cost else t for t in tried]
                best = self._best([best, *walked])
        return best

    def _first_penalty(self, algorithm: str) -> float | None:
        is_tuned = ALGORITHMS[algorithm].penalty and self._plan.options.params.beta is None
        return _FIRST_PENALTY if is_tuned else None

    def _walk_cost(self, start: Trial) -> Trial:
        """Go up from the first cost, or else down, for as long as each step is better. From an
        ample cost, only go down."""
        is_ample = start.candidate.kernel_set == MIXED and (start.setting.cost or 0) >= _AMPLE_COST
        for factor in (1 / _COST_STEP,) if is_ample else (_COST_STEP, 1 / _COST_STEP):
            best = start
            while _COST_RANGE[0] <= (cost := factor * (best.setting.cost or 0)) <= _COST_RANGE[1]:
                step = self._best([best, *self._try(replace(best.setting, cost=cost), best)])
                if step is best:
                    break
                best = step
            if best is not start:
                break
        return best

    def _raise_penalty(self, best: Trial) -> Trial:
        """A small beta changes little, so the ladder is climbed until it does clear harm."""
        last = best
        while (penalty := last.setting.penalty or math.inf) < _LARGEST_PENALTY:
            step = _PENALTY_STEP if penalty >= _TELLING_PENALTY else _EARLY_PENALTY_STEP
            (last,) = self._try(replace(last.setting, penalty=penalty * step), last) or [last]
            best = self._best([best, last])
            if last.merit < best.merit - _CLEAR_HARM or self._out_of_time:
                break
        return best

    def _try(self, setting: Setting, neighbour: Trial | None) -> list[Trial]:
        """The trial; or nothing, once the time budget is spent."""
        self._out_of_time = bool(self._trials) and time.monotonic() > self._deadline
        return [] if self._out_of_time else [self._trial(setting, neighbour)]

    def _trial(self, setting: Setting, neighbour: Trial | None) -> Trial:
        members = self._members[setting.candidate.kernel_set]
        starts = neighbour.optima if neighbour else None
        optima = self.folds.run(setting, members, starts, self._counted)
        candidate = self.folds.final_candidate(setting, members)
        trial = Trial(setting, candidate, *self._judge(candidate, optima), optima)
        self._trials.append(replace(trial, optima=[]))
        self._leaders[trial.kind] = self._best([self._leaders.get(trial.kind, trial), trial])
        self._progress(len(self._trials) / (len(self._trials) + 6))
        return trial

    def _judge(self, candidate: Candidate, optima: Sequence[Optimum]) -> tuple[float, float]:
        samples, rows = self._samples, self.folds.rows[self._judged]
        scores, labels = self.folds.scores(optima)[self._judged], samples.labels[rows]
        if candidate.balanced:
            scores += fit_offsets(scores, labels, samples.repeats(rows))
        scoring = self._plan.options.scoring
        given = (scores, labels, samples.repeats(rows), samples.class_weights)
        score, merit = judge(scoring, *given)
        if self._chosen_by != scoring:
            merit = judge(self._chosen_by, *given)[1]
        if candidate.balanced:
            # Fitting K - 1 offsets on these rows inflates the merit by about (K - 1) / 2n.
            merit *= 1 - (samples.n_classes - 1) / (2 * len(rows))
        return score, merit

    def _best(self, trials: Iterable[Trial], are_equally_safe: bool = False) -> Trial:
        """Earlier trials are closer to the defaults, so a later one must be better by a margin."""
        (best, *others), least_gain = trials, 0 if are_equally_safe else self._policy.least_gain
        for trial in others:
            best = trial if trial.merit > best.merit + least_gain else best
        return best


def most_tuning_rows(samples: Samples, plan: Plan, budget: int) -> int:
    """As many as all the folds' matrices have room for."""
    room = math.isqrt(budget // (plan.options.folds * exact_size(1, len(families(plan.kernels)))))
    return max(min(_MOST_ROWS, room), 100, 2 * samples.n_classes)


def tuning_rows(samples: Samples, count: int, n_folds: int, rng: np.random.Generator) -> Array:
    """About `count` rows, in random order."""
    order = stratified_order(samples.labels, rng)
    if samples.groups is not None:  # Small groups must not be missed while the folds need them.
        firsts = np.sort(np.unique(samples.groups[order], return_index=True)[1])
        needed = firsts[:n_folds]
        return rng.permutation(np.concatenate([order[:count], order[needed[needed >= count]]]))
    return rng.permutation(order[:count])


def shifting(candidate: Candidate, options: LearningOptions, groups: Array | None) -> Shifting:
    """A model whose alpha was given keeps the scores of its optimum, unless they are useless. With
    few groups, offsets would fit those groups' own shifts, which a new group does not share."""
    if candidate.balanced:
        return "always"
    few_groups = groups is not None and len(np.unique(groups)) < _FEWEST_GROUPS_FOR_OFFSETS
    if few_groups:
        return "never"
    return "if helpful" if options.params.alpha is None else "if needed"
