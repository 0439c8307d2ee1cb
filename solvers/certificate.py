"""Turn a back end's plan and bound into a checked result, with every figure recomputed."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from milptree.core.arrays import Floats, Ints
from milptree.core.constraints.base import ConstraintValue
from milptree.core.errors import CertificateError
from milptree.core.loss import NodeTotals, Rows
from milptree.core.plan import Branch, Leaf, Plan, count_leaves, splits_used
from milptree.core.problem import Problem, simplify
from milptree.core.result import Outcome, Result, Scope
from milptree.core.splits import Split
from milptree.core.tree import Node, Tree

_FLOAT_NOISE = 1e-9


def _leaf_of_row(problem: Problem, plan: Plan) -> tuple[Ints, Ints]:
    """Return each row's position among the leaves, and each leaf's action."""
    leaf_of_point, actions = np.empty(problem.n_points, dtype=np.int64), []
    for position, (leaf, points) in enumerate(problem.leaves_of(plan)):
        leaf_of_point[points] = position
        actions.append(leaf.action)
    return leaf_of_point[problem.point_of_row], np.array(actions)


def fit_tree(problem: Problem, plan: Plan) -> Tree:
    """Build the `Tree` of a simplified plan, with every figure computed from the rows."""
    rows, asked = problem.rows, sorted(splits_used(plan))
    columns, splits = problem.shown(map(problem.candidates.split, asked))
    split_of = dict(zip(asked, splits, strict=True)).__getitem__
    leaf_of_row = _leaf_of_row(problem, plan)[0]
    root = _with_figures(plan, split_of, rows, leaf_of_row)
    tree = Tree(root, rows.task, rows.classes, columns, rows.loss_function.name, rows.positive)
    return _with_whole_loss(tree, rows, leaf_of_row)


def _with_whole_loss(tree: Tree, rows: Rows, leaf_of_row: Ints) -> Tree:
    """Add the loss of a tree whose leaves' losses do not sum to it."""
    if (loss := rows.loss_function).is_additive:
        return tree
    actions = np.array([rows.classes.index(leaf.prediction) for leaf in tree.leaves])
    constants = (np.full(len(rows), action) for action in range(len(rows.classes)))
    own, *others = (loss.of_predictions(rows, each) for each in (actions[leaf_of_row], *constants))
    return replace(tree, whole_loss=own, constant_whole_loss=min(others))


def refilled(tree: Tree, rows: Rows, reached: Ints) -> Tree:
    """Return the tree with every figure from other rows, which reach the leaves of these numbers.

    The rows' classes start with the tree's. A leaf keeps its class or action, and a fitted leaf is
    fitted again, unless no row reaches it.
    """

    def plan_of(node: Node) -> Plan:
        if node.yes and node.no:
            return Branch(node.number, plan_of(node.yes), plan_of(node.no))
        return Leaf(tree.classes.index(node.prediction) if tree.loss_function.has_actions else 0)

    def keeping_unreached(new: Node) -> Node:
        if new.yes and new.no:
            new = replace(new, yes=keeping_unreached(new.yes), no=keeping_unreached(new.no))
        old = tree.nodes[new.number]
        added = (0.0,) * (len(new.class_shares) - len(old.class_shares))
        shares = old.class_shares + added if old.class_shares else new.class_shares
        return new if new.rows else replace(new, prediction=old.prediction, class_shares=shares)

    leaf_of_row = np.searchsorted([leaf.number for leaf in tree.leaves], reached)
    root = _with_figures(plan_of(tree.root), lambda at: tree.nodes[at].split, rows, leaf_of_row)
    tree = replace(tree, root=keeping_unreached(root), classes=rows.classes)
    return _with_whole_loss(tree, rows, leaf_of_row)


def _with_figures(
    plan: Plan, split_of: Callable[[int], Split | None], rows: Rows, leaf_of_row: Ints
) -> Node:
    """Return the plan as nodes. `leaf_of_row` counts the leaves in printing order."""
    loss_function, n_leaves = rows.loss_function, count_leaves(plan)
    n_labels = len(rows.classes) if loss_function.has_labels else 0
    terms = (None, rows.shares, rows.shares**2, rows.loss_shares)
    sizes = [np.bincount(leaf_of_row, each, n_leaves) for each in terms]
    for each in (rows.shares, None) if n_labels else ():
        cells = np.bincount(rows.target * n_leaves + leaf_of_row, each, n_labels * n_leaves)
        sizes += list(cells.reshape(n_labels, n_leaves))
    by_leaf = iter(np.column_stack([*sizes, rows.statistics(leaf_of_row, n_leaves)]))
    numbers = itertools.count()
    # Sorted by leaf, the rows of any node stand together.
    order = functools.cache(lambda: np.argsort(leaf_of_row, kind="stable"))

    def fitted(part: Plan, start: int) -> tuple[Node, Floats]:
        number, children = next(numbers), dict[str, Any]()
        if isinstance(part, Leaf):
            totals = next(by_leaf)
        else:
            yes, yes_totals = fitted(part.yes, start)
            no, no_totals = fitted(part.no, start + yes.rows)
            totals = yes_totals + no_totals
            children = {"split": split_of(part.split), "yes": yes, "no": no}
        # Plain floats: NumPy's overhead on a handful of numbers outweighs a whole greedy search.
        count, weight, squares, loss_weight, *by_class = totals[: len(sizes)].tolist()
        sums, end = totals[len(sizes) :], start + int(count)
        losses = loss_function.leaf_losses(sums).tolist()
        action = part.action if isinstance(part, Leaf) else losses.index(min(losses))
        own = NodeTotals(sums, loss_weight, action, losses[action], lambda: order()[start:end])
        figures: dict[str, Any] = {"loss": own.loss, **loss_function.node_figures(rows, own)}
        node = Node(
            number,
            rows=int(count),
            weight=weight,
            outcome_shares=tuple(each / (weight or 1.0) for each in by_class[:n_labels]),
            effective_rows=weight**2 / squares if squares else count,
            class_rows=tuple(map(int, by_class[n_labels:])),
            **figures,
            **children,
        )
        return node, totals

    return fitted(plan, 0)[0]


