"""Every tree of a tiny problem, listed one by one, and random rules that are tested on each.

A tree is a label's number, or (question, yes, no). A question is (column, threshold, missing).
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

import milptree
from milptree.core.outline import Outline
from tests.constrained import Trees, random_constraints
from tests.exhaustive import random_case

MOST_TREES = 4000


def answers(question, X):
    column, threshold, missing = question
    return np.where(np.isnan(X[:, column]), missing, X[:, column] <= threshold)


def questions_in(tree):
    return [tree[0], *questions_in(tree[1]), *questions_in(tree[2])] if type(tree) is tuple else []


def is_redundant(tree):
    if type(tree) is not tuple:
        return False
    return (type(tree[1]) is int and tree[1] == tree[2]) or any(map(is_redundant, tree[1:]))


class Listing:
    """All trees with no empty leaf. The case's depth is lowered until they are few."""

    def __init__(self, case):
        self.case, self.counted = case, case.weight > 0
        self.X, self.is_fitted = case.X[self.counted], case.has_fitted_leaves
        self.n_actions = 1 if self.is_fitted else case.regrets()[0].shape[1]
        self.n_classes = case.regrets()[0].shape[1] if case.task == "classification" else 0
        self.questions = []
        for column, cells in enumerate(self.X.T):
            values, has_missing = np.unique(cells[~np.isnan(cells)]), np.isnan(cells).any()
            sides = (False, True)[: 1 + has_missing]
            self.questions += [(column, value, side) for value in values[:-1] for side in sides]
            self.questions += [(column, -np.inf, True)] * bool(has_missing and len(values))
        self._rows = {q: frozenset(np.flatnonzero(answers(q, self.X))) for q in self.questions}
        everything = frozenset(range(len(self.X)))
        while self._count(everything, case.depth) > MOST_TREES:
            case.depth -= 1
        self.trees = self._list(everything, case.depth)

    def _sides(self, rows, depth):
        found = ((q, rows & yes, rows - yes) for q, yes in self._rows.items() if depth)
        return [each for each in found if each[1] and each[2]]

    @cache  # noqa: B019
    def _count(self, rows, depth):
        below = (
            self._count(a, depth - 1) * self._count(b, depth - 1)
            for _, a, b in self._sides(rows, depth)
        )
        return self.n_actions + sum(below)

    def _list(self, rows, depth):
        found = list(range(self.n_actions))
        for question, yes, no in self._sides(rows, depth):
            found += product([question], self._list(yes, depth - 1), self._list(no, depth - 1))
        return found

    def leaves(self, tree, X=None):
        """Each leaf's label, with a mask of the training rows and one of the rows of `X`."""
        X = self.X if X is None else X
        if type(tree) is int:
            return [(tree, np.ones(len(self.X), bool), np.ones(len(X), bool))]
        known, new = answers(tree[0], self.X), answers(tree[0], X)
        yes = [(label, a & known, b & new) for label, a, b in self.leaves(tree[1], X)]
        return yes + [(label, a & ~known, b & ~new) for label, a, b in self.leaves(tree[2], X)]

    def predict(self, tree, X):
        """The label's number or what the leaf is fitted to."""
        predicted = np.zeros(len(X))
        for label, known, new in self.leaves(tree, X):
            predicted[new] = self._fitted(known) if self.is_fitted else label
        return predicted

    def _fitted(self, rows):
        """A leaf's mean less the first target; or its shrunk rate, or that of the last class."""
        case, y = self.case, self.case.y[self.counted]
        share = case.weight[self.counted] / case.weight.sum()
        prior = min(share @ share, 1 / 50)
        if case.loss in ("log", "brier"):
            is_last = y == y.max()
            return (share @ (rows & is_last) + prior * share @ is_last) / (share @ rows + prior)
        if case.loss == "poisson" or case.task == "survival":
            exposure = case.exposures[self.counted]
            overall = share @ y / (share @ exposure)
            expected = overall * (share @ (rows * exposure))
            return overall * (share @ (rows * y) + prior) / (expected + prior)
        return np.average((y - y[0])[rows], weights=share[rows])

    @cached_property
    def masks(self):
        return [self.leaves(tree) for tree in self.trees]

    @cached_property
    def figures(self):
        case, rows = self.case, np.flatnonzero(self.counted)
        actions = np.array([sum(label * mask for label, mask, _ in each) for each in self.masks])
        leaves = np.array([len(each) for each in self.masks])
        columns = [sum(1 << c for c in {q[0] for q in questions_in(t)}) for t in self.trees]
        if self.is_fitted:
            error = cache(lambda mask: case.leaf_loss(rows[np.frombuffer(mask, bool)]))
            loss = np.array([sum(error(m.tobytes()) for _, m, _ in each) for each in self.masks])
            loss = loss / (case.leaf_loss(rows) or 1)
        else:
            loss = case.regrets()[0][rows, actions].sum(axis=1)
        return Trees(actions, leaves, np.array(columns), loss + case.price * leaves)

    def each(self, test):
        return np.array([bool(test(tree)) for tree in self.trees])

    @cached_property
    def is_plain(self):
        """Whether no two sibling leaves give one label."""
        return self.each(lambda tree: self.is_fitted or not is_redundant(tree))

    def without_twins(self, columns=None):
        """Which trees use, of each set of equal or opposite questions, only the first."""
        everything, first = frozenset(range(len(self.X))), {}
        for question, yes in self._rows.items():
            if columns is None or question[0] in columns:
                first.setdefault(frozenset([yes, everything - yes]), question)
        return self.each(lambda tree: set(questions_in(tree)) <= set(first.values()))

    def is_monotone(self, tree, column, sign):
        """Tested on the whole grid of values, with missing ones in the other columns."""
        axes = [[*sorted({*np.nan_to_num(cells), 9.0}), np.nan] for cells in self.X.T]
        axes[column] = axes[column][:-1]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        predicted = self.predict(tree, grid.reshape(-1, len(axes))).reshape(grid.shape[:-1])
        has_units = self.is_fitted and self.case.loss not in ("log", "brier")
        scale = max(np.ptp(self.case.y), 1e-3) if has_units else 1
        return (sign * np.diff(predicted, axis=column) >= -1e-13 * scale).all()


