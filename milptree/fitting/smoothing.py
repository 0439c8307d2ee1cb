"""Method "smooth": solve for an ensemble's predictions, and fill the leaves from the real rows.

Only the objective of the search changes. Its rows, splits and constraints are the real ones. A
short search on the real targets then gives a true bound.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from milptree.core.arrays import Floats
from milptree.core.constraints.accept import Accept
from milptree.core.options.solve import SolveOptions
from milptree.core.problem import Problem
from milptree.core.result import Outcome, Progress
from milptree.fitting.reweighting import offer_relabelled
from milptree.report.wording import number
from milptree.solvers.incumbent import Incumbent
from milptree.solvers.leaves import gains, leaf_form
from milptree.splits.smoothed_targets import with_smoothed_targets

_ENSEMBLE_SHARE = 0.5  # of the time limit
_LEAST_BOUND_SECONDS = 2.0

Search = Callable[[SolveOptions, Incumbent], Outcome]


def solve_smoothed(
    options: SolveOptions, incumbent: Incumbent, search: Search, *, with_bound: bool = True
) -> Outcome:
    """Solve the smoothed problem with `search`; pass its tree and a true bound to `incumbent`."""

    def forward_phase(progress: Progress) -> None:
        incumbent.report(progress.phase, done=progress.done)

    run, own_model = incumbent.run.reporting_to(forward_phase), incumbent.problem.reference_values
    incumbent.report("smoothing")
    fitting = run.share(_ENSEMBLE_SHARE)
    surrogate = smoothed_problem(with_smoothed_targets(incumbent.problem, fitting))
    is_cut_short = own_model is None and fitting.deadline.stop_reason() is not None
    on_smoothed = Incumbent(surrogate, run.share(1.0), options.gap)
    outcome = search(options, on_smoothed)
    offer_relabelled(incumbent, on_smoothed.plan)
    if on_smoothed.bound == np.inf and not _needs_walk(incumbent.problem):
        incumbent.prove(np.inf)  # both problems allow the same trees
    elif with_bound and options.backend != "greedy" and not run.deadline.stop_reason():
        seconds = max(_LEAST_BOUND_SECONDS, on_smoothed.deadline.elapsed)
        on_real = Incumbent(incumbent.problem, run.within(seconds), options.gap)
        on_real.offer(incumbent.plan)
        search(replace(options, checkpoint=None, guess_lower_bound=False), on_real)
        incumbent.prove(on_real.bound)
    regularization = _regularization(incumbent.problem)
    notes = [_note(regularization, on_smoothed.is_optimal)] if incumbent.plan else []
    if is_cut_short:
        notes.append("The time limit cut the ensemble short, so a whole one may do better.")
    details = {"smoothed_regularization": regularization}
    return replace(
        outcome,
        details={**outcome.details, **details},
        notes=(*outcome.notes, *notes),
    )


def smoothed_problem(problem: Problem) -> Problem:
    """Return the problem whose objective is for its `reference_values`."""
    terms = _terms(problem)
    # Engines need a loss of at most 1, and a model's predictions may vary more than the targets.
    if problem.has_actions:
        unit = max(1.0, float(terms.max(axis=0).sum()))
    else:
        unit = max(1.0, float(problem.leaf_losses(terms.sum(axis=1))[0]))
    smoothed = replace(
        problem,
        regularization=_regularization(problem) / unit,
        smoothed_terms=terms / unit,
        unrestricted=None,
        reference_losses=np.zeros(len(problem.rows)),  # the ensemble fits its own predictions
    )
    return smoothed.with_constraints(Accept(_any_tree)) if _needs_walk(problem) else smoothed


def _regularization(problem: Problem) -> float:
    own = problem.smoothed_regularization
    return problem.regularization if own is None else own


def _needs_walk(problem: Problem) -> bool:
    """Whether trees must be tested one by one: a search would order only their smoothed means."""
    return bool(problem.rules.monotone) and not problem.has_actions


def _any_tree(_: object) -> bool:
    return True


def _terms(problem: Problem) -> Floats:
    """Return [statistic, row]: each row's sums with its smoothed target, in the real units."""
    rows, values = problem.rows, problem.reference_values
    assert values is not None
    if problem.has_actions:
        if rows.loss_function.has_labels:  # the chances of being right still sum to 1
            right = np.maximum(1 - values, 0.0)
            values = 1 - right / np.maximum(right.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        else:
            values = values - values.min(axis=1, keepdims=True)
        return np.asarray(rows.loss_shares * values.T)
    weight = next(iter(rows.loss_function.terms(rows)))
    amounts = weight * values.T
    terms = np.vstack([weight, amounts, gains(leaf_form(problem), weight, amounts).sum(axis=0)])
    # A row of probabilities has a loss even in a leaf of its own. The kernels read it from here.
    terms[-1] += problem.leaf_losses(terms.T)[:, 0]
    return terms


def _note(regularization: float, is_optimal: bool) -> str:
    claim = "is proved optimal for" if is_optimal else "is the best found for"
    return (
        f"The tree {claim} smoothed targets (an ensemble's predictions) at "
        f"λ = {number(regularization)}, and its leaves are filled from the real outcomes. A gap is "
        "intended: the tree with the least objective on these rows also fits their noise."
    )
