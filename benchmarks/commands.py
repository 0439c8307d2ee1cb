"""Whole commands, start-up included: ordinary tables, the first run, a policy and a wide table.

`python -m benchmarks.commands [--against FOLDER] [PART …]` runs the parts named, or all of them.
With the folder of another checkout, its runs take turns with ours and the tables give the ratios.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import AGREEMENT, DATA, print_table
from milptree import simulate_study

HERE = Path(__file__).parents[1]
NHANES = (
    DATA / "other" / "nhanes.csv",
    *("--target", "Diabetes", "--weight", "WTMEC2YR"),
    *("--class-weight", "balanced", "--ignore", "SDMVPSU,SDMVSTRA"),
)
DEFAULT_FITS = """
from sklearn import datasets
import milptree
for _ in range(2):
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer):
        milptree.OptimalTreeClassifier().fit(*load(return_X_y=True))
    milptree.OptimalTreeRegressor().fit(*datasets.load_diabetes(return_X_y=True))
"""
REPEATED_FIT = """
import sys, time, timeit, milptree, pandas
table = pandas.read_csv(sys.argv[1])
X, y = table.iloc[:, :-3].to_numpy(), table["label"].to_numpy()
def fit():
    stated = {"max_depth": int(sys.argv[2]), "regularization": 0.002, "thresholds": "all"}
    milptree.solve(milptree.build_problem(X, y, **stated), "bnb", threads=1)
fit(), fit()
seconds = []
while sum(seconds) < 0.3:
    seconds.append(timeit.timeit(fit, number=1, timer=time.process_time))
print(min(seconds))
"""
SMALL_JOBS = [("monk1", 3), ("monk1", 4), ("monk2", 4), ("anneal", 4), ("yeast", 4)]
SMALL_JOBS += [("diabetes", 5), ("german-credit", 5), ("yeast", 5), ("anneal", 6), ("soybean", 6)]
TIMES = ["CPU s", "wall s", "other: CPU s", "wall s", "CPU ratio"]


@dataclass(frozen=True)
class Run:
    printed: str
    cpu: float
    wall: float

    @property
    def result(self):
        return json.loads(self.printed)


def start(checkout, arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *([] if arguments[0] == "-c" else ["-m", "milptree"]), *arguments],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": str(checkout), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(checkout, arguments, cold=False):
    with tempfile.TemporaryDirectory() as empty:
        before, began = os.times(), time.perf_counter()
        process = start(checkout, arguments, **({"NUMBA_CACHE_DIR": empty} if cold else {}))
        printed, messages = process.communicate()
        after, wall = os.times(), time.perf_counter() - began
    if process.returncode:
        sys.exit(f"{arguments} failed in {checkout}: {messages}")
    return Run(printed, sum(after[2:4]) - sum(before[2:4]), wall)


def in_turns(checkouts, arguments, repeats, cold=False):
    """Each checkout's run with its median times. A run that had to compile is not counted."""
    for checkout in [] if cold else checkouts:
        run(checkout, arguments)
    rounds = [[run(each, arguments, cold) for each in checkouts] for _ in range(repeats)]
    return [
        Run(
            runs[-1].printed,
            statistics.median(each.cpu for each in runs),
            statistics.median(each.wall for each in runs),
        )
        for runs in zip(*rounds, strict=True)
    ]


def times(ours, other=None):
    theirs = (other.cpu, other.wall, other.cpu / ours.cpu) if other else ("", "", "")
    return ours.cpu, ours.wall, *theirs


def of_both(runs, read):
    return " / ".join(str(read(each.result)) for each in runs)


def helps(checkouts):
    commands = (["--help"], ["solve", "--help"])
    rows = ([" ".join(each), *times(*in_turns(checkouts, each, 5))] for each in commands)
    print_table("Help", ["command", *TIMES], rows)


def solve(checkouts):
    def rows():
        for name, table in (("example", ()), ("nhanes", NHANES)):
            objectives = []
            for backend in ("bnb", "cpsat", "highs", "pyomo"):
                arguments = ["solve", *table, "--backend", backend, "--json"]
                runs = in_turns(checkouts, arguments, 5 if backend in ("bnb", "cpsat") else 1)
                objectives.append(runs[0].result["objective"])
                yield name, backend, of_both(runs, lambda r: f"{r['objective']:.6f}"), *times(*runs)
            if max(objectives) - min(objectives) > AGREEMENT:
                sys.exit(f"the back ends disagree on {name}")

    print_table("milptree solve", ["table", "back end", "objective", *TIMES], rows())