@dataclass
class Rule:
    constraint: object
    keeps: np.ndarray  # for each tree of the listing


def listed_case(seed, kind=None):
    kind = kind or ("classes", "classes", "costs", "regression")[seed % 4]
    case = random_case(seed, kind, max_rows=12, max_columns=3)
    if kind in ("log", "brier") and seed % 4:  # a monotone effect needs two classes
        case.y = case.y % 2
    if case.y is not None and case.task != "regression" and len(set(case.y[case.weight > 0])) == 2:
        case.y = (case.y == case.y[case.weight > 0].max()) * 1  # so that the positive is evident
    return case, Listing(case)


def plain_rules(listing, seed):
    """Budgets, parity, rates and limits on the size."""
    case, rules = listing.case, []
    if listing.is_fitted:
        most = 1 + seed % 5
        return [Rule(milptree.MaxLeaves(most), listing.figures.leaves <= most)]
    for constraint, keeps in random_constraints(case, seed):
        if keeps is None:
            least = [min(mask.sum() for _, mask, _ in each) for each in listing.masks]
            rules.append(Rule(constraint, np.array(least) >= constraint.rows))
        elif not constraint.excluded_columns:
            rules.append(
                Rule(constraint, keeps(listing.figures) & np.ones(len(listing.trees), bool))
            )
    return rules


def monotone_rule(listing, rng):
    column, sign = int(rng.integers(listing.X.shape[1])), int(rng.choice([1, -1]))
    direction = "increasing" if sign > 0 else "decreasing"
    asks = listing.figures.columns >> column & 1
    keeps = [
        not a or listing.is_monotone(t, column, sign)
        for a, t in zip(asks, listing.trees, strict=True)
    ]
    return Rule(milptree.Monotone(f"x{column}", direction), np.array(keeps))


def share_rule(listing, rng):
    share, weight = rng.choice([0.01, 0.1, 0.25, 0.5]), listing.case.weight[listing.counted]
    least = [min(weight[mask].sum() for _, mask, _ in each) for each in listing.masks]
    return Rule(milptree.MinLeaf(share=share), np.array(least) / weight.sum() >= share - 1e-12)


def column_cost_rule(listing, rng):
    costs, total = rng.choice([0, 0.1, 0.2, 1, 2], listing.X.shape[1]), rng.choice([0, 0.3, 1, 2.1])
    paid = (listing.figures.columns[:, None] >> np.arange(len(costs)) & 1) @ costs
    named = {f"x{column}": cost for column, cost in enumerate(costs.tolist())}
    return Rule(milptree.ColumnBudget(named, total=total), paid <= total + 1e-12)


def top_rule(listing, rng):
    """The top of a random tree. Returns also which trees have redundant splits only in it."""
    candidates = listing.case.problem().candidates
    splits = [candidates.split(number) for number in range(candidates.n_splits)]
    labels = [0.0] if listing.is_fitted else listing.case.regrets()[1].tolist()

    def cut(tree, depth):
        if depth and rng.random() < 0.3 + 0.2 * depth:
            return None
        return (
            tree if type(tree) is int else (tree[0], *(cut(each, depth + 1) for each in tree[1:]))
        )

    def outline(top):
        if type(top) is not tuple:
            return Outline(prediction=None if top is None else labels[top])
        (column, _, missing), cells = top[0], listing.X[:, top[0][0]]
        split = next(
            each
            for each in splits
            if (each.column.name, each.missing) == (f"x{column}", missing)
            and (each.decide(cells) == answers(top[0], listing.X)).all()
        )
        return Outline(split, outline(top[1]), outline(top[2]))

    def follows(top, tree, plain):
        if top is None:
            return not plain or listing.is_fitted or not is_redundant(tree)
        if type(top) is int or type(tree) is int:
            return top == tree
        below = zip(top[1:], tree[1:], strict=True)
        return top[0] == tree[0] and all(follows(*each, plain) for each in below)

    top = cut(listing.trees[rng.integers(len(listing.trees))], 0)
    rule = Rule(milptree.StartWith(outline(top)), listing.each(lambda t: follows(top, t, False)))
    return rule, listing.each(lambda tree: follows(top, tree, True))


def steering_rules(listing, seed, kinds=None):
    """A random mix of every kind of rule, and which trees have no needless redundant split."""
    rng, is_plain = np.random.default_rng([seed, 2]), listing.is_plain
    kinds = kinds or [
        k for k in ("monotone", "monotone", "share", "costs", "top", "plain") if rng.random() < 0.4
    ]
    rules = []
    for kind in kinds:
        if kind == "monotone" and listing.n_classes <= 2:
            rules.append(monotone_rule(listing, rng))
        elif kind == "top":
            rule, is_plain = top_rule(listing, rng)
            rules.append(rule)
        elif kind == "plain":
            rules += plain_rules(listing, seed)[:2]
        elif kind != "monotone":
            rules.append({"share": share_rule, "costs": column_cost_rule}[kind](listing, rng))
    return rules, is_plain


def allowed(listing, rules):
    return np.all([np.ones(len(listing.trees), bool), *(rule.keeps for rule in rules)], axis=0)
