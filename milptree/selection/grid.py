"""Score a grid of depths and values of λ, and the baselines, on every fold in parallel."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import joblib

from milptree.core.constraints import MaxLeaves
from milptree.core.errors import MilptreeWarning
from milptree.core.options.base import MAX_DEPTH
from milptree.core.options.fit import FitOptions
from milptree.core.options.selection import TuneOptions
from milptree.core.options.solve import SolveOptions
from milptree.fitting.solve import solve_with
from milptree.runtime.cluster import connected
from milptree.runtime.deadline import Deadline, graceful_interrupt, interrupted
from milptree.runtime.parallel import run_all
from milptree.runtime.run import Run
from milptree.selection.cross_validation import Folds, FoldScore
from milptree.splits.reference import Reference, fit_model
from milptree.splits.smoothed_targets import smoothed_targets

_CART_LEAVES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_SHARE_FOR_REFERENCE = 0.5  # of the time; the guesses then reuse these models
_LEAST_REFERENCE_SECONDS = 0.1


@dataclass(frozen=True, order=True)
class ModelKey:
    """Identifies a model that is fitted on every fold."""

    kind: Literal["tree", "cart", "reference"]
    size: int = 0  # a tree's depth, or CART's most leaves
    method: str = ""
    regularization: float = 0.0


FoldScores = dict[ModelKey, dict[int, FoldScore]]  # by model, then by fold


@dataclass(frozen=True)
class _Job:
    """The work on one fold: the trees of one depth for every λ, or with no depth, the baselines."""

    fold: int
    depth: int | None
    share: float  # of the time that is left when it starts
    reference: Reference | None = None  # from the fold's baselines


@dataclass
class _Done:
    scores: dict[ModelKey, FoldScore] = field(default_factory=dict)
    reference: Reference | None = None


def methods_of(options: FitOptions) -> tuple[str, ...]:
    """Return the methods to try. Smoothing is compared with the direct method."""
    method = options.solve.method
    return ("direct", method) if method == "smooth" else (method,)


def score_grid(folds: Folds, grid: TuneOptions, run: Run) -> FoldScores:
    """Run every job, and return the scores. The quickest go first, and leave time to the rest."""
    scores: FoldScores = defaultdict(dict)
    references: dict[int, Reference | None] = {}
    n_done, n_jobs = 0, grid.folds * (1 + len(grid.max_depth))
    run.report("cross-validating", done=0.0)
    with ExitStack() as stack:
        client, workers = None, grid.workers or joblib.cpu_count()
        if grid.scheduler is not None:
            client = stack.enter_context(connected(grid.scheduler))
            workers = sum(client.nthreads().values())
        quiet = replace(run.reporting_to(), threads=run.threads or (1 if workers > 1 else None))
        work = partial(_run_job, folds, replace(grid, scheduler=None), quiet)
        for depths, share in (((None,), _SHARE_FOR_REFERENCE), (grid.max_depth, 1.0)):
            jobs = list(_jobs(depths, grid.folds, share, workers, references))
            finished = run_all(work, jobs, workers=workers, scheduler=client, deadline=run.deadline)
            for position, done in stack.enter_context(closing(finished)):
                references.setdefault(fold := jobs[position].fold, done.reference)
                for key, score in done.scores.items():
                    scores[key][fold] = score
                n_done += 1
                run.report("cross-validating", done=n_done / n_jobs)
                if interrupted():
                    return scores
    return scores


def _jobs(
    depths: Any, n_folds: int, share: float, workers: int, references: dict[int, Reference | None]
) -> Iterator[_Job]:
    """Yield the jobs, which divide `share` of the time evenly among their rounds."""
    pairs = [(fold, depth) for depth in depths for fold in range(n_folds)]
    reserved = math.ceil(len(pairs) / workers) * (1 / share - 1)
    for position, (fold, depth) in enumerate(pairs):
        rounds_left = math.ceil((len(pairs) - position) / workers) + reserved
        yield _Job(fold, depth, 1 / rounds_left, references.get(fold))


def _run_job(folds: Folds, grid: TuneOptions, run: Run, job: _Job) -> _Done:
    if not run.deadline.remaining:
        return _Done()
    # The final fit gives any warnings, once.
    with graceful_interrupt(), warnings.catch_warnings(action="ignore", category=MilptreeWarning):
        done = (_baselines if job.depth is None else _trees)(folds, grid, job, run)
        return _Done() if interrupted() else done


def _trees(folds: Folds, grid: TuneOptions, job: _Job, run: Run) -> _Done:
    assert job.depth is not None
    options, done = folds.options.with_problem(max_depth=job.depth), _Done()
    run = run.share(job.share)
    if options.reference is None:
        options = replace(options, reference=job.reference)
    problem = replace(folds, options=options).problem(job.fold, run)
    # The largest λ first: those searches are quick, and leave their time to the rest.
    settings = [(m, value) for value in grid.regularization or () for m in methods_of(options)]
    run = run.with_searches(grid.folds * len(settings))
    for n_left, (method, value) in reversed(list(enumerate(settings, start=1))):
        if interrupted():  # not at the time limit, when a search still gives a tree
            break
        own = replace(folds, options=options.with_method(method))
        score = own.solve(problem, value, job.fold, run.share(1 / n_left))
        done.scores[ModelKey("tree", job.depth, method, value)] = score
    return done


def _baselines(folds: Folds, grid: TuneOptions, job: _Job, run: Run) -> _Done:
    deepest = replace(folds, options=folds.options.with_problem(max_depth=MAX_DEPTH))
    problem = deepest.problem(job.fold, None)
    problem = replace(problem.stand_in, regularization=0.0, constraints=())
    # With a deadline that has passed, the model would not be fitted at all.
    seconds = max(job.share * run.deadline.remaining, _LEAST_REFERENCE_SECONDS)
    model = fit_model(problem, replace(run, deadline=Deadline(seconds)), folds.options.reference)
    score = replace(
        folds.score(model.forecast, problem.rows.classes, job.fold), cut_short=model.is_cut_short
    )
    done = _Done({ModelKey("reference"): score})
    if folds.options.reference is None:
        done.reference = model.as_reference()
        if folds.options.solve.method == "smooth":
            values = smoothed_targets(problem, run.share(job.share))
            done.reference = replace(done.reference, values=values)
    for leaves in _CART_LEAVES:
        if leaves > 2 ** (grid.max_depth[-1] + 1) or run.deadline.stop_reason():
            break
        capped = replace(problem, constraints=(MaxLeaves(leaves), *problem.default_constraints))
        result = solve_with(capped, SolveOptions("greedy"), run)
        if result.stop_reason == "completed":
            score = replace(folds.score_result(result, job.fold), others=())
            done.scores[ModelKey("cart", leaves)] = score
    return done
