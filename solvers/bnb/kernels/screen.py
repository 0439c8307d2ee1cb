"""The screen: a lower bound for both sides of every split of a node, up to depth 4.

It solves the node exactly under costs that are rounded down to fit narrow vector lanes, so its
optimum is a lower bound. The search then evaluates, with exact costs, only the few splits whose
bounds are low enough. Rounding gives each point an amount in every channel, and a *base* cost that
it has in any tree.
"""

import math

import numpy as np
from numba.extending import register_jitable

from milptree.core.arrays import Array, Floats, Ints
from milptree.solvers.bnb.kernels.node import mean_of
from milptree.solvers.bnb.kernels.scan import bin_rows, place_columns, scan, scan_depth_four
from milptree.solvers.bnb.kernels.state import (
    GATHERING,
    GROUP,
    NARROW_LANES,
    WIDE_LANES,
    NodeLayout,
    Sums,
    Workspace,
)
from milptree.solvers.bnb.kernels.table import COUNT, MEAN, VALUES, WEIGHT, SplitTable, total
from milptree.solvers.leaves import SQUARES
from milptree.solvers.simd.intrinsics import as_pointers, int64
from milptree.solvers.simd.jit import subroutine
from milptree.solvers.simd.leaf_loss import TINY, gain
from milptree.solvers.simd.logarithms import ROUGH_LOG2_ERROR

_FLOAT32_ERROR = 2e-6  # relative; a stump's gain takes about a dozen roundings of 2^-24
_LOG_ROUNDING = 2e-6  # of one operation in float32 on a logarithm, which is under 32
_SIDE_LEAVES = 8  # the most on one side of a screened split
_NARROW, _WIDE = 2.0**15 - 1, 2.0**31 - 1  # the largest sum in each width of lane
_PRICE_STEPS = 256  # to a unit of a 16-bit sum: with them, a cost fits the 24 bits of a float32


@subroutine
def round_costs(
    table: SplitTable, members: Array, largest: float, capacity: float, amounts: Array, base: Floats
) -> float:
    """Round costs down so that an action's `largest` total fits `capacity`; return the unit.

    Nothing is lost if the costs are multiples of `table.step` and fit in that unit.
    """
    points, size = table.points, len(members)
    scale = max(table.step, np.ceil(largest / capacity))
    for row in range(size):
        first = np.floor(points[members[row], VALUES] / scale)
        base[row] = first * scale
        for channel in range(points.shape[1] - VALUES - 1):
            cost = np.floor(points[members[row], VALUES + 1 + channel] / scale)
            amounts[channel * size + row] = cost - first
    return float(scale)


@subroutine
def round_moments(
    table: SplitTable, members: Array, capacity: float, amounts: Array, base: Floats
) -> float:
    """Centre the means, scale them into [-1, 1], and round; return the unit.

    Rounding a weight down lowers every tree's squared error. Rounding wz by δ changes a leaf's S²/W
    by at most 2|δ|, as |S/W| <= 1, and that is subtracted from the base.
    """
    points, size, radius = table.points, len(members), TINY
    for field in range(MEAN, points.shape[1]):
        centre = mean_of(points, members, field)
        for point in members:
            radius = max(radius, abs(points[point, field] - centre))
    weight_unit = max(total(points, members, int64(WEIGHT)) / (capacity - 1), TINY)
    scale = weight_unit * radius * radius
    error = _FLOAT32_ERROR * (points.shape[1] - MEAN)
    for row in range(size):
        amounts[row], base[row] = np.floor(points[members[row], WEIGHT] / weight_unit), -1.0
    for field in range(MEAN, points.shape[1]):
        centre = mean_of(points, members, field)
        for row in range(size):
            target = (points[members[row], field] - centre) / radius
            exact = amounts[row] * target
            rounded = amounts[(field - WEIGHT) * size + row] = np.rint(exact)
            base[row] += np.floor(scale * (exact * target * (1 - error) - 2 * abs(rounded - exact)))
    return scale


@subroutine
def round_rates(
    table: SplitTable, members: Array, capacity: float, amounts: Array, base: Floats
) -> float:
    """Round the weights and amounts down, for logarithms; return the unit of a gain in bits.

    Each point is divided into its rounded part and a remainder, which gets a leaf of its own for
    free. That lowers every tree's loss. The error of the rough logarithms is taken from the base.
    """
    points, size, all_amounts = table.points, len(members), 0.0
    weight = total(points, members, int64(WEIGHT))
    for field in range(MEAN, points.shape[1]):
        all_amounts += weight * mean_of(points, members, field)
    weight_unit, unit = max(weight / (capacity - 1), TINY), max(all_amounts / (capacity - 1), TINY)
    error = 2 * ROUGH_LOG2_ERROR + 2 * _LOG_ROUNDING * (points.shape[1] - MEAN + 2)
    for row in range(size):
        weight = points[members[row], WEIGHT]
        units = weight / weight_unit
        kept, cost = max(np.ceil(units) - 1, 0.0), 0.0  # the remainder must have some weight
        amounts[row] = kept
        for field in range(MEAN, points.shape[1]):
            amount = weight * points[members[row], field] / unit
            rounded = amounts[(field - WEIGHT) * size + row] = np.floor(amount) if kept else 0.0
            cost += gain(table.form, units, amount) - error * math.log(2) * rounded
            cost -= gain(table.form, units - kept, amount - rounded)
        base[row] = np.floor(unit * cost) - 1
    return unit * math.log(2)