def first(checkouts):
    commands = (["solve"], ["solve", "--backend", "cpsat"], ["solve", "--depth", "4"])
    jobs = {" ".join(each): each for each in commands} | {"8 default fits": ["-c", DEFAULT_FITS]}

    def rows():
        for name, arguments in jobs.items():
            cold, later = in_turns(checkouts, arguments, 1, True), in_turns([HERE], arguments, 1)[0]
            yield name, later.cpu, cold[0].cpu / later.cpu, *times(*cold)

    header = ["command", "later, CPU s", "first / later", *TIMES]
    print_table("The first run, with an empty cache", header, rows())


def small(checkouts):
    def rows():
        for name, depth in SMALL_JOBS:
            arguments = ["-c", REPEATED_FIT, DATA / "binary" / f"{name}.csv", str(depth)]
            rounds = [[float(run(each, arguments).printed) for each in checkouts] for _ in range(3)]
            ours, *other = (1000 * min(seconds) for seconds in zip(*rounds, strict=True))
            yield name, depth, ours, *((other[0], other[0] / ours) if other else ("", ""))

    header = ["table", "depth", "CPU ms", "other: CPU ms", "ratio"]
    print_table("One fit, from arrays to result, in a process that has done others", header, rows())


def ctrl_c(checkouts):
    def wait(checkout, delay):
        with tempfile.TemporaryDirectory() as empty:
            process = start(checkout, ["solve", "--depth", "4"], NUMBA_CACHE_DIR=empty)
            next(line for line in process.stderr if line.startswith("Compiling"))
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
            began = time.perf_counter()
            process.communicate()
            return time.perf_counter() - began

    rows = ([delay, *(wait(each, delay) for each in checkouts)] for delay in (0.5, 4, 8, 12))
    header = ["s into compiling", "wall s to exit", "other: wall s"][: 1 + len(checkouts)]
    print_table("Ctrl-C in the first run, at depth 4", header, rows)


def policy(checkouts):
    def line(n_arms, scores, budgets):
        study = simulate_study(10_000, n_arms=n_arms, n_covariates=20)
        with tempfile.TemporaryDirectory() as folder:
            table, report = Path(folder, "study.csv"), Path(folder, "report.html")
            study.X.assign(arm=study.treatment, y=study.outcome).to_csv(table, index=False)
            arguments = ["policy", table, "--treatment=arm", "--outcome=y", "--depth=3", "--json"]
            arguments += [f"--scores={scores}", f"--report={report}"]
            runs = in_turns(checkouts, arguments + [f"--budget={each}" for each in budgets], 3)
        objective = of_both(runs, lambda r: f"{r['objective']:.6f} {r['status']}")
        return n_arms, scores, " ".join(budgets), objective, *times(*runs)

    cases = [
        (2, "doubly_robust", ["1=0.3"]),
        (3, "doubly_robust", ["1=0.15"]),
        (3, "doubly_robust", ["1=0.15", "2=0.15"]),
        (2, "matching", ["1=0.3"]),
    ]
    title = "milptree policy with its report: 10,000 rows, 20 covariates, depth 3"
    header = ["arms", "scores", "budget", "objective", *TIMES]
    print_table(title, header, (line(*case) for case in cases))


def wide(checkouts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2000)).round(4)
    y = ((X[:, 700] > 0.3) & (X[:, 1500] > -0.5) | (X[:, 1900] > 1)) ^ (rng.random(3000) < 0.09)
    cart = 1 - DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y).score(X, y)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "wide.csv")
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(table, index=False)

        def line(limit):
            arguments = ["solve", table, "--target=y", "--lambda=0", f"--time-limit={limit}"]
            runs = in_turns(checkouts, [*arguments, "--json"], 1)
            return limit, of_both(runs, lambda r: f"{r['loss']:.4f} {r['status']}"), *times(*runs)

        title = f"3,000 rows by 2,000 columns, depth 3, λ = 0; CART's loss is {cart:.4f}"
        print_table(title, ["time limit", "loss", *TIMES], map(line, (3, 5, 10)))


PARTS = {part.__name__: part for part in (helps, solve, first, small, ctrl_c, policy, wide)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="another checkout")
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS):
        parser.error(f"choose parts from: {', '.join(PARTS)}")
    # Otherwise Python would find the installed package, and we would be compared with ourselves.
    if given.against and not (given.against / "milptree" / "__main__.py").is_file():
        parser.error(f"{given.against} is not a checkout of milptree")
    for name in given.parts or PARTS:
        PARTS[name]([HERE, given.against.resolve()] if given.against else [HERE])


if __name__ == "__main__":
    main()
