"""Following the cluster's workers as they come and go."""

import logging
import threading
import time
from typing import Any

from distributed import Client, Future

from harness.errors import InfrastructureError, InputError, ToolkitError
from toolkit.evaluation.cluster.board import Board
from toolkit.evaluation.cluster.link import Link, OneModel
from toolkit.evaluation.cluster.worker import Order, Role

POLL_S = 0.25

_CONNECT_S = 10
_MAX_LOST_OPENINGS = 3

logger = logging.getLogger(__name__)


class Crew:
    """Keeps a link to every running worker, and knows when there is no use in waiting for one."""

    def __init__(self, address: str, wait_s: float, board: Board, order: Order) -> None:
        self.model = OneModel()
        self._address = address
        self._wait_s = wait_s
        self._board = board
        self._order = order
        self._roles: list[Role] = ["executor"]
        self._links: dict[str, Link] = {}
        self._paused: list[str] = []
        self._reported: set[Link] = set()
        self._lost_openings = 0
        self._started = False
        self._idle_since: float | None = None
        self._demand: Future[Any] | None = None
        self._failure: ToolkitError | None = None
        self._closed = threading.Event()
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:  # also for TLS that is not set up
            raise InputError(
                f"cluster.address: no Dask scheduler answers at {address}: {error}. "
                "Start it, correct the address, or set cluster.address=null to work on this machine."
            ) from None
        threading.Thread(target=self._watch, daemon=True).start()

    def start(self) -> None:
        """Wait until the first workers have loaded the executor. Raises if one of them cannot."""
        first: list[Link] = []
        while True:
            first = first if self._board.workers and first else list(self._links.values())
            ready = self._board.workers and not any(link.opening for link in first)
            if failure := next((link.fault for link in first if link.fault), self._failure):
                raise failure
            if ready and first:
                break
            time.sleep(0.02)
        self._started = True

    def check(self, role: Role) -> None:
        """Check a model on every worker, and on those that join later."""
        self._roles.append(role)
        for wait in [link.check(role) for link in list(self._links.values()) if link.station]:
            wait()

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._closed.set()
        self._failure = InfrastructureError("The command has ended.")  # for a thread that still waits
        self._client.close()  # which ends every lease
        for link in list(self._links.values()):
            link.stop()

    def _watch(self) -> None:
        try:
            while not self._closed.is_set():
                self._follow()
                self._require_workers()
                self._closed.wait(POLL_S)
        except ToolkitError as error:
            self._failure = error
        except Exception as error:  # Dask has many ways to say so
            self._failure = self._scheduler_lost(repr(error))

    def _follow(self) -> None:
        if self._client.status != "running":
            raise self._scheduler_lost("the connection closed")
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        running = [address for address, facts in workers.items() if facts["status"] == "running"]
        self._paused = [address for address, facts in workers.items() if facts["status"] == "paused"]
        for address, link in list(self._links.items()):
            if link.fault and self._started and link not in self._reported:
                self._reported.add(link)
                logger.warning("%s It gets no questions.", link.fault)
            if address not in running or (link.stopped and not link.fault):
                self._lost_openings += not (link.station or link.fault)
                del self._links[address]
                link.stop()
        joined = [address for address in running if address not in self._links]
        self._links |= {
            address: Link(self._client, address, self._board, self._order, self._roles, self.model)
            for address in joined
        }

    def _require_workers(self) -> None:
        if self._board.workers:
            self._lost_openings = 0
        opening = any(link.opening for link in self._links.values())
        if self._board.workers or opening or (self._started and not self._board.stranded):
            self._idle_since = self._demand = None
        elif self._lost_openings >= _MAX_LOST_OPENINGS:
            raise InfrastructureError(
                f"{self._lost_openings} workers were lost while they loaded the models. Read their logs; "
                "if memory ran out, give them more, and start them with --memory-limit 0."
            )
        elif self._idle_since is None:
            logger.warning("Waiting up to %g s for a worker at %s.", self._wait_s, self._address)
            self._idle_since = time.monotonic()
            # An adaptive cluster starts a worker only for a task that waits.
            self._demand = self._client.submit(int, pure=False)
        elif time.monotonic() - self._idle_since > self._wait_s:
            raise self._no_workers()

    def _no_workers(self) -> ToolkitError:
        message = f"The cluster at {self._address} has had no worker to use for {self._wait_s:g} s."
        if fault := next((link.fault for link in self._links.values() if link.fault), None):
            message += f" {fault}"
        elif self._paused:
            message += f" Dask has paused {self._paused[0]} for its memory. Start it with --memory-limit 0."
        elif stranded := self._board.stranded:
            message += (
                f" The last one left before a question on {stranded[0].task.video} was answered. "
                "Read the workers' logs, or raise cluster.wait_s if new ones are on their way."
            )
        else:
            message += " Start one with `dask worker`, or raise cluster.wait_s if they wait in a queue."
        return InfrastructureError(message) if self._started else InputError(f"cluster.address: {message}")

    def _scheduler_lost(self, cause: str) -> InfrastructureError:
        return InfrastructureError(f"The Dask scheduler at {self._address} is lost: {cause}. Read its log.")
