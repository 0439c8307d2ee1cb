"""Jobs on a Dask cluster. Dask is imported only when used.

Dask's blocking calls can wait for ever on a cluster that fails, so none is made from the calling
thread. It only polls their outcomes, and so always sees its deadline and Ctrl-C.

That takes three names for which Dask has no public counterpart: `client.loop`, `client.scheduler`
and `worker.state`. Only this module uses them, and `test_parallel.py` runs each on a real cluster.
"""

import asyncio
import logging
import math
import operator
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

from milptree.core.errors import InputError, MilptreeError
from milptree.runtime.deadline import Deadline, StoppedError, interrupted, interrupted_when

_POLL_SECONDS = 0.05
_STATUS_SECONDS = 0.25  # between requests for the workers' status
_CONNECT_SECONDS = 5.0
_SILENT_SECONDS = 5.0  # the least time for which a worker may show no sign of work
LOAD_SECONDS = 60.0  # the most time for a worker to get a free thread, the package and the data
_STOP_SECONDS = 2.0  # for jobs to return what they have, after Ctrl-C
_CLOSE_SECONDS = 0.5
_SILENCE = "it stopped answering"
_MAX_FAILURES = 2  # in a row, beyond one for each worker: a job may be what kills them

Job = TypeVar("Job")
Value = TypeVar("Value")
Status = dict[str, Any]  # a worker's, as the scheduler gives it


