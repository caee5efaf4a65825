"""The driver's conversation with one worker, carried by Dask tasks."""

import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, KilledWorker

from harness.errors import InfrastructureError, InputError, ToolkitError
from harness.sandbox.host import HarnessError
from toolkit.evaluation.cluster import worker
from toolkit.evaluation.cluster.board import Board, Result
from toolkit.evaluation.cluster.worker import Facts, Order, Role, StationLostError

_LOST = (StationLostError, KilledWorker, CancelledError)
# How long an exchange waits for a result. Jobs for a worker that has room wait for it to end.
_FULL_WAIT_S, _ROOM_WAIT_S = 1.0, 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Call:
    """Unpickles as the call's result, so only the worker needs vh-toolkit, and says so if it lacks it."""

    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class OneModel:
    """The first worker to open says which model the command's scores come from. Thread-safe."""

    def __init__(self) -> None:
        self.facts: Facts | None = None
        self._address = ""
        self._lock = threading.Lock()

    def admit(self, address: str, facts: Facts) -> None:
        """Raises InputError for a worker with another."""
        with self._lock:
            if self.facts is None:
                self.facts, self._address = facts, address
            if facts.model != self.facts.model:
                raise InputError(
                    f"its executor is {facts.model}, and that of {self._address} is {self.facts.model}. "
                    "Scores of two models do not compare. Give every worker the same weights or server, "
                    "and set executor.revision and executor.dtype."
                )


class Link:
    """Opens a station on a worker, then trades jobs for results in batches, on a thread of its own."""

    def __init__(
        self, client: Client, address: str, board: Board, order: Order, roles: Sequence[Role], model: OneModel
    ):
        self.address = address
        self.station: str | None = None  # set once it is open
        self.fault: ToolkitError | None = None  # why the worker cannot be used
        self.stopped = False
        self._client = client
        self._board = board
        self._model = model
        self._lock = threading.Lock()
        self._futures: set[Future[Any]] = set()
        threading.Thread(target=self._serve, args=(order, list(roles)), daemon=True).start()

    @property
    def opening(self) -> bool:
        return not (self.station or self.stopped)

    def check(self, role: Role) -> Callable[[], None]:
        """Start checking a model there, and return what waits for the verdict."""
        future = self._submit(worker.check, self.station, role)

        def wait() -> None:
            try:
                self._result(future)
            except _LOST:
                return
            except Exception as error:
                raise self._explained(error) from error

        return wait

    def stop(self) -> None:
        """Hand its jobs to the other workers, and end the lease."""
        with self._lock:
            self.stopped = True
            lost = self._board.leave(self)
            futures, self._futures = self._futures, set()
        if self._client.status != "running":
            return
        if lost:
            logger.warning("The worker %s is gone; its %d questions are asked again.", self.address, lost)
        if futures:
            self._client.cancel(list(futures))

    def _serve(self, order: Order, roles: Sequence[Role]) -> None:
        try:
            self._open(order, roles)
            while work := self._board.take(self):
                jobs, full = work
                wait_s = _FULL_WAIT_S if full else _ROOM_WAIT_S
                results, tally = self._result(self._submit(worker.exchange, self.station, jobs, wait_s))
                self._board.finish(self, {n: self._marked(result) for n, result in results.items()}, tally)
        except _LOST:
            pass
        except Exception as error:  # whatever it is, this worker's jobs must not wait for ever
            if self._client.status == "running":
                self.fault = self._explained(error)
        self.stop()

    def _open(self, order: Order, roles: Sequence[Role]) -> None:
        if (release := self._result(self._submit(worker.release))) != worker.RELEASE:
            raise InputError(
                f"it runs vh-toolkit {release}, and this machine {worker.RELEASE}. "
                "Install the same on both, and restart the worker."
            )
        lease = f"vh-lease-{uuid.uuid4().hex}"
        station, facts = self._submit(worker.open_station, order, roles, lease, key=lease).result()
        self._model.admit(self.address, facts)
        if not facts.confined:
            logger.warning("Harness code is not confined on %s: that needs libseccomp.", self.address)
        with self._lock:
            if not self.stopped:
                self._board.join(self)
                self.station = station

    def _submit(self, function: Callable[..., object], *arguments: object, key: str = "") -> "Future[Any]":
        call = pickle.dumps(_Call(function, arguments))
        key = key or f"vh-{function.__name__}-{uuid.uuid4().hex}"
        with self._lock:
            future: Future[Any] = self._client.submit(pickle.loads, call, key=key, workers=[self.address])
            if not self.stopped:
                self._futures.add(future)
                return future
        future.cancel()
        return future

    def _result(self, future: "Future[Any]") -> Any:
        try:
            return future.result()
        finally:
            with self._lock:
                self._futures.discard(future)

    def _marked(self, result: Result) -> Result:
        ours = isinstance(result, Exception) and not isinstance(result, HarnessError)
        return self._explained(result) if ours else result

    def _explained(self, error: object) -> ToolkitError:
        place = f"The worker {self.address}"
        if isinstance(error, ImportError):
            return InputError(
                f"{place} lacks a package ({error}). Install it there, "
                f"with the same vh-toolkit as here ({worker.RELEASE})."
            )
        if isinstance(error, InputError):
            return InputError(*(f"{place}: {problem}" for problem in error.problems))
        return InfrastructureError(f"{place}: {error if isinstance(error, ToolkitError) else repr(error)}")
