"""Exhaustive search of a small problem by matrix products, with no compiled kernels.

Loading the kernels takes longer than such a search, and compiling them far longer. The costs and
the rule for ties are those of the table engine, so the tree is the same whichever of them runs.
"""

import functools
import importlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from milptree.core.arrays import Bools, Floats, Ints
from milptree.core.options.solve import SolveOptions
from milptree.core.plan import Branch, Leaf, Plan
from milptree.core.problem import Problem
from milptree.core.result import Outcome
from milptree.solvers.incumbent import Incumbent
from milptree.solvers.leaves import ACTIONS, SQUARES, exact_sums, leaf_form, weights_and_means
from milptree.solvers.scaling import CostScale, integer_costs, real_scale

_SECONDS_PER_CELL = 2.2e-8  # of a cube of sums, for each channel
_SECONDS_PER_PRODUCT, _SECONDS_PER_COLUMN = 1e-10, 3e-5
_SHORT_SECONDS = 0.25  # loading Numba and the cached kernels takes about twice this
LONG_SECONDS = 1.5  # a longer search is worth compiling for, since that is done once
_BATCH_CELLS = 2**14  # of one channel; more would miss the CPU cache
_TINY = 1e-300
_MAX_ROUNDING = 1e-7  # with more, too many splits would have to be confirmed

_KERNELS = f"{__package__}.workers"  # importing it loads Numba

_thread_pools = functools.cache(ThreadpoolController)


def solve_if_quicker(
    problem: Problem, options: SolveOptions, incumbent: Incumbent
) -> Outcome | None:
    """Solve a small problem at once, with the kernels if they are at hand; or else return None."""
    if not takes(problem, options) or incumbent.deadline.stop_reason():
        return None
    if is_quicker(problem, incumbent.run.n_searches):
        has_time = incumbent.deadline.remaining > _seconds(problem)
        return solve(problem, incumbent) if has_time else None
    found = _kernels().search_at_once(problem)
    if found is None:
        return None
    incumbent.report("proving")
    incumbent.offer(found[0])
    incumbent.prove(found[1])
    return Outcome()


def _kernels() -> Any:
    return importlib.import_module(_KERNELS)


def takes(problem: Problem, options: SolveOptions) -> bool:
    """Return whether `solve` can do a job that the table engine takes."""
    return (
        not (options.checkpoint or options.scheduler or options.guess_lower_bound or options.log)
        and problem.rule_kinds <= {"min_leaf"}
        and problem.rules.min_leaf <= len(problem.rows)
    )


def is_quicker(problem: Problem, n_searches: int = 1) -> bool:
    """Return whether so many searches of this size are less work than getting the kernels."""
    seconds = _seconds(problem)
    if seconds > LONG_SECONDS:
        return False
    # Beyond depth 3 this search recurses in Python, and is worth it only to avoid compiling.
    is_worth_loading = n_searches * seconds > _SHORT_SECONDS or problem.useful_depth > 3
    if (is_worth_loading or _KERNELS in sys.modules) and _kernels().is_compiled_for(problem):
        return False
    return problem.has_actions or exact_sums(problem)[1] <= _MAX_ROUNDING


def _seconds(problem: Problem) -> float:
    """Estimate the time of the search."""
    n_splits, depth = problem.n_splits, problem.useful_depth
    if depth > 6:
        return math.inf
    n_channels = max(1, problem.statistics.shape[1] - 1) + (problem.rules.min_leaf > 1)
    passes = 3 + (len(problem.candidates.chains) / 3 if depth >= 3 else 0)
    products = (passes * n_channels + 1) * problem.n_points * n_splits**2
    cells = n_channels * n_splits ** min(max(2, depth), 3) + problem.n_points * n_splits
    seconds = _SECONDS_PER_CELL * cells + _SECONDS_PER_PRODUCT * products
    n_searches = (2 * n_splits) ** max(0, depth - 3)  # of depth 3
    return float(n_searches * (seconds + _SECONDS_PER_COLUMN * n_splits))


def solve(problem: Problem, incumbent: Incumbent) -> Outcome:
    """Find and prove the best tree. It takes too short a time to need the deadline."""
    incumbent.report("proving")
    search = SmallSearch(problem)
    plan, cost = search.best_tree(np.arange(len(search.ones)), problem.useful_depth)
    incumbent.offer(plan)
    incumbent.prove(search.scale.bound(cost))
    return Outcome()


