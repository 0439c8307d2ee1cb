"""A Dask cluster inside the test's process, on 127.0.0.1, and ways to break it."""

import logging
import threading
from contextlib import contextmanager

import pytest

from milptree.runtime import cluster as remote


class BreakableCluster:
    def __init__(self, local):
        self.local, self.address = local, local.scheduler_address
        self.workers = list(local.workers.values())
        self.thawed = threading.Event()

    def stop_workers(self, count):
        for worker in self.workers[:count]:
            self.local.sync(worker.close, executor_wait=False)

    def stop_scheduler(self):
        self.local.sync(self.local.scheduler.close)

    def freeze(self):
        """Block the event loop of the scheduler and the workers. Their sockets stay open."""
        self.local.loop.add_callback(self.thawed.wait)

    def pause(self, worker):
        """Do what Dask does to a worker that is short of memory."""
        from distributed.core import Status

        self.local.loop.add_callback(setattr, worker, "status", Status.paused)


@contextmanager
def local_cluster(n_workers, patient=True):
    """Yield a cluster of one-thread workers. Unless `patient`, a short silence is a fault."""
    distributed = pytest.importorskip("distributed")
    import dask

    settings = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "processes": False,
        "threads_per_worker": 1,
        "memory_limit": 0,
        "heartbeat_interval": "100ms",
        "silence_logs": logging.CRITICAL,
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),  # or closing takes 30 s
        distributed.LocalCluster(n_workers=n_workers, **settings) as local,
    ):
        patch.setattr(remote, "_SILENT_SECONDS", 60 if patient else 1.5)
        patch.setattr(remote, "_STATUS_SECONDS", 0.05)
        cluster = BreakableCluster(local)
        try:
            yield cluster
        finally:
            cluster.thawed.set()
