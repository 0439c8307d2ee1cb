"""Run a policy analysis: hold rows out, fit the scores and the rule, and evaluate the rule.

Two optional steps follow. The budget frontier fits a rule for each share that may be treated, and
the repeats run the analysis again with other rows held out.
"""

import math
import warnings
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from milptree.core.arrays import Ints
from milptree.core.constraints import Budget, MinLeaf
from milptree.core.constraints.base import Constraint
from milptree.core.errors import InputError, MilptreeWarning, warn
from milptree.core.options.base import workers_or_scheduler
from milptree.core.options.solve import SolveOptions
from milptree.core.problem import Problem
from milptree.core.score import Estimate
from milptree.core.splits import Split
from milptree.fitting.resuming import resumed
from milptree.policy.budgets import TreatedAtMost, is_on_shares
from milptree.policy.learning import Learner, Rule, ScoredStudy
from milptree.policy.nuisance import OutOfTimeError
from milptree.policy.options import Settings
from milptree.policy.study import Study
from milptree.policy.value import PolicyEvaluator
from milptree.runtime.cluster import connected
from milptree.runtime.deadline import graceful_interrupt, interrupted
from milptree.runtime.parallel import run_all
from milptree.runtime.run import Run
from milptree.selection.limits import best_at_limits, with_constraints
from milptree.solvers.registry import choose_engine
from milptree.storage.saved_model import listed_splits

FRONTIER_BUDGETS = tuple(step / 10 for step in range(1, 11))


@dataclass(frozen=True, eq=False)
class Stability:
    """The repeats' results: a row for each that found a rule. Repeat 0 is the reported one."""

    repeats: pd.DataFrame
    asked: int

    def summary(self) -> dict[str, Any]:
        repeats, others = self.repeats, self.repeats.iloc[1:]
        over_budget = repeats.get("over_budget_lottery_low")
        return {
            "repeats": len(repeats),
            "asked": self.asked,
            "agreement": others["agreement"].mean(),
            "agreement_by_chance": others["agreement_by_chance"].mean(),
            "gain_median": repeats["gain"].median(),
            "gain_min": repeats["gain"].min(),
            "gain_max": repeats["gain"].max(),
            "beat_nobody": int((repeats["gain_low"] > 0).sum()),
            "beat_lottery": int((repeats["over_lottery_low"] > 0).sum()),
            "beat_budget_lottery": None if over_budget is None else int((over_budget > 0).sum()),
            "columns": (repeats["columns"].explode().value_counts() / len(repeats)).to_dict(),
        }


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fitted rule and all that the reports show. The figures about the rule need a tree."""

    scored: ScoredStudy
    rule: Rule
    warnings: tuple[str, ...] = ()
    splits: tuple[Split, ...] | None = None  # the candidates, unless they are all thresholds
    frontier: pd.DataFrame | None = None
    stability: Stability | None = None
    interrupted: bool = False

    @property
    def study(self) -> Study:
        return self.scored.study

    @cached_property
    def arms(self) -> Ints:
        """The arm that the rule gives each row."""
        return self.rule.assign(self.study.table)

    @property
    def training_share(self) -> float:
        """The share of the training rows' weight that is treated."""
        training = self.scored.learner.study
        return training.share(self.arms[self.scored.training] != training.control)

    @cached_property
    def effects(self) -> pd.DataFrame:
        return self.scored.all_rows.effects()

    @cached_property
    def overlap(self) -> pd.DataFrame | None:
        overlap = self.scored.scores.overlap
        return None if overlap is None else overlap.table()

    @cached_property
    def values(self) -> pd.DataFrame | None:
        held_out, arms = self.scored.held_out, self.arms[~self.scored.training]
        return None if held_out is None else held_out.values(arms, self.scored.budget_shares)

    @cached_property
    def leaves(self) -> pd.DataFrame:
        """A row for each leaf and treatment, with its effect on the leaf's held-out rows."""
        study, held_out, tree = self.study, self.scored.held_out, self.rule.tree
        reached, records = tree.apply(study.table, warn=False)[~self.scored.training], []
        for leaf, arm in product(tree.leaves, study.treatments):
            rows = reached == leaf.number
            record = {
                "leaf": leaf.number,
                "arm": study.arms[self.rule.arm_of_node[leaf.number]],
                "training_rows": leaf.rows,
                "training_share": leaf.weight,
                "held_out_rows": int(rows.sum()),
                "held_out_share": held_out.study.share(rows) if held_out else np.nan,
                "treatment": study.arms[arm],
            }
            effect = held_out.effect(arm, rows) if held_out else Estimate()
            records.append(record | effect.named("effect"))
        return pd.DataFrame(records).set_index("leaf")


