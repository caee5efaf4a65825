"""Submitting Dask tasks and waiting for them. Dask itself retries those of a worker that is lost."""

import asyncio
import concurrent.futures
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import choice
from typing import Any

import cloudpickle
from distributed import Future, KilledWorker

from harness.errors import InfrastructureError, InputError, ToolkitError
from toolkit.evaluation.cluster.connection import POLL_S, Connection
from toolkit.evaluation.cluster.plugins import run_task
from toolkit.evaluation.cluster.worker import RELEASE, TaskReply, WorkerRuntime
from toolkit.evaluation.local_runner import Job

Fetch = concurrent.futures.Future[tuple[str, bytes]]


@dataclass(frozen=True)
class Work:
    name: str  # on the dashboard
    function: Callable[[WorkerRuntime], object]
    worker: str | None = None  # where it should run, if Dask has no reason to move it
    jobs: Sequence[Job] = ()

    def __str__(self) -> str:
        videos = dict.fromkeys(str(job.task.video) for job in self.jobs)
        return f"a question on {' or '.join(videos)}" if videos else "loading or trying the models"


@dataclass(frozen=True)
class _PickledTask:
    """Unpickles as the result of `run_task`. The scheduler, which unpickles each task, sees only bytes."""

    arguments: tuple[str, bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        return run_task, self.arguments


class TaskGroup:
    """Tasks that end together. With `every_worker`, one that cannot be used is an error, not left out."""

    def __init__(self, connection: Connection, *, every_worker: bool = False) -> None:
        self._connection = connection
        self._every_worker = every_worker
        self._tasks: dict[Fetch, tuple[Work, Future[Any]]] = {}
        self._turned_away: list[Work] = []
        self._no_worker_since: float | None = None

    @property
    def pending(self) -> list[Work]:
        return [*(work for work, _ in self._tasks.values()), *self._turned_away]

    def submit(self, work: Work) -> None:
        connection, client = self._connection, self._connection.client
        request = pickle.dumps((connection.requirements, work.function))
        future = client.submit(
            pickle.loads,
            cloudpickle.dumps(_PickledTask((connection.plugin, request))),
            key=(work.name, *(job.task.video.name for job in work.jobs[:1]), uuid.uuid4().hex),
            workers=work.worker,
            allow_other_workers=bool(work.worker),
        )

        # Not `future.result()`, which blocks for as long as it takes to redo a result that was lost.
        async def fetch() -> Any:
            return await client.gather(future, asynchronous=True)

        loop: Any = client.loop
        self._tasks[asyncio.run_coroutine_threadsafe(fetch(), loop.asyncio_loop)] = work, future

    def finished(self) -> Iterator[tuple[Work, str, Any]]:
        """What comes in within a moment: the work, the worker that did it and the result."""
        self._follow_workers()
        if not self._tasks:
            time.sleep(POLL_S)
        for fetch in concurrent.futures.wait(self._tasks, POLL_S, concurrent.futures.FIRST_COMPLETED).done:
            work, _ = self._tasks.pop(fetch)
            worker, reply = self._reply(work, fetch)
            if isinstance(reply, Exception):
                if self._every_worker:
                    raise explained(worker, reply)
                self._connection.leave_out(worker, explained(worker, reply))
                self._turned_away.append(work)
                continue
            self._connection.record(worker, reply)
            if isinstance(reply.value, Exception):
                raise explained(worker, reply.value)
            yield work, worker, reply.value

    def results(self) -> Iterator[Any]:
        while self.pending:
            yield from (result for _, _, result in self.finished())

    def close(self) -> None:
        for _, future in self._tasks.values():
            future.release()

    def _reply(self, work: Work, fetch: Fetch) -> tuple[str, TaskReply | Exception]:
        try:
            worker, reply = fetch.result()
        except KilledWorker as error:
            raise InfrastructureError(
                f"{error.allowed_failures + 1} workers in turn were lost during {work}, perhaps through "
                "another task beside it. Read their logs; if memory ran out, give them more or lower "
                "search.max_frames, and start them with --memory-limit 0."
            ) from None
        except Exception as error:  # Dask has many ways to say so
            raise self._connection.scheduler_lost(repr(error)) from error
        return worker, pickle.loads(reply)

    def _follow_workers(self) -> None:
        connection = self._connection
        self._no_worker_since = connection.require_worker(self._no_worker_since, self.pending[0])
        if not (workers := connection.workers()):
            return
        # Dask leaves a paused worker the tasks that it holds, which then never begin.
        if stuck := connection.paused_tasks():
            for fetch, (work, future) in list(self._tasks.items()):
                if future.key in stuck:
                    del self._tasks[fetch]
                    future.release()
                    self._turned_away.append(work)
        while self._turned_away:
            work = self._turned_away.pop(0)
            self.submit(work if work.worker in workers else replace(work, worker=choice(workers)))


def explained(worker: str, error: Exception) -> ToolkitError:
    """A worker's error, as the user sees it."""
    place = f"The worker {worker}"
    if isinstance(error, ImportError):
        return InputError(
            f"{place} lacks a package ({error}). Install it there, "
            f"with the same vh-toolkit as here ({RELEASE})."
        )
    if isinstance(error, InputError):
        return InputError(*(f"{place}: {problem}" for problem in error.problems))
    return InfrastructureError(f"{place}: {error}")
