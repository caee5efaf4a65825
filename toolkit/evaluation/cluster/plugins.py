"""What the driver installs on a cluster for one command.

This module travels as code and imports only Dask. So the scheduler needs no vh-toolkit, and a worker
that lacks it can still say so.
"""

import asyncio
import pickle
import threading
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

if TYPE_CHECKING:
    from toolkit.evaluation.cluster.worker import WorkerRuntime


class RuntimePlugin(WorkerPlugin):
    """Holds a command's runtime and models on each worker, also on those that join later."""

    def __init__(self, name: str, release: str, setup: bytes) -> None:
        self.name = name
        self._arguments = release, setup

    def setup(self, worker: Worker) -> None:
        self._lock = threading.Lock()
        self._runtime: WorkerRuntime | None = None

    def runtime(self) -> "WorkerRuntime":
        """Made for the first task, since a worker is deaf while `setup` runs."""
        from toolkit.evaluation.cluster.worker import WorkerRuntime

        with self._lock:
            self._runtime = self._runtime or WorkerRuntime(*self._arguments)
            return self._runtime

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(lambda: self.runtime().close())


class CleanupPlugin(SchedulerPlugin):
    """Removes both plugins when the command's client is gone, even if its process was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name = name
        self._client = client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def run_task(plugin: str, request: bytes) -> tuple[str, bytes]:
    """The worker's address, and its pickled reply."""
    worker: Any = get_worker()
    try:
        runtime = worker.plugins[plugin].runtime()
    except ImportError as error:
        return worker.address, pickle.dumps(error)
    return worker.address, pickle.dumps(runtime.serve(request))
