"""Whether one call gets one answer: from replica to replica, and from one time to the next."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import TypeVar

from analysis.stats.agreement import difference_p
from harness.answers.prompts import Kind, kind_of, standard_prompt
from harness.errors import InputError, RequestRefusedError
from harness.models.executor import Executor, Reply, Request
from harness.runtime import Runtime, Task
from harness.runtime.answers import read_answer
from harness.runtime.executor_calls import time_label
from toolkit.data.questions import Question
from toolkit.data.tokens import fold
from toolkit.evaluation.server import server_facts, within_cap

_COMPARED = 48  # questions that each replica is asked
_ROUNDING = 0.1  # the share of them on which equal weights may differ, as on unlike GPUs
_REPEATS = (2, 4, 8)  # of each question that they differ on, until that is shown to be more than noise
_ALPHA = 0.001

T = TypeVar("T")
Ask = Callable[[Sequence[Request]], Sequence[Reply | None]]


@dataclass(frozen=True)
class Repeats:
    calls: int  # that were sent again
    changed: int  # those whose answer was not the first one


@dataclass(frozen=True)
class _Call:
    """The one that `uniform` makes."""

    options: tuple[str, ...]
    kind: Kind
    request: Request
    duration_s: float

    def answer(self, reply: Reply | None) -> Hashable:
        """Spans that are a little apart count as one answer."""
        answer = reply and read_answer(reply.text, self.options, self.duration_s, self.kind)
        if isinstance(answer, tuple):
            return tuple(round(4 * second / self.duration_s) for second in answer)
        return answer and fold(answer)


def spread(questions: Sequence[Question], most: int) -> Sequence[Question]:
    return questions[:: max(1, len(questions) // most)][:most]


def require_like_replicas(runtime: Runtime, questions: Sequence[Question]) -> None:
    """Raises InputError if a replica answers unlike the first, by more than either differs from itself."""
    if len(runtime.settings.executor.replicas) > 1 and len(questions) > 1:
        beside_the_model(runtime, partial(_compare_replicas, tasks_of(spread(questions, _COMPARED))))


def measure_repeats(runtime: Runtime, questions: Sequence[Question], wanted: int) -> Repeats:
    """Send each question's call again, past the cache, until about `wanted` calls have been repeated."""
    return beside_the_model(runtime, partial(_repeat, tasks_of(questions), wanted))


def beside_the_model(runtime: Runtime, function: Callable[[Runtime], T]) -> T:
    """On a cluster only the workers reach the model, so one of them runs it."""
    on_worker = getattr(runtime.services.executor.executor, "on_worker", None)
    result: T = on_worker(function) if on_worker else function(runtime)
    return result


def tasks_of(questions: Sequence[Question]) -> list[Task]:
    """Without their gold answers, which never go to a worker."""
    return [
        Task(one.path, one.text, one.options, one.end_s, is_open=one.is_open, start_s=one.start_s)
        for one in questions
    ]


def _compare_replicas(tasks: Sequence[Task], runtime: Runtime) -> None:
    urls = runtime.settings.executor.replicas
    if not (ask_replica := runtime.services.executor.ask_replica):
        return
    calls, asks = _calls(runtime, tasks), [partial(ask_replica, url) for url in urls]
    first, *others = (_answers(ask, calls) for ask in asks)
    for url, ask, other in zip(urls[1:], asks[1:], others, strict=True):
        differing = [call for call, ours, theirs in zip(calls, first, other, strict=True) if ours != theirs]
        if len(differing) > _ROUNDING * len(calls) and _is_more_than_noise(differing, asks[0], ask):
            raise InputError(
                f"executor.base_url: the replicas {urls[0]} and {url} disagree on {len(differing)} of "
                f"{len(calls)} questions, which is more than each differs from itself. A score would "
                "depend on which answered. List only servers with the same weights, precision and settings."
            )


def _repeat(tasks: Sequence[Task], wanted: int, runtime: Runtime) -> Repeats:
    ask = partial(_ask_each, runtime.services.executor.executor, runtime.settings.executor.concurrency)
    calls = _calls(runtime, tasks)
    first, *again = (_answers(ask, calls) for _ in range(1 + ceil(wanted / max(len(calls), 1))))
    changed = sum(ours != theirs for answers in again for ours, theirs in zip(first, answers, strict=True))
    return Repeats(len(again) * len(calls), changed)


def _is_more_than_noise(calls: Sequence[_Call], *pair: Ask) -> bool:
    """The answers that picked these calls out are not used again."""
    rounds: list[list[list[Hashable]]] = [[], []]
    for repeats in _REPEATS:
        for ask, answers in zip(pair, rounds, strict=True):
            answers += [_answers(ask, calls) for _ in range(repeats - len(answers))]
        if difference_p(*(list(zip(*answers, strict=True)) for answers in rounds)) < _ALPHA:
            return True
    return False


def _answers(ask: Ask, calls: Sequence[_Call]) -> list[Hashable]:
    return list(map(_Call.answer, calls, ask([call.request for call in calls])))


def _ask_each(executor: Executor, concurrency: int, requests: Sequence[Request]) -> list[Reply | None]:
    def ask(request: Request) -> Reply | None:
        with suppress(RequestRefusedError):
            return next(iter(executor.complete([request])))
        return None

    pool = ThreadPoolExecutor(concurrency)
    try:
        return list(pool.map(ask, requests))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _calls(runtime: Runtime, tasks: Sequence[Task]) -> list[_Call]:
    limits, calls = within_cap(runtime.settings, server_facts(runtime)).harness, []
    for one in tasks:
        clip, kind = runtime.videos.clip(one.video, one.end_s, one.start_s), kind_of(one.options, one.is_open)
        frames = clip.uniform(min(limits.frames, limits.call_frames))
        with suppress(RequestRefusedError):  # a frame cannot be decoded
            pictures = clip.pictures(frames, limits.max_pixels)
            shown = tuple(zip((time_label(clip, frame) for frame in frames), pictures, strict=True))
            prompt = standard_prompt(one.question, one.options, clip.duration_s, kind)
            request = Request(shown, prompt, limits.answer_tokens)
            calls.append(_Call(one.options, kind, request, clip.duration_s))
    return calls
