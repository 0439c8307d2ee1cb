"""Policy design: Lalonde, recovery, the gain won, coverage, false gains, matching and the peers.

`python -m benchmarks.policy [PART …] [--runs N]` runs the parts named, or all of them.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks.common import AGREEMENT, print_table
from milptree import DataWarning, PolicyTree, load_lalonde, simulate_study
from milptree.policy.inputs import make_study
from milptree.policy.matching import NEIGHBORS, matched_outcomes
from milptree.policy.nuisance import Design
from milptree.policy.options import PolicyOptions

RUNS, MOST_POWER_LOST = 500, 0.03
# On the 500 studies of each line of `coverage`: the power of version 0.1's scores and rules under
# Student's interval, which made too many false claims.
EARLIER_POWER = (0.966, 0.242)
NULL_RUNS, MOST_FALSE_GAINS = 2000, 0.033  # 2.5%, and chance
TRIALS, LEAST_GAIN_WON, MOST_LEAVES = 10, 0.8, 4
SPLITS = 40  # of the Lalonde data
POPULATION = 200_000  # fresh rows, on which a fitted rule's true value is taken
FAR_SEED = 10**6


def fit(study, seed=0, **options):
    return PolicyTree(2, random_state=seed, **options).fit(study.X, study.treatment, study.outcome)


def lalonde():
    table = load_lalonde()
    rules = {
        "doubly robust, budget 30%": {"budget": {1: 0.3}},
        "doubly robust, no budget": {},
        "MALTS effect classes": {"scores": "matching", "effect_classes": (-5000, 2000)},
    }
    lines, effects = [], []
    for name, options in rules.items():
        models = [
            PolicyTree(2, random_state=seed, **options).fit(table, "treat", "re78")
            for seed in range(SPLITS)
        ]
        effects = effects or [model.effects_.iloc[0] for model in models]
        nobody, lottery = (
            pd.DataFrame([model.values_.loc[other] for model in models])
            for other in ("nobody", "lottery")
        )
        counts = [(lottery.gain_low > 0).sum(), (lottery.gain_high < 0).sum()]
        lines.append([name, f"{nobody.gain.mean():.0f}", f"{lottery.gain.mean():.0f}", *counts])
    first, spread = effects[0], pd.DataFrame(effects)
    print_table(
        "Lalonde: the average effect",
        ["estimator", "effect", "standard error"],
        [
            ["difference in means", f"{first.difference:.2f}", f"{first.difference_se:.2f}"],
            ["doubly robust, seed 0", f"{first.estimate:.0f}", f"{first.se:.0f}"],
            [
                f"doubly robust, mean ± sd of {SPLITS} seeds",
                f"{spread.estimate.mean():.0f} ± {spread.estimate.std():.0f}",
                f"{spread.se.mean():.0f}",
            ],
        ],
    )
    header = ["rule", "gain over nobody", "over a lottery", "shown better", "shown worse"]
    print_table(f"Lalonde: depth 2, held-out means of {SPLITS} splits", header, lines)


def recovery():
    population = simulate_study(POPULATION, seed=FAR_SEED)
    best = population.value(population.best_arms)

    def line(n_rows):
        rules = [fit(simulate_study(n_rows, seed=seed), seed) for seed in range(10)]
        given = [rule.predict(population.X) for rule in rules]
        right = np.mean([arms == population.best_arms for arms in given])
        regret = np.mean([best - population.value(arms) for arms in given])
        return f"{n_rows:,}", f"{right:.1%}", f"{regret:.4f}"

    title = (
        f"Recovery: three arms, confounded; the best rule gains {best - population.value(0):.2f}"
    )
    print_table(
        title, ["rows", "given the best arm", "regret"], map(line, (250, 1000, 4000, 16000))
    )


EFFECTS = {
    "in a box": lambda X: np.where((X[:, 0] > 0) & (X[:, 1] > -0.3), 1.0, -0.5),
    "on a slope": lambda X: 0.75 * X[:, 0],
    "for all": lambda X: np.full(len(X), 0.3),
    "weak": lambda X: 0.25 * np.sign(X[:, 0]),
}


def _trial(effect, n_rows, seed):
    """Half are treated at random. The outcome without treatment is that of `simulate_study`."""
    study = simulate_study(n_rows, n_arms=2, effect=0, confounding=0, seed=seed)
    outcome = study.outcome + study.treatment * effect(study.X.to_numpy())
    return {"X": study.X, "treatment": study.treatment, "outcome": outcome, "propensity": 0.5}


def rules(runs=TRIALS):
    population = simulate_study(POPULATION // 10, n_arms=2, seed=FAR_SEED).X
    settings = {
        "the default": {},
        "λ = 0.005": {"regularization": 0.005},
        "λ auto": {"regularization": "auto"},
        "smoothed": {"method": "smooth"},
    }

    def figures(options, effect):
        gains, marks = effect(population.to_numpy()), []
        for seed in range(runs):
            model = PolicyTree(random_state=seed, **options).fit(**_trial(effect, 2000, seed))
            won = gains @ model.predict(population) / gains.clip(min=0).sum()
            marks.append([won, model.tree_.n_leaves])
        return np.mean(marks, axis=0)

    means = {}

    def line(name, options):
        by_effect = [figures(options, effect) for effect in EFFECTS.values()]
        won, leaves = means[name] = np.mean(by_effect, axis=0)
        return name, *(f"{share:.2f}" for share, _ in by_effect), f"{won:.2f}", f"{leaves:.1f}"

    title = f"Share of the attainable gain, by the effect: trials of 2,000 rows, {runs} runs each"
    print_table(
        title, ["rule", *EFFECTS, "mean", "leaves"], (line(*each) for each in settings.items())
    )
    won, leaves = means["the default"]
    if won < LEAST_GAIN_WON or leaves > MOST_LEAVES:
        sys.exit("the default rule wins too little, or is too large")


def _clustered(n_rows, effect, seed):
    """Clusters of 10 share their covariates, their arm and half their noise; weights are uneven."""
    shared = simulate_study(n_rows // 10, effect=effect, noise=0.7, seed=seed)
    rng, cluster = np.random.default_rng([seed, 1]), np.arange(n_rows) // 10
    return {
        "X": shared.X.take(cluster),
        "treatment": shared.treatment[cluster],
        "outcome": shared.outcome[cluster] + 0.7 * rng.normal(size=n_rows),
        "sample_weight": rng.lognormal(sigma=0.7, size=n_rows),
        "clusters": cluster,
    }


def _independent(n_rows, effect, seed):
    study = simulate_study(n_rows, effect=effect, seed=seed)
    return {"X": study.X, "treatment": study.treatment, "outcome": study.outcome}


def _student_claims_a_gain(model, X, sample_weight=None, clusters=None, **_):
    """Whether Student's interval, with no allowance for skew, shows a gain over treating nobody."""
    rows, gain = model.held_out_scores_.index, model.values_.loc["nobody"]
    cluster = rows if clusters is None else clusters[rows]
    weight = np.bincount(cluster, None if sample_weight is None else sample_weight[rows])
    treated = np.unique(cluster[model.predict(X)[rows] != 0])
    degrees = min(weight.sum() ** 2 / (weight @ weight), len(treated)) - 1
    return gain.gain > stats.t.ppf(0.975, degrees) * gain.gain_se


