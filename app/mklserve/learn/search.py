"""Chooses a setting by cross-validation.

Lists that the user gave are tried in full. What is left out is searched one coordinate at a time,
each along a ladder that is climbed only while it pays, and each fit starts from its neighbour's.
Alpha is searched as a *cost*: the C of an SVM whose kernel has a variance of 1, which means the
same for any kernels and any number of rows.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from mklserve.learn import scoring
from mklserve.learn.calibration import fit_sharpness, probabilities
from mklserve.learn.folds import CrossValidation, FoldModel
from mklserve.learn.kernels import families
from mklserve.learn.memory import exact_size
from mklserve.learn.objective import ALGORITHMS, default_p
from mklserve.learn.plan import Plan
from mklserve.learn.samples import Samples, stratified_order
from mklserve.learn.setting import Setting
from mklserve.options import as_list

_MOST_ROWS = 3000  # More would rank the settings no better, at a quadratic price.
_FIRST_COST, _COST_STEP, _COST_RANGE = 4.0, 4.0, (0.05, 5000.0)
_FIRST_BETA, _BETA_STEP, _BETA_STEPS = 1e-4, math.sqrt(10), 7
_SPARSE_P = 1.1  # Pays with many unequal views. Lower values won in the folds but not beyond them.
_WORTHWHILE = 1e-4  # The least gain in merit for which the search moves.


@dataclass(frozen=True)
class Trial:
    setting: Setting
    cost: float | None  # None if the user gave alpha.
    score: float
    merit: float
    models: list[FoldModel]


def _starts(plan: Plan, kernel_set: str, algorithm: str, n_classes: int) -> list[Setting]:
    """Every combination of the user's values. What is to be tuned is 0."""
    params = plan.options.params
    usual_p = default_p(algorithm, n_classes, len(plan.kernel_sets[kernel_set]))
    return [
        Setting(kernel_set, algorithm, alpha, beta, zeta, p)
        for zeta, p, beta, alpha in product(
            as_list(params.zeta),
            as_list(params.p) or [usual_p],
            as_list(params.beta) or [0.0],
            sorted(as_list(params.alpha), reverse=True) or [0.0],
        )
    ]


def _affordable_sets(plan: Plan, n_rows: int, budget: int) -> list[str]:
    """An exact fit on fewer kernels beats a low-rank one on more."""
    names = list(plan.kernel_sets)
    return [
        n for n in names if exact_size(n_rows, len(families(plan.kernels_of(n)))) <= budget
    ] or names


def fixed_setting(plan: Plan, samples: Samples, budget: int) -> Setting:
    """The one setting of a plan that tunes nothing."""
    kernel_set = _affordable_sets(plan, len(samples), budget)[0]
    return _starts(plan, kernel_set, plan.algorithms[0], samples.n_classes)[0]


