"""A search's answers, replies and marks, which its journal gives before any harness or model is asked."""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from harness.bill import CapReachedError, UnpaidError
from harness.cache import Store, content_key
from harness.models.executor import Request
from harness.models.metering import CallMeter
from harness.runtime import Outcome
from harness.sandbox.host import HarnessError
from harness.usage import Usage
from toolkit.data.questions import Question
from toolkit.evaluation.local_runner import Done, Job, Runner
from toolkit.evaluation.paid_work import PaidWork
from toolkit.resume.journal import Journal
from toolkit.resume.manifest import refuse

_OUTCOME = TypeAdapter(Outcome)


class JournalWork(PaidWork):
    def __init__(self, journal: Journal, revision: str, meter: CallMeter | None = None) -> None:
        self.revision = revision
        self._meter = meter
        self._journal = journal

    @property
    def is_replaying(self) -> bool:
        return self._journal.replaying or self._journal.inheriting

    def replies(self, cache: Store) -> Store:
        return _KeptReplies(cache, self._journal, self._meter)

    def answers(self, runner: Runner, questions: Sequence[Question]) -> Runner:
        return _KeptAnswers(runner, self._journal, {one.path: one.video for one in questions})

    def marks(self, scorer_version: str) -> Store:
        return _KeptMarks(self._journal, scorer_version)


class _KeptAnswers:
    """No finished question runs through the sandbox again, nor can its time limit decide otherwise."""

    def __init__(self, runner: Runner, journal: Journal, videos: Mapping[Path, str]) -> None:
        self._runner = runner
        self._journal = journal
        self._videos = videos  # their names, since the folder may move

    def answer_all(self, jobs: Iterator[Job]) -> Iterator[Done]:
        # Until a job is new, each result goes out before the next is drawn: a crash withdraws later jobs.
        for job in jobs:
            if (kept := self._kept(job)) is None:
                yield from self._answer_rest(chain([job], jobs))
                return
            yield job, kept

    def tally(self) -> Counter[str]:
        return self._runner.tally()

    def close(self) -> None:
        self._runner.close()

    def _answer_rest(self, jobs: Iterator[Job]) -> Iterator[Done]:
        """Raises CapReachedError only when no question is in flight, so that none spends what is kept."""
        found: deque[Done] = deque()
        unpaid: list[Job] = []

        def is_new(job: Job) -> bool:
            if (kept := self._kept(job)) is not None:
                found.append((job, kept))
            return kept is None

        for job, result in self._runner.answer_all(filter(is_new, takewhile(lambda _: not unpaid, jobs))):
            if isinstance(result, UnpaidError):
                unpaid.append(job)
                continue
            yield job, self._keep(job, result)
            while found:
                yield found.popleft()
        yield from found
        if unpaid:
            raise CapReachedError

    def _keep(self, job: Job, result: Outcome | HarnessError) -> Outcome | HarnessError:
        """Two rows that ask the same thing both get the first result, as they will in a replay."""
        # A stop may come of the failures before it, as when a server refuses most questions.
        first = self._journal.keep(
            self._key(job), packed := _packed(result), settled=isinstance(result, Outcome)
        )
        return result if first == packed else _unpacked(first)

    def _kept(self, job: Job) -> Outcome | HarnessError | None:
        packed = self._journal.kept(self._key(job))
        return None if packed is None else _unpacked(packed)

    def _key(self, job: Job) -> str:
        task = vars(job.task) | {"video": self._videos[job.task.video]}
        if job.task.start_s is None:  # as in the journals that have no such field
            del task["start_s"]
        return content_key("answer", job.source, task, job.keep_exchanges)


def _packed(result: Outcome | HarnessError) -> bytes:
    if isinstance(result, Outcome):
        return json.dumps(result, default=_fields_of).encode()
    text = str(result).removeprefix(result.kind).removeprefix(": ")
    return json.dumps({"error": type(result).__name__, "kind": result.kind, "text": text}).encode()


def _fields_of(record: Any) -> dict[str, object]:
    """As `asdict`, which would copy every value first."""
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def _unpacked(packed: bytes) -> Outcome | HarnessError:
    fields = json.loads(packed)
    if "error" in fields:
        kinds = {kind.__name__: kind for kind in HarnessError.__subclasses__()}
        return kinds.get(fields["error"], HarnessError)(fields["kind"], fields["text"])
    # Validation would turn the whole numbers among the counters into floats.
    return replace(_OUTCOME.validate_python(fields), usage=Usage(**fields["usage"]))


class _KeptReplies(Store):
    """The first reply to each of a search's calls, whatever becomes of the cache or the server's address."""

    def __init__(self, cache: Store, journal: Journal, meter: CallMeter | None) -> None:
        self.meter = meter
        self._cache = cache
        self._journal = journal

    def map(
        self, items: Sequence[Any], key: Callable[[Any], str], compute: Callable[[list[Any]], Iterable[bytes]]
    ) -> list[bytes]:
        def keep(request: Request, reply: bytes) -> bytes:
            return self._journal.keep(_call_key(request), reply)

        replies = [self._journal.kept(_call_key(request)) for request in items]
        new = [request for request, reply in zip(items, replies, strict=True) if reply is None]
        # A paid reply is kept as it comes in, and one from the cache once all are there.
        fetched = self._cache.map(new, key, lambda unpaid: map(keep, unpaid, compute(unpaid)))
        kept = map(keep, new, fetched)
        return [reply or next(kept) for reply in replies]


class _KeptMarks(Store):
    """Of the user's scorer, which may be a model. One that was mended must give the earlier marks again."""

    def __init__(self, journal: Journal, version: str) -> None:
        self._journal = journal
        self._version = version  # empty for the scorer that the search began with

    def get(self, key: str, compute: Callable[[], bytes]) -> bytes:
        mark = self._journal.kept(own := key + self._version) or self._journal.keep(own, compute())
        if (first := self._journal.keep(key, mark)) != mark:
            refuse([f"data.scorer gave a prediction {float(first):g}, and now gives it {float(mark):g}."])
        return mark


def _call_key(request: Request) -> str:
    return content_key("reply", request.prefix, request.prompt, request.max_tokens)
