"""Choose λ by cross-validation, at the problem's own depth."""

import warnings
from dataclasses import replace

from milptree.core.errors import MilptreeWarning, NotProvedWarning, warn
from milptree.core.options.fit import FitOptions
from milptree.core.options.selection import TuneOptions
from milptree.core.problem import Problem
from milptree.core.trials import Trial
from milptree.data.sample import Sample
from milptree.fitting.default_size import regularizations_to_try
from milptree.report.wording import number
from milptree.runtime.deadline import interrupted
from milptree.runtime.run import Run
from milptree.selection.cross_validation import (
    Folds,
    near_best,
    simplest_near_best,
)

_PATIENCE = 3  # so many values in a row that are worse than the best end the search


def with_best_regularization(
    problem: Problem, sample: Sample, options: FitOptions, run: Run
) -> Problem:
    """Return the sample's problem with the λ chosen, and a note on it."""
    units = sample.cluster_codes
    n_folds = min(TuneOptions.folds, len(sample.rows) if units is None else int(units.max()) + 1)
    values = regularizations_to_try(problem)
    if n_folds < 2 or not values:
        return _noted(problem, "there is nothing to cross-validate")
    in_folds = options.with_problem(max_depth=problem.depth_limit)
    folds = Folds.of(sample, in_folds, n_folds, run.seed)
    with warnings.catch_warnings(action="ignore", category=MilptreeWarning):  # given once, later
        trials, is_short = _descend(folds, n_folds, values[::-1], run)
    if not trials:
        warn("no fold gave a tree, so `regularization` keeps its default", NotProvedWarning)
        return _noted(problem, "the folds gave no trees")
    chosen, least, most = (
        each.regularization or 0.0 for each in (simplest_near_best(trials), trials[-1], trials[0])
    )
    if is_short:
        warn(
            f"the search for `regularization` ended at {number(least)} for lack of time; "
            "raise `time_limit`",
            NotProvedWarning,
        )
    note = (
        f"λ = {number(chosen)} was chosen by {n_folds}-fold cross-validation: the fewest leaves "
        f"within one standard error of the best, for λ from {number(least)} to {number(most)}."
    )
    return replace(problem.with_regularization(chosen), notes=(*problem.notes, note))


def _descend(
    folds: Folds, n_folds: int, values: tuple[float, ...], run: Run
) -> tuple[list[Trial], bool]:
    """Return the trials of these falling values of λ, and whether time ran short.

    A smaller λ is slower to prove, so the descent ends once the trees plainly overfit.
    """
    quiet, problems, trials = run.reporting_to(), [], list[Trial]()
    for fold in range(n_folds):
        run.report("choosing λ", done=0.0)
        if run.deadline.stop_reason():
            return trials, True
        problems.append(folds.problem(fold, quiet.share(1 / (n_folds - fold))))
    quiet = quiet.with_searches(n_folds * len(values) // 2)
    for done, value in enumerate(values):
        run.report("choosing λ", done=done / len(values))
        scores = [
            folds.solve(problem, value, fold, quiet.share(1 / (2 * n_folds - fold)))
            for fold, problem in enumerate(problems)
        ]
        if all(each.cost is not None for each in scores) and not interrupted():
            trials.append(folds.pool(scores, (problems[0].max_depth, value)))
        if run.deadline.stop_reason() or any(each.cut_short for each in scores):
            return trials, True
        if (
            not trials
            or near_best(trials)[-1].regularization not in values[: done + 1][-_PATIENCE:]
        ):
            break
    return trials, False


def _noted(problem: Problem, reason: str) -> Problem:
    note = f"λ keeps its default of {number(problem.regularization)}: {reason}."
    return replace(problem, notes=(*problem.notes, note))
