"""Run one search on a Dask cluster.

A task takes a stack, searches for about a second and sends it back, so the client always holds
every stack and a lost worker loses one task's work. Each task also carries the records that the
other workers have cached since the last one; without them two workers would solve most nodes twice.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from milptree.core.arrays import Ints
from milptree.runtime.cluster import Cluster, ClusterRun
from milptree.runtime.deadline import Deadline
from milptree.solvers.bnb.kernels.cache import Cache, add_records, copy_records, write_position
from milptree.solvers.bnb.kernels.depth_first import advance
from milptree.solvers.bnb.kernels.state import Stack, is_finished, make_stack, make_workspace
from milptree.solvers.bnb.split_table import EncodedProblem
from milptree.solvers.bnb.workers import WORK_PER_CALL, RootQueue, cache_for

_TASK_SECONDS = 1.0
_MAX_RECORD_WORDS = 2**19
_NO_MEMBERS = np.zeros(0, np.uint32)


@dataclass(frozen=True, eq=False)
class _Job:
    stack: Stack
    incoming: list[Ints]  # records from other workers


class _RemoteTable:
    """A worker's copy of the table, with a cache of its own."""

    def __init__(self, encoded: EncodedProblem, megabytes: float) -> None:
        self._encoded, self._megabytes = encoded, megabytes
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteTable, (self._encoded, self._megabytes)

    @cached_property
    def _cache(self) -> Cache:
        """Allocated on first use, so never on the client."""
        return cache_for(self._encoded, self._megabytes)

    def __call__(self, job: _Job) -> tuple[Stack, Ints]:
        """Advance a stack for one task. Return it, and the records that were cached meanwhile."""
        table, cache, n_words = self._encoded.table, self._cache, job.stack.nodes.shape[1]
        if not hasattr(self._local, "space"):
            self._local.space = make_workspace(table, self._encoded.depth, np.zeros(1, np.int64))
        for batch in job.incoming:
            add_records(cache, n_words, np.array(batch))
        # A copy, since a task may be run again; the list of members is working space.
        stack = Stack._make(map(np.array, job.stack))
        stack = stack._replace(members=np.empty(len(table.points), np.uint32))
        since, until = write_position(cache), time.monotonic() + _TASK_SECONDS
        while not is_finished(stack) and time.monotonic() < until:
            advance(table, stack, cache, self._local.space, WORK_PER_CALL)
        records = np.empty(_MAX_RECORD_WORDS, np.int64)
        size = copy_records(cache, since, n_words, records)
        return stack._replace(members=_NO_MEMBERS), records[:size].copy()


def finish_on_cluster(
    cluster: Cluster,
    encoded: EncodedProblem,
    megabytes: float,
    queue: RootQueue,
    deadline: Deadline,
    should_stop: Callable[[], bool],
    note: Callable[[str], None],
) -> None:
    """Search the open splits of the queue to the end, or raise StoppedError or ClusterLostError."""
    unsent: dict[str | None, list[Ints]] = defaultdict(list)
    paused: list[Stack] = []

    def next_job(worker: str | None) -> _Job | None:
        if paused:
            return _Job(paused.pop(), unsent.pop(worker, []))
        stack = make_stack(encoded.table, encoded.depth, encoded.max_leaves)
        if not queue.assign(stack):
            return None
        return _Job(stack._replace(members=_NO_MEMBERS), unsent.pop(worker, []))

    # One job more than a worker has threads, so that it never waits for the network.
    run = ClusterRun(cluster, _RemoteTable(encoded, megabytes), next_job, deadline, note, ahead=1)
    with closing(run):
        for source, (stack, records) in run.values(should_stop):
            own = Stack._make(map(np.array, stack))
            if not queue.merge(own):
                paused.append(own)
            for worker in set(run.workers) - {source}:
                unsent[worker].append(records)
