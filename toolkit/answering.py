"""Running harnesses on questions, many at a time. Gold answers play no part here."""

import resource
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from harness.runtime import Outcome, Runtime, Task
from harness.sandbox.host import HarnessError

_FILES_PER_THREAD = 16


@dataclass(frozen=True, eq=False)
class Job:
    source: str
    task: Task
    keep_exchanges: bool


Done = tuple[Job, Outcome | HarnessError]


class Answerer(Protocol):
    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        """Results as they come. Jobs are drawn as late as can be, since a failure withdraws later ones."""

    def tally(self) -> Counter[str]:
        """What the executor has been asked so far, by the names of `CachedExecutor.tally`."""

    def close(self) -> None:
        """Does not wait for the questions in flight."""


class ThreadAnswerer:
    """Answers in this process."""

    def __init__(self, runtime: Runtime, concurrency: int) -> None:
        self._runtime = runtime
        # Spare threads decode frames and run harness code while the others wait for the executor.
        self._threads = concurrency + concurrency // 4
        # The threads last as long as the answerer, since each keeps a connection to every cache.
        self._pool = ThreadPoolExecutor(self._threads, "question")
        _allow_open_files(_FILES_PER_THREAD * self._threads)

    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        running: dict[Future[Outcome | HarnessError], Job] = {}
        while True:
            for job in islice(jobs, self._threads - len(running)):
                running[self._pool.submit(answer, self._runtime, job)] = job
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def tally(self) -> Counter[str]:
        return self._runtime.services.executor.tally()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


def answer(runtime: Runtime, job: Job) -> Outcome | HarnessError:
    try:
        outcome = runtime.run(job.source, job.task)
    except HarnessError as error:
        return error.with_traceback(None)
    return outcome if job.keep_exchanges else replace(outcome, exchanges=())


def _allow_open_files(count: int) -> None:
    """Raise this process's limit, which starts as low as 256, as far as the system lets it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + 256 if hard == resource.RLIM_INFINITY else min(count + 256, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
