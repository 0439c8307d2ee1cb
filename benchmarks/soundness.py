"""Count false bounds: random small problems on every engine, against exhaustive search.

    python -m benchmarks.soundness [COUNT [FIRST_SEED]]

The seed gives the problem, the engine and the options, so a count of 1 repeats a finding. Every
bound is checked, those that a run reports on its way too. Half of the problems are solved a second
time and stopped at a random moment. The exhaustive searches are those of the tests.
"""

import faulthandler
import math
import sys
import time
import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from unittest.mock import patch

import numpy as np

import milptree
from benchmarks.common import print_table
from milptree.core.errors import CertificateError
from milptree.core.options.solve import SolveOptions
from milptree.runtime.deadline import interrupted_when
from milptree.solvers import conflict, registry
from milptree.solvers.bnb import workers
from milptree.solvers.bnb.kernels import state
from milptree.solvers.mip import narrowing, reduction
from milptree.solvers.unlimited import search as unlimited
from tests import constrained, exhaustive, listing

NOISE = 1e-12  # of the exhaustive search's own float sums
REPORT_EVERY = 500
HANG_SECONDS = 1800  # on one problem, with any compiling: then the run ends and shows its threads
COUNTS = ("problems", "runs", "stopped early", "refused", "bounds checked")
COLUMNS = (*COUNTS, "false bounds", "other faults")
TOO_UNEVEN = "rows that weigh next to nothing"  # a model is refused where it would be imprecise

# How often a back end is drawn, of those that take the problem: the slow ones less often.
ODDS = {"bnb": 8, "cpsat": 2, "highs": 2, "pyomo": 0.3, "walk": 3, "greedy": 0.3}
# Small problems would otherwise take one step, and never use the graph that bnb builds.
SMALL_STEPS = [
    (workers, "WORK_PER_CALL", 2000),
    (workers, "POLL_SECONDS", 1e-4),
    (unlimited, "WORK_PER_CALL", 50),
    (reduction, "FIRST_GAP", 1e-6),
    (reduction, "FIRST_ARCS", 4),
    (reduction, "FEW_ARCS", 3),
    (narrowing, "FIRST_WIDTH", 2),
]


def with_size_limits(seed, rng):
    """Any loss, to depth 5, with or without a minimum leaf size and a cap on leaves."""
    kind = rng.choice(["classes", "costs", "regression", *exhaustive.DEVIANCES])
    deep = {"max_columns": 5, "max_values": 2, "max_depth": 4 + seed % 2, "max_rows": 40}
    long = {"max_columns": 2, "max_values": 9, "max_rows": 20}
    case = exhaustive.random_case(seed, kind, **[{}, {}, deep, long][rng.integers(4)])
    least, most = int(rng.choice([1, 1, 2, 4])), int(rng.integers(1, 8)) * (rng.random() < 0.3)
    limits = [milptree.MinLeaf(least)] * (least > 1) + ([milptree.MaxLeaves(most)] if most else [])
    return case, limits, case.optimum(least, most or None)[0]


def with_no_depth_limit(seed, rng):
    """Any loss, on a few short columns or one long one, and often a minimum leaf size."""
    kind = rng.choice(["classes", "costs", "regression", *exhaustive.DEVIANCES])
    shapes = [{}, {"max_columns": 1, "max_values": 12}, {"max_columns": 5, "max_values": 2}]
    case = exhaustive.random_case(seed, kind, **shapes[rng.integers(3)])
    case.depth, case.price, least = None, case.price or 0.002, int(rng.choice([1, 1, 2, 4]))
    optimum = replace(case, depth=len(case.X)).optimum(least)[0]
    return case, [milptree.MinLeaf(least)] * (least > 1), optimum


def with_linear_constraints(seed, rng):
    """Budgets, parity, rates, and limits on leaves and columns."""
    case, rules = constrained.constrained(seed)
    trees, allowed = constrained.allowed_trees(case, rules)
    return case, [each for each, _ in rules], trees.objective[allowed].min(initial=math.inf)


def with_any_constraints(seed, rng):
    """Also monotone effects, a fixed top, leaf shares and column costs."""
    case, trees = listing.listed_case(seed, rng.choice([None, None, None, *exhaustive.DEVIANCES]))
    rules = listing.steering_rules(trees, seed)[0]
    objectives = trees.figures.objective[listing.allowed(trees, rules)]
    return case, [each.constraint for each in rules], objectives.min(initial=math.inf)


def with_whole_tree_loss(seed, rng):
    """1 - F1 or the worst group's error rate, with or without constraints."""
    loss = str(rng.choice(["f1", "worst-group"]))
    case, constraints, (optimum, _) = constrained.whole_tree_case(loss, seed, rng.random() < 0.5)
    return case, constraints, optimum


def random_options(rng):
    """The keywords of `build_problem` and of `solve`, beside the engine."""
    choices = [
        ({}, {"gap": float(rng.choice([1e-3, 0.05]))}),
        ({}, {"method": "duplicate", "duplication_factor": float(rng.choice([3, 100]))}),
        ({}, {"method": "sample"}),
        ({}, {"method": "smooth"}),
        ({}, {"reduction": False}),
        ({}, {"independent": True}),
        ({}, {"threads": 2}),
        ({"thresholds": "quantile", "max_splits": 2}, {"certify": "all"}),
    ]
    return choices[rng.integers(len(choices))] if rng.random() < 0.4 else ({}, {})


