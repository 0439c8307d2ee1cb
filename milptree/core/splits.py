"""Splits: one yes/no question on a column, and the set of all candidate splits.

A *point* is a class of rows that no candidate split tells apart. Each column gives every point a
small integer code. A *chain* is a run of nested splits on one column, such as its thresholds in
order; its splits are its *steps*. Splits are numbered chain after chain.
"""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from milptree.core.arrays import Array, Bools, Ints
from milptree.core.columns import Column
from milptree.core.errors import InputError, TooLargeError
from milptree.core.notation import CLOCK

_ROUND_TIMES = (86_400 * 10**6, 3_600 * 10**6, 60 * 10**6, 10**6, 10**3, 1)  # in microseconds
_LARGEST = sys.float_info.max

_quoted = partial(json.dumps, ensure_ascii=False)

MAX_MATRIX_CELLS = 2**30


@dataclass(frozen=True)
class Split:
    """Yes for a value at most `threshold`, or among `levels`; a missing value answers `missing`.

    With neither a threshold nor levels, the question is "is it missing?".

    It prints as its question, such as `age <= 49`.

    Attributes
    ----------
    column
        The feature, with its `name` and `kind`.
    threshold, levels
        The answer is yes for a value at most `threshold`, or among `levels`.
    missing
        The answer for a missing value.
    """

    column: Column
    threshold: float | None = None
    levels: tuple[str, ...] = ()
    missing: bool = False
    # Whether it was written, and so prints, as "< 65". `threshold` is then the value just below.
    strict: bool = field(default=False, compare=False, repr=False)

    def answers(self, cells: Array) -> Bools:
        """Return the answer for each raw cell of the column."""
        column = self.column if self.column.levels else replace(self.column, levels=self.levels)
        return self.decide(column.read(cells))

    def decide(self, values: Array) -> Bools:
        """Return the answers for values that `Column.read` has converted."""
        if self.column.kind == "category":
            says_yes = {*self.levels, None} if self.missing else set(self.levels)
            return np.fromiter(map(says_yes.__contains__, values), bool, len(values))
        if self.threshold is None:
            return np.isnan(values)
        return np.where(np.isnan(values), self.missing, values <= self.threshold)

    @property
    def threshold_text(self) -> str:
        """The threshold in the column's own units, exact when read back."""
        assert self.threshold is not None
        if self.column.kind == "date":
            moment = str(np.datetime64(_microseconds(self.threshold), "us"))
            if self.column.notation.zone:
                return moment.rstrip("0").removesuffix(".") + "Z"
            return moment.rstrip("0").removesuffix(".").removesuffix("T00:00:00")
        if self.column.notation.unit == CLOCK and 0 <= self.threshold < math.inf:
            return clock_text(self.threshold).removesuffix(":00")
        return repr(float(self.threshold)).removesuffix(".0")

    @property
    def follows_order(self) -> bool:
        """Whether the levels are the lowest few of an ordered category."""
        lowest = self.column.levels[: len(self.levels)]
        return self.column.ordered and bool(self.levels) and self.levels == lowest

    def __str__(self) -> str:
        return f"{self.column.name} {self.test_text()}"

    def test_text(self, quote: Callable[[str], str] = _quoted) -> str:
        """Return the question without its column, as in "<= 65". `quote` writes a level."""
        levels = [quote(level) for level in self.levels]
        if self.threshold is not None:
            question = f"<= {self.threshold_text}"
            if self.strict:
                above = math.nextafter(self.threshold, math.inf) + 0.0
                if self.column.kind == "date":
                    above = max(above, (_microseconds(self.threshold) + 1) / 1e6)
                question = f"< {replace(self, threshold=above).threshold_text}"
        elif self.follows_order:
            question = f"<= {levels[-1]}"
        elif len(levels) == 1:
            question = f"== {levels[0]}"
        elif levels:
            question = "in {" + ", ".join(levels) + "}"
        else:
            return "is missing"
        return question + (" or missing" if self.missing else "")


