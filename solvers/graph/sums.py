"""Sets of points given by paths, and exact sums over them for every split at once.

For the sums, splits are renumbered as *bins* from 1; bin 0 holds every point. Each chain is cut at
its most common rank into two halves of nested sides. A point falls into at most one bin of a chain,
and a split's *inner* side is its half's bins up to its own. So a point costs one addition for each
chain on which it is unusual, and running sums do the rest.
"""

import math
import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from milptree.core.arrays import Array, Bools, Floats, Ints
from milptree.core.splits import Candidates
from milptree.formulations.encoding import LOW_DIGITS, UNIT, CostModel
from milptree.formulations.graph import NO, NODE, SPLIT, YES, Graph
from milptree.solvers.simd.intrinsics import int64, lowest_bit, without_lowest_bit
from milptree.solvers.simd.jit import no_alloc_kernel
from milptree.solvers.simd.vectors import VECTOR_BYTES, aligned_empty, load, pack_bits, store

# Statistics are integers, so that subtraction loses nothing: the count of rows, the problem's
# statistics, their low digits if leaves are fitted, and then the measures.
COUNT, LOSSES = 0, 1
_LANES = VECTOR_BYTES // 8  # statistics in one vector
_WORK_PER_CALL = 2 * 10**7
_SUMS_PER_CALL = 2**18  # more would miss the CPU cache
_PRECISE = 1e-13  # of a prediction


def intersect(bits: Ints, paths: Ints, n_points: int) -> Ints:
    """Return [node, word]: the points that every literal of each path holds."""
    nodes = np.tile(pack_bits(np.ones(n_points, dtype=bool)), (len(paths), 1))
    for literals in paths.T:
        nodes &= bits[literals]
    return nodes


def paths_by_level(graph: Graph) -> list[tuple[Ints, Ints]]:
    """Return, for each level of a graph, its nodes in increasing order and a path to each."""
    levels = [(np.zeros(1, dtype=np.int32), np.zeros((1, 0), dtype=np.int32))]
    branches = graph.arcs[: graph.n_branches]
    while len(arcs := branches[graph.level_of_node[branches[:, NODE]] == len(levels) - 1]):
        parents, paths = levels[-1]
        nodes, first = np.unique(arcs[:, [YES, NO]], return_index=True)
        arc, side = np.divmod(first, 2)
        above = paths[parents.searchsorted(arcs[arc, NODE])]
        levels.append((nodes, np.c_[above, 2 * arcs[arc, SPLIT] + side].astype(np.int32)))
    return levels


