"""Parallel work: the number of threads, and jobs spread over processes or a cluster."""

import os
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from milptree.core.errors import MilptreeWarning, warn
from milptree.runtime.cluster import LOAD_SECONDS, ClusterLostError, ClusterRun, connected
from milptree.runtime.deadline import Deadline, StoppedError, interrupted

_MAX_THREADS = 8  # more gain little

Job = TypeVar("Job")
Value = TypeVar("Value")


def default_threads() -> int:
    """Return the number of cores that this process may use, up to a maximum."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)


def run_all(
    function: Callable[[Job], Value],
    jobs: Sequence[Job],
    *,
    workers: int = 1,
    scheduler: Any = None,
    deadline: Deadline | None = None,
) -> Generator[tuple[int, Value], None, None]:
    """Yield each job's position and value as it finishes. Leaving early cancels the rest.

    Bind the data that all jobs share into `function`, which is sent to a cluster only once. Jobs
    that a cluster does not return, by `deadline` if there is one, run on this machine. So every job
    must keep to its own time limit, and end soon after Ctrl-C.
    """
    left, numbered = dict(enumerate(jobs)), partial(_numbered, function)
    if scheduler is not None:
        deadline, unsent = deadline or Deadline(), enumerate(jobs)
        note = partial(warn, category=MilptreeWarning)
        with connected(scheduler) as cluster:
            run = ClusterRun(cluster, numbered, lambda _: next(unsent, None), deadline, note)
            with closing(run), suppress(StoppedError, ClusterLostError):
                for _, (position, value) in run.values():
                    del left[position]
                    yield position, value
        has_time_to_start = deadline.remaining > LOAD_SECONDS and not interrupted()
        workers = min(workers, default_threads()) if has_time_to_start else 1
    if workers == 1 or len(left) < 2:
        yield from map(numbered, left.items())
        return
    from joblib import Parallel, delayed

    pool = Parallel(min(workers, len(left)), return_as="generator_unordered")
    values = pool(map(delayed(numbered), left.items()))
    try:
        for each in values:  # noqa: UP028 - `yield from` would close it outside the filter
            yield each
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of cancelled jobs
            values.close()


def _numbered(function: Callable[[Job], Value], job: tuple[int, Job]) -> tuple[int, Value]:
    return job[0], function(job[1])
