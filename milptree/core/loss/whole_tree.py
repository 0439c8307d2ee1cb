"""The losses of classes that are no sum over leaves: what an error costs depends on the others.

A node's own figures are those of the error rate.
"""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from milptree.core.arrays import Array, Floats, Ints
from milptree.core.errors import InputError
from milptree.core.loss.actions import Misclassification
from milptree.core.loss.base import Rows, per
from milptree.core.positive import positive_class

_TINY = 1e-300  # stands for the weight of a part whose classes all weigh 0


class _WholeTree(Misclassification):
    is_default = False
    is_additive = False

    @abstractmethod
    def _parts(self, rows: Rows) -> Ints:
        """Number the parts of the rows that count about equally, whatever they weigh."""

    def stand_in(self, rows: Rows) -> Rows:
        part = self._parts(rows)
        weight = rows.loss_shares / np.bincount(part, rows.loss_shares).clip(min=_TINY)[part]
        return replace(rows, loss="error", loss_weight=weight)


def positive_of(rows: Rows) -> int:
    """Return the number of the class that F1 is about; -1 if these rows lack it."""
    if len(rows.classes) == 1:  # a fold or a test set may have only one
        is_positive = rows.positive is None or rows.positive == rows.classes[0]
        return 0 if is_positive else -1
    return positive_class(rows.classes, rows.positive, "F1")


class F1(_WholeTree):
    """1 - F1: the weight of the errors, over that of the positive rows plus that of the flagged."""

    name = "f1"
    loss_description = "1 - F1"
    score_name = "F1"
    test_figures = ("loss", "accuracy")

    def check(self, rows: Rows) -> None:
        if len(rows.classes) > 2:
            raise InputError(
                f"F1 is for two classes, and the target has {len(rows.classes)}; merge the others, "
                "or use another `loss`"
            )
        positive_of(rows)

    def _parts(self, rows: Rows) -> Ints:
        return np.asarray(rows.target)

    def row_costs(self, rows: Rows, predicted: Array) -> Floats:
        is_wrong, is_hit = predicted != rows.target, rows.target == positive_of(rows)
        whole = float(rows.loss_shares @ np.where(is_wrong, 1.0, 2.0 * is_hit))
        return np.asarray(is_wrong * per(1.0, whole))


class WorstGroup(_WholeTree):
    """The largest weighted error rate of a group."""

    name = "worst-group"
    needs_rules = frozenset({"linear"})
    needs_groups = True
    loss_description = "the weighted error rate of the worst group"
    score_name = "worst group's accuracy"
    test_figures = ("loss", "accuracy")

    def _parts(self, rows: Rows) -> Ints:
        return np.asarray(rows.groups)

    def row_costs(self, rows: Rows, predicted: Array) -> Floats:
        weights = np.bincount(rows.groups, rows.loss_shares).clip(min=_TINY)[rows.groups]
        costs = (predicted != rows.target) / weights
        worst = np.bincount(rows.groups, rows.loss_shares * costs).argmax()
        return np.asarray(costs * (rows.groups == worst))

    def strata(self, rows: Rows) -> Ints:
        return np.asarray(rows.groups * len(rows.classes) + rows.target)
