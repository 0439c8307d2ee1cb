"""Cross-validation: score models on the folds, pool the scores, and pick a setting by them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from milptree.core.arrays import Array, Ints
from milptree.core.errors import InputError
from milptree.core.options.fit import FitOptions
from milptree.core.problem import Problem
from milptree.core.result import Result
from milptree.core.score import ConstraintEstimate
from milptree.core.trials import Trial
from milptree.data.folds import assign_folds
from milptree.data.sample import Sample, number_labels, row_costs
from milptree.fitting.all_splits import problem_over_all_splits
from milptree.fitting.build import state_problem
from milptree.fitting.solve import solve_with
from milptree.inference.estimates import constraint_estimates, decisions_of, design_of
from milptree.inference.rates import Decisions
from milptree.runtime.run import Run
from milptree.splits.smoothed_targets import with_smoothed_targets

_DIGITS = 12  # losses that agree to this many decimals are tied


@dataclass(frozen=True)
class FoldScore:
    """One model's result on one fold. `cost` is the fold's part of the mean over all rows."""

    cost: float | None  # None if it found no tree
    leaves: int | None = None
    proved: bool = False
    cut_short: bool = False
    actions: Ints | None = None  # given to the fold's rows, if any constraint is a rate
    others: tuple[ConstraintEstimate, ...] = ()  # the other constraints, on those rows


@dataclass(frozen=True, eq=False)
class Folds:
    """A sample that is divided into folds, with the options of the fits on them."""

    sample: Sample
    fold_of_row: Ints  # for the rows of positive weight
    options: FitOptions

    @classmethod
    def of(cls, sample: Sample, options: FitOptions, n_folds: int, seed: int) -> "Folds":
        """Divide the rows. The options lose those that only the final fit takes."""
        design = sample.cluster_codes, sample.stratum_codes
        solving = replace(options.solve, certify=None, checkpoint=None)
        options = replace(options, solve=solving, reference=_unfitted(options.reference))
        return cls(sample, assign_folds(sample.rows, n_folds, seed, *design), options)

    def problem(self, fold: int, run: Run | None) -> Problem:
        """State the problem of the rows outside a fold; with no run, over all splits."""
        training = self.sample.take(self.sample.rows.index[self.fold_of_row != fold])
        try:
            if run is None:
                return problem_over_all_splits(training, self.options)
            problem = state_problem(training, self.options, run)
        except InputError as error:  # such as a constraint on a class that is too rare
            raise InputError(f"on the training rows of fold {fold + 1}: {error}") from None
        if self.options.solve.method == "smooth":
            return with_smoothed_targets(problem, run.share(0.5))
        return problem

    def solve(self, problem: Problem, regularization: float, fold: int, run: Run) -> FoldScore:
        """Solve a fold's problem with this λ, and score the tree on the fold."""
        setting = problem.with_regularization(regularization)
        result = solve_with(setting, self.options.solve, run, needs_bound=False)
        return self.score_result(result, fold)

    def score_result(self, result: Result, fold: int) -> FoldScore:
        """Score a result's tree on the fold's own rows."""
        cut_short = result.stop_reason in ("time_limit", "memory") and result.status != "optimal"
        if not (tree := result.tree):
            return FoldScore(None, cut_short=cut_short)
        # A fold often has a rare level that its training rows lack.
        score = self.score(partial(tree.forecast, warn=False), tree.classes, fold)
        is_searched = result.stop_reason == "completed" and result.backend != "greedy"
        proved = is_searched if result.method == "smooth" else result.status == "optimal"
        if others := [each for each in self.sample.constraints if not each.is_rate]:
            held = self.sample.rows.index[self.fold_of_row == fold]
            test = replace(self.sample, constraints=others).take(held)
            made = decisions_of(test, tree.predict(test.table, warn=False), tree.classes, tree)
            score = replace(score, others=constraint_estimates(made, test))
        return replace(score, leaves=tree.n_leaves, proved=proved, cut_short=cut_short)

    def score(
        self, forecast: Callable[[Any], Array], classes: tuple[Any, ...], fold: int
    ) -> FoldScore:
        """Return a model's weighted cost on the fold's own rows, and any actions it gave."""
        rows, held = self.sample.rows, np.flatnonzero(self.fold_of_row == fold)
        tested = rows.take(held)
        predictions = forecast(self.sample.table.take(tested.index, axis=0))
        cost = math.fsum(rows.loss_shares[held] * row_costs(tested, predictions, classes))
        if not any(each.is_rate for each in self.sample.constraints):
            return FoldScore(cost)
        return FoldScore(cost, actions=number_labels(predictions, rows.classes)[0].astype(np.int16))

    def pool(self, scores: Sequence[FoldScore], setting: tuple[int, float] | None = None) -> Trial:
        """Return a model's mean score over all rows. `setting` is a searched tree's depth and λ."""
        rows, n_folds = self.sample.rows, len(scores)
        costs = np.array([each.cost for each in scores], dtype=np.float64)
        cost, fold_weights = float(costs.sum()), np.bincount(self.fold_of_row, rows.loss_shares)
        # The error of a ratio; with folds of equal weight, the usual deviation over √folds.
        deviations = costs - cost * fold_weights
        error = math.sqrt(n_folds / (n_folds - 1) * float(deviations @ deviations))
        score, per_cost = rows.loss_function.score(cost, rows.scale)
        losses = (costs - rows.cost_offset * fold_weights) / (rows.scale or math.inf)
        leaves = [each.leaves for each in scores if each.leaves is not None]
        trial = Trial(
            score,
            error * per_cost,
            max(0.0, float(losses.sum())),
            leaves=sum(leaves) / n_folds if leaves else None,
            constraints=self._pool_constraints(scores),
            fold_losses=tuple(losses.tolist()),
        )
        if setting is None:
            return trial
        proved = sum(each.proved for each in scores)
        return replace(trial, max_depth=setting[0], regularization=setting[1], proved=proved)

    def _pool_constraints(self, scores: Sequence[FoldScore]) -> tuple[ConstraintEstimate, ...]:
        """The rates over all rows, each decided by the model that did not see it.

        Any other constraint has its worst value in a fold.
        """
        by_fold = zip(*(each.others for each in scores), strict=True)
        others = tuple(
            (max if each[0].sense == "<=" else min)(each, key=lambda value: value.estimate)
            for each in by_fold
        )
        if scores[0].actions is None:
            return others
        sample, actions = self.sample, np.empty(len(self.fold_of_row), dtype=np.int64)
        for fold, score in enumerate(scores):
            actions[self.fold_of_row == fold] = np.asarray(score.actions)
        made = Decisions(sample.rows, actions, design_of(sample))
        return constraint_estimates(made, sample) + others