class SmallSearch:
    """The best subtrees of any node. A node is an increasing array of positions in `point`.

    Columns, points and costs are as in `split_table`. A point has an amount in each *channel*: each
    action's cost less the first action's, or a fitted leaf's weight and amounts; and last, under a
    minimum leaf size, its number of rows. Its *base* cost is the same in every tree. All sums are
    exact in any order.
    """

    def __init__(self, problem: Problem, *, keep_points: bool = False) -> None:
        self._form, self._min_leaf = leaf_form(problem), problem.rules.min_leaf
        leaves = min(2**problem.useful_depth, problem.n_points)
        self.scale: CostScale
        if self._form == ACTIONS:
            self.scale = scale = integer_costs(problem.statistics, problem.regularization, leaves)
            values, self._error = scale.costs.astype(np.float64), 0.0
            channels, base = values[:, 1:] - values[:, :1], values[:, 0]
            matters = scale.costs.any(axis=1)
        else:
            self.scale = real_scale(problem, leaves)
            (weight, means), (sums, error) = weights_and_means(problem), exact_sums(problem)
            values = np.column_stack([weight / self.scale.unit, means])
            channels, base = sums[:, :-1] / self.scale.unit, sums[:, -1] / self.scale.unit
            matters, self._error = weight > 0, math.ceil(error / self.scale.unit) + leaves
        if keep_points or self._min_leaf > 1 or not matters.any():
            matters = np.ones_like(matters)
        matrix = problem.candidates.matrix[:, matters]
        self.split, self.flipped, self._starts_chain = _columns(matrix)
        ones = matrix[self.split] ^ self.flipped[:, None]
        order = np.argsort(ones[np.roll(self._starts_chain, -1)].sum(axis=0), kind="stable")
        self.point = point = np.flatnonzero(matters)[order]
        self.ones = np.ascontiguousarray(ones.T[order])  # [point, column]
        self._values, self._base, self._counts = values[point], base[point], problem.counts[point]
        self._n_channels = channels.shape[1]
        if self._min_leaf > 1:
            channels = np.column_stack([channels, problem.counts])
        self._amounts = np.ascontiguousarray(channels[point].T)
        self._solved: dict[tuple[bytes, int], tuple[Plan, float]] = {}

    def best_tree(self, node: Ints, depth: int) -> tuple[Plan, float]:
        """Return a node's best tree and its cost. A leaf wins a tie, and then the lowest column."""
        if (key := (node.tobytes(), depth)) in self._solved:
            return self._solved[key]
        best: Plan
        best, least = self._best_leaf(node)
        if depth > 0 and len(self.split) and 2 * self.scale.leaf_price < least < math.inf:
            bounds = self.side_bounds(node, depth).sum(axis=0)
            # Without rounding the bounds are the costs, and only the first of the lowest is tried.
            for column in np.flatnonzero(bounds <= bounds.min() + 4 * self._error).tolist():
                is_one = self.ones[node, column]
                if bounds[column] >= least or is_one.all() or not is_one.any():
                    continue
                zeros, on_zeros = self.best_tree(node[~is_one], depth - 1)
                ones, on_ones = self.best_tree(node[is_one], depth - 1)
                if on_zeros + on_ones < least:
                    sides = (zeros, ones) if self.flipped[column] else (ones, zeros)
                    best, least = Branch(int(self.split[column]), *sides), on_zeros + on_ones
        self._solved[key] = best, least
        return best, least

    def side_bounds(self, node: Ints, depth: int) -> Floats:
        """Return [(zeros, ones), column]: a nearly exact lower bound for each side of each split.

        The sides have depth `depth` - 1. An empty side costs one leaf, unless that is too small.
        """
        with _thread_pools().limit(limits=1):  # on small products, threads wait on one another
            costs = self._side_costs(node, depth)
        on_ones = self._base[node] @ self.ones[node]
        base = np.stack([self._base[node].sum() - on_ones, on_ones])
        return np.asarray(costs + base - self._error)

    def _best_leaf(self, node: Ints) -> tuple[Leaf, float]:
        """Compute the cost as `kernels.node.best_leaf` does, with its order of operations."""
        values, price = self._values[node], self.scale.leaf_price
        if self._counts[node].sum() < self._min_leaf:
            return Leaf(), math.inf
        if self._form == ACTIONS:
            costs = values.sum(axis=0)
            return Leaf(int(costs.argmin())), float(costs.min() + price)
        weight, own = values[:, 0], values[:, 1:].T
        mean = (weight * own).cumsum(axis=1)[:, -1:] / (weight.cumsum()[-1] or math.inf)
        excess = own - mean
        if self._form == SQUARES:
            deviances = excess * excess
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.where(
                    np.abs(excess) < mean / 2, np.log1p(excess / mean), np.log(own / mean)
                )
                deviances = np.where(own > 0, own * logs, 0.0) - excess
        return Leaf(), math.floor(max((weight * deviances).cumsum()[-1], 0.0)) + float(price)

    def _side_costs(self, node: Ints, depth: int) -> Floats:
        """Return [side, column]: the least cost of each side, less its points' base costs."""
        whole = self._amounts[:, node].sum(axis=1)[:, None]
        inside = self._amounts[:, node] @ self.ones[node]
        costs = np.stack([self._leaves(whole - inside), self._leaves(inside)])
        if depth > 3:
            for side, column in np.argwhere(costs < math.inf).tolist():
                part = node[self.ones[node, column] == side]
                deeper = self._side_costs(part, depth - 1).sum(axis=0).min()
                costs[side, column] = min(costs[side, column], deeper)
        elif depth == 3:
            pairs = self._pair_sums(node)[:, None]
            for batch, triples in self._triple_sums(node):
                totals = inside[:, batch, None]
                sides = (pairs - triples, whole[:, None] - totals), (triples, totals)
                for side, sums in enumerate(sides):
                    deeper = self._stumps(*sums).sum(axis=0).min(axis=-1)
                    costs[side, batch] = np.minimum(costs[side, batch], deeper)
        elif depth == 2:
            return self._stumps(self._pair_sums(node), whole)
        return costs

    def _pair_sums(self, node: Ints) -> Floats:
        """Return [channel, column, column]: the sums over the points that are one in both."""
        ones = self.ones[node].astype(np.float64)
        return (ones.T * self._amounts[:, None, node]) @ ones

    def _triple_sums(self, node: Ints) -> Iterator[tuple[slice, Floats]]:
        """Yield batches of columns, each with the pair sums of its ones: [channel, batch, ...]."""
        ones, n_columns = self.ones[node].T, len(self.split)
        size, latest = max(1, _BATCH_CELLS // n_columns**2), np.zeros(())
        for start in range(0, n_columns, size):
            batch = []
            for column in range(start, min(start + size, n_columns)):
                if self._starts_chain[column]:
                    latest = self._pair_sums(node[ones[column]])
                else:
                    latest = latest + self._pair_sums(node[ones[column] & ~ones[column - 1]])
                batch.append(latest)
            yield slice(start, start + size), np.stack(batch, axis=1)

    def _stumps(self, pairs: Floats, whole: Floats) -> Floats:
        """Return [side, ..., column]: the least cost of a leaf or a stump on each side."""
        ones = pairs.diagonal(axis1=-2, axis2=-1)
        zeros, first_only = whole - ones, ones[..., None] - pairs
        only = self._leaves(first_only)
        on_ones = self._leaves(pairs) + only
        on_zeros = self._leaves(zeros[..., None, :] - first_only) + only.swapaxes(-1, -2)
        stumps = [on_zeros.min(axis=-1), on_ones.min(axis=-1)]
        return np.asarray(np.minimum(stumps, [self._leaves(zeros), self._leaves(ones)]))

    def _leaves(self, sums: Floats) -> Floats:
        """Return the cost of leaves with these [channel, ...] sums, less the base costs."""
        costs = np.full(sums.shape[1:], float(self.scale.leaf_price))
        if self._form == ACTIONS:
            costs += functools.reduce(np.minimum, sums[: self._n_channels], 0.0)
        else:
            weight = sums[0] + _TINY  # an empty leaf has no amounts, and so gains nothing
            for amount in sums[1 : self._n_channels]:
                mean = amount / weight
                costs -= amount * (mean if self._form == SQUARES else np.log(mean + _TINY))
        if self._min_leaf > 1:
            costs[sums[-1] < self._min_leaf] = math.inf
        return costs


def _columns(matrix: Bools) -> tuple[Ints, Bools, Bools]:
    """Order the distinct splits as `find_chains` does, since that order decides ties.

    Returns each column's split, whether its ones are the no side, and whether it starts a chain.
    """
    flipped = 2 * matrix.sum(axis=1) + matrix[:, 0] > matrix.shape[1]
    ones = (matrix ^ flipped[:, None]).astype(np.float64)
    shared = ones @ ones.T
    sizes = shared.diagonal()
    chain, tails = np.full(len(matrix), -1), list[int]()
    for split in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        holders = np.flatnonzero(shared[split, tails] == sizes[split]).tolist()
        if not holders:
            chain[split] = split
            tails.append(split)
        elif sizes[tails[at := min(holders, key=lambda at: sizes[tails[at]])]] > sizes[split]:
            chain[split], tails[at] = chain[tails[at]], split
    splits = np.flatnonzero(chain >= 0)
    chain = chain[splits]
    order = np.lexsort((sizes[splits], chain, sizes[chain] / np.bincount(chain)[chain]))
    return splits[order], flipped[splits[order]], np.diff(chain[order], prepend=-1) != 0
