"""What runs on a Dask worker: one Runtime for each command, which lasts as long as the command's lease."""

import os
import pickle
import socket
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal

from distributed import get_worker, secede

import harness
from harness.cache import content_key
from harness.errors import InputError
from harness.runtime import Runtime
from harness.settings import RuntimeSettings
from toolkit.evaluation import local_runner as answering
from toolkit.evaluation.cluster.board import Result
from toolkit.evaluation.local_runner import Job, LocalRunner

Role = Literal["executor", "retriever", "detector"]

_LEASE_POLL_S = 0.1


def _find_release() -> str:
    """The version, and a digest of the code that answers, since checkouts share a version."""
    files = [*sorted(Path(harness.__file__).parent.rglob("*.py")), Path(answering.__file__), Path(__file__)]
    return f"{version('vh-toolkit')}+{content_key([file.read_text('utf-8') for file in files])[:8]}"


RELEASE = _find_release()


@dataclass(frozen=True)
class Order:
    """All that a worker is told of a command. It holds no gold answer and no key."""

    settings: RuntimeSettings
    max_frames: int | None
    models: bytes  # a pickle of Models or None
    cache_dir: str | None
    host: str  # the driver's
    home: Path  # the driver's
    video_sizes: Mapping[Path, int]


@dataclass(frozen=True)
class Facts:
    """What a worker says of itself once its executor answers."""

    confined: bool
    model: str  # equal for workers whose scores compare
    served_model: str | None
    gives_probabilities: bool


class StationLostError(Exception):
    """The worker has been restarted, and knows nothing of the command."""


class _Intake(Iterator[Job]):
    """The jobs that have arrived. It never blocks, and goes on after it has run dry."""

    def __init__(self) -> None:
        self.drawn: dict[Job, int] = {}
        self._waiting: deque[tuple[int, Job]] = deque()
        self._changed = threading.Condition()
        self._closed = False

    def __next__(self) -> Job:
        if self._closed or not self._waiting:
            raise StopIteration
        number, job = self._waiting.popleft()
        self.drawn[job] = number
        return job

    def add(self, jobs: Mapping[int, Job]) -> None:
        with self._changed:
            self._waiting += jobs.items()
            self._changed.notify()

    def wait(self) -> bool:
        """Until there is a job. False once it is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
        return not self._closed

    def close(self) -> None:
        self._closed = True
        self.add({})


class _Station:
    def __init__(self, order: Order, roles: Sequence[Role], lease: str) -> None:
        self._lease = lease
        self._worker = get_worker()
        self._results: SimpleQueue[tuple[int, Result]] = SimpleQueue()
        _check_videos(order.video_sizes)
        cache = order.settings.cache.model_copy(update={"dir": _cache_dir(order)})
        settings = order.settings.model_copy(update={"cache": cache})
        with ExitStack() as stack:
            self.runtime = stack.enter_context(
                Runtime(settings, order.max_frames, pickle.loads(order.models))
            )
            for role in roles:
                self.check(role)
            runner = LocalRunner(self.runtime, settings.executor.concurrency)
            self._runner = stack.enter_context(closing(runner))
            self._intake = stack.enter_context(closing(_Intake()))
            self.close = stack.pop_all().close
        threading.Thread(target=self._answer, daemon=True).start()

    @property
    def leased(self) -> bool:
        # Dask forgets a task when its client lets go of it, disconnects or is killed.
        return self._lease in self._worker.state.tasks

    def facts(self) -> Facts:
        executor = self.runtime.services.executor.executor
        served, gives = (
            getattr(executor, "served_model", None),
            getattr(executor, "gives_probabilities", True),
        )
        # A local model's identity holds the times of its files, which differ between copies.
        model = getattr(executor, "weights", None) or executor.identity
        if self.runtime.settings.executor.backend == "openai" and served:
            model = f"{served!r} {'with' if gives else 'without'} log-probabilities"
        return Facts(self.runtime.confined, str(model), served, gives)

    def check(self, role: Role) -> None:
        services = self.runtime.services
        (services.executor.executor if role == "executor" else getattr(services, role)).check()

    def exchange(self, jobs: Mapping[int, Job], wait_s: float) -> tuple[dict[int, Result], Counter[str]]:
        self._intake.add(jobs)
        results: list[tuple[int, Result]] = []
        with suppress(Empty):
            results.append(self._results.get(timeout=wait_s))
            while True:
                results.append(self._results.get_nowait())
        return dict(results), self._runner.tally()

    def _answer(self) -> None:
        while self._intake.wait():
            try:
                for job, result in self._runner.answer_all(self._intake):
                    self._results.put((self._intake.drawn.pop(job), result))
            except Exception as error:  # whatever it is, the driver must hear of it
                while self._intake.drawn:
                    self._results.put((self._intake.drawn.popitem()[1], error))


_stations: dict[str, _Station] = {}
_sweeping = threading.Lock()


def release() -> str:
    return RELEASE


def open_station(order: Order, roles: Sequence[Role], lease: str) -> tuple[str, Facts]:
    """The station's name, and its facts. `lease` is this task's key."""
    secede()  # from Dask's threads, whose number should not matter
    _sweep()  # the last command's model makes room first
    name = uuid.uuid4().hex
    _stations[name] = station = _Station(order, roles, lease)
    threading.Thread(target=_keep, args=(name,), daemon=True).start()
    return name, station.facts()


def check(name: str, role: Role) -> None:
    secede()
    _station(name).check(role)


def exchange(name: str, jobs: Mapping[int, Job], wait_s: float) -> tuple[dict[int, Result], Counter[str]]:
    """Start these jobs, and return the tally with the results that are in, waiting a while for the first."""
    secede()
    return _station(name).exchange(jobs, wait_s)


def _station(name: str) -> _Station:
    if not (station := _stations.get(name)):
        raise StationLostError
    return station


def _keep(name: str) -> None:
    while name in _stations:
        time.sleep(_LEASE_POLL_S)
        _sweep()


def _sweep() -> None:
    with _sweeping:
        for name, station in list(_stations.items()):
            if not station.leased:
                _stations.pop(name).close()


def _cache_dir(order: Order) -> Path:
    if order.cache_dir:
        if "$" in (expanded := os.path.expanduser(os.path.expandvars(order.cache_dir))):
            raise InputError(f"cluster.cache_dir: {order.cache_dir} names a variable that is not set there.")
        return Path(expanded).absolute()
    folder, host = order.settings.cache.dir, socket.gethostname()
    if host == order.host:
        return folder
    if folder.is_relative_to(order.home):
        folder = os.path.expanduser("~") / folder.relative_to(order.home)
    # The folder may be on a network file system, where two machines would corrupt one SQLite file.
    return folder / "hosts" / host


def _check_videos(sizes: Mapping[Path, int]) -> None:
    lacking = [
        path for path, size in sizes.items() if not os.access(path, os.R_OK) or path.stat().st_size != size
    ]
    if lacking:
        raise InputError(
            f"{len(lacking)} of the {len(sizes)} videos are missing there or differ, such as {lacking[0]}. "
            "Mount or copy the videos to the same path on every machine."
        )