def analyse(study: Study, settings: Settings, run: Run) -> Analysis:
    """Run the whole analysis within one time limit, and return it. Ctrl-C keeps what is done.

    A step may take half of the time that is left if another step follows it.
    """
    options, repeats = settings.policy, settings.policy.repeats > 1
    scheduler = settings.fit.solve.scheduler if repeats else None
    if scheduler is not None:  # it then spreads the repeats, rather than one solve
        workers_or_scheduler(options.workers, scheduler)
        with connected(scheduler):  # one that does not answer is refused before the work
            settings = _with_solve_options(settings, scheduler=None)
    later_settings = _with_solve_options(settings, certify=None, checkpoint=None)

    scored = ScoredStudy.of(study, settings, run)
    messages, learner = scored.warn(), scored.learner
    with graceful_interrupt():
        first = run.share(0.5 if options.frontier or repeats else 1.0)
        problem = resumed(learner.problem(first), settings.fit.solve)
        if options.frontier:  # refuse a back end that takes no budgets, before the first solve
            budgeted = _with_budget(problem, learner)
            choose_engine(budgeted, settings.fit.solve)
        rule, frontier, stability = learner.solve(problem, first, price=True), None, None
        if options.frontier and rule.result.tree and not interrupted():
            run.report("tracing the frontier")
            part = run.share(0.5 if repeats else 1.0).reporting_to()
            frontier = _trace_frontier(scored, budgeted, later_settings.fit.solve, part)
        if repeats and rule.result.tree and not interrupted():
            run.report("repeating on new splits")
            stability = _run_repeats(scored, rule, later_settings, scheduler, run.reporting_to())
        splits = listed_splits(rule.result, problem)
        return Analysis(scored, rule, messages, splits, frontier, stability, interrupted())


def _with_solve_options(settings: Settings, **changes: Any) -> Settings:
    solve = replace(settings.fit.solve, **changes)
    return replace(settings, fit=replace(settings.fit, solve=solve))


def _trace_frontier(
    scored: ScoredStudy, problem: Problem, options: SolveOptions, run: Run
) -> pd.DataFrame:
    """Fit a rule for each limit of the first constraint, and return a row for each rule found."""
    learner, held_out = scored.learner, scored.held_out
    training = PolicyEvaluator(
        learner.study, learner.scores.units.original(learner.scores.training), 0.5
    )
    results = best_at_limits(problem, 0, FRONTIER_BUDGETS[::-1], options, run)
    kept = [each for each in learner.study.constraints if not is_on_shares(each)]
    records: list[dict[str, object]] = []
    for share, result in results.items():
        if result.tree is None:
            continue
        rule = learner.rule(result)
        arms = rule.assign(learner.study.table)
        record: dict[str, object] = {
            "budget": share,
            "status": rule.result.status,
            "leaves": rule.tree.n_leaves,
            "training_share": training.treated_share(arms),
            "training_gain": training.gain(arms, learner.study.control).estimate,
        }
        if held_out is not None:
            lottery = learner.lottery_shares([*kept, TreatedAtMost(learner.study.control, share)])
            record |= held_out.gains(rule.assign(held_out.study.table), lottery)
        records.append(record)
    return pd.DataFrame(records).set_index("budget") if records else pd.DataFrame()


