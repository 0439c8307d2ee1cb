"""Every job is done once, and Ctrl-C is heard, whatever happens to a cluster."""

import signal
import socket
import threading
import time
from contextlib import closing

import pytest

from milptree import InputError, MilptreeWarning
from milptree.runtime import cluster as remote
from milptree.runtime.deadline import Deadline, graceful_interrupt, interrupted
from milptree.runtime.parallel import run_all
from tests.solvers.clusters import local_cluster

pytestmark = pytest.mark.filterwarnings("error::milptree.MilptreeWarning")


def is_remote():
    return threading.current_thread() is not threading.main_thread()


def square(number):
    time.sleep(0.02)
    return number**2, is_remote()


def squares(cluster, fault=lambda: None, function=square, **options):
    """Run jobs with a fault after the third, check the values, and count those done here."""
    found = []
    for position, value in run_all(function, range(20), scheduler=cluster.address, **options):
        found.append((position, *value))
        if len(found) == 3:
            fault()
    assert sorted(each[:2] for each in found) == [(number, number**2) for number in range(20)]
    return sum(not remote for *_, remote in found)


def test_a_healthy_cluster_does_every_job():
    with local_cluster(2) as cluster:
        assert squares(cluster) == 0
        with cluster.local.get_client() as client:
            assert dict(run_all(abs, [-1, -2], scheduler=client)) == {0: 1, 1: 2}
            assert client.status == "running"


def test_the_jobs_of_a_paused_worker_go_to_another():
    with local_cluster(2, patient=False) as cluster:
        first = cluster.workers[0]
        # It pauses just as a job arrives, so that the job is left waiting on it.
        compute = first.stream_handlers["compute-task"]

        def pause_then_compute(**message):
            if str(message["key"]).startswith("call"):
                first.status = type(first.status).paused
            compute(**message)

        first.stream_handlers["compute-task"] = pause_then_compute
        with pytest.warns(MilptreeWarning, match="sent out again") as notes:
            assert squares(cluster) == 0
    assert len(notes) == 1


def pause_own_worker(seconds):
    from distributed import get_worker

    worker = get_worker()
    worker.loop.add_callback(setattr, worker, "status", type(worker.status).paused)
    time.sleep(seconds)


def test_a_paused_worker_may_finish_the_job_that_it_has_begun():
    with local_cluster(1, patient=False) as cluster:
        assert list(run_all(pause_own_worker, [2.5], scheduler=cluster.address)) == [(0, None)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        lambda cluster: cluster.stop_workers(2),
        lambda cluster: [cluster.pause(each) for each in cluster.workers],
        lambda cluster: cluster.stop_scheduler(),
        lambda cluster: cluster.freeze(),
    ],
    ids=["all workers die", "all are paused", "the scheduler dies", "it freezes"],
)
def test_what_a_cluster_does_not_return_is_done_here(fault):
    with (
        local_cluster(2, patient=False) as cluster,
        pytest.warns(MilptreeWarning, match="cluster") as notes,
    ):
        assert 0 < squares(cluster, lambda: fault(cluster)) <= 17
    assert "continued on this machine" in str(notes[-1].message)


def test_a_worker_that_dies_with_a_finished_value_holds_nothing_up():
    with local_cluster(1, patient=False) as cluster:
        (worker,) = cluster.workers

        async def die(*_, **__):
            await worker.close(executor_wait=False)

        worker.handlers["get_data"] = die
        with pytest.warns(MilptreeWarning, match="continued on this machine"):
            assert squares(cluster) == 20


def square_after_imports():
    time.sleep(2)
    return square


class SlowToLoad:
    def __reduce__(self):
        return square_after_imports, ()


def test_a_worker_that_is_slow_to_import_is_not_taken_for_dead():
    with local_cluster(1, patient=False) as cluster:
        assert squares(cluster, function=SlowToLoad()) == 0


def square_here_only(number):
    if is_remote():
        raise ModuleNotFoundError("no module named 'milptree'")
    return square(number)


def test_a_workers_own_error_is_named():
    with (
        local_cluster(1, patient=False) as cluster,
        pytest.warns(MilptreeWarning, match="reported ModuleNotFoundError: no module"),
    ):
        assert squares(cluster, function=square_here_only) == 20


def refuse(number):
    raise InputError(f"job {number} is wrong")


def test_bad_input_is_no_fault_of_the_cluster():
    with local_cluster(1) as cluster, pytest.raises(InputError, match="job 0 is wrong"):
        squares(cluster, function=refuse)


OTHERS_ARE_DONE = threading.Event()


def work_of_others():
    OTHERS_ARE_DONE.wait(60)


@pytest.mark.parametrize(("is_late", "cause"), [(False, "no worker is free"), (True, "in time")])
def test_a_cluster_that_is_busy_for_others_is_not_waited_for(is_late, cause, monkeypatch):
    OTHERS_ARE_DONE.clear()
    with local_cluster(1, patient=False) as cluster, cluster.local.get_client() as client:
        others = [] if is_late else [client.submit(work_of_others)]

        def occupy():
            others.append(client.submit(work_of_others, priority=1))

        monkeypatch.setattr(remote, "LOAD_SECONDS", 0)
        deadline = Deadline(0.5 if is_late else None)
        try:
            with pytest.warns(MilptreeWarning, match=cause):
                assert squares(cluster, occupy, deadline=deadline) > 0
        finally:
            OTHERS_ARE_DONE.set()


BEGUN, ENDED = threading.Event(), threading.Event()


def wait_for_ctrl_c(is_slow):
    BEGUN.set() if is_slow else BEGUN.wait(60)
    deadline = Deadline(60 * is_slow)
    while not deadline.stop_reason():
        time.sleep(0.01)
    if is_slow and interrupted():
        ENDED.set()
    return deadline.stop_reason(), is_remote()


@pytest.fixture
def finished():
    """The values of a slow job and a quick one on a cluster, after the quick one."""
    BEGUN.clear()
    ENDED.clear()
    with local_cluster(2) as cluster:
        values = run_all(wait_for_ctrl_c, [True, False], scheduler=cluster.address)
        with closing(values):
            assert next(values) == (1, ("time_limit", True))
            yield values


def test_ctrl_c_reaches_a_running_job_and_keeps_its_value(finished):
    with graceful_interrupt():
        signal.raise_signal(signal.SIGINT)
        assert list(finished) == [(0, ("interrupted", True))]


def test_leaving_early_frees_the_worker(finished):
    finished.close()
    assert ENDED.wait(30)


def test_ctrl_c_is_heard_on_a_frozen_cluster(monkeypatch):
    monkeypatch.setattr(remote, "_STOP_SECONDS", 0.1)
    with local_cluster(1) as cluster, graceful_interrupt():
        assert squares(cluster, lambda: (cluster.freeze(), signal.raise_signal(signal.SIGINT))) > 0


def test_a_scheduler_that_is_silent_or_has_no_workers_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            list(run_all(abs, [1], scheduler=address))
        with graceful_interrupt():  # Ctrl-C does not wait for the answer
            signal.raise_signal(signal.SIGINT)
            assert list(run_all(abs, [-1], scheduler=address)) == [(0, 1)]
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 1.5)
    with local_cluster(0) as cluster, pytest.raises(InputError, match="has no workers"):
        list(run_all(abs, [1], scheduler=cluster.address))
