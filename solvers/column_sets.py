"""The engine of bnb for a budget on columns: branch on whether a column is paid for.

The best tree over all the columns that are still allowed bounds a branch. If it is too dear, one of
its columns is either paid for or barred. Once the budget is spent, few splits are left to search.
"""

import math
from dataclasses import replace
from importlib import import_module

import numpy as np

from milptree.core.arrays import Bools, Floats, Ints
from milptree.core.constraints import MaxLeaves, MinLeaf
from milptree.core.constraints.structural import affordable_depth, most_columns
from milptree.core.options.solve import SolveOptions
from milptree.core.plan import Branch, Leaf, Plan, count_leaves, renumber
from milptree.core.problem import Problem
from milptree.core.result import OPTIMAL_GAP, Outcome, StopReason
from milptree.core.splits import distinct_columns
from milptree.solvers import bnb, sweep
from milptree.solvers.bnb import small
from milptree.solvers.incumbent import Incumbent

# Beyond both of these, the graph of good trees does better.
_FEW_COLUMNS, _MOST_BRANCHES = 3, 1500
_FEW_CHAINS = 8  # with more, merging the points that they do not tell apart does not pay
_TIE, _NOISE = 1e-12, 1e-9


def is_faster_than_graph(problem: Problem) -> bool:
    """Return whether the problem has a budget on columns that leaves few branches."""
    if not problem.rules.column_budgets:
        return False
    if "max_leaves" in problem.rule_kinds and not bnb.fits_table(problem):
        return False
    columns, (costs, totals) = np.flatnonzero(_has_cost(problem)), problem.column_costs
    most = most_columns(costs[:, columns], totals)
    return most <= _FEW_COLUMNS or math.comb(len(columns), most - 1) <= _MOST_BRANCHES


def _has_cost(problem: Problem) -> Bools:
    """Return which columns have splits and a cost."""
    has_cost = np.asarray(problem.column_costs[0].any(axis=0))
    return np.asarray(has_cost & np.isin(range(len(has_cost)), problem.candidates.column_of_split))


def solve(problem: Problem, options: SolveOptions, incumbent: Incumbent) -> Outcome:
    search = _Search(problem, options, incumbent)
    incumbent.offer(Leaf(int(problem.leaf_losses(problem.statistics.sum(axis=0)).argmin())))
    incumbent.prove(search.branch([], problem.affordable_columns([]), math.inf))
    reason: StopReason = "completed"
    if not incumbent.is_optimal:
        reason = "gap" if incumbent.is_within_tolerance else search.stopped or "completed"
    return Outcome(reason, details={"column_sets": search.count})


