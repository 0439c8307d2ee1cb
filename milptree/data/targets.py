"""Validate the weights and the targets of each kind of loss, and make `Rows` of them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from milptree.core.arrays import Array, Bools, Floats, Ints
from milptree.core.columns import as_cells, find_label, level_finder, level_name, parse_level
from milptree.core.constraints.base import MAX_GROUPS, group_numbers, per_row
from milptree.core.errors import InputError, unknown_name
from milptree.core.loss import LOSSES, LeafKind, Loss, Rows, loss_for
from milptree.core.loss.deviance import cumulative_hazard
from milptree.core.options.base import at_least_zero
from milptree.data.checks import check_classes, warn_of_many_classes
from milptree.data.schema import with_codes

if TYPE_CHECKING:
    from milptree.data.sample import Sample

_LARGEST_TARGET = 1e150  # squares and differences must stay finite
_LEAST_DEVIANCE = 1e-6  # for each event; below it, rounding errors would show in a certificate
_FEW_CLASSES, _MANY_CLASSES = 10, 30

ClassWeight = Mapping[Any, float] | str | None


def implied_loss(
    task: str | None,
    loss: str | None,
    *,
    costs: bool = False,
    exposure: bool = False,
    durations: bool = False,
) -> Loss:
    """Return the loss that the options name, or that the kinds of column given imply."""
    if loss is not None and loss not in LOSSES:
        raise unknown_name("`loss`", loss, LOSSES)
    if costs:
        if (
            exposure
            or durations
            or task not in (None, "classification")
            or loss not in (None, "error")
        ):
            raise InputError("`costs` choose among actions, and take no other loss; give a target")
        return loss_for("costs")
    if exposure and durations:
        raise InputError("`exposure` is for counts and `durations` for survival; leave one out")
    implied = "poisson" if exposure else "survival" if durations else None
    if implied and loss not in (None, implied):
        column = "`exposure` is for counts" if exposure else "`durations` is for survival"
        raise InputError(f"{column}, and does not go with `loss={loss!r}`; leave one out")
    name = loss or implied
    chosen = LOSSES[name] if name else loss_for(task or "classification")
    if task not in (None, chosen.task):
        raise InputError(f"the loss {name!r} is for {chosen.task}, not {task}; leave out `task`")
    if chosen.task == "survival" and not durations:
        raise InputError(
            "survival needs each row's time to the event or to censoring; give `durations`"
        )
    return chosen


def make_rows(n_rows: int, given: "Sample") -> Rows:
    """The rows of positive weight. Errors count rows from 1."""
    if n_rows == 0:
        raise InputError("the table has no rows; give it at least one")
    if (given.y is None) == (given.costs is None):
        raise InputError("give either a target or costs, and not both")
    kinds = {name: getattr(given, name) is not None for name in ("costs", "exposure", "durations")}
    loss = implied_loss(given.task, given.loss, **kinds)
    if given.class_weight is not None and not loss.has_labels:
        raise InputError(f"`class_weight` needs classes; leave it out with {loss.task}")
    weight = check_weights(given.sample_weight, n_rows)
    index = np.flatnonzero(weight)
    rows = Rows(loss.task, (), None, weight[index], weight[index], index, n_rows, loss.name)
    rows = _TARGETS[loss.leaf_kind](_with_groups(rows, given), given)
    if not given.is_subset:
        loss.check(rows)
    return rows


def _with_groups(rows: Rows, given: "Sample") -> Rows:
    if given.groups is None:
        if rows.loss_function.needs_groups:
            raise InputError(f"the loss {rows.loss!r} needs each row's group; give `groups`")
        return rows
    if not rows.loss_function.needs_groups:
        raise InputError("`groups` is for `loss='worst-group'`; add that, or leave it out")
    cells = given.column(given.groups) if isinstance(given.groups, str) else given.groups
    groups = group_numbers(per_row(cells, "group", rows.n_given)[rows.index])
    if groups.max() >= MAX_GROUPS:
        raise InputError(f"there are {groups.max() + 1:,} `groups`; merge them to {MAX_GROUPS}")
    return replace(rows, groups=groups)


def _numbers(rows: Rows, values: Any, what: str, dimensions: int = 1) -> Floats:
    counted = np.zeros(rows.n_given, dtype=bool)
    counted[rows.index] = True
    return check_numbers(values, what, rows.n_given, counted, dimensions)[rows.index]


def _amounts(rows: Rows, values: Any, what: str) -> Floats:
    numbers = _numbers(rows, values, what)
    _refuse_negative(numbers, rows.index, what)
    return numbers


def _refuse_negative(numbers: Floats, index: Ints, what: str) -> None:
    for at in np.flatnonzero(numbers < 0):
        raise InputError(
            f"row {index[at] + 1} has the negative {what} {numbers[at]:g}; use 0 or more"
        )


def _with_costs(rows: Rows, given: "Sample") -> Rows:
    table = _numbers(rows, given.costs, "cost", dimensions=2)
    actions = getattr(given.costs, "columns", range(table.shape[1]))
    if len(set(actions)) < max(1, table.shape[1]):
        raise InputError("costs need one column for each action, each with a name of its own")
    return _with_positive(replace(rows, classes=tuple(actions), target=table), given)


def _with_numbers(rows: Rows, given: "Sample") -> Rows:
    return replace(rows, target=_numbers(rows, given.y, "target"))


def _with_labels(rows: Rows, given: "Sample") -> Rows:
    classes, labels = code_labels(check_shape(given.y, "label", rows.n_given, 1), rows.index)
    if given.task is None and given.loss is None and not given.is_subset:
        _refuse_amounts(classes, labels)
    check_classes(len(classes), len(rows))
    if not given.is_subset:
        warn_of_many_classes(len(classes))
    loss_weight = _with_class_weights(rows.weight, labels, classes, given)
    return _with_positive(
        replace(rows, classes=classes, target=labels, loss_weight=loss_weight), given
    )


def _with_positive(rows: Rows, given: "Sample") -> Rows:
    positive = given.positive
    if positive is not None and not given.is_subset:  # a fold may lack the class
        positive = rows.classes[find_label(rows.loss_function.action_name, positive, rows.classes)]
    return replace(rows, positive=positive)


def _refuse_amounts(classes: tuple[Any, ...], labels: Ints) -> None:
    """Refuse numbers that are too many, too fine or too thinly spread to be codes of classes."""
    if len(classes) <= _FEW_CLASSES:
        return
    numbers = np.array([_number_or_nan(each) for each in classes])
    is_number = np.isfinite(numbers).all()
    if is_number and (
        len(classes) > _MANY_CLASSES or (numbers % 1).any() or np.bincount(labels).min() < 3
    ):
        raise InputError(
            f"the target is a number with {len(classes):,} different values; to predict it, give "
            "`task='regression'`, or `loss='poisson'` for counts; if each value is a class, give "
            "`task='classification'`"
        )


def _with_counts(rows: Rows, given: "Sample") -> Rows:
    counts = _amounts(rows, given.y, "count")
    exposure = np.ones(len(rows))
    if given.exposure is not None:
        exposure = _amounts(rows, given.exposure, "exposure")
    if (unexposed := (counts > 0) & (exposure == 0)).any():
        raise InputError(
            f"row {rows.index[unexposed.argmax()] + 1} has events but no exposure; correct its "
            "exposure or drop the row"
        )
    return _checked_events(replace(rows, target=counts, exposure=exposure), given)


def _with_durations(rows: Rows, given: "Sample") -> Rows:
    durations = _amounts(rows, given.durations, "duration")
    column = with_codes(given.y) if given.positive is None else given.y
    labels, codes = code_labels(check_shape(column, "event", rows.n_given, 1), rows.index, "event")
    events = np.array(_are_events(labels, given), dtype=np.float64)[codes]
    hazard = cumulative_hazard(durations, events, rows.weight)
    return _checked_events(
        replace(rows, target=events, exposure=hazard, durations=durations), given
    )


def _are_events(labels: tuple[Any, ...], given: "Sample") -> list[bool]:
    """Return whether each value of the event column means an event."""
    names = [str(level_name(label)) for label in labels]
    shown = ", ".join(map(repr, names[:4])) + (", …" if names[4:] else "")
    if len(labels) > 2:
        raise InputError(
            f"the event column has {len(labels):,} values ({shown}), and must have two: the event, "
            "and censoring; code the event of interest as 1 and the rest as 0"
        )
    if given.positive is not None:
        event = level_finder(names)(str(level_name(given.positive)))
        if event not in names and not given.is_subset:
            raise unknown_name("event", given.positive, names)
        return [name == event for name in names]
    truths = [parse_level(name) for name in names]
    if not set(truths) <= {0, 1}:
        raise InputError(
            f"the event column has the values {shown}, which do not say which is the event; name "
            "it with `positive`, or code it as 1 and censoring as 0"
        )
    return [each == 1 for each in truths]


def _checked_events(rows: Rows, given: "Sample") -> Rows:
    if not rows.target.any() and not given.is_subset:
        raise InputError("no row has an event, so there is no rate to predict; check the target")
    if 0 < rows.scale < _LEAST_DEVIANCE * (rows.loss_shares @ rows.target):
        raise InputError(
            "the rates differ too little, for counts and weights of this size, to compute their "
            "deviance exactly; predict the rates with `loss='squared_error'`"
        )
    return rows


_TARGETS: dict[LeafKind, Callable[[Rows, "Sample"], Rows]] = {
    "class": _with_labels,
    "probability": _with_labels,
    "action": _with_costs,
    "mean": _with_numbers,
    "rate": _with_counts,
    "survival": _with_durations,
}


def check_aligned(**given: Any) -> None:
    """Refuse pandas objects whose rows have the same labels in different orders.

    Rows are paired by position, and the labels say that this is wrong.
    """
    indexed = {
        k: each.index for k, each in given.items() if isinstance(each, pd.Series | pd.DataFrame)
    }
    for (name, index), (other_name, other) in combinations(indexed.items(), 2):
        if len(index) != len(other) or index.equals(other):
            continue
        if index.isin(other).all() and other.isin(index).all():
            raise InputError(
                f"{name} and {other_name} have the same index in different orders; line them up "
                f"with {other_name}.loc[{name}.index], or drop an index with .to_numpy()"
            )


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """One finite weight a row, none negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_numbers(sample_weight, "weight", n_rows, np.ones(n_rows, dtype=bool))
    _refuse_negative(weight, np.arange(n_rows), "weight")
    if not weight.any():
        raise InputError("every weight is zero; give at least one row a positive weight")
    return weight


