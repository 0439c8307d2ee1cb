"""The table engine's entry point: find good trees early, then prove, and report progress."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import numpy as np

from milptree.core.arrays import Ints
from milptree.core.options.solve import MEGABYTES, SolveOptions
from milptree.core.problem import Problem
from milptree.core.result import Outcome, StopReason
from milptree.runtime.cluster import Cluster, ClusterLostError, connected
from milptree.runtime.deadline import StoppedError
from milptree.runtime.parallel import default_threads
from milptree.solvers.bnb.distributed import finish_on_cluster
from milptree.solvers.bnb.early_trees import IMPROVING, Effort, TreeImprover
from milptree.solvers.bnb.split_table import encode
from milptree.solvers.bnb.workers import RootQueue, WorkerPool
from milptree.solvers.incumbent import Incumbent

_SAVE_SECONDS = 5.0
_TIE_SECONDS = 1.0  # the minimum time to look for fewer leaves once the objective is proved
_BOUNDS_FROM = 0.25  # of the time limit: a proof that will not finish then turns to its bound
_FIRST_TURN_SECONDS = 0.1
_GROWTH_PER_LEVEL = 20.0  # of the time of a proof, before its own pace is known
_BOUND_STEPS = 24  # between the simple bound and the best tree
_RAISING = "raising the bound"


def solve(problem: Problem, options: SolveOptions, incumbent: Incumbent) -> Outcome:
    if reason := incumbent.deadline.stop_reason():
        return Outcome(reason)
    return TableSearch(problem, options, incumbent).run()


class TableSearch:
    """One solve. The workers search while this thread reports, saves and checks the deadline."""

    def __init__(self, problem: Problem, options: SolveOptions, incumbent: Incumbent) -> None:
        self._options, self._incumbent = options, incumbent
        self._encoded = encode(problem, options.guess_lower_bound)
        self._offered: Ints | None = None  # the queue's tree that the incumbent has seen
        self._queue: RootQueue | None = None  # of the whole problem, once it is open
        self._stop_reason: StopReason | None = None
        self._proved_at, self._saved_at, self._logged = math.inf, 0.0, ""
        self._notes: list[str] = []
        self._started, self._time_limit = incumbent.deadline.elapsed, incumbent.deadline.remaining
        scale = self._encoded.scale
        self._margin = max(0.0, (options.gap - 3 * scale.slack) // scale.unit - 2)
        self._target = 0.0  # the cost under which `_raise_bound` is ruling out every tree
        self._on_trees, self._on_proof = Effort(incumbent.deadline), Effort(incumbent.deadline)
        self._checkpoint = None
        if options.checkpoint is not None:
            from milptree.solvers.bnb.checkpoint import Checkpoint

            self._checkpoint = Checkpoint(options.checkpoint, problem, self._encoded)
            self._incumbent.offer(self._checkpoint.plan)

    def run(self) -> Outcome:
        options, megabytes = self._options, self._options.memory or MEGABYTES
        # What a guess prunes depends on the order of work, so by default that order is fixed.
        threads = self._incumbent.run.threads or (
            1 if options.guess_lower_bound else default_threads()
        )
        with ExitStack() as stack:
            cluster = options.scheduler and stack.enter_context(connected(options.scheduler))
            pool = WorkerPool(self._encoded, threads, megabytes, self._should_stop)
            stack.enter_context(closing(pool))
            try:
                improver = self._start_with_trees(pool)
                queue = self._queue = self._open(pool, improver.tree)
                if cluster:
                    self._run_on_cluster(cluster, queue, megabytes)
                if not (queue.root.screened or options.guess_lower_bound):
                    self._take_turns(pool, queue, improver)
                pool.finish(queue)
            except StoppedError:
                pass
        return self._outcome()

    @property
    def _limit(self) -> float:
        """A cost just above that of the trees that are still of interest."""
        return self._encoded.scale.limit(min(self._incumbent.objective, self._incumbent.cutoff))

    def _start_with_trees(self, pool: WorkerPool) -> TreeImprover:
        """Before a long proof, look for good trees for about as long as its first step takes."""
        encoded, incumbent = self._encoded, self._incumbent
        improver = TreeImprover(encoded, pool, incumbent.offer)
        # The leaves alone of a deeper tree would cost too much.
        affordable = self._limit / encoded.table.price - 1
        depth = int(min(encoded.depth, affordable))
        if not pool.is_slow(depth) or (self._checkpoint and self._checkpoint.has_bounds):
            return improver
        screen, remaining = pool.screen_seconds(), incumbent.deadline.remaining
        # A proof of depth 4 is one screen, and a deeper one is many.
        n_screens = 0.05 if depth <= 4 else min(depth - 3, 4) ** 2 / 4
        if encoded.table.guessing:  # a fixed amount of work, so that the same guesses are made
            improver.run(lambda: improver.n_rounds >= 2)
        else:
            seconds = n_screens * screen if screen < remaining else remaining
            self._improve(improver, min(seconds, 0.75 * remaining))
            if depth > 4 and not self._may_finish(pool, depth):
                # These rounds gain the most, and a step of the proof cannot be paused for them.
                self._improve(improver, incumbent.deadline.remaining, n_rounds=2)
        return improver

    def _open(self, pool: WorkerPool, good_tree: Ints) -> RootQueue:
        """Open the root of the full problem, and restore the checkpoint's bounds."""
        encoded = self._encoded
        self._incumbent.report("proving")
        first = int(good_tree[0]) if len(good_tree) else None
        node, depth, leaves = encoded.all_points(), encoded.depth, encoded.leaves
        queue = pool.open(node, depth, leaves, self._limit, self._margin, first)
        if self._checkpoint:
            self._checkpoint.restore(queue)
        return queue

    def _take_turns(self, pool: WorkerPool, queue: RootQueue, improver: TreeImprover) -> None:
        """Alternate between the proof and better trees, in ever longer turns, until it is done."""
        deadline, is_raising = self._incumbent.deadline, False
        while True:
            spent = deadline.elapsed - self._started
            will_finish = not is_raising and self._will_finish(queue)
            has_tried = max(self._on_proof.seconds, spent / 2) >= _BOUNDS_FROM * self._time_limit
            is_raising = has_tried and not will_finish
            share = self._share_of_trees(pool, queue, improver, will_finish, is_raising)
            turn = max(_FIRST_TURN_SECONDS, min(spent, deadline.remaining) / 2)
            self._incumbent.report(_RAISING if is_raising else "proving")
            with self._on_proof.turn((1 - share) * turn, lambda: queue.bound) as should_pause:
                if is_raising and self._raise_bound(pool, queue, should_pause):
                    return
                if not is_raising and pool.finish(queue, should_pause):
                    return
            if share:
                self._improve(improver, share * turn)
                queue.lower_limit(self._limit)

    def _share_of_trees(
        self,
        pool: WorkerPool,
        queue: RootQueue,
        improver: TreeImprover,
        will_finish: bool,
        is_raising: bool,
    ) -> float:
        """Return the share of the next turn that goes to better trees."""
        if improver.is_finished:
            return 0.0
        if will_finish and self._may_finish(pool, int(queue.root.depth)):
            return 0.1 if self._on_trees.is_gaining else 0.03
        if improver.n_rounds < 3 or self._on_trees.is_gaining:  # the third tries every split
            return 0.9
        return 0.7 if is_raising and not self._on_proof.is_gaining else 0.15

    def _improve(self, improver: TreeImprover, seconds: float, n_rounds: float = math.inf) -> None:
        self._incumbent.report(IMPROVING)
        with self._on_trees.turn(seconds, lambda: self._incumbent.objective) as should_pause:
            improver.run(lambda: should_pause() or improver.n_rounds >= n_rounds)

    def _may_finish(self, pool: WorkerPool, depth: int) -> bool:
        """Return whether a typical proof of this depth would end within the time limit."""
        typical = pool.screen_seconds() * _GROWTH_PER_LEVEL ** (depth - 4)
        return typical < self._incumbent.deadline.remaining

    def _will_finish(self, queue: RootQueue) -> bool:
        """Return whether, at its pace, the proof will end within the time limit."""
        # Later splits gain from the cache: a quarter of them take about half of the time.
        done = math.sqrt(max(queue.done, 1 / (1 + len(queue.splits))))
        return self._on_proof.seconds * (1 / done - 1) <= self._incumbent.deadline.remaining

    def _raise_bound(
        self, pool: WorkerPool, queue: RootQueue, should_pause: Callable[[], bool]
    ) -> bool:
        """Prove that no tree is under a target, for rising targets. Return whether all are done.

        Searching one split after another proves nothing until the last. A low target is quick to
        prove for all of them, and the nodes that it visits serve every later search.
        """
        root = queue.root
        while True:
            root.margin = max(self._margin, np.floor(root.best - self._target))
            is_last, is_done = root.margin == self._margin, pool.finish(queue, should_pause)
            root.margin = self._margin
            if is_last or not is_done:
                return is_done
            self._target = max(self._target, queue.bound) + root.best / _BOUND_STEPS

    def _run_on_cluster(self, cluster: Cluster, queue: RootQueue, megabytes: float) -> None:
        """Search the queue's splits on a cluster. Any left open are then searched locally."""
        if queue.root.screened:
            self._notes.append("A search this shallow is one step, so it ran on this machine.")
            return
        deadline, note = self._incumbent.deadline, self._notes.append
        with suppress(ClusterLostError):
            finish_on_cluster(
                cluster, self._encoded, megabytes, queue, deadline, self._should_stop, note
            )

    @property
    def _guessed(self) -> bool:
        """Whether the bounds depend on guesses. A root that is screened to full depth uses none."""
        return self._encoded.table.guessing and not (self._queue and self._queue.root.screened)

    def _report(self) -> None:
        """Give the incumbent the queue's tree and bound."""
        queue, incumbent = self._queue, self._incumbent
        if queue and len(tree := queue.tree) and tree is not self._offered:
            self._offered = tree
            incumbent.offer(self._encoded.plan(tree))
        if queue and not self._guessed:
            incumbent.prove(self._encoded.scale.bound(queue.bound))
        has_steps = queue and not queue.root.screened and incumbent.phase == "proving"
        incumbent.report(done=queue.done if queue and has_steps else None)
        line = (
            f"{incumbent.phase}: objective {incumbent.objective:.9f}, bound {incumbent.bound:.9f}"
        )
        if self._options.log and line != self._logged:
            print(f"bnb {incumbent.deadline.elapsed:8.2f} s  {line}", file=sys.stderr)
            self._logged = line

    def _should_stop(self) -> bool:
        """Report progress, save the checkpoint if due, and return whether to stop."""
        incumbent, deadline = self._incumbent, self._incumbent.deadline
        if incumbent.is_compiling:
            return False
        self._report()
        if self._checkpoint and deadline.elapsed > self._saved_at + _SAVE_SECONDS:
            self._checkpoint.save(incumbent.plan, self._queue)
            self._saved_at = deadline.elapsed
        if incumbent.is_optimal:
            self._proved_at = min(self._proved_at, deadline.elapsed)
        if self._stop_reason is None:
            if incumbent.is_within_tolerance:
                self._stop_reason = "completed" if incumbent.is_optimal else "gap"
            elif deadline.elapsed > 2 * self._proved_at + _TIE_SECONDS:
                self._stop_reason = "completed"
            else:
                self._stop_reason = deadline.stop_reason()
        return self._stop_reason is not None

    def _outcome(self) -> Outcome:
        incumbent, reason, notes = self._incumbent, self._stop_reason, self._notes
        self._offered = None  # offer it again: it wins a tie with an early tree, which can vary
        self._report()
        if self._checkpoint:
            self._checkpoint.save(incumbent.plan, self._queue)
        if reason == "completed" and not self._options.gap:
            notes.append("The objective is proved; a tree that ties with fewer leaves may exist.")
        if reason is None:
            reason = (
                "gap" if incumbent.is_within_tolerance and not incumbent.is_optimal else "completed"
            )
        if self._options.guess_lower_bound and self._guessed:
            notes.append("Lower bounds were guessed, so only the simple bound is proved.")
        elif self._options.guess_lower_bound:
            notes.append("At this depth no lower bound had to be guessed: the search was exact.")
        return Outcome(reason, notes=tuple(notes))
