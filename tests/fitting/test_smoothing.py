"""Method "smooth", against exhaustive search and on new rows."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import milptree
from milptree import InputError, build_problem, solve
from milptree.fitting.smoothing import smoothed_problem
from milptree.runtime.run import Run
from milptree.solvers.leaves import gains, leaf_form
from milptree.splits.smoothed_targets import with_smoothed_targets
from tests.exhaustive import DEVIANCES, random_case

KINDS = ("classes", "costs", "regression", *DEVIANCES)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_objective_is_on_the_real_rows_and_the_bound_is_their_optimum(kind, seed):
    case = random_case(seed, kind)
    result = solve(case.problem(), method="smooth")
    assert result.objective == pytest.approx(case.objective(result.tree), abs=1e-7)
    assert result.lower_bound == pytest.approx(case.optimum()[0], abs=1e-6)
    assert (result.method, result.stop_reason) == ("smooth", "completed")
    assert "A gap is intended" in result.notes[-1]


@pytest.mark.parametrize("backend", ["bnb", "highs"])
@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_optimal_for_the_given_predictions(seed, backend):
    case = random_case(seed, "regression")
    case.y, case.price = case.y - case.y[0], 0.0
    predictions = np.random.default_rng(seed).normal(size=len(case.y))
    tree = solve(case.problem(reference=predictions), backend, method="smooth").tree
    smoothed = replace(case, y=predictions)
    leaves = tree.apply(case.X)
    left = sum(smoothed.squared_error(leaves == leaf) for leaf in np.unique(leaves))
    whole = smoothed.squared_error(case.weight > 0)
    assert left / whole == pytest.approx(smoothed.optimum()[0], abs=1e-6)


@pytest.mark.parametrize("kind", ["regression", *DEVIANCES])
def test_the_kernels_and_the_loss_agree_on_a_smoothed_leaf(kind):
    problem = smoothed_problem(with_smoothed_targets(random_case(1, kind).problem(), Run()))
    sums = problem.statistics.sum(axis=0)
    by_form = sums[-1] - gains(leaf_form(problem), sums[:1], sums[1:-1]).sum()
    assert by_form == pytest.approx(problem.single_leaf_loss, abs=1e-9)


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize("seed", range(4))
def test_a_model_and_the_search_fit_the_given_probabilities_equally_well(seed, loss):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, (300, 14)), rng.integers(0, 2, 300)
    risk = 1 / (1 + np.exp(-(X - 0.5) @ rng.normal(size=14) / 4))
    stated = {"reference": np.c_[1 - risk, risk], "constraints": [milptree.MaxLeaves(6)]}
    problem = build_problem(X, y, loss=loss, max_depth=4, regularization=0, **stated)

    def impurity(backend):
        leaves = solve(problem, backend, method="smooth").tree.apply(X)
        mean = np.array([risk[leaves == leaf].mean() for leaf in leaves])
        entropy = -mean * np.log(mean) - (1 - mean) * np.log(1 - mean)
        return np.mean(entropy if loss == "log" else mean * (1 - mean))

    assert impurity("highs") == pytest.approx(impurity("bnb"), abs=1e-7)


def study(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 10, (n_rows, 6))
    signal = (X[:, 0] + X[:, 1] + X[:, 2] / 2 - 11) / 4
    return X, signal + rng.normal(size=n_rows) * 1.5, signal


def test_smoothing_predicts_new_rows_better_than_fitting_the_noise():
    new, _, truth = study(99, 5000)
    errors = []
    for seed in range(6):
        problem = build_problem(*study(seed, 200)[:2], task="regression", regularization=0.005)
        trees = (solve(problem, method=method).tree for method in ("direct", "smooth"))
        errors.append([np.mean((tree.predict(new) - truth) ** 2) for tree in trees])
    direct, smoothed = np.mean(errors, axis=0)
    assert smoothed < 0.8 * direct


def test_the_surrogate_has_a_smaller_lambda_only_by_default():
    X, y, _ = study(0, 300)
    for given, expected in ((None, (0.04, 0.005)), (0.02, (0.02, 0.02))):
        result = solve(
            build_problem(X, y, task="regression", regularization=given), method="smooth"
        )
        assert (result.scope.regularization, result.details["smoothed_regularization"]) == expected


@pytest.mark.parametrize("loss", ["error", "log", "brier"])
def test_a_model_of_ones_own_serves_fitted_or_as_probabilities(loss):
    X, y, _ = study(0, 300)
    y = np.where(y > 0, "ill", "well")
    model = LogisticRegression().fit(X[:, [5]] * np.eye(6)[5], X[:, 5] > 4)
    model.classes_ = np.array(["ill", "well"])
    for reference in (model, model.predict_proba(X)):
        problem = build_problem(X, y, loss=loss, reference=reference, max_depth=1)
        result = solve(problem, method="smooth")
        leaves = result.tree.apply(X)
        assert result.tree.n_leaves == 1 or str(result.tree.root.split) == "x5 <= 4"
        assert result.tree.n_leaves == 2 or loss == "error"
        for leaf in result.tree.leaves:
            assert leaf.outcome_shares[0] == pytest.approx(
                np.mean(y[leaves == leaf.number] == "ill")
            )


def test_an_unfitted_model_without_trees_serves():
    X, y, _ = study(0, 300)
    problem = build_problem(X, y, task="regression", reference=LinearRegression(), max_depth=2)
    assert {each.name for each in solve(problem, method="smooth").tree.columns_used} == {"x0", "x1"}


def test_constraints_bind_the_real_rows():
    X, y, _ = study(0, 300)
    rules = [milptree.MinRecall(0.9), milptree.Budget(True, 0.85)]
    tree = solve(build_problem(X, y > 0, constraints=rules, max_depth=2), method="smooth").tree
    assert tree.predict(X)[y > 0].mean() >= 0.9
    assert tree.predict(X).mean() <= 0.85

    # The model says that the target rises with the noise column, and the rows say that it falls.
    rising = [milptree.Monotone("x5", "increasing")]
    options = {"constraints": rising, "reference": X[:, 5] + X[:, 0] / 2, "max_depth": 1}
    problem = build_problem(X, y - X[:, 5], task="regression", **options)
    assert solve(problem, method="smooth").tree.root.split.column.name == "x0"


def test_with_no_time_there_is_a_tree_and_a_true_bound():
    problem = build_problem(*study(0, 300)[:2], task="regression")
    result = solve(problem, method="smooth", time_limit=0)
    assert result.lower_bound <= solve(problem).objective <= result.objective
    assert "cut the ensemble short" in result.notes[-1]


def test_certify_is_refused():
    with pytest.raises(InputError, match="`certify` would"):
        solve(build_problem([[0], [1]], [0, 1]), method="smooth", certify="all")


def test_tune_compares_the_two_methods():
    X, y, _ = study(0, 200)
    grid = {"max_depth": 3, "regularization": 0.005, "folds": 3, "workers": 1}
    tuning = milptree.tune(X, y, task="regression", method="smooth", pick="best", **grid)
    assert list(tuning.table["method"]) == ["direct", "smooth"]
    assert tuning.settings[0].score == milptree.tune(X, y, task="regression", **grid).best.score
    assert tuning.settings[0].score != tuning.settings[1].score
    assert tuning.result.method == tuning.table.set_index("method")["score"].idxmax()
    assert list(tuning.table["proved"]) == [3, 3]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [milptree.OptimalTreeClassifier, milptree.OptimalTreeRegressor])
def test_a_smoothed_estimator_passes_scikit_learns_checks(kind):
    check_estimator(kind(max_depth=2, method="smooth"))
