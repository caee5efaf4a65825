"""Running harnesses on questions, many at a time. Gold answers play no part here."""

import resource
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Protocol

from harness.machine import usable_cpus
from harness.runtime import Outcome, Runtime, Task
from harness.sandbox.host import HarnessError
from harness.settings import ExecutorSettings

_FILES_PER_THREAD = 16
_LOOK_S = 0.01  # how soon a question begins after another has turned to wait for the executor


@dataclass(frozen=True, eq=False)
class Job:
    source: str
    task: Task
    keep_exchanges: bool


Done = tuple[Job, Outcome | HarnessError]


class Runner(Protocol):
    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        """Results as they come. Jobs are drawn as late as can be, since a failure withdraws later ones."""

    def tally(self) -> Counter[str]:
        """What the executor has been asked so far, by the names of `CachedExecutor.tally`."""

    def close(self) -> None:
        """Does not wait for the questions in flight."""


class LocalRunner:
    """Answers in this process. Many questions wait for the executor, while few at a time do other work."""

    def __init__(self, runtime: Runtime, concurrency: int) -> None:
        self._runtime = runtime
        self._threads = questions_at_once(runtime.settings.executor, concurrency)
        # More would only contend for the cores, hold memory, and put off the end of a harness that loops.
        self._working = min(4 * usable_cpus(), 32)
        # The threads last as long as the runner, since each keeps a connection to every cache.
        self._pool = ThreadPoolExecutor(self._threads, "question")
        _allow_open_files(_FILES_PER_THREAD * self._threads)
        self._begun = 0
        self._changed = threading.Condition()
        self._closed = False

    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        running: dict[Future[Outcome | HarnessError], Job] = {}
        finished: SimpleQueue[Future[Outcome | HarnessError]] = SimpleQueue()
        while True:
            for job in islice(jobs, max(self._limit() - len(running), 0)):
                running[future := self._pool.submit(answer, self._runtime, job)] = job
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future = finished.get(timeout=_LOOK_S)
            except Empty:
                continue
            yield running.pop(future), future.result()

    def begin(self, job: Job) -> Future[Outcome | HarnessError]:
        """Wait until there is room for it. For threads that share the runner, in place of `answer_all`."""
        with self._changed:
            while self._begun >= self._limit() and not self._closed:
                self._changed.wait(_LOOK_S)
            self._begun += 1
        future = self._pool.submit(answer, self._runtime, job)
        future.add_done_callback(self._end)
        return future

    def tally(self) -> Counter[str]:
        return self._runtime.services.executor.tally()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._closed = True

    def _limit(self) -> int:
        return min(self._threads, self._working + self._runtime.services.executor.waiting)

    def _end(self, _: object) -> None:
        with self._changed:
            self._begun -= 1
            self._changed.notify()


def questions_at_once(executor: ExecutorSettings, concurrency: int) -> int:
    """Spare ones decode frames and run harness code while the others wait for the executor."""
    # An endpoint needs more, since there a call also waits for the first one on the same frames.
    return 3 * concurrency if executor.traits.is_server else concurrency + concurrency // 4


def answer(runtime: Runtime, job: Job) -> Outcome | HarnessError:
    try:
        outcome = runtime.run(job.source, job.task)
    except HarnessError as error:
        error.__context__ = None  # which would keep the question's frames in memory
        return error.with_traceback(None)
    return outcome if job.keep_exchanges else replace(outcome, exchanges=())


def _allow_open_files(count: int) -> None:
    """Raise this process's limit, which starts as low as 256, as far as the system lets it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + 256 if hard == resource.RLIM_INFINITY else min(count + 256, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