def _with_budget(problem: Problem, learner: Learner) -> Problem:
    """Return the problem with one budget to vary, as its first constraint, for those on shares."""
    study = learner.study
    varied: Constraint = TreatedAtMost(study.control, 0.5)
    if len(study.arms) == 2:
        varied = Budget(learner.action_for(study.treatments[0]), 0.5)
    constraints = [varied, *(each for each in learner.constraints if not is_on_shares(each))]
    if problem.default_leaf:  # it must leave room within the smallest budget
        constraints.append(
            MinLeaf(min(problem.default_leaf, math.ceil(len(study) * FRONTIER_BUDGETS[0] / 2)))
        )
    return with_constraints(problem, constraints)


def _run_repeats(
    first: ScoredStudy, rule: Rule, settings: Settings, scheduler: Any, run: Run
) -> Stability:
    """Repeat the analysis with other rows held out, until all are done or the deadline ends."""
    study, options, deadline = first.study, settings.policy, run.deadline
    reported = rule.assign(study.table)
    records = {0: _repeat_record(first, rule, reported)}
    numbers = range(1, options.repeats)
    with ExitStack() as stack:
        cluster, workers = None, options.workers
        if scheduler is not None:
            try:
                cluster = stack.enter_context(connected(scheduler))
                workers = sum(cluster.nthreads().values())
            except InputError:  # it answered before the first rule was fitted
                warn("The cluster was lost, so the repeats ran on this machine.", MilptreeWarning)
        rounds = math.ceil(len(numbers) / workers)
        job = partial(_run_repeat, study, settings, reported, deadline.remaining / rounds, run)
        done = run_all(job, numbers, workers=options.workers, scheduler=cluster, deadline=deadline)
        for position, record in stack.enter_context(closing(done)):
            if record is not None and record["stop_reason"] != "interrupted":
                records[numbers[position]] = record
            if deadline.stop_reason():
                break
    table = pd.DataFrame.from_dict(records, orient="index").sort_index().rename_axis("repeat")
    return Stability(table.drop(columns="stop_reason"), options.repeats)


def _run_repeat(
    study: Study, settings: Settings, reported: Ints, seconds: float, whole: Run, number: int
) -> dict[str, Any] | None:
    """Run one repeat, and return its record, or None if it gave no comparable rule.

    `seconds` is this repeat's share of the time, but its scores may take all of `whole`.
    """
    run = whole.within(seconds)
    # The first run gave the warnings.
    with warnings.catch_warnings(action="ignore", category=MilptreeWarning):
        try:
            scored = ScoredStudy.of(study, settings, whole, number)
        except OutOfTimeError:
            return None
        if scored.scores.cut_short:  # it would not be the same analysis
            return None
        rule = scored.learner.solve(scored.learner.problem(run), run)
    return _repeat_record(scored, rule, reported) if rule.result.tree else None


def _repeat_record(scored: ScoredStudy, rule: Rule, reported: Ints) -> dict[str, Any]:
    """Return a rule's held-out figures, and its agreement with the `reported` arms."""
    study, held_out, root = scored.study, scored.held_out, rule.tree.root
    assert held_out is not None
    arms = rule.assign(study.table)
    chances = [study.share(arms == arm) * study.share(reported == arm) for arm in np.unique(arms)]
    return {
        "status": rule.result.status,
        "stop_reason": rule.result.stop_reason,
        "leaves": rule.tree.n_leaves,
        "first_split": str(root.split) if root.split else None,
        "columns": [column.name for column in rule.tree.columns_used],
        "agreement": study.share(arms == reported),
        "agreement_by_chance": sum(chances),
        **held_out.gains(arms[~scored.training], scored.budget_shares),
    }
