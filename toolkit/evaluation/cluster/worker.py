"""What runs on a Dask worker: one command's runtime, and the work that its tasks do there."""

import os
import pickle
import socket
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from distributed import secede

import harness
from harness.cache import content_key
from harness.errors import InfrastructureError, InputError, ToolkitError
from harness.models.endpoint.dialect import ServerFacts
from harness.runtime import Outcome, Runtime
from harness.settings import RuntimeSettings
from toolkit.evaluation import agreement, local_runner, server
from toolkit.evaluation.local_runner import Job, LocalRunner

T = TypeVar("T")

_freeing = threading.Lock()  # the last command's model makes room before the next one loads


def _find_release() -> str:
    """The version, and a digest of the code that answers, since checkouts share a version."""
    ours = map(Path, (local_runner.__file__, agreement.__file__, server.__file__, __file__))
    files = [*sorted(Path(harness.__file__).parent.rglob("*.py")), *ours]
    return f"{version('vh-toolkit')}+{content_key([file.read_text('utf-8') for file in files])[:8]}"


RELEASE = _find_release()


@dataclass(frozen=True)
class WorkerSetup:
    """All that a worker is told of a command. It holds no gold answer and no key."""

    settings: RuntimeSettings
    max_frames: int | None
    models: bytes  # a pickle of Models or None
    cache_dir: str | None
    host: str  # the driver's
    home: Path  # the driver's
    video_sizes: Mapping[Path, int]


@dataclass(frozen=True)
class WorkerFacts:
    """What a worker says of itself once its executor answers."""

    model: str  # equal for workers whose scores compare
    served_model: str | None
    gives_probabilities: bool


@dataclass(frozen=True)
class Requirements:
    """Each task carries them, so that a worker that joins later is held to them too."""

    roles: tuple[str, ...] = ("executor",)  # the models that must pass their checks
    model: str | None = None  # that of the first worker


@dataclass(frozen=True)
class TaskReply:
    value: Any  # what the work returned, or the error that it raised
    tally: Counter[str]  # the worker's, for the whole command so far
    confined: bool
    server: ServerFacts | None  # as the worker knows it by now


class WorkerRuntime:
    """Thread-safe. It opens with the first task."""

    def __init__(self, release: str, setup: bytes) -> None:
        self._release = release
        self._setup = setup
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._checked: set[str] = set()
        self._unfit: Exception | None = None

    def serve(self, request: bytes) -> TaskReply | Exception:
        """Do a task's work, or say why this worker cannot be used."""
        with self._lock:
            if self._unfit:
                return self._unfit
            try:
                runtime, runner = self._opened
                requirements, work = pickle.loads(request)
                self._meet(requirements, runtime)
            except Exception as error:
                self._unfit = _portable(error)
                return self._unfit
        try:
            value = work(self)
        except Exception as error:
            value = _portable(error)
        return TaskReply(value, runner.tally(), runtime.confined, server.server_facts(runtime))

    def answer(self, jobs: Sequence[Job]) -> list[Outcome | Exception]:
        """A HarnessError is the harness's fault, and any other error is ours."""
        futures = [self._opened[1].begin(job) for job in jobs]
        # Until now the next task has waited where Dask sees it, and can move it or start a worker for it.
        secede()
        return [_portable(error) if (error := one.exception()) else one.result() for one in futures]

    def call(self, function: Callable[[Runtime], T]) -> T:
        secede()
        return function(self._opened[0])

    def facts(self) -> WorkerFacts:
        runtime = self._opened[0]
        executor = runtime.services.executor
        model, served, gives = executor.weights_identity, executor.served_model, executor.gives_probabilities
        if runtime.settings.executor.traits.is_server and served:
            model = f"{served!r} {'with' if gives else 'without'} log-probabilities"
            if (known := server.server_facts(runtime)) and known.dialect.peculiarity:
                model += f", asked with {known.dialect.fields(1)}"
        return WorkerFacts(model, served, gives)

    def close(self) -> None:
        with self._lock, _freeing:
            self._unfit = InfrastructureError("The command has ended.")
            self._resources.close()

    @cached_property
    def _opened(self) -> tuple[Runtime, LocalRunner]:
        if self._release != RELEASE:
            raise InputError(
                f"it runs vh-toolkit {RELEASE}, and this machine {self._release}. "
                "Install the same on both, and restart the worker."
            )
        setup: WorkerSetup = pickle.loads(self._setup)
        _check_videos(setup.video_sizes)
        cache = setup.settings.cache.model_copy(update={"dir": _cache_dir(setup)})
        settings = setup.settings.model_copy(update={"cache": cache})
        with _freeing:
            runtime = server.CappedRuntime(settings, setup.max_frames, pickle.loads(setup.models))
        self._resources.enter_context(runtime)
        runner = LocalRunner(runtime, settings.executor.concurrency)
        return runtime, self._resources.enter_context(closing(runner))

    def _meet(self, requirements: Requirements, runtime: Runtime) -> None:
        for role in requirements.roles:
            if role not in self._checked:
                runtime.services.models[role].check()
                self._checked.add(role)
        if requirements.model and (own := self.facts().model) != requirements.model:
            raise InputError(
                f"its executor is {own}, and that of the first worker is {requirements.model}. "
                "Scores of two models do not compare. Give every worker the same weights or server, "
                "and set executor.revision and executor.dtype."
            )


def _portable(error: BaseException) -> Exception:
    """As an error that the driver can unpickle, whichever library raised it."""
    if isinstance(error, ImportError):
        return ImportError(str(error))
    if isinstance(error, InputError):
        return InputError(*error.problems)
    return InfrastructureError(str(error) if isinstance(error, ToolkitError) else repr(error))


def _cache_dir(setup: WorkerSetup) -> Path:
    if setup.cache_dir:
        if "$" in (expanded := os.path.expanduser(os.path.expandvars(setup.cache_dir))):
            raise InputError(f"cluster.cache_dir: {setup.cache_dir} names a variable that is not set there.")
        return Path(expanded).absolute()
    folder, host = setup.settings.cache.dir, socket.gethostname()
    if host == setup.host:
        return folder
    if folder.is_relative_to(setup.home):
        folder = os.path.expanduser("~") / folder.relative_to(setup.home)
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
