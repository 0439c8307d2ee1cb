"""What the search needs to know of one node: its points, best leaf, useful splits and limits."""

import math

import numpy as np

from milptree.core.arrays import Array, Floats, Ints
from milptree.solvers.bnb.kernels.table import COUNT, MEAN, VALUES, WEIGHT, SplitTable, total
from milptree.solvers.leaves import ACTIONS, SQUARES
from milptree.solvers.simd.intrinsics import hash_step, int64, lowest_bit, without_lowest_bit
from milptree.solvers.simd.jit import llvm_inlined, no_alloc_kernel, subroutine
from milptree.solvers.simd.leaf_loss import gain

# Added to a key of the cache, above its limits, where a bound is not that of the exact search.
RELAXED_KEY, BREADTH_KEY = 1 << 40, 1 << 41


@subroutine
def list_points(node: Ints, members: Array) -> int:
    """Write the positions of the node's set bits, and return how many there are."""
    size = 0
    for word in range(len(node)):
        left = node[word]
        while left:
            members[size] = 64 * word + lowest_bit(left)
            size += 1
            left = without_lowest_bit(left)
    return size


@subroutine
def best_leaf(table: SplitTable, members: Array) -> tuple[float, int]:
    """Return the cost of the node as one leaf, price included, and its action."""
    points = table.points
    if table.min_leaf > 1 and total(points, members, int64(COUNT)) < table.min_leaf:
        return math.inf, 0
    if table.form != ACTIONS:
        return np.floor(_fitted_loss(table, members)) + table.price, 0
    cost, action = math.inf, 0
    for field in range(VALUES, points.shape[1]):
        amount = total(points, members, field)
        if amount < cost:
            cost, action = amount, field - VALUES
    return cost + table.price, action


@no_alloc_kernel
def leaf_cost(table: SplitTable, node: Ints, members: Array) -> float:
    """Return the cost of the node as one leaf. `members` is working space."""
    return best_leaf(table, members[: list_points(node, members)])[0]


@llvm_inlined
def _deviance(form: int, own: float, mean: float) -> float:
    excess = own - mean
    if form == SQUARES:
        return excess * excess
    if abs(excess) < mean / 2:  # the ratio itself would lose the digits that matter
        return own * math.log1p(excess / mean) - excess
    return gain(form, mean, own) - excess


@subroutine
def _fitted_loss(table: SplitTable, members: Array) -> float:
    """Sum each point's deviance from the means. Subtracting sums would lose a light point."""
    points, loss = table.points, 0.0
    for field in range(MEAN, points.shape[1]):
        mean = mean_of(points, members, field)
        for point in members:
            loss += points[point, WEIGHT] * _deviance(table.form, points[point, field], mean)
    return max(loss, 0.0)


@subroutine
def mean_of(points: Floats, members: Array, field: int) -> float:
    """Return the weighted mean of one field of `points` over the members of a node."""
    weight, amount = 0.0, 0.0
    for point in members:
        weight += points[point, WEIGHT]
        amount += points[point, WEIGHT] * points[point, field]
    return amount / weight if weight > 0 else 0.0


@subroutine
def sum_by_column(table: SplitTable, members: Array, field: int, sums: Floats) -> float:
    """Sum one field over the ones of every column, and return its sum over the whole node."""
    entry_start, entries = table.entry_start, table.entries
    for column in range(len(sums)):
        sums[column] = 0.0
    whole = 0.0
    for point in members:
        amount = table.points[point, field]
        if amount == 0:  # as is every point's cost for its best action
            continue
        whole += amount
        for entry in range(entry_start[point], entry_start[point + 1]):
            sums[entries[entry]] += amount
    for column in range(1, len(sums)):
        if not table.starts_chain[column]:
            sums[column] += sums[column - 1]
    return whole


@subroutine
def live_columns(
    table: SplitTable,
    node: Ints,
    spreads: Floats,
    whole: float,
    least: float,
    live: Ints,
    buckets: Ints,
) -> int:
    """List the columns that an optimal tree may use here or below, and return how many.

    A split is useless if the spread of one side is below `least`, the price of a leaf. Of columns
    that divide the node identically only the first is kept; equal spreads find them.
    """
    n_columns, n_live = len(spreads), 0
    n_buckets = len(buckets) - n_columns  # a power of two; the rest links each bucket's columns
    for bucket in range(n_buckets):
        buckets[bucket] = -1
    for column in range(n_columns):
        lighter = min(spreads[column], whole - spreads[column])
        if lighter < least:
            continue
        bucket = hash_step(int64(0), int64(min(lighter, 2.0**62))) & (n_buckets - 1)
        other = buckets[bucket]
        while other >= 0:
            unlike, alike = int64(0), int64(0)
            for word in range(len(node)):
                difference = table.columns[column, word] ^ table.columns[other, word]
                unlike |= node[word] & difference
                alike |= node[word] & ~difference
                if unlike and alike:
                    break
            if not (unlike and alike):
                break
            other = buckets[n_buckets + other]
        if other < 0:
            buckets[n_buckets + column], buckets[bucket] = buckets[bucket], column
            live[n_live] = column
            n_live += 1
    return n_live


@subroutine
def drop_small_sides(table: SplitTable, members: Array, live: Ints, counts: Floats) -> int:
    """Keep the columns with enough rows for a leaf on both sides, and return how many."""
    n_rows, n_kept = sum_by_column(table, members, int64(COUNT), counts), 0
    for column in live:
        live[n_kept] = column
        n_kept += min(counts[column], n_rows - counts[column]) >= table.min_leaf
    return n_kept


@subroutine
def gini_gains(
    table: SplitTable, members: Array, spreads: Floats, whole: float, sums: Floats, gains: Floats
) -> None:
    """Write how much Gini impurity each column removes, with each action's cost as a class.

    A column that is worse than its neighbour in a chain counts half, so that the best few differ.
    """
    for column in range(len(gains)):
        gains[column] = 0.0
    n_actions = table.points.shape[1] - VALUES
    # The costs of two actions sum to the spread, so both give the same gains.
    for field in range(VALUES + (n_actions == 2), VALUES + n_actions):
        amount = sum_by_column(table, members, field, sums)
        for column in range(len(gains)):
            excess = sums[column] - spreads[column] * amount / whole
            gains[column] += excess * excess / max(spreads[column] * (whole - spreads[column]), 1.0)
    for column in range(len(gains)):
        sums[column] = gains[column]
    for column in range(1, len(gains)):
        if not table.starts_chain[column] and sums[column] != sums[column - 1]:
            worse = column - (sums[column] > sums[column - 1])
            gains[worse] = sums[worse] / 2


@llvm_inlined
def pack_limits(depth: int, leaves: int) -> int:
    """Pack a node's limits on depth and leaves into one word of its cache key."""
    return leaves << 6 | depth


@llvm_inlined
def max_side_leaves(depth: int, leaves: int) -> int:
    """Return the most leaves that one side of a split can have."""
    return min(leaves - 1, 1 << depth - 1)


@llvm_inlined
def side_limits(depth: int, leaves: int) -> int:
    """Return the packed limits of a side that has as many of the node's leaves as it can."""
    most = max_side_leaves(depth, leaves)
    return pack_limits(min(depth, most) - 1, most)