def check_shape(values: Any, what: str, n_rows: int, dimensions: int) -> Array:
    """`values` as an array with one entry, or one row of entries, for each row of the table."""
    try:
        array = as_cells(values)
    except ValueError:  # rows of several lengths
        array = np.fromiter(values, dtype=object)
    if dimensions == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != dimensions or len(array) != n_rows:
        each = f"one {what}" if dimensions == 1 else f"a {what} for every action"
        given = f"shape {array.shape}"
        if isinstance(values, str):
            given = f"a name; pass the column, as in table[{values!r}], and leave it out of X"
        raise InputError(f"expected {each} for each of {n_rows} rows, not {given}")
    return array


def check_numbers(
    values: Any, what: str, n_rows: int, counted: Bools, dimensions: int = 1
) -> Floats:
    """`values` as floats, finite in every `counted` row."""
    array = check_shape(with_codes(values), what, n_rows, dimensions)
    if array.dtype.kind == "m":  # a target counts in seconds, as a feature does
        array = array / np.timedelta64(1, "D" if what in ("duration", "exposure") else "s")
    if array.dtype.kind in "biuf":
        numbers = array.astype(np.float64)
    else:
        numbers = np.fromiter(map(_number_or_nan, array.flat), np.float64).reshape(array.shape)
    usable = np.isfinite(numbers) if what == "weight" else np.abs(numbers) <= _LARGEST_TARGET
    bad = np.argwhere(~usable.reshape(n_rows, -1) & counted[:, None])
    if len(bad):
        row, position = bad[0]
        cell = array.reshape(n_rows, -1)[row, position]
        if pd.isna(cell):
            raise InputError(f"row {row + 1} has a missing {what}; fill it in or drop the row")
        raise InputError(
            f"row {row + 1} has the {what} {str(cell)!r}, which is not a finite number of "
            "ordinary size; correct it or drop the row"
        )
    if what != "weight" and np.abs(numbers[counted]).max(initial=0) >= 2**53:
        _refuse_merged_integers(array[counted], numbers[counted], what)
    return numbers