@subroutine
def _narrow_price(price: float, scale: float) -> float:
    """Round the price down to steps of a unit. One below a step becomes one, to break ties."""
    return max(1.0, float(np.floor(price * _PRICE_STEPS / scale))) / _PRICE_STEPS


@subroutine
def _from_narrow(cost: float, price: float, scale: float) -> float:
    """Convert a cost in units, where a step is worth no more than the price that it stands for."""
    units = np.floor(np.float64(cost))
    return float(units * scale + (cost - units) * min(scale, price * _PRICE_STEPS))


@subroutine
def _scan_to_depth(space: Workspace, sums: Sums, layout: NodeLayout, depth: int) -> None:
    sums_depth = 1 if depth == 4 and space.claims[0] == GATHERING else depth
    scan(space.rows, sums, layout, sums_depth, space.stop_flag)
    if depth == 4:
        scan_depth_four(space.rows, sums, layout, space.claims, space.stop_flag)


@subroutine
def screen(
    table: SplitTable,
    members: Array,
    live: Ints,
    depth: int,
    tolerance: float,
    min_leaf: int,
    space: Workspace,
    narrow_sums: Sums | None,
    bounds: Floats,
) -> None:
    """Write bounds[side, column] for the live columns, for subtrees of depth `depth` - 1.

    Lanes of 16 bits are used where their rounding is at most `tolerance` of a typical cost.
    `narrow_sums` is `space.narrow`: Numba leaves out the code for a None only in an argument.
    """
    size, rows, costs = len(members), space.rows, space.wide.costs
    n_rows = total(table.points, members, int64(COUNT)) if min_leaf > 1 else 0.0
    n_channels, narrow, scale = table.points.shape[1] - VALUES, False, 1.0
    if narrow_sums is not None:
        n_channels, largest = n_channels - 1, _SIDE_LEAVES * table.price
        for field in range(VALUES, table.points.shape[1]):
            largest = max(largest, total(table.points, members, field))
        narrow = (largest < 2**15 * table.step or size < 2**15 * tolerance) and n_rows <= _NARROW
        if narrow:
            scale = round_costs(table, members, largest, _NARROW, narrow_sums.amounts, space.base)
        else:
            scale = round_costs(table, members, largest, _WIDE, space.wide.amounts, space.base)
    elif table.form == SQUARES:
        scale = round_moments(table, members, _WIDE, space.wide.amounts, space.base)
    else:
        scale = round_rates(table, members, _WIDE, space.wide.amounts, space.base)
    lanes = NARROW_LANES if narrow else WIDE_LANES
    count_plane, n_planes = n_channels, n_channels
    if min_leaf > 1 and table.is_even:  # each row has this many units of weight, after rounding
        per_row = (_WIDE - 1) / n_rows * (1 - 1e-8) - 1
        count_plane, min_leaf = 0, max(1, int(min_leaf * per_row))
    elif min_leaf > 1:
        n_planes += 1
        for row in range(size):
            if narrow_sums is not None and narrow:
                narrow_sums.amounts[n_channels * size + row] = table.points[members[row], COUNT]
            else:
                space.wide.amounts[n_channels * size + row] = table.points[members[row], COUNT]

    end = (len(live) // lanes + 1) * lanes  # place 0 is always spare
    pad, stride = end - len(live), (end + GROUP) * lanes
    layout = NodeLayout(
        size,
        pad,
        end,
        stride,
        (end // lanes + 2) * stride,
        n_channels,
        n_planes,
        table.form,
        count_plane,
        min_leaf,
        int(_NARROW if narrow else _WIDE),
        1.0 if narrow else scale,
        _narrow_price(table.price, scale) if narrow else table.price,
    )
    place_columns(
        as_pointers(table.starts_chain), len(table.columns), as_pointers(live), layout, lanes, rows
    )
    bin_rows(
        as_pointers(table.entry_start),
        as_pointers(table.entries),
        as_pointers(members),
        layout,
        lanes,
        rows,
    )
    if narrow_sums is not None and narrow:
        _scan_to_depth(space, narrow_sums, layout, depth)
        for place in range(pad, end):
            for cell in (place, end + place):
                costs[cell] = _from_narrow(narrow_sums.costs[cell], table.price, scale)
    else:
        _scan_to_depth(space, space.wide, layout, depth)

    whole, base = 0.0, 0.0
    for row in range(size):
        whole += space.base[row]
    for place in range(pad, end):
        if rows.starts_chain[place]:
            base = 0.0
        for position in range(rows.bin_start[place], rows.bin_start[place + 1]):
            base += space.base[rows.binned[position]]
        bounds[0, live[place - pad]] = max(table.price, np.floor(whole - base + costs[place]))
        bounds[1, live[place - pad]] = max(table.price, np.floor(base + costs[end + place]))


@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def screen_work(size: int, n_columns: int, depth: int) -> int:
    """Estimate, very roughly, the nanoseconds that a screen takes."""
    sums = (n_columns + 1.0) ** (depth - 1) * (n_columns + size / 8) / (64 if depth == 4 else 16)
    return int(sums) + size * n_columns


@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def is_worth_screening(size: int, n_columns: int, depth: int, breadth: int) -> bool:
    """Return whether a screen is about as quick as completing `breadth` splits greedily."""
    one_by_one = 2.0 * (depth - 2) * breadth * screen_work(size, n_columns, 2)
    return bool(depth <= 2 or screen_work(size, n_columns, depth) <= one_by_one)