def _coverage_rates(draw, n_rows, effect, runs):
    population = simulate_study(POPULATION, effect=effect, seed=FAR_SEED)
    marks = []
    for seed in range(runs):
        model = PolicyTree(2, thresholds="quantile", max_splits=60, random_state=seed)
        model.fit(**(study := draw(n_rows, effect, seed)))
        arms = model.predict(population.X)
        value, shares = population.value(arms), np.bincount(arms, minlength=3) / len(arms)
        lottery = shares @ population.expected_outcomes.mean(axis=0)
        rule, nobody, chance = (model.values_.loc[each] for each in ("rule", "nobody", "lottery"))
        marks.append(
            [
                rule.value_low <= value <= rule.value_high,
                nobody.gain_low <= value - population.value(0) <= nobody.gain_high,
                chance.gain_low - 1e-12 <= value - lottery <= chance.gain_high + 1e-12,
                nobody.gain_low > 0,
                _student_claims_a_gain(model, **study),
            ]
        )
    return np.mean(marks, axis=0)


def coverage(runs=RUNS):
    header = ["study", "rows", "value covered", "gain covered", "gain over a lottery covered"]
    cases = [
        ("an effect", _independent, 1000, 1.0),
        ("an effect, clusters and weights", _clustered, 2000, 1.0),
    ]
    title = f"Coverage of the 95% intervals: three arms, confounded, {runs} runs"
    rates = [_coverage_rates(*case, runs) for _, *case in cases]
    lines = (
        [name, f"{n_rows:,}", *(f"{share:.1%}" for share in shares)]
        for (name, _, n_rows, _), shares in zip(cases, rates, strict=True)
    )
    print_table(title, [*header, "claims a gain", "by Student's interval"], lines)
    power_lost = max(old - ours for old, (*_, ours, _) in zip(EARLIER_POWER, rates, strict=True))
    if power_lost > MOST_POWER_LOST:
        sys.exit(f"the power is {100 * power_lost:.1f} points below that of version 0.1")


def null_trial(outcome, seed, n_rows=1000):
    """A trial that treats a fifth at random, and whose outcome is unrelated to anything."""
    rng = np.random.default_rng([seed, 2])
    X, treatment = rng.normal(size=(n_rows, 4)), (rng.random(n_rows) < 0.2) * 1
    return {"X": X, "treatment": treatment, "outcome": outcome(rng, n_rows)}