def _refuse_merged_integers(cells: Array, numbers: Floats, what: str) -> None:
    if len(pd.unique(cells.ravel())) > len(pd.unique(numbers.ravel())):
        raise InputError(
            f"some {what}s are whole numbers above 2^53 that floats cannot tell apart; subtract a "
            "constant from them"
        )


def _number_or_nan(cell: Any) -> float:
    try:
        return np.nan if isinstance(cell, np.datetime64 | complex) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def code_labels(cells: Array, index: Ints, what: str = "label") -> tuple[tuple[Any, ...], Ints]:
    """The distinct labels of the rows at `index`, in order, and each row's place among them."""
    try:
        codes, distinct = pd.factorize(cells[index])
    except TypeError:
        raise InputError(f"a {what} must be one word or number, not a list or a mapping") from None
    if (codes < 0).any():
        row = index[(codes < 0).argmax()]
        raise InputError(f"row {row + 1} has a missing {what}; fill it in or drop the row")
    if distinct.dtype.kind in "mM":
        distinct = distinct.astype(str)
    labels = [each.item() if isinstance(each, np.generic) else each for each in distinct]
    try:
        order = sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        order = sorted(range(len(labels)), key=lambda position: str(labels[position]))
    return tuple(labels[position] for position in order), np.argsort(order)[codes]