def _unfitted(reference: Any) -> Any:
    """Return an unfitted copy of the user's reference model, for each fold to fit."""
    if reference is None:
        return None
    if not hasattr(reference, "get_params"):
        raise InputError(
            "predictions as `reference` would leak the test folds; "
            "pass a scikit-learn model, which each fold fits afresh"
        )
    from sklearn.base import clone

    return clone(reference)


def best_of(settings: Sequence[Trial]) -> Trial:
    """Return the setting with the least loss; of tied ones, the simplest."""
    return min(settings, key=lambda each: (round(each.loss, _DIGITS), *_complexity(each)))


def near_best(settings: Sequence[Trial]) -> list[Trial]:
    """Return the settings whose loss is above the best by at most one standard error.

    The error is that of the difference between the two, since they share their folds.
    """
    losses = np.array([each.fold_losses for each in settings])
    excess = losses - best_of(settings).fold_losses
    error = excess.std(axis=1, ddof=1) * math.sqrt(losses.shape[1])
    is_near = excess.sum(axis=1) <= error + 10.0**-_DIGITS
    return [each for each, near in zip(settings, is_near, strict=True) if near]


def simplest_near_best(settings: Sequence[Trial]) -> Trial:
    """Return the setting with the fewest leaves among those that are near the best."""
    near = near_best(settings)
    fewest = min(each.leaves or 0 for each in near)
    return best_of([each for each in near if each.leaves == fewest])


def _complexity(trial: Trial) -> tuple[float, ...]:
    return trial.leaves or 0, trial.max_depth or 0, -(trial.regularization or 0)
