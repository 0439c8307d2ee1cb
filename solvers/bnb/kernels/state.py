"""The mutable state of one search thread: its stack of frames, and its screen's workspace."""

from typing import Any, NamedTuple

import numpy as np

from milptree.core.arrays import Array, Floats, Ints
from milptree.solvers.bnb.kernels.table import VALUES, SplitTable
from milptree.solvers.leaves import ACTIONS
from milptree.solvers.simd.vectors import VECTOR_BYTES, aligned_empty

BEST = 2  # trees[level, side] is a child's tree, and trees[level, BEST] the node's own
WHOLE = 2  # bounds[level, side] bound a side of each split, and bounds[level, WHOLE] all of it


class _Frame(np.void):  # type: ignore[misc]  # as np.record does
    """A record whose fields are attributes, as in a kernel. It is quicker than `np.record`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


FRAME = np.dtype(
    (
        _Frame,
        [
            # The question: is there a tree of this depth and these leaves that costs under `best`?
            ("asked_depth", "i8"),
            ("leaves", "i8"),
            ("bound_only", "i8"),  # only a quick bound is wanted
            ("relaxed", "i8"),  # and it ignores the minimum leaf size: see `similarity`
            ("breadth", "i8"),  # if not 0, try only so many splits: see `early_trees`
            ("margin", "f8"),  # by how much a tree must beat `best` to be worth finding
            # At the root only: keep `best` as a limit, and bound the sides of every split.
            ("enumerates", "i8"),
            ("min_spread", "f8"),  # when enumerating, the least spread of a side worth listing
            # The answer so far.
            ("best", "f8"),
            ("best_rank", "i8"),  # of trees that cost the same, the lowest rank wins
            ("length", "i8"),  # of the tree that costs `best`; 0 while that is only a limit
            ("bound", "f8"),
            # The node.
            ("depth", "i8"),  # the leaves alone of a deeper tree exceed the limit
            ("other_bound", "f8"),  # the least cost of a leaf, or of a tree deeper than that
            ("spread", "f8"),  # negative until it is summed
            ("screened", "i8"),  # whether the screen reaches its full depth
            ("n_screens", "i8"),  # under a cap on leaves, how many depths were screened; else 0
            ("guess", "f8"),  # a tree this good closes the node; 0 unless bounds are guessed
            # The current split.
            ("n_splits", "i8"),
            ("position", "i8"),
            ("one_leaves", "i8"),  # the share of `leaves` on its one side; 0 before it is started
            ("stage", "i8"),  # 0 and 1: bound each side; 2 and 3: solve each
            ("side", "i8"),
            ("split_bound", "f8"),  # the least over the shares already tried
            ("side_bound", "f8", (2,)),
            ("side_length", "i8", (2,)),
        ],
    )
)

NARROW_LANES, WIDE_LANES = VECTOR_BYTES // 2, VECTOR_BYTES // 4  # of 16 and of 32 bits
GROUP = 4  # a row's entries are padded to a multiple of this, so that loops over them predict well
SPACING = 4  # between places in `entries`: an address scales an index by up to 8 bytes for free
_CUBE_BYTES = 2**27  # a larger cube misses the CPU caches, and is slower than searching
_MOST_CLOSED, _CLOSED_BYTES = 512, 2**22  # for one level
# How a screen of depth 4 takes its top splits; the value of `Workspace.claims[0]`.
ALONE = 0
SHARING = 1  # only the chains that no other thread has claimed
GATHERING = 2  # none: `pair_costs` already holds what the sharing threads found


class Stack(NamedTuple):
    """The path from the root to the current node. The first axis of most arrays is the level."""

    frames: Array
    nodes: Ints  # [level, word]: the node's points
    splits: Ints  # [level, position]: the columns to try, in order
    spreads: Floats  # [level, column]: the spread of the column's ones
    bounds: Floats  # [level, side, column]
    screens: Floats  # [level, depth of the sides, side, column]: what each screen found
    trees: Ints
    level: Ints  # one number: the current frame
    members: Array
    buckets: Ints
    keys: Floats  # [column]: working space


def make_stack(table: SplitTable, depth: int, max_leaves: int) -> Stack:
    (n_columns, n_words), levels = table.columns.shape, depth + 2
    return Stack(
        frames=np.zeros(levels, FRAME),
        nodes=np.zeros((levels, n_words), np.int64),
        splits=np.zeros((levels, n_columns), np.int64),
        spreads=np.zeros((levels, n_columns)),
        bounds=np.zeros((levels, 3, n_columns)),
        screens=np.zeros((levels, 4, 2, n_columns)),
        trees=np.zeros((levels, 3, 2 * max_leaves), np.int64),
        level=np.zeros(1, np.int64),
        members=np.zeros(len(table.points), np.uint32),
        buckets=np.zeros(n_columns + (2 << n_columns.bit_length()), np.int64),
        keys=np.zeros(n_columns),
    )


def is_finished(stack: Stack) -> bool:
    """Return whether the root has tried all its splits, or has met its guessed bound."""
    root = stack.frames[0]
    return bool(root.position == root.n_splits or (root.length > 0 and root.best <= root.guess))


class NodeLayout(NamedTuple):
    """One node in the working space.

    Its live columns take the *places* `pad` to `end`, so that they end on a vector's edge; place
    `end` itself is a column of ones. A *block* is one vector of places. Each *plane* sums one
    amount: first the channels of the loss, then the row counts if there is a minimum leaf size.
    """

    size: int  # points; within a node they are numbered from 0 and called rows
    pad: int
    end: int
    stride: int  # the length of a [place, lane] array for one block, with `GROUP` spare places
    area: int  # the length of one plane of `Sums.pairs`
    n_channels: int
    n_planes: int
    form: int
    count_plane: int  # the plane that tells whether a leaf has enough rows
    min_leaf: int  # the least sum of that plane in a leaf
    largest: int  # the largest sum that a lane holds
    scale: float  # the cost of one unit of a sum, in the units of `Sums.costs`
    price: float  # of a leaf, in the same units


class NodeRows(NamedTuple):
    """The node's rows in terms of places."""

    place_of: Array  # a column's next live column along its chain; 0 where there is none
    starts_chain: Array
    entry_start: Array
    entry_stop: Array  # the padding runs from here to the next row's start
    entries: Array  # place × `SPACING`
    suffix_masks: Array  # [place, block]: a bit for each place from here to the end of the chain
    masks: Array  # [block, row]: a bit for each of the row's ones
    bin_start: Array
    binned: Array  # the rows with an entry at each place; at `end`, all rows
    bin_stop: Array  # with `rebinned`: the same for a part of the rows
    rebinned: Array


