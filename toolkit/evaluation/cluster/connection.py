"""One command's connection to a Dask cluster, and what it knows of the workers."""

import logging
import pickle
import time
import uuid
from collections import Counter
from contextlib import suppress
from math import inf
from typing import Any

import cloudpickle
from distributed import Client

from harness.errors import InfrastructureError, InputError, ToolkitError
from harness.models.endpoint.dialect import ServerFacts
from toolkit.evaluation.cluster import plugins, worker
from toolkit.evaluation.cluster.worker import Requirements, TaskReply, WorkerSetup

POLL_S = 0.25
CONNECT_S = 10
_FREEING_S = 5

logger = logging.getLogger(__name__)
cloudpickle.register_pickle_by_value(plugins)


class Connection:
    client: Client

    def __init__(self, address: str, wait_s: float) -> None:
        self.plugin = f"vh-toolkit-{uuid.uuid4().hex}"
        self.requirements = Requirements()
        self.tallies: dict[str, Counter[str]] = {}  # of every worker that has replied
        self.server: ServerFacts | None = None  # from the worker that has met the lowest cap
        self._paused: list[str] = []
        self._address = address
        self._wait_s = wait_s
        self._running: list[str] = []
        self._unfit: dict[str, ToolkitError] = {}
        self._polled_at = -inf

    def open(self, setup: WorkerSetup) -> None:
        try:
            self.client = Client(self._address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:  # also for TLS that is not set up
            raise InputError(
                f"cluster.address: no Dask scheduler answers at {self._address}: {error}. "
                "Start it, correct the address, or set cluster.address=null to work on this machine."
            ) from None
        with suppress(OSError):  # from a worker that has just died; a lost scheduler is noticed next
            self.client.register_plugin(plugins.CleanupPlugin(self.plugin, self.client.id))
            self.client.register_plugin(
                plugins.RuntimePlugin(self.plugin, worker.RELEASE, pickle.dumps(setup))
            )

    def workers(self) -> list[str]:
        """Those that can be used, as of a moment ago."""
        if time.monotonic() - self._polled_at >= POLL_S:
            found = self.client.scheduler_info(n_workers=-1).get("workers", {})
            for address in set(self._running) - set(found):
                logger.warning("The worker %s has left. Its unanswered questions are asked again.", address)
            self._running = [address for address in found if found[address]["status"] == "running"]
            self._paused = [address for address in found if found[address]["status"] == "paused"]
            self._unfit = {address: why for address, why in self._unfit.items() if address in found}
            self._polled_at = time.monotonic()
        if self.client.status != "running":
            raise self.scheduler_lost("the connection closed")
        return [address for address in self._running if address not in self._unfit]

    def paused_tasks(self) -> set[object]:
        """The keys of the tasks that are with paused workers."""
        held = self.client.processing() if self._paused else {}
        return {key for address in self._paused for key in held.get(address, ())}

    def record(self, address: str, reply: TaskReply) -> None:
        if address not in self.tallies and not reply.confined:
            logger.warning("Harness code is not confined on %s: that needs libseccomp.", address)
        self.tallies[address] = (
            self.tallies.get(address, Counter()) | reply.tally
        )  # replies come in any order
        known = filter(None, (self.server, reply.server))
        self.server = min(known, key=lambda facts: facts.cap.count if facts.cap else inf, default=None)

    def leave_out(self, address: str, why: ToolkitError) -> None:
        if address not in self._unfit:
            logger.warning("%s It gets no questions.", why)
            self._unfit[address] = why

    def require_worker(self, since: float | None, waiting: object) -> float | None:
        """Since when there has been none. Raises after `wait_s`, and then says that `waiting` waits."""
        if self.workers():
            return None
        if since is None:
            logger.warning("Waiting up to %g s for a worker at %s.", self._wait_s, self._address)
            return time.monotonic()
        if time.monotonic() - since <= self._wait_s:
            return since
        message = f"The cluster at {self._address} has had no worker to use for {self._wait_s:g} s. "
        if self._running:
            message += str(self._unfit[self._running[0]])
        elif self._paused:
            message += f"Dask has paused {self._paused[0]} for its memory. Start it with --memory-limit 0."
        elif self.tallies:
            message += (
                f"The last one left before {waiting} was done. "
                "Read the workers' logs, or raise cluster.wait_s if new ones are on their way."
            )
        else:
            message += "Start one with `dask worker`, or raise cluster.wait_s if they wait in a queue."
        raise InfrastructureError(message) if self.tallies else InputError(f"cluster.address: {message}")

    def scheduler_lost(self, cause: str) -> InfrastructureError:
        return InfrastructureError(f"The Dask scheduler at {self._address} is lost: {cause}. Read its log.")

    def close(self) -> None:
        """Waits a little for the workers to free their models, since the cluster may be shut down next.

        Whatever is left, the scheduler drops when the client has gone.
        """
        if hasattr(self, "client"):
            with suppress(Exception):  # the scheduler may be gone, or may never have got the plugin
                scheduler: Any = self.client.scheduler
                self.client.sync(
                    scheduler.unregister_worker_plugin, name=self.plugin, callback_timeout=_FREEING_S
                )
            self.client.close()
