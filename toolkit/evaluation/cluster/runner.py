"""The Runner that answers questions in tasks on a Dask cluster."""

import os
import pickle
import socket
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from harness.errors import InputError
from harness.models.endpoint.dialect import ServerFacts
from harness.runtime import Outcome, Runtime
from harness.runtime.services import Models
from harness.sandbox.host import HarnessError
from harness.settings import ROLES, RuntimeSettings
from toolkit.config.settings import Config
from toolkit.evaluation.cluster.connection import Connection
from toolkit.evaluation.cluster.placement import Placement
from toolkit.evaluation.cluster.tasks import TaskGroup, Work, explained
from toolkit.evaluation.cluster.worker import WorkerFacts, WorkerSetup
from toolkit.evaluation.local_runner import Done, Job, questions_at_once

T = TypeVar("T")

# Fewer would leave Dask's cost for a task to be felt, and more would hold finished answers back.
_TASK_QUESTIONS = 32


@dataclass
class _OnWorkers:
    """Stands in the driver's Runtime for a model that only the workers load."""

    runner: "DaskRunner"
    role: str
    # Of the executor, as the workers found them.
    served_model: str | None = None
    gives_probabilities: bool = True

    @property
    def server_facts(self) -> ServerFacts | None:
        return self.runner.server_facts

    @property
    def reply_room(self) -> int:
        return self.server_facts.dialect.reply_room if self.server_facts else 0

    def check(self) -> None:
        self.runner.check(self.role)

    def on_worker(self, function: Callable[[Runtime], T]) -> T:
        return self.runner.call(function)

    def close(self) -> None:
        pass


class DaskRunner:
    """Answers on the workers, once `start` has returned."""

    def __init__(self, address: str, config: Config, models: Models | None) -> None:
        self._config = config
        self._models = _pickled(models)
        self._connection = Connection(address, config.cluster.wait_s)
        self._placement = Placement()
        self._stand_ins: dict[str, Any] = {role: _OnWorkers(self, role) for role in ROLES}
        self._at_once = questions_at_once(config.executor, config.executor.concurrency)
        self._task_size = min(_TASK_QUESTIONS, config.executor.concurrency)

    @property
    def stand_ins(self) -> Models:
        """Models for the driver's Runtime, which answer nothing and pass their checks on to the workers."""
        return Models(**self._stand_ins)

    @property
    def server_facts(self) -> ServerFacts | None:
        return self._connection.server

    def start(self, videos: Iterable[Path]) -> None:
        """Raises InputError unless the workers have this release, the videos and the same executor."""
        config, connection = self._config, self._connection
        connection.open(
            WorkerSetup(
                settings=_settings(config),
                max_frames=config.search.max_frames,
                models=self._models,
                cache_dir=config.cluster.cache_dir,
                host=socket.gethostname(),
                home=Path(os.path.expanduser("~")),
                video_sizes={video: video.stat().st_size for video in videos},
            )
        )
        first, executor = self._ask_every_worker()[0], self._stand_ins["executor"]
        executor.served_model, executor.gives_probabilities = first.served_model, first.gives_probabilities
        connection.requirements = replace(connection.requirements, model=first.model)
        self._ask_every_worker()

    def check(self, role: str) -> None:
        """Check a model on every worker, and on those that join later."""
        required = self._connection.requirements
        self._connection.requirements = replace(required, roles=(*required.roles, role))
        self._ask_every_worker()

    def call(self, function: Callable[[Runtime], T]) -> T:
        """Run it on the runtime of one worker."""
        with closing(TaskGroup(self._connection)) as tasks:
            tasks.submit(Work("vh-compare-calls", methodcaller("call", function)))
            result: T = next(tasks.results())
            return result

    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        drawn: dict[str | None, list[Job]] = defaultdict(list)  # for the next task of each worker
        with closing(TaskGroup(self._connection)) as tasks:
            while self._submit_more(jobs, drawn, tasks):
                for work, worker, results in tasks.finished():
                    fault = None
                    for job, result in zip(work.jobs, results, strict=True):
                        if isinstance(result, Outcome | HarnessError):
                            yield job, result
                        else:
                            fault = fault or result
                    if fault:  # only now, since the answers beside it are paid for
                        raise explained(worker, fault)

    def tally(self) -> Counter[str]:
        return sum(self._connection.tallies.values(), Counter())

    def close(self) -> None:
        self._connection.close()

    def _ask_every_worker(self) -> list[WorkerFacts]:
        with closing(TaskGroup(self._connection, every_worker=True)) as tasks:
            workers: list[str | None] = [*self._connection.workers()]
            for worker in workers or [None]:
                tasks.submit(Work("vh-load-models", methodcaller("facts"), worker))
            return list(tasks.results())

    def _submit_more(self, jobs: Iterator[Job], drawn: dict[str | None, list[Job]], tasks: TaskGroup) -> bool:
        """Draw jobs until each worker has as many waiting as it runs. False once all are answered."""
        self._placement.follow(workers := self._connection.workers())
        homes: list[str | None] = [*workers] or [None]
        sent = Counter[str | None]()
        for work in tasks.pending:
            sent[work.worker if work.worker in homes else homes[0]] += len(work.jobs)

        def submit(home: str | None) -> None:
            batch = drawn.pop(home)
            sent[home] += len(batch)
            tasks.submit(Work("vh-answer", methodcaller("answer", batch), home, batch))

        # The limit is for a worker that none of the next videos belongs to.
        room = 4 * self._at_once * len(homes) - sent.total() - sum(map(len, drawn.values()))
        is_last = False
        while room > 0 and any(sent[home] < 2 * self._at_once for home in homes):
            if (job := next(jobs, None)) is None:
                is_last = True
                break
            room -= 1
            batch = drawn[home := self._placement.home(job.task.video)]
            if 2 * len(batch) > self._task_size and batch[-1].task.video != job.task.video:
                submit(home)
            drawn[home].append(job)
            if len(drawn[home]) == self._task_size:
                submit(home)
        for home in list(drawn):
            if is_last or sent[home] < self._at_once:
                submit(home)
        return bool(tasks.pending)


def _settings(config: Config) -> RuntimeSettings:
    """The sections that a Runtime reads, made to mean the same on every worker."""
    sections = {name: getattr(config, name) for name in RuntimeSettings.model_fields}
    for role, section in config.models.items():
        if section.traits.is_server:
            # One name for this run's weights, so that workers that share a cache share their replies.
            revision = getattr(section, "revision", None) or uuid.uuid4().hex
            sections[role] = section.model_copy(update={"revision": revision})
        elif section.model and (path := Path(os.path.expanduser(section.model))).exists():
            sections[role] = section.model_copy(update={"model": str(path.absolute())})
    return RuntimeSettings(**sections)


def _pickled(models: Models | None) -> bytes:
    try:
        return bytes(cloudpickle.dumps(models))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"models: each worker of a cluster gets a copy of them, and they cannot be pickled: {error}. "
            "Name them in the config, or set cluster.address=null."
        ) from None