class _Search:
    def __init__(self, problem: Problem, options: SolveOptions, incumbent: Incumbent) -> None:
        self._problem, self._incumbent = problem, incumbent
        rules, self._options = problem.rules, replace(options, gap=0.0, log=False)
        least = [MinLeaf(rules.min_leaf)] if rules.min_leaf > 1 else []
        cap = [MaxLeaves(rules.max_leaves)] if rules.max_leaves else []
        self._free = replace(problem, constraints=(*least, *cap))
        depth = affordable_depth(*problem.column_costs, problem.candidates.column_of_split)
        if depth < problem.max_depth:
            self._free = self._free.with_depth(depth)
        self._has_cost = _has_cost(problem)
        self.count = 0
        self.stopped: StopReason | None = None  # why a search fell short of a proof, if one did

    def branch(
        self,
        paid: list[int],
        allowed: Bools,
        elsewhere: float,
        known: tuple[Plan | None, float] | None = None,
    ) -> float:
        """Search the trees of `allowed` columns that may use those `paid` for. Return their bound.

        `elsewhere` bounds all other trees, and `known` is what `_relax` gives for these columns.
        """
        allowed, searched = allowed.copy(), math.inf  # the latter bounds the branches done
        plan, bound = known or self._relax(allowed)
        while True:
            least = min(elsewhere, searched, bound)
            self._incumbent.prove(least)
            undecided = allowed & self._has_cost
            undecided[paid] = False
            if not plan or self._settles(plan, bound) or not undecided.any() or self._should_stop():
                return min(searched, bound)
            costs, totals = self._problem.column_costs
            two_more = costs[:, paid].sum(axis=1) + np.sort(costs[:, undecided])[:, :2].sum(axis=1)
            if (two_more > totals).any():
                return min(searched, max(bound, self._add_one(allowed & ~undecided, undecided)))
            column = max([*self._columns(plan), int(undecided.argmax())], key=undecided.item)
            fewer = allowed & self._problem.affordable_columns([*paid, column])
            same = (plan, bound) if np.array_equal(fewer, allowed) else None
            searched = min(searched, max(bound, self.branch([*paid, column], fewer, least, same)))
            allowed[column] = False
            if not self._should_stop():
                plan, tighter = self._relax(allowed)
                bound = max(bound, tighter)

    def _add_one(self, kept: Bools, undecided: Bools) -> float:
        """Search the trees of the `kept` columns and one other, and return their bound."""
        others, least = np.flatnonzero(undecided), math.inf
        bounds = self._saturated(kept, others)
        for bound, column in sorted(zip(bounds.tolist(), others.tolist(), strict=True)):
            if bound > self._incumbent.objective + _TIE or self._should_stop():
                return min(least, bound)
            plan, found = self._relax(kept | (np.arange(len(kept)) == column))
            self._incumbent.offer(plan)
            least = min(least, max(bound, found))
        return least

    def _saturated(self, kept: Bools, others: Ints) -> Floats:
        """Bound the trees of the kept columns and each other one: give every cell its own leaf."""
        problem, codes = self._problem, self._problem.candidates.codes
        cell, n_codes = distinct_columns(codes[kept])[1], int(codes[others].max()) + 1
        size = (int(cell.max()) + 1) * n_codes
        if size > problem.n_points:  # so many cells would bound little
            return np.full(len(others), problem.simple_bound)
        places = (size * np.arange(len(others))[:, None] + cell * n_codes + codes[others]).ravel()
        tiled = np.tile(problem.statistics.T, len(others))
        sums = np.column_stack([np.bincount(places, each, size * len(others)) for each in tiled])
        by_cell = problem.leaf_losses(sums.astype(np.float64)).min(axis=1)
        losses = by_cell.reshape(len(others), size).sum(axis=1)
        one_leaf = problem.single_leaf_loss + problem.regularization
        return np.asarray(np.minimum(losses + 2 * problem.regularization, one_leaf) - _NOISE)

    def _should_stop(self) -> bool:
        reason = self._incumbent.deadline.stop_reason()
        self.stopped = reason or self.stopped
        return bool(reason) or self._incumbent.is_within_tolerance

    def _settles(self, plan: Plan, bound: float) -> bool:
        """Offer the best tree found in a branch, and return whether it has no more to give."""
        best, objective = self._incumbent, self._problem.objective_of(plan)
        is_no_better = best.plan is not None and (
            objective >= best.objective - _TIE and count_leaves(plan) >= count_leaves(best.plan)
        )
        costs, totals = self._problem.column_costs
        if is_affordable := (costs[:, self._columns(plan)].sum(axis=1) <= totals).all():
            best.offer(plan)
        return bool(is_no_better or is_affordable) and objective - bound <= OPTIMAL_GAP

    def _columns(self, plan: Plan) -> list[int]:
        """Return the columns that a plan asks about, from the top down."""
        nodes = [plan]
        for node in nodes:
            nodes += [node.yes, node.no] if isinstance(node, Branch) else []
        splits = [node.split for node in nodes if isinstance(node, Branch)]
        return list(dict.fromkeys(self._problem.candidates.column_of_split[splits].tolist()))

    def _relax(self, allowed: Bools) -> tuple[Plan | None, float]:
        """Return the best tree of these columns, whatever they cost, and its bound."""
        candidates = self._problem.candidates
        splits = np.flatnonzero(allowed[candidates.column_of_split])
        chains = tuple(chain for chain in candidates.chains if allowed[chain.column])
        if len(chains) <= _FEW_CHAINS:
            problem = self._free.keep_splits(splits, self._free.thresholds)
        else:
            problem = replace(self._free, candidates=replace(candidates, chains=chains))
        # The first search is the slowest, and must leave time to find an allowed tree.
        run = self._incumbent.run.share(0.5).reporting_to(lambda _: self._incumbent.report())
        run = run.with_searches(int(self._has_cost.sum()))
        found, self.count = Incumbent(problem, run), self.count + 1
        if found.bound > self._incumbent.objective + _TIE:
            return None, found.bound
        outcome = small.solve_if_quicker(problem, self._options, found)
        if outcome is None:
            needs_table = "max_leaves" in problem.rule_kinds or not sweep.is_faster_than_table(
                problem
            )
            module = "bnb.table_engine" if needs_table else "sweep.sweep_engine"
            outcome = import_module(f"milptree.solvers.{module}").solve(
                problem, self._options, found
            )
        if outcome.stop_reason != "completed":
            self.stopped = outcome.stop_reason
        return found.plan and renumber(found.plan, splits), found.bound