def _microseconds(seconds: float) -> int:
    return round(Fraction(seconds) * 10**6)


def clock_text(seconds: float) -> str:
    """Return a time of day, or a duration, as hh:mm:ss with any fraction of a second."""
    minutes, ticks = divmod(_microseconds(seconds), 60 * 10**6)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ticks / 1e6:09.6f}".rstrip("0").rstrip(".")


def date_between(low: float, high: float) -> float:
    """Return a time t with low <= t < high: a midnight if possible, else the roundest time."""
    first = _microseconds(low)
    for step in _ROUND_TIMES:
        if low <= (moment := -(-first // step) * step / 1e6) < high:
            return moment
    return low


def shortest_between(low: float, high: float) -> float:
    """Return the number t with low <= t < high that has the fewest digits; the most central one."""
    if low <= 0 < high:
        return 0.0
    if math.isinf(high):
        high = min(2 * low + 1, _LARGEST)
    elif math.isinf(low):
        low = max(2 * high - 1, -_LARGEST)
    if low == high:  # an infinity beside the largest float
        return low if low > 0 else -math.inf
    # The float32 that prints as 0.2 is slightly above it, and must not answer no to "<= 0.2".
    if (
        high % 1
        and float(np.float32(high)) == high
        and (shown := float(str(np.float32(high)))) > low
    ):
        high = min(high, shown)
    middle = (Fraction(low) + Fraction(high)) / 2
    coarsest = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(coarsest, coarsest - 17, -1):
        nearest = round(middle / Fraction(10) ** exponent)
        for digits in (nearest, nearest - 1, nearest + 1):
            if low <= (candidate := float(f"{digits}e{exponent}")) < high:
                return candidate
    return low


@dataclass(frozen=True, eq=False)
class ThresholdChain:
    """Step j says yes to the first `cuts[j]` of `values`, and to missing values if `missing`."""

    column: int  # a position in `Candidates.columns`
    values: Array  # distinct numbers in order, or levels in the chain's order
    cuts: Ints  # increasing
    missing: bool
    rank_of_code: Ints  # the first step that says yes to a code; len(cuts) if none does
    strict: frozenset[float] = frozenset()  # the thresholds whose splits are `Split.strict`


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every allowed split, and how each point answers it."""

    columns: tuple[Column, ...]
    codes: Ints  # [column, point]
    chains: tuple[ThresholdChain, ...]

    @property
    def n_points(self) -> int:
        return int(self.codes.shape[1])

    @property
    def n_splits(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def starts(self) -> Ints:
        """The number of each chain's first split, then the count of all splits."""
        return np.cumsum([0, *(len(chain.cuts) for chain in self.chains)])

    @cached_property
    def column_of_split(self) -> Ints:
        columns = np.array([chain.column for chain in self.chains], dtype=np.int64)
        return np.repeat(columns, np.diff(self.starts))

    def ranks(self, chain: ThresholdChain, points: Ints | None = None) -> Ints:
        """Return the first step of `chain` that says yes to each point, or to each of `points`."""
        codes = self.codes[chain.column]
        codes = codes if points is None else codes.take(points)
        return np.asarray(chain.rank_of_code.take(codes), dtype=np.int32)

    def locate(self, split: int) -> tuple[ThresholdChain, int]:
        """Return the chain that holds a split, and the split's step in it."""
        position = int(self.starts.searchsorted(split, side="right")) - 1
        return self.chains[position], split - int(self.starts[position])

    def answers(self, split: int) -> Bools:
        """Return each point's answer to one split."""
        chain, step = self.locate(split)
        return self.ranks(chain) <= step

    @cached_property
    def matrix(self) -> Bools:
        """Every answer, as [split, point]."""
        if self.n_splits * self.n_points > MAX_MATRIX_CELLS:
            raise TooLargeError(
                f"{self.n_splits:,} splits on {self.n_points:,} distinct rows are too many to "
                "tabulate; use `thresholds='guess'` or a lower `max_splits`"
            )
        matrix = np.empty((self.n_splits, self.n_points), dtype=bool)
        for chain, start in zip(self.chains, self.starts.tolist(), strict=False):
            steps = np.arange(len(chain.cuts), dtype=np.int32)[:, None]
            np.less_equal(self.ranks(chain), steps, out=matrix[start : start + len(steps)])
        return matrix

    def split(self, split: int) -> Split:
        """Return the `Split` that a split number stands for."""
        chain, step = self.locate(split)
        column, cut = self.columns[chain.column], int(chain.cuts[step])
        if column.kind == "category" or cut == 0:
            return Split(column, levels=column.arrange(chain.values[:cut]), missing=chain.missing)
        is_time = column.kind == "date" or column.notation.unit == CLOCK
        between = date_between if is_time else shortest_between
        threshold = between(float(chain.values[cut - 1]), float(chain.values[cut]))
        return Split(column, threshold, missing=chain.missing, strict=threshold in chain.strict)

    def number_of(self, split: Split) -> int:
        """Return the number of a `Split`. Raises InputError if it is no candidate."""
        for position, chain in enumerate(self.chains):
            if self.columns[chain.column] == split.column and chain.missing == split.missing:
                numbers = range(*self.starts[position : position + 2])
                if split.threshold is not None:
                    cut = chain.values.searchsorted(split.threshold, side="right")
                    numbers = numbers[chain.cuts.searchsorted(cut) :][:1]
                for number in numbers:
                    if self.split(number) == split:
                        return number
        raise InputError(f"{split} is not among the candidate splits")

    def keep(self, splits: Ints) -> tuple["Candidates", Ints]:
        """Return a subset of the splits, renumbered in order, and each old point's new point."""
        splits = np.unique(splits)
        edges = splits.searchsorted(self.starts)
        chains = []
        for position, chain in enumerate(self.chains):
            steps = splits[edges[position] : edges[position + 1]] - self.starts[position]
            if len(steps):
                ranks = steps.searchsorted(chain.rank_of_code).astype(np.int32)
                chains.append(replace(chain, cuts=chain.cuts[steps], rank_of_code=ranks))

        # Codes with equal ranks in the remaining chains become one code.
        codes = np.zeros(self.codes.shape, dtype=self.codes.dtype)
        for column in {chain.column for chain in chains}:
            own = [place for place, chain in enumerate(chains) if chain.column == column]
            # Some chains have a rank for missing values even where no point has that code.
            n_codes = min(len(chains[place].rank_of_code) for place in own)
            tables = np.stack([chains[place].rank_of_code[:n_codes] for place in own])
            kept, new_code = distinct_columns(tables)
            codes[column] = new_code.astype(codes.dtype).take(self.codes[column])
            for place, table in zip(own, tables, strict=True):
                chains[place] = replace(chains[place], rank_of_code=table[kept])
        kept, new_point = distinct_columns(codes)
        return Candidates(self.columns, codes.take(kept, axis=1), tuple(chains)), new_point


def distinct_columns(codes: Ints) -> tuple[Ints, Ints]:
    """Find the distinct columns of `codes`, in lexical order.

    Returns the index of one representative of each, and each column's number among them.
    """
    key = np.zeros(codes.shape[1], dtype=np.int64)
    radices = [top + 1 for top in codes.max(axis=1, initial=0).tolist()]
    start, span = 0, 1
    while True:
        # Append as many mixed-radix digits to the key as fit in 63 bits.
        stop, capacity = start, 1
        while stop < len(radices) and span * capacity * radices[stop] < 2**63:
            capacity *= radices[stop]
            stop += 1
        place_values = capacity // np.cumprod(radices[start:stop], dtype=np.int64)
        key = key * capacity + np.einsum("d,dp->p", place_values, codes[start:stop])
        distinct, key = np.unique(key, return_inverse=True)
        start, span = stop, len(distinct)
        if start == len(radices) or span == len(key):
            break
    kept = np.empty(span, dtype=np.int64)
    kept[key] = np.arange(len(key))
    return kept, key