def _with_class_weights(
    weight: Floats, labels: Ints, classes: tuple[Any, ...], given: "Sample"
) -> Floats:
    if (class_weight := given.class_weight) is None:
        return weight
    weight = np.maximum(weight / weight.max(), np.finfo(float).tiny)  # no class's total is zero
    if isinstance(class_weight, str) and class_weight == "balanced":
        # Balanced on weighted totals: counting rows would be wrong under survey weights.
        return np.asarray(weight / np.bincount(labels, weight)[labels])
    if not isinstance(class_weight, Mapping):
        raise InputError(f"`class_weight` must be 'balanced' or a mapping, not {class_weight!r}")
    factors = np.ones(len(classes))
    names = [str(level_name(label)) for label in classes]
    find = level_finder(names)  # a flag's "1.0" or "true" finds 1 or True
    found = {label: find(str(level_name(label))) for label in class_weight}
    # A fold may lack a class. A name is taken for a mistake only if some class goes without one.
    may_lack = given.is_subset or len(names) == 1 or set(names) <= set(found.values())
    for label, factor in class_weight.items():
        at_least_zero(f"the weight of class {label!r}", factor)
        if found[label] in names:
            factors[names.index(found[label])] = factor
        elif not may_lack:
            raise unknown_name("class", label, classes)
    if not factors.any():
        raise InputError("every class weight is zero; give at least one class a positive weight")
    return np.asarray(weight * factors[labels])