def _events(rate):
    return partial(null_trial, lambda rng, size: (rng.random(size) < rate) * 1.0)


def null(runs=NULL_RUNS):
    log_normal = partial(null_trial, lambda rng, size: rng.lognormal(size=size))
    cases = [
        ("2% events, minimised", _events(0.02), True),
        ("2% events, maximised", _events(0.02), False),
        ("log-normal, minimised", log_normal, True),
        ("three arms, confounded", partial(_independent, 1000, 0.0), False),
    ]
    rates = []

    def line(name, draw, minimize):
        marks = []
        for seed in range(runs):
            model = PolicyTree(2, thresholds="quantile", max_splits=60, random_state=seed)
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                model.set_params(minimize=minimize).fit(**(study := draw(seed)))
            gain = model.values_.loc["nobody"]
            claims = [gain.gain_low > 0, gain.gain_high < 0, np.isnan(gain.gain_low)]
            marks.append([*claims, _student_claims_a_gain(model, **study)])
        rates.append(np.mean(marks, axis=0))
        return name, *(f"{share:.2%}" for share in rates[-1])

    header = ["outcome", "claims a gain", "claims a loss", "too few events", "gain, by Student's"]
    title = f"No effect: 1,000 rows, 95% intervals, {runs:,} runs"
    print_table(title, header, (line(*case) for case in cases))
    if max(each[0] for each in rates) > MOST_FALSE_GAINS:
        sys.exit("too many false gains")


def matching():
    def line(n_covariates):
        figures = []
        for seed in range(5):
            study = simulate_study(2000, n_arms=2, n_covariates=n_covariates, seed=seed)
            model = fit(study, seed, scores="matching", holdout=0, max_splits=20)
            rows = make_study(study.X, study.treatment, study.outcome, PolicyOptions())
            points = Design.of(study.X, np.ones(len(rows), dtype=bool)).matrix
            unstretched = matched_outcomes(rows, points, study.outcome, NEIGHBORS)
            errors = [
                np.sqrt(
                    np.mean((np.asarray(scores) - study.expected_outcomes)[~rows.received] ** 2)
                )
                for scores in (model.scores_, unstretched)
            ]
            stretch = model.stretches_.mean(axis=1)
            relevant = ["x0", "x2", "x3"]  # with two arms, x1 plays no part
            figures.append([stretch[relevant].min(), stretch.drop(relevant).max(), *errors])
        return n_covariates, *(f"{figure:.2f}" for figure in np.mean(figures, axis=0))

    header = ["covariates", "least relevant stretch", "greatest irrelevant stretch"]
    title = "MALTS: 2,000 rows, 3 relevant covariates, means of 5 seeds"
    print_table(title, [*header, "RMSE, MALTS", "RMSE, unstretched"], map(line, (6, 12, 24)))


def peers():
    from econml.policy import PolicyTree as EconMLTree
    from pystreed import STreeDInstanceCostSensitiveClassifier

    lines, agree = [], True
    for n_arms, depth in [(2, 2), (2, 3), (3, 2), (3, 3), (3, 4)]:
        study = simulate_study(2000, n_arms=n_arms, seed=depth)
        scores = fit(study, holdout=0, max_splits=10).scores_.to_numpy()
        cuts = np.linspace(-0.8, 0.8, 9)
        X = (study.X.to_numpy()[:, :, None] <= cuts).reshape(len(scores), -1).astype(np.int32)
        ours = PolicyTree(depth, 0, thresholds="all", holdout=0).fit(X, given_scores=scores)
        streed = STreeDInstanceCostSensitiveClassifier(max_depth=depth)
        streed.fit(X, scores.max(axis=1, keepdims=True) - scores)
        econml = EconMLTree(
            max_depth=depth,
            min_samples_split=2,
            min_samples_leaf=1,
            honest=False,
            min_balancedness_tol=0.5,
            random_state=0,
        )
        econml.fit(X, scores)
        values = [
            scores[np.arange(len(scores)), model.predict(X)].mean()
            for model in (ours, streed, econml)
        ]
        agree &= abs(values[0] - values[1]) <= AGREEMENT and values[0] >= values[2] - AGREEMENT
        lines.append([n_arms, depth, *(f"{value:.8f}" for value in values)])
    title = "Mean score of the tree: 2,000 rows, 54 splits, λ = 0"
    print_table(title, ["arms", "depth", "milptree", "STreeD", "EconML"], lines)
    if not agree:
        sys.exit("the values disagree")


PARTS = {
    part.__name__: part for part in (lalonde, recovery, rules, coverage, null, matching, peers)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, help="for each line of `rules`, `coverage` and `null`")
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS):
        parser.error(f"choose parts from: {', '.join(PARTS)}")
    with threadpool_limits(1):
        for name in given.parts or PARTS:
            if given.runs and name in ("rules", "coverage", "null"):
                PARTS[name](given.runs)
            else:
                PARTS[name]()


if __name__ == "__main__":
    main()