class Sums(NamedTuple):
    """Sums in one width of lane. Both widths share the memory of their integers.

    A table of pairs is [plane, block, place, lane]. Two more blocks follow the node's own: the
    column of ones, and the sums over the zeros of the block in hand.
    """

    amounts: Array  # [plane, row]
    pairs: Array
    bins: Array  # [plane, place, lane]: what the latest rows add to `triples`, by their entries
    triples: Array  # [plane, place, lane]: sums for one first split and one block of second splits
    cube: Array  # [block, first place]: triples
    one_pairs: Array  # at depth 4: `pairs` on each side of the top split
    zero_pairs: Array
    zero_triples: Array
    # [plane, quadrant, lane], for the stumps of several actions and for those of fitted leaves.
    # Each is None where it is not needed, so that Numba does not compile the code that uses it.
    totals: Array | None
    fitted_totals: Array | None
    costs: Array  # [side, place], in floats twice as wide as the sums
    pair_costs: Array  # [first place, block, quadrant, lane], likewise


class ClosedNodes(NamedTuple):
    """For each level, the latest nodes that were searched split by split, in a ring of slots."""

    n_kept: Ints  # [level]: counting those that were overwritten
    limits: Ints  # [level, slot]: the depth and leaves for which the sides are bounded
    nodes: Ints  # [level, slot, word]
    bounds: Floats  # [level, slot, side, column]


