"""The Answerer that spreads questions over a Dask cluster."""

import os
import pickle
import socket
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty
from typing import Any

import cloudpickle

from harness.errors import InputError
from harness.runtime import Outcome
from harness.runtime.services import Models
from harness.sandbox.host import HarnessError
from harness.settings import RuntimeSettings
from toolkit.config.settings import Config
from toolkit.evaluation.cluster.board import Board, Inbox
from toolkit.evaluation.cluster.crew import POLL_S, Crew
from toolkit.evaluation.cluster.worker import Order, Role
from toolkit.evaluation.local_runner import Done, Job

_ROLES: tuple[Role, ...] = ("executor", "retriever", "detector")


@dataclass
class _OnWorkers:
    """Stands in the driver's Runtime for a model that only the workers load."""

    check: Callable[[], None]
    # Of the executor, as the workers found them.
    served_model: str | None = None
    gives_probabilities: bool = True

    def close(self) -> None:
        pass


class DaskRunner:
    """Answers on the workers, once `start` has returned."""

    def __init__(self, address: str, config: Config, models: Models | None) -> None:
        self._address = address
        self._config = config
        self._models = _pickled(models)
        # More than the executor takes, so that it stays busy while frames are decoded and results travel.
        self._board = Board(3 * config.executor.concurrency)
        self._crew: Crew | None = None
        self._stand_ins: list[Any] = [_OnWorkers(partial(self._check, role)) for role in _ROLES]

    @property
    def stand_ins(self) -> Models:
        """Models for the driver's Runtime, which answer nothing and pass their checks on to the workers."""
        return Models(*self._stand_ins)

    def start(self, videos: Iterable[Path]) -> None:
        """Raises InputError unless the workers have this release, the videos and the same executor."""
        config = self._config
        order = Order(
            settings=_settings(config),
            max_frames=config.search.max_frames,
            models=self._models,
            cache_dir=config.cluster.cache_dir,
            host=socket.gethostname(),
            home=Path(os.path.expanduser("~")),
            video_sizes={video: video.stat().st_size for video in videos},
        )
        self._crew = Crew(self._address, config.cluster.wait_s, self._board, order)
        self._crew.start()
        if facts := self._crew.model.facts:
            executor = self._stand_ins[0]
            executor.served_model, executor.gives_probabilities = (
                facts.served_model,
                facts.gives_probabilities,
            )

    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        inbox, pending = Inbox(), 0
        try:
            while True:
                while (not pending or self._board.wants_more()) and (job := next(jobs, None)):
                    self._board.post(job, inbox)
                    pending += 1
                if not pending:
                    return
                if done := self._receive(inbox):
                    pending -= 1
                    yield done
        finally:
            self._board.withdraw(inbox)

    def tally(self) -> Counter[str]:
        return self._board.tally()

    def close(self) -> None:
        if self._crew:
            self._crew.close()

    def _check(self, role: Role) -> None:
        if self._crew:
            self._crew.check(role)

    def _receive(self, inbox: Inbox) -> Done | None:
        with suppress(Empty):
            job, result = inbox.get(timeout=POLL_S)
            if isinstance(result, Outcome | HarnessError):
                return job, result
            raise result
        if self._crew:
            self._crew.raise_failure()
        return None


def _settings(config: Config) -> RuntimeSettings:
    """The sections that a Runtime reads, made to mean the same on every worker."""
    sections = {name: getattr(config, name) for name in RuntimeSettings.model_fields}
    for role in _ROLES:
        section = sections[role]
        if section.backend == "openai":
            # One name for this run's weights, so that workers that share a cache share their replies.
            sections[role] = section.model_copy(update={"revision": section.revision or uuid.uuid4().hex})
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