class Bins:
    """The splits as bins, and each point's bins. `bins_of` keeps one for each set of candidates."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = weakref.ref(candidates)
        n_bins = candidates.n_splits + 1
        self.split = np.full(n_bins, -1, dtype=np.int32)
        self.inner_is_no = np.zeros(n_bins, dtype=bool)
        self.continues_half = np.zeros(n_bins, dtype=bool)
        bins = np.zeros((len(candidates.chains), candidates.n_points), np.min_scalar_type(n_bins))
        for position, chain in enumerate(candidates.chains):
            ranks, n_steps = candidates.ranks(chain), len(chain.cuts)
            common, first = int(np.bincount(ranks).argmax()), int(candidates.starts[position]) + 1
            steps, own = np.arange(n_steps), np.arange(first, first + n_steps)
            steps[common:] = steps[common:][::-1]
            upper = steps >= common
            self.split[own], self.inner_is_no[own] = first - 1 + steps, upper
            self.continues_half[own] = own > first + upper * common
            bin_of_rank = np.zeros(n_steps + 1, dtype=bins.dtype)
            bin_of_rank[steps + upper] = own
            bins[position] = bin_of_rank[ranks]
        bins = bins.T.copy()
        self.entry_start = np.r_[0, np.count_nonzero(bins, axis=1).cumsum()]
        self.entries = bins[bins != 0].astype(np.uint32)

    def __len__(self) -> int:
        return len(self.split)

    @cached_property
    def bits(self) -> Ints:
        """[literal, word]: the points of each literal, 64 to a word."""
        candidates = self._candidates()
        assert candidates
        everything = pack_bits(np.ones(candidates.n_points, dtype=bool))
        bits = np.empty((2 * candidates.n_splits, len(everything)), dtype=np.int64)
        for split in range(candidates.n_splits):
            bits[2 * split] = pack_bits(candidates.answers(split))
        bits[1::2] = everything & ~bits[::2]
        return bits


_bins: "weakref.WeakKeyDictionary[Candidates, Bins]" = weakref.WeakKeyDictionary()


def bins_of(candidates: Candidates) -> Bins:
    if candidates not in _bins:
        _bins[candidates] = Bins(candidates)
    return _bins[candidates]


class NodeSums:
    """Sums the problem's statistics and some measures over nodes."""

    def __init__(self, costs: CostModel, measures: Sequence[Floats]) -> None:
        problem, self._unit = costs.problem, costs.unit
        self.bins, self._width = bins_of(problem.candidates), problem.statistics.shape[1]
        exact = problem.statistics.T / costs.unit
        columns = [problem.counts, *np.rint(exact)]
        if not problem.has_actions:  # a light row far from the mean needs more digits
            weight, *others = (exact - np.rint(exact)) / LOW_DIGITS
            columns += [np.ceil(weight), *np.rint(others)]
        self.first_measure = len(columns)
        columns += [np.rint(measure / UNIT) for measure in measures]
        width = _LANES * -(-len(columns) // _LANES)
        self.statistics = _zeros(problem.n_points, width)
        for position, column in enumerate(columns):
            self.statistics[:, position] = column

    def as_floats(self, sums: Ints) -> Floats:
        """Convert [..., statistic] to sums of the problem's own statistics."""
        high, low = np.split(sums[..., LOSSES : self.first_measure], [self._width], axis=-1)
        return np.asarray((high + (low * LOW_DIGITS if low.size else 0)) * self._unit)

    def nodes_per_call(self, level: int) -> int:
        """Return how many nodes of this level to sum at once, between two looks at the clock."""
        n_points, n_sums = len(self.statistics), self.statistics.shape[1] * len(self.bins)
        work = 1 + (len(self.bins.entries) + n_points >> level) + n_points // 8
        return int(1 + min(_WORK_PER_CALL // work, _SUMS_PER_CALL // n_sums))

    def of(self, paths: Ints, *, by_bin: bool) -> Ints:
        """Return [node, bin, statistic] over the inner sides; unless `by_bin`, for bin 0 alone."""
        n_points, width = self.statistics.shape
        nodes = intersect(self.bins.bits if paths.size else paths, paths, n_points)
        sums = _zeros(len(paths), len(self.bins) if by_bin else 1, width)
        _add_sums(
            nodes, self.bins.entry_start, self.bins.entries, self.bins.continues_half,
            self.statistics.ravel(), width, sums.reshape(len(paths), sums[0].size),
        )  # fmt: skip
        return sums


def _zeros(*shape: int) -> Ints:
    """Return an array in which no vector of statistics straddles two cache lines."""
    zeros = aligned_empty(math.prod(shape), np.int64)
    zeros[:] = 0
    return zeros.reshape(shape)


def side_sums(graph: Graph, node_sums: NodeSums, statistics: Ints) -> Ints:
    """Return [arc, (yes, no), statistic] for the terminals. A leaf has its sums on the yes side."""
    found = np.zeros((len(graph), 2, len(statistics)), dtype=np.int64)
    bin_of_split = np.zeros(len(node_sums.bins), dtype=np.int64)  # a leaf's split, -1, gets bin 0
    bin_of_split[node_sums.bins.split] = np.arange(len(node_sums.bins))
    terminals = np.arange(graph.n_branches, len(graph))
    terminals = terminals[graph.arcs[terminals, NODE].argsort(kind="stable")]
    node_of = graph.arcs[terminals, NODE]
    for level, (nodes, paths) in enumerate(paths_by_level(graph)):
        step = node_sums.nodes_per_call(level)
        for start in range(0, len(nodes), step):
            some = nodes[start : start + step]
            sums = node_sums.of(paths[start : start + step], by_bin=True)
            own = terminals[node_of.searchsorted(some[0]) : node_of.searchsorted(some[-1], "right")]
            own = own[graph.level_of_node[graph.arcs[own, NODE]] == level]
            place, bins = (
                some.searchsorted(graph.arcs[own, NODE]),
                bin_of_split[graph.arcs[own, SPLIT]],
            )
            whole, inner = sums[place, 0][:, statistics], sums[place, bins][:, statistics]
            found[own, 0] = np.where(node_sums.bins.inner_is_no[bins, None], whole - inner, inner)
            found[own, 1] = whole - found[own, 0]
    return found


def amounts_given(graph: Graph, action: int, amounts: Floats) -> Floats:
    """Return, for each arc, the sum of `amounts` over the points to which it gives `action`."""
    size = float(np.abs(amounts).sum()) or 1.0
    node_sums = NodeSums(graph.spec.costs, [amounts / size])
    sums = side_sums(graph, node_sums, np.array([node_sums.first_measure]))[..., 0]
    return np.asarray((sums * (graph.arcs[:, YES:] == action)).sum(axis=1) * UNIT * size)


def predictions(graph: Graph) -> Floats:
    """Return [arc, (yes, no), value] for the terminals: the action, or `Loss.leaf_values`.

    A value is NaN where its leaf weighs too little to give it precisely.
    """
    costs, rows = graph.spec.costs, graph.spec.problem.rows
    if rows.loss_function.has_actions:
        return graph.arcs[:, YES:, None].astype(np.float64)
    node_sums = NodeSums(costs, [])
    sums = node_sums.as_floats(side_sums(graph, node_sums, np.arange(node_sums.first_measure)))
    values = rows.loss_function.leaf_values(rows, sums)
    sums[..., 1] += costs.sum_error
    error = np.abs(rows.loss_function.leaf_values(rows, sums) - values)
    return np.where(error <= _PRECISE * np.maximum(1, np.abs(values)), values, np.nan)


@no_alloc_kernel
def _add_sums(
    nodes: Ints,
    entry_start: Ints,
    entries: Array,
    continues_half: Bools,
    statistics: Ints,  # [point, statistic], flat
    width: int,
    sums: Ints,  # [node, (bin, statistic) flat]
) -> None:
    n_bins = sums.shape[1] // width
    for node in range(len(nodes)):
        own = sums[node]
        for lane in range(0, width, _LANES):
            whole = load(own, lane)
            for word in range(nodes.shape[1]):
                left = nodes[node, word]
                while left:
                    point = 64 * word + lowest_bit(left)
                    left = without_lowest_bit(left)
                    values = load(statistics, point * width + lane)
                    whole = whole + values
                    for entry in range(entry_start[point], entry_start[point + (n_bins > 1)]):
                        cell = int64(entries[np.uint64(entry)]) * width + lane
                        store(own, cell, load(own, cell) + values)
            store(own, lane, whole)
            for each in range(1, n_bins):
                if continues_half[each]:
                    cell = each * width + lane
                    store(own, cell, load(own, cell) + load(own, cell - width))
