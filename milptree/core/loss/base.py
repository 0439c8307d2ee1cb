"""The training rows, and what a loss must say about them.

A tree's loss is normalised: 0 is perfect, and the best single leaf loses at most 1. In the user's
units it is `cost_offset + scale · loss`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from milptree.core.arrays import Array, Bools, Floats, Ints
from milptree.core.errors import InputError

LeafKind = Literal["class", "action", "mean", "probability", "rate", "survival"]


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of positive weight. `target` holds class numbers, a cost per action, or numbers."""

    task: str
    classes: tuple[Any, ...]  # the labels or actions as given; none for regression
    target: Any
    weight: Floats  # as given: constraints use these
    loss_weight: Floats  # after class weights or resampling: the objective uses these
    index: Ints  # positions in the user's table
    n_given: int  # the length of that table, zero weights included
    loss: str = ""  # its name; by default the task's own
    exposure: Any = None  # of counts; in survival, the cumulative hazard at the row's own time
    durations: Any = None
    positive: Any = None  # one of `classes`, if the user named it
    groups: Any = None  # each row's group, by number, for the loss "worst-group"

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def loss_function(self) -> "Loss":
        return loss_for(self.task, self.loss)

    @cached_property
    def shares(self) -> Floats:
        """The row weights, scaled to sum to 1."""
        return _to_shares(self.weight)

    @cached_property
    def loss_shares(self) -> Floats:
        """The objective's weights, scaled to sum to 1."""
        return _to_shares(self.loss_weight)

    @cached_property
    def offset(self) -> float:
        """The weighted mean of each row's least cost, or of a regression's target."""
        return self.loss_function.offset(self)

    @property
    def cost_offset(self) -> float:
        """What a tree of loss 0 costs in the user's units."""
        return self.offset if self.loss_function.has_actions else 0.0

    @cached_property
    def scale(self) -> float:
        """One unit of loss in the user's units."""
        return self.loss_function.scale(self)

    @cached_property
    def deviations(self) -> Floats:
        """A regression's targets less their weighted mean."""
        rough: Floats = self.target - self.offset
        return rough - self.loss_shares @ rough

    @cached_property
    def variance(self) -> float:
        """The weighted variance of a regression's target."""
        return float(self.loss_shares @ self.deviations**2)

    @cached_property
    def means(self) -> Floats:
        """The classes' shares of the loss weight, or the overall rate."""
        return self.loss_function.means(self)

    @cached_property
    def prior_weight(self) -> float:
        """The share of the weight that shrinks a leaf: one row's, or less in a tiny table."""
        return min(float(self.shares @ self.shares), 1 / 50)

    def statistics(self, group: Ints, n_groups: int) -> Floats:
        """Return the sums that determine a leaf's loss, as [group, statistic]."""
        terms = self.loss_function.terms(self)
        return np.stack([np.bincount(group, term, n_groups) for term in terms], axis=1)

    def take(self, positions: Ints | Bools) -> "Rows":
        """Return a subset of the rows. Its shares, offset and scale are recomputed."""
        names = ("target", "weight", "loss_weight", "index", "exposure", "durations", "groups")
        given = {name: getattr(self, name) for name in names}
        return replace(
            self, **{k: each[positions] for k, each in given.items() if each is not None}
        )


def _to_shares(weight: Floats) -> Floats:
    scaled: Floats = weight / weight.max()  # the plain sum could overflow
    return scaled / float(scaled.sum())


def weighted_mean(values: Floats, shares: Floats) -> float:
    anchor = values[shares.argmax()]  # keeps the precision of targets like 1e9 ± 1
    return float(anchor + shares @ (values - anchor))


@dataclass(frozen=True)
class NodeTotals:
    """What a loss is told of one node, to describe it."""

    sums: Floats  # its `Rows.statistics`
    weight: float  # its share of the loss weight
    action: int
    loss: float
    rows: Callable[[], Ints]  # the positions of its rows, which take time to find