def measure_constraints(problem: Problem, plan: Plan, tree: Tree) -> tuple[ConstraintValue, ...]:
    """Return the value of each constraint on a plan and its fitted tree."""
    if not problem.constraints:
        return ()
    leaves, actions = _leaf_of_row(problem, plan)
    arguments = (problem.rows, leaves, actions[leaves], tree)
    return tuple(each.measure_by_leaf(*arguments) for each in problem.constraints)


def is_allowed(problem: Problem, plan: Plan) -> bool:
    """Return whether a plan, once simplified, obeys every constraint exactly."""
    if not problem.constraints:
        return True
    plan, rules = simplify(problem, plan), problem.rules
    if problem.rule_kinds <= {"min_leaf", "max_leaves"}:  # these need no fitted tree
        sizes = [problem.counts @ points for _, points in problem.leaves_of(plan)]
        return bool(min(sizes) >= rules.min_leaf and len(sizes) <= (rules.max_leaves or math.inf))
    return all(each.holds for each in measure_constraints(problem, plan, fit_tree(problem, plan)))


def certify(
    problem: Problem,
    plan: Plan | None,
    lower_bound: float,
    outcome: Outcome,
    *,
    backend: str,
    method: str = "direct",
) -> Result:
    """Build the result for a simplified plan, with every figure recomputed from the rows.

    A bound of +inf means that no tree is allowed. Raises CertificateError if the plan breaks a
    constraint or its objective is below the bound.
    """
    has_deeper_trees = min(problem.n_splits, problem.n_points - 1) > problem.max_depth
    if problem.is_unlimited and has_deeper_trees and lower_bound < math.inf:
        # No engine searches those, but each has a leaf for every level.
        lower_bound = min(lower_bound, problem.regularization * (problem.max_depth + 2))
    result = Result(
        tree=None,
        lower_bound=max(lower_bound, problem.simple_bound),
        scope=scope_of(problem),
        stop_reason=outcome.stop_reason,
        backend=backend,
        method=method,
        seconds=0.0,
        formulation=outcome.formulation,
        reduction=outcome.reduction,
        probable_lower_bound=outcome.probable_lower_bound,
        loss_offset=problem.rows.cost_offset,
        loss_scale=problem.rows.scale,
        confidence=outcome.confidence,
        graph_by_bnb=outcome.graph_by_bnb,
        origin=outcome.origin,
        details=outcome.details,
        notes=problem.notes + outcome.notes,
    )
    return _with_tree(result, problem, plan) if plan else result


def _with_tree(result: Result, problem: Problem, plan: Plan) -> Result:
    tree = fit_tree(problem, plan)
    result = replace(result, tree=tree, constraints=measure_constraints(problem, plan, tree))
    broken = [each.name for each in result.constraints if not each.holds]
    if tree.depth > problem.max_depth:
        broken.append("depth")
    if broken:
        raise CertificateError(f"{result.backend} returned a tree that breaks: {', '.join(broken)}")
    if not result.lower_bound <= result.objective + _FLOAT_NOISE * max(1.0, result.objective):
        raise CertificateError(
            f"{result.backend} claimed the bound {result.lower_bound!r}, "
            f"but a tree with objective {result.objective!r} exists"
        )
    probable = result.probable_lower_bound and min(result.probable_lower_bound, result.objective)
    bound = min(result.lower_bound, result.objective)
    return replace(result, lower_bound=bound, probable_lower_bound=probable)


def scope_of(problem: Problem) -> Scope:
    """Describe the set of trees that a bound for this problem covers."""
    whole = problem.unrestricted or problem
    level_sets = {}
    for chain in whole.candidates.chains:
        column = whole.candidates.columns[chain.column]
        if len(column.levels) > 3 and not column.ordered and len(chain.values) > 1:
            level_sets[column.name] = "single levels, and sets ordered by weighted target rate"
    return Scope(
        problem.depth_limit,
        problem.regularization,
        problem.thresholds,
        problem.n_splits,
        tuple(map(str, problem.constraints)),
        level_sets,
        problem.rules.need_filled_leaves,
        problem.steps,
        {each.name: each.levels for each in whole.candidates.columns if each.ordered} or None,
        problem.loss_function.name,
        problem.left_out,
        problem.default_leaf,
    )