class Search:
    def __init__(
        self, samples: Samples, plan: Plan, budget: int, progress: Callable[[float], None]
    ) -> None:
        options = plan.options
        self._samples, self._plan, self._progress = samples, plan, progress
        self._deadline = time.monotonic() + (options.time_budget or math.inf)
        self._out_of_time = False
        self._sets = _affordable_sets(plan, len(samples), budget)[: None if plan.tunes else 1]
        self._trials: list[Trial] = []  # Without their models, which would fill the memory.
        rng = np.random.default_rng(options.params.seed)
        fitting = math.isqrt(budget // (options.folds * exact_size(1, len(families(plan.kernels)))))
        count = max(min(_MOST_ROWS, fitting), 100, 2 * samples.n_classes)
        rows = rng.permutation(stratified_order(samples.labels, rng)[:count])
        self.folds = CrossValidation(
            samples, rows, plan.kernels, options.folds, max(as_list(options.params.zeta)), rng
        )

    def run(self) -> Trial:
        plan, (first, *others) = self._plan, self._plan.algorithms
        (best,) = self._tune(first, self._sets)
        for algorithm in others:
            best = _best([best, *self._rivals(best, algorithm)])
        if plan.tunes_p:
            best = _best([best, *self._try(replace(best.setting, p=_SPARSE_P), best.cost, best)])
        if ALGORITHMS[best.setting.algorithm].penalty and plan.options.params.beta is None:
            best = self._raise_beta(best)
        return best

    def record(self, best: Trial) -> dict[str, Any]:
        chosen = next(t for t in self._trials if (t.setting, t.merit) == (best.setting, best.merit))
        return {
            "scoring": self._plan.options.scoring,
            "folds": self.folds.n_folds,
            "rows": len(self.folds.rows),
            "stopped_by_time_budget": self._out_of_time,
            "trials": [
                {
                    **asdict(t.setting),
                    "score": t.score,
                    "merit": t.merit,
                    "chosen": t is chosen,
                }
                for t in self._trials
            ],
        }

    def _tune(self, algorithm: str, sets: Sequence[str]) -> list[Trial]:
        """The best trial, if there was time for any."""
        cost = _FIRST_COST if self._plan.options.params.alpha is None else None
        best: list[Trial] = []
        for name in sets:
            last = None
            for setting in _starts(self._plan, name, algorithm, self._samples.n_classes):
                if tried := self._try(self._with_beta(setting), cost, last):
                    last = self._walk_cost(tried[0]) if cost else tried[0]
                    best = [_best([*best, last])]
        return best

    def _rivals(self, best: Trial, algorithm: str) -> list[Trial]:
        """Another algorithm, on the best kernels; and with alpha left out, at the best zeta and
        p."""
        if best.cost is None:
            return self._tune(algorithm, [best.setting.kernel_set])
        rival = self._with_beta(replace(best.setting, algorithm=algorithm))
        close = [t for t in self._try(rival, best.cost, best) if t.merit > best.merit]
        return [self._walk_cost(trial) for trial in close]

    def _with_beta(self, setting: Setting) -> Setting:
        """Start a beta that is to be tuned small, in the units of the kernels."""
        penalty = ALGORITHMS[setting.algorithm].penalty
        if not penalty or self._plan.options.params.beta is not None:
            return setting
        size = math.sqrt(self.folds.mean_tail(setting, self._plan.kernel_sets[setting.kernel_set]))
        return replace(setting, beta=_FIRST_BETA * (1 / size if penalty == "tail" else size))

    def _walk_cost(self, start: Trial) -> Trial:
        """Go up from the first cost, or else down, for as long as each step is better."""
        for factor in (_COST_STEP, 1 / _COST_STEP):
            best = start
            while _COST_RANGE[0] <= (cost := factor * (best.cost or 0)) <= _COST_RANGE[1]:
                step = _best([best, *self._try(best.setting, cost, best)])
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
            raised = replace(last.setting, beta=last.setting.beta * _BETA_STEP)
            (last,) = self._try(raised, last.cost, last) or [last]
            best = _best([best, last])
            if last.merit < best.merit - 0.005 or self._out_of_time:
                break
        return best

    def _try(self, setting: Setting, cost: float | None, neighbour: Trial | None) -> list[Trial]:
        """The trial; or nothing, once the time budget is spent."""
        self._out_of_time = bool(self._trials) and time.monotonic() > self._deadline
        if self._out_of_time:
            return []
        members = self._plan.kernel_sets[setting.kernel_set]
        if cost is not None:
            setting = replace(
                setting, alpha=self.folds.strength(setting, members) / (cost * len(self._samples))
            )
        models = self.folds.run(setting, members, neighbour.models if neighbour else None)
        trial = Trial(setting, cost, *self._judge(models), models)
        self._trials.append(replace(trial, models=[]))
        self._progress(len(self._trials) / (len(self._trials) + 6))
        return [trial]

    def _judge(self, models: Sequence[FoldModel]) -> tuple[float, float]:
        """The score, and the merit. A count of errors is too coarse to rank close settings, so
        merit is the same score with each row counted by its calibrated probabilities."""
        scores, labels = self.folds.scores(models), self.folds.labels
        name, class_weights = self._plan.options.scoring, self._samples.class_weights
        weights = class_weights[:, None] if name == "accuracy" else np.ones(1)
        chances = probabilities(scores, fit_sharpness(scores, labels, class_weights[labels]))
        hard = scoring.score(weights * scoring.hard_confusion(labels, scores), name)
        return hard, scoring.score(weights * scoring.confusion(labels, chances), name)


def _best(trials: Iterable[Trial]) -> Trial:
    """Earlier trials are the safer ones, so a later one has to be worth the change."""
    best, *others = trials
    for trial in others:
        best = trial if trial.merit > best.merit + _WORTHWHILE else best
    return best