class Loss(ABC):
    """One kind of loss: a leaf's sums, its loss and figures, and their names in reports.

    By default a leaf picks an action, and its sums are the actions' losses. A subclass with a
    `name` is listed in `LOSSES`.
    """

    name: ClassVar[str]
    task: ClassVar[str]
    is_default: ClassVar[bool] = False  # for its task
    # A leaf picks one of several actions. Otherwise it has the one action 0, and is fitted to its
    # rows: its loss is then a concave function of its sums.
    has_actions: ClassVar[bool] = True
    predicts_number: ClassVar[bool] = False  # otherwise one of the classes or actions
    has_labels: ClassVar[bool] = False  # each row has a true class
    # A tree's loss is the sum of its leaves'. Otherwise only `row_costs` gives it, the sums are
    # those of the error rate, and solvers/objectives minimises it.
    is_additive: ClassVar[bool] = True
    needs_rules: ClassVar[frozenset[str]] = frozenset()  # the kinds of rule that this takes
    needs_groups: ClassVar[bool] = False  # each row's group must be given
    leaf_kind: ClassVar[LeafKind]  # what a leaf shows, and how new rows are scored

    # The names of its figures in reports.
    action_name: ClassVar[str] = "class"
    verb: ClassVar[str] = "predict"
    error_name: ClassVar[str]  # of `Node.error`
    cost_name: ClassVar[str | None] = None  # of a row's cost, unless that is the loss itself
    loss_description: ClassVar[str]
    score_name: ClassVar[str]  # of the figure that cross-validation compares
    test_figures: ClassVar[tuple[str, ...]]  # the held-out figures that a comparison lists

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls()

    def check(self, rows: Rows) -> None:
        """Raise InputError if the loss is not defined on a whole table of these rows."""
        return

    def offset(self, rows: Rows) -> float:
        """Compute `Rows.offset`."""
        return 0.0

    def stand_in(self, rows: Rows) -> Rows:
        """Return the rows under a similar loss that is a sum over leaves, for guesses."""
        return rows

    def of_predictions(self, rows: Rows, predicted: Array) -> float:
        """Return the loss of these action numbers or predictions, one for each row."""
        return float(rows.loss_shares @ self.row_losses(rows, predicted))

    def means(self, rows: Rows) -> Floats:
        """Compute `Rows.means`, for a loss that shrinks its leaves towards them."""
        raise NotImplementedError

    @abstractmethod
    def scale(self, rows: Rows) -> float:
        """Compute `Rows.scale`."""

    @abstractmethod
    def terms(self, rows: Rows) -> Iterable[Floats]:
        """Yield, for each of a leaf's sums, every row's contribution to it."""

    def leaf_losses(self, sums: Floats) -> Floats:
        """Return the loss of each action, as [..., action], from a leaf's sums."""
        return sums

    def node_figures(self, rows: Rows, node: NodeTotals) -> dict[str, Any]:
        """Return a node's `prediction`, its `error` and any further fields of `Node`."""
        error = per(node.loss * rows.scale, node.weight)
        return {"prediction": rows.classes[node.action], "error": error}

    def leaf_values(self, rows: Rows, sums: Floats) -> Floats:
        """Return what fitted leaves predict, as [..., value], in the units of `value_units`.

        That is one number, or a probability for each class. A loss with actions has none.
        """
        raise NotImplementedError

    def value_units(self, rows: Rows) -> tuple[float, float]:
        """Return the offset and the factor that turn `leaf_values` into the user's units."""
        return 0.0, 1.0

    @abstractmethod
    def row_costs(self, rows: Rows, predicted: Array) -> Floats:
        """Return each row's cost in the user's units, given its action number or prediction."""

    def row_losses(self, rows: Rows, predicted: Array) -> Floats:
        """Return `row_costs`, normalised. Regression predictions are in standard deviations."""
        return self.row_costs(rows, predicted) / rows.scale

    def spreads(self, rows: Rows) -> Floats:
        """Return the range of each row's losses per unit of weight. The weighted mean is 1."""
        return np.ones(len(rows))

    @abstractmethod
    def strata(self, rows: Rows) -> Ints:
        """Group the rows by similar targets, for stratified folds."""

    def score(self, cost: float, scale: float) -> tuple[float, float]:
        """Return the `score_name` figure at this mean cost, and its change per unit of cost."""
        per_unit = per(1.0, scale)
        return 1 - cost * per_unit, per_unit


def per(amount: float, weight: float) -> float:
    """Divide, with 0 where there is no weight."""
    return amount * (1 / weight) if weight > 0 else 0.0


def quantile_bands(values: Floats) -> Ints:
    """Number each value by its tenth of the distribution."""
    return np.asarray(np.quantile(values, np.arange(1, 10) / 10).searchsorted(values))


LOSSES: dict[str, Loss] = {}  # by name


def loss_for(task: str, name: str = "") -> Loss:
    """Return the loss of this name, or without one the task's default."""
    for each in LOSSES.values():
        if each.task == task and (each.name == name if name else each.is_default):
            return each
    raise InputError(
        f"the task {task!r} has no loss {name!r}" if name else f"there is no task {task!r}"
    )