class Cluster:
    """A Dask client, and the latest status of its workers. No method blocks."""

    def __init__(self) -> None:
        self.client: Any = None  # stays None if Ctrl-C came before the connection
        self.workers: dict[str, Status] = {}

    def nthreads(self) -> dict[str, int]:
        """Return each worker's number of threads. With no worker, this machine stands in."""
        return {address: each["nthreads"] for address, each in self.workers.items()} or {"here": 1}

    def start(self, method: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call a method on the client's event loop, where Dask's blocking calls are awaitable."""

        async def call() -> Any:
            return await method(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self.client.loop.asyncio_loop)

    async def watch(self, answered: threading.Event) -> None:
        """Keep `workers` up to date."""
        while True:
            with suppress(OSError):  # those who wait for work judge the silence
                self.workers = (await self.client.scheduler.identity())["workers"]
                answered.set()
            await asyncio.sleep(_STATUS_SECONDS)


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """Yield the cluster at an address, or of a Dask client, once it has a worker.

    A client or a cluster that was passed in stays open.
    """
    if isinstance(scheduler, Cluster):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask; install milptree with the 'dask' extra") from None
    cluster, answered, ended = Cluster(), threading.Event(), threading.Event()

    def hold_connection() -> None:
        with suppress(OSError, ValueError, TypeError, RuntimeError), ExitStack() as stack:
            cluster.client = scheduler
            if not isinstance(scheduler, Client):
                stack.enter_context(_without_client_log())
                cluster.client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                stack.callback(cluster.client.close)
            stack.callback(cluster.start(cluster.watch, answered).cancel)
            ended.wait()

    thread = threading.Thread(target=hold_connection, name="milptree cluster", daemon=True)
    thread.start()
    try:
        give_up = time.monotonic() + _CONNECT_SECONDS
        while not (cluster.workers or interrupted()):
            thread.join(_POLL_SECONDS / 5)
            if thread.is_alive() and time.monotonic() < give_up:
                continue
            if answered.is_set():
                raise InputError("the Dask scheduler has no workers; start at least one")
            raise InputError(
                f"no Dask scheduler answers at {scheduler}; "
                "check the address and that it is running"
            )
        yield cluster
    finally:
        ended.set()
        thread.join(_CLOSE_SECONDS)


@contextmanager
def _without_client_log() -> Iterator[None]:
    """Hide the tracebacks that Dask logs when a connection breaks: our own note says so."""
    logger, hide = logging.getLogger("distributed.client"), lambda _: False
    logger.addFilter(hide)
    try:
        yield
    finally:
        logger.removeFilter(hide)


class ClusterLostError(Exception):
    """The cluster will return no more work. The user has been told."""


@dataclass(eq=False)
class _Task:
    future: Any  # Dask's
    outcome: Future[Any]  # the same value, once it is on this machine


@dataclass(eq=False)
class _Worker(Generic[Job]):
    """What one worker holds for a run. Its times are those of the run's clock."""

    loading: _Task  # its copy of the function
    load_by: float
    working_at: float  # when it last showed that it can work
    heartbeat: float
    jobs: dict[_Task, Job] = field(default_factory=dict)


class ClusterRun(Generic[Job, Value]):
    """Applies a function to jobs on a cluster, and moves the jobs of a worker that fails.

    Every job is tied to one worker, so that none waits on a worker that is not watched for it.
    `next_job` takes the address of the worker that will get the job, if that is known, and returns
    None if no job is left. `ahead` more jobs may wait on each worker. Close the run to cancel it.
    """

    def __init__(
        self,
        cluster: Cluster,
        function: Callable[[Job], Value],
        next_job: Callable[[str | None], Job | None],
        deadline: Deadline,
        note: Callable[[str], None],
        ahead: int = 0,
    ) -> None:
        self._cluster, self._function, self._next_job = cluster, function, next_job
        self._deadline, self._note, self._ahead = deadline, note, ahead
        self._name = uuid.uuid4().hex
        self._workers: dict[str, _Worker[Job]] = {}
        self._source: Any = None  # the pickled function on the cluster, for workers to load
        self._waiting: list[Job] = []
        self._dropped: dict[str, float] = {}  # a worker may return after this heartbeat
        self._load_seconds = min(LOAD_SECONDS, deadline.remaining / 4)
        self._clock, self._working_at = 0.0, 0.0
        self._stop_at, self._overdue_at = math.inf, _SILENT_SECONDS
        self._failures, self._most_workers = 0, 0  # failures since the last value
        self._cause = _SILENCE  # the likely one, should the cluster have to be given up
        self._has_lost_work = self._has_noted = False

    @property
    def workers(self) -> list[str]:
        return list(self._workers)

    def values(
        self, should_stop: Callable[[], bool] = lambda: False
    ) -> Iterator[tuple[str, Value]]:
        """Yield each value with its worker's address, until no job is left.

        Raises StoppedError on `should_stop` or soon after Ctrl-C, and ClusterLostError if the
        cluster fails or overruns the deadline. A job's MilptreeError is raised as it is.
        """
        if should_stop() or interrupted():
            raise StoppedError
        while self._has_work():
            if interrupted():
                self._wind_down()
            else:
                self._review()
                self._hand_out()
            self._wait()
            yield from self._collect()
            if should_stop():
                raise StoppedError

    def close(self) -> None:
        for address in self.workers:
            self._dismiss(address)
        self._source = None  # Dask drops what no future refers to

    @property
    def _patience(self) -> float:
        """Seconds of silence to sit out: a long run is not given up for a short fault."""
        return max(_SILENT_SECONDS, min(LOAD_SECONDS, self._clock / 10))

    def _each_worker(self) -> Iterator[tuple[str, _Worker[Job]]]:
        """Yield the workers, but for those that are dismissed on the way."""
        return ((each, self._workers[each]) for each in self.workers if each in self._workers)

    def _wait(self) -> None:
        workers, began = self._workers.values(), time.monotonic()
        pending = [task.outcome for each in workers for task in each.jobs]
        pending += [each.loading.outcome for each in workers if not each.loading.outcome.done()]
        wait(pending or [Future()], _POLL_SECONDS, FIRST_COMPLETED)
        # A long delay is this machine's, as when it sleeps, and is no silence of the cluster.
        self._clock += min(time.monotonic() - began, 10 * _POLL_SECONDS)

    def _wind_down(self) -> None:
        """Pass Ctrl-C on to the running jobs, and give them a moment to return what they have."""
        if self._stop_at == math.inf:
            self._stop_at = self._clock + _STOP_SECONDS
            self._cluster.start(self._cluster.client.run, _stop_run, self._name)
        if self._clock > self._stop_at or not any(each.jobs for each in self._workers.values()):
            raise StoppedError

    def _review(self) -> None:
        """Drop the workers that fail, give up if the whole cluster does, and take on new ones."""
        status, now = self._cluster.workers, self._clock
        for address, worker in self._each_worker():
            self._review_worker(address, worker, status.get(address))
        if self._cluster.client.status != "running":
            self._give_up("the scheduler does not answer")
        if not any(map(_is_running, status.values())):
            self._cause = "its workers are gone or paused"
        is_silent = now > self._working_at + self._patience
        if is_silent or self._failures > self._most_workers + _MAX_FAILURES:
            self._give_up(self._cause)
        if self._deadline.remaining:
            self._overdue_at = now + _SILENT_SECONDS
        elif now > self._overdue_at:
            self._give_up("it did not return its work in time")
        self._recruit(status)

    def _review_worker(self, address: str, worker: _Worker[Job], latest: Status | None) -> None:
        if latest is None:
            self._drop(address, "its workers keep dying")
            return
        # A worker that Dask has paused for memory still finishes the tasks that it has begun.
        is_busy = worker.jobs and latest["metrics"].get("task_counts", {}).get("executing")
        if latest["last_seen"] > worker.heartbeat and (_is_running(latest) or is_busy):
            worker.heartbeat, worker.working_at = latest["last_seen"], self._clock
            if worker.loading.outcome.done() or self._clock < worker.load_by:
                self._working_at = self._clock
            else:
                self._cause = "no worker is free"
        elif self._clock > worker.working_at + self._patience:
            self._drop(address, _SILENCE)

    def _recruit(self, status: dict[str, Status]) -> None:
        new = [
            address
            for address, latest in status.items()
            if address not in self._workers
            and _is_running(latest)
            and latest["last_seen"] > self._dropped.get(address, -math.inf)
        ]
        if new and self._source is None:
            runner = partial(_run_job, self._function, self._name)
            self._source = self._submit(new, bytes, _pickled(runner))
        for address in new:
            copy = self._submit([address], pickle.loads, self._source)
            loading = _Task(copy, self._cluster.start(_completion, copy))
            now, heartbeat = self._clock, status[address]["last_seen"]
            self._workers[address] = _Worker(loading, now + self._load_seconds, now, heartbeat)
        self._most_workers = max(self._most_workers, len(self._workers))

    def _hand_out(self) -> None:
        """Give every free thread a job."""
        for address, worker in self._workers.items():
            latest, loading = self._cluster.workers.get(address), worker.loading
            if not (latest and _is_running(latest) and loading.future.status == "finished"):
                continue
            while len(worker.jobs) < latest["nthreads"] + self._ahead:
                job = self._waiting.pop(0) if self._waiting else self._next_job(address)
                if job is None:
                    return
                future = self._submit([address], operator.call, loading.future, _pickled(job))
                worker.jobs[_Task(future, self._cluster.start(future.result))] = job
                if self._has_lost_work and not self._has_noted:
                    self._note("A worker of the cluster failed, so its work was sent out again.")
                    self._has_noted = True

    def _has_work(self) -> bool:
        if self._waiting or any(each.jobs for each in self._workers.values()):
            return True
        if (job := self._next_job(None)) is not None:
            self._waiting.append(job)
        return job is not None

    def _collect(self) -> Iterator[tuple[str, Value]]:
        for address, worker in self._each_worker():
            for task in (worker.loading, *worker.jobs):
                if not task.outcome.done():
                    continue
                try:
                    value = task.outcome.result()
                except MilptreeError:
                    raise
                except (CancelledError, OSError):
                    self._drop(address, "its connections keep breaking")
                    break
                except Exception as error:  # noqa: BLE001 (a job's own fault recurs on this machine)
                    first_line = f"{type(error).__name__}: {error}".splitlines()[0]
                    self._drop(address, f"a worker reported {first_line}", for_good=True)
                    break
                if task is not worker.loading:
                    del worker.jobs[task]
                    task.future.release()
                    self._failures, self._cause = 0, _SILENCE
                    yield address, value

    def _submit(self, workers: list[str], function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                return self._cluster.client.submit(
                    function, *arguments, workers=workers, pure=False
                )
            except (RuntimeError, CancelledError):
                self._give_up("the scheduler does not answer")

    def _drop(self, address: str, cause: str, for_good: bool = False) -> None:
        self._cause, self._failures = cause, self._failures + 1
        self._has_lost_work |= bool(self._workers[address].jobs)
        self._dropped[address] = math.inf if for_good else self._workers[address].heartbeat
        self._dismiss(address)
        # It may have held the only copy of the function, so those that wait for one start again.
        self._source = None
        for other, worker in self._each_worker():
            if not worker.loading.outcome.done():
                self._dismiss(other)

    def _dismiss(self, address: str) -> None:
        worker = self._workers.pop(address)
        self._waiting += worker.jobs.values()
        for task in (*worker.jobs, worker.loading):
            task.future.release()  # which cancels the task, and ends the wait for its outcome

    def _give_up(self, cause: str) -> NoReturn:
        self._note(f"The cluster was lost ({cause}), so the work continued on this machine.")
        raise ClusterLostError


def _is_running(status: Status) -> bool:
    return bool(status["status"] == "running")


def _pickled(value: Any) -> bytes:
    """Pickle a value for a task to unpickle. Dask would do that on the event loops of the scheduler
    and the worker, where slow imports stop the heartbeats.
    """
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


async def _completion(future: Any) -> None:
    """Wait for a Dask future without fetching its value, and raise its error if it has one."""
    if error := await future.exception():
        raise error


# The rest runs on the workers.

_stopped_runs: set[str] = set()


def _stop_run(name: str) -> None:
    _stopped_runs.add(name)


def _run_job(function: Callable[[Job], Value], run: str, job: bytes) -> Value:
    """Run a job that sees Ctrl-C once it is stopped or cancelled: Dask cannot end a thread."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with interrupted_when(lambda: run in _stopped_runs or task.state == "cancelled"):
        return function(pickle.loads(job))