@dataclass
class Trial:
    """One problem on one engine."""

    problem: milptree.Problem
    optimum: float  # over all thresholds
    engine: registry.Engine
    options: dict
    patches: list

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng([seed, 3])
        families = [
            with_size_limits,
            with_no_depth_limit,
            with_linear_constraints,
            with_any_constraints,
            with_whole_tree_loss,
        ]
        case, constraints, optimum = rng.choice(families, p=[0.43, 0.12, 0.3, 0.09, 0.06])(
            seed, rng
        )
        keywords, options = random_options(rng)
        if any(isinstance(each, milptree.StartWith) for each in constraints):
            keywords = {}  # its splits must stay among the candidates
        problem = case.problem(constraints=constraints, **keywords)

        def able():
            given = SolveOptions(**options)
            return [e for e in registry.ENGINES if not e.capabilities.objection(problem, given)]

        options = options if able() else {}
        odds = np.array(
            [ODDS[e.backend] / (1 + 4 * (e.name in ("flow", "rowwise"))) for e in able()]
        )
        if not problem.rules.column_budgets:  # that engine would only call another
            odds *= [each.name != "column sets" for each in able()]
        engine = able()[rng.choice(len(odds), p=odds / odds.sum())]
        options = {"threads": 1, "time_limit": 2, **options, "backend": engine.backend}
        options["formulation"] = engine.capabilities.formulation
        preferred = replace(engine, is_fast_on=lambda _: True)
        if rng.random() < 0.7:  # or the table engine's own loop would see no small problem
            preferred = replace(preferred, shortcut=registry.Engine.shortcut)
        patches = [(registry, "ENGINES", (preferred, *registry.ENGINES))]
        patches += [(conflict, "_nearest", lambda *_: None)]  # many more solves, and no bound
        if rng.random() < 0.6:
            patches += [(reduction, "is_small", lambda _: False)]
        if rng.random() < 0.15:  # once the kernels are loaded, they would take every problem
            patches += [(workers, "is_compiled_for", lambda _: False)]
        if rng.random() < 0.3:  # so that a node of depth 4 is bounded by similar nodes
            patches += [(state, "_cube_columns", lambda _: 0)]
        if rng.random() < 0.5:
            patches += SMALL_STEPS
        return cls(problem, float(optimum), engine, options, patches)

    def run(self, tally, stop_at_poll=math.inf, **more):
        """Solve, and count. Returns the faults, and how often the run asked whether to stop."""
        polls, reported = count(), set()
        with ExitStack() as stack:
            for each in self.patches:
                stack.enter_context(patch.object(*each))
            stack.enter_context(interrupted_when(lambda: next(polls) >= stop_at_poll))
            tally["runs"] += 1
            try:
                result = milptree.solve(
                    self.problem,
                    progress=lambda now: reported.add(now.lower_bound),
                    **self.options | more,
                )
            except CertificateError as error:
                return [("false bounds", str(error))], 0
            except Exception as error:  # noqa: BLE001 (counted and printed)
                tally["refused"] += (is_refused := TOO_UNEVEN in str(error))
                return [] if is_refused else [("other faults", repr(error))], 0
        tally["stopped early"] += result.stop_reason in ("interrupted", "time_limit")
        # A bound over fewer splits may be above the optimum over all of them.
        bounds = set() if self.problem.unrestricted else {*reported, result.lower_bound}
        bounds |= {result.unrestricted.lower_bound} if result.unrestricted else set()
        tally["bounds checked"] += len(bounds)
        faults, most = [], self.optimum + NOISE * max(1, self.optimum)
        if max(bounds, default=0) > most:
            faults.append(("false bounds", f"{max(bounds)!r} is above {self.optimum!r}"))
        if result.objective * (1 + 1e-9) + 1e-9 < self.optimum:
            faults.append(("other faults", f"a tree of {result.objective!r} < {self.optimum!r}"))
        return faults, next(polls)


def try_seed(seed, tallies):
    """Run one problem, and print any fault."""
    trial, rng = Trial.of(seed), np.random.default_rng([seed, 4])
    name = " ".join(dict.fromkeys([trial.engine.backend, trial.engine.name]))
    tally, began = tallies[name], time.perf_counter()
    tally["problems"] += 1
    faults, polls = trial.run(tally)
    if (draw := rng.random()) < 0.3:
        faults += trial.run(tally, stop_at_poll=rng.integers(polls + 1))[0]
    elif draw < 0.5:
        faults += trial.run(tally, time_limit=rng.random() * (time.perf_counter() - began))[0]
    for kind, message in faults:
        tally[kind] += 1
        print(f"{kind}: seed {seed}, {name}, {trial.options}: {message}", flush=True)


def main(n_problems=20_000, first_seed=0):
    warnings.simplefilter("ignore")
    tallies = defaultdict(Counter)
    for done, seed in enumerate(range(first_seed, first_seed + n_problems), 1):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try_seed(seed, tallies)
        total = sum(tallies.values(), Counter())
        if done % REPORT_EVERY == 0:
            counts = ", ".join(f"{total[each]:,} {each}" for each in COLUMNS)
            print(f"{counts}; {time.process_time():.0f} s of CPU", flush=True)
    faulthandler.cancel_dump_traceback_later()
    rows = [*sorted(tallies.items()), ("all", total)]
    cells = ([name, *(f"{tally[each]:,}" for each in COLUMNS)] for name, tally in rows)
    print_table("Bounds against exhaustive search", ["engine", *COLUMNS], cells)
    return total["false bounds"] + total["other faults"]


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
