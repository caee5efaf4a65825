"""Whether one call gets one answer: from replica to replica, and from one time to the next."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil

from analysis.stats.agreement import difference_p
from harness.context import standard_prompt
from harness.errors import InputError, RequestRefusedError
from harness.models.executor import Executor, Reply, Request
from harness.runtime import Runtime
from harness.runtime.dialogue import time_label
from harness.runtime.primitives import read_answer
from toolkit.data.questions import Question
from toolkit.data.tokens import fold

_COMPARED = 48  # questions that each replica is asked
_ROUNDING = 0.1  # the share of them on which equal weights may differ, as on unlike GPUs
_REPEATS = (2, 4, 8)  # of each question that they differ on, until that is shown to be more than noise
_ALPHA = 0.001

Ask = Callable[[Sequence[Request]], Sequence[Reply | None]]


@dataclass(frozen=True)
class Repeats:
    calls: int  # that were sent again
    changed: int  # those whose answer was not the first one


@dataclass(frozen=True)
class _Call:
    """The one that `uniform` makes."""

    question: Question
    request: Request
    duration_s: float

    def answer(self, reply: Reply | None) -> Hashable:
        """Spans that are a little apart count as one answer."""
        answer = reply and read_answer(reply.text, self.question.options, self.duration_s, self.question.kind)
        if isinstance(answer, tuple):
            return tuple(round(4 * second / self.duration_s) for second in answer)
        return answer and fold(answer)


def spread(questions: Sequence[Question], most: int) -> Sequence[Question]:
    return questions[:: max(1, len(questions) // most)][:most]


def require_like_replicas(runtime: Runtime, questions: Sequence[Question]) -> None:
    """Raises InputError if a replica answers unlike the first, by more than either differs from itself."""
    urls = runtime.settings.executor.replicas
    ask_replica = getattr(runtime.services.executor.executor, "ask_replica", None)
    if len(urls) < 2 or len(questions) < 2 or ask_replica is None:
        return
    calls, asks = _calls(runtime, spread(questions, _COMPARED)), [partial(ask_replica, url) for url in urls]
    first, *others = (_answers(ask, calls) for ask in asks)
    for url, ask, other in zip(urls[1:], asks[1:], others, strict=True):
        differing = [call for call, ours, theirs in zip(calls, first, other, strict=True) if ours != theirs]
        if len(differing) > _ROUNDING * len(calls) and _is_more_than_noise(differing, asks[0], ask):
            raise InputError(
                f"executor.base_url: the replicas {urls[0]} and {url} disagree on {len(differing)} of "
                f"{len(calls)} questions, which is more than each differs from itself. A score would "
                "depend on which answered. List only servers with the same weights, precision and settings."
            )


def measure_repeats(runtime: Runtime, questions: Sequence[Question], wanted: int) -> Repeats:
    """Send each question's call again, past the cache, until about `wanted` calls have been repeated."""
    ask = partial(_ask_each, runtime.services.executor.executor, runtime.settings.executor.concurrency)
    calls = _calls(runtime, questions)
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


def _calls(runtime: Runtime, questions: Sequence[Question]) -> list[_Call]:
    limits, calls = runtime.settings.harness, []
    for one in questions:
        clip = runtime.videos.clip(one.path, one.end_s, one.start_s)
        frames = clip.uniform(min(limits.frames, limits.call_frames))
        with suppress(RequestRefusedError):  # a frame cannot be decoded
            pictures = clip.pictures(frames, limits.max_pixels)
            shown = tuple(zip((time_label(clip, frame) for frame in frames), pictures, strict=True))
            prompt = standard_prompt(one.text, one.options, clip.duration_s, one.kind)
            calls.append(_Call(one, Request(shown, prompt, limits.answer_tokens), clip.duration_s))
    return calls