class Workspace(NamedTuple):
    """One thread's buffers for the screen, and its closed nodes."""

    closed: ClosedNodes
    rows: NodeRows
    narrow: Sums | None  # for actions only
    wide: Sums
    base: Floats  # [row]
    max_cube_columns: int  # the most live columns that a screen of depth 4 has room for
    claims: Ints  # [place]
    stop_flag: Ints  # set by another thread to abandon the screen


def make_workspace(table: SplitTable, depth: int, stop_flag: Ints) -> Workspace:
    n_points, n_entries = len(table.points), len(table.entries)
    has_actions = table.form == ACTIONS
    n_planes = max(1, table.points.shape[1] - VALUES - has_actions)
    n_planes += table.min_leaf > 1 and not table.is_even
    places = len(table.columns) + 3 * NARROW_LANES + GROUP
    n_blocks = places // WIDE_LANES
    rows = NodeRows(
        place_of=np.empty(places, np.uint32),
        starts_chain=np.empty(places, np.uint8),
        entry_start=np.empty(n_points + 1, np.uint32),
        entry_stop=np.empty(n_points, np.uint32),
        entries=np.empty(n_entries + GROUP * n_points + 1, np.uint16),
        suffix_masks=np.empty(places * n_blocks + WIDE_LANES, np.uint32),
        masks=np.empty(n_points * n_blocks, np.uint32),
        bin_start=np.empty(places, np.uint32),
        binned=np.empty(n_entries + n_points, np.uint32),
        bin_stop=np.empty(places, np.uint32),
        rebinned=np.empty(n_entries, np.uint32),
    )
    max_cube_columns = min(len(table.columns), _cube_columns(n_planes)) if depth >= 4 else 0
    cube_places = max_cube_columns + 3 * NARROW_LANES + GROUP if max_cube_columns else 0
    cube_pairs, cube = n_planes * cube_places**2, n_planes * _cube_sums(max_cube_columns)
    pairs, bins = n_planes * places**2, n_planes * places * WIDE_LANES
    sizes = (n_planes * n_points, pairs, bins, bins, cube, cube_pairs, cube_pairs, bins)
    integers = [aligned_empty(size, np.int32) for size in (*sizes, 4 * n_planes * WIDE_LANES)]

    def sums(integer: type[np.integer], real: type[np.floating]) -> Sums:
        *arrays, totals = (each.view(integer) for each in integers)
        costs = aligned_empty(2 * places, real), aligned_empty(4 * cube_places**2, real)
        own = (totals if n_planes > 1 else None, None) if has_actions else (None, totals)
        return Sums._make([*arrays, *own, *costs])

    return Workspace(
        _make_closed_nodes(table, depth),
        rows,
        narrow=sums(np.int16, np.float32) if has_actions else None,
        wide=sums(np.int32, np.float64),
        base=np.empty(n_points),
        max_cube_columns=max_cube_columns,
        claims=np.zeros(places, np.int64),
        stop_flag=stop_flag,
    )


def _make_closed_nodes(table: SplitTable, levels: int) -> ClosedNodes:
    n_columns, n_words = table.columns.shape
    n_slots = max(1, min(_MOST_CLOSED, _CLOSED_BYTES // 8 // (n_words + 2 * n_columns)))
    return ClosedNodes(
        n_kept=np.zeros(levels, np.int64),
        limits=np.empty((levels, n_slots), np.int64),
        nodes=np.empty((levels, n_slots, n_words), np.int64),
        bounds=np.empty((levels, n_slots, 2, n_columns)),
    )


def _cube_sums(n_columns: int) -> int:
    """Return the number of 32-bit sums in one plane of the cube, for either width of lane."""
    end = n_columns + NARROW_LANES
    return end * (end + GROUP) * (n_columns + 1)


def _cube_columns(n_planes: int) -> int:
    """Return the most columns whose cube fits in `_CUBE_BYTES`."""
    return max(0, int((_CUBE_BYTES / 4 / n_planes) ** (1 / 3)) - NARROW_LANES)
