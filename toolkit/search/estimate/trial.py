"""What a call, a picture and a frame cost with these models and videos, measured on a few of each."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean

from harness.answers.prompts import kind_of, standard_prompt
from harness.cache import Store
from harness.errors import RequestRefusedError
from harness.machine import usable_cpus
from harness.models.executor import Reply, Request
from harness.runtime import Runtime, Task
from harness.video.clip import Clip
from harness.video.picture import Picture

Shown = tuple[tuple[str, Picture], ...]

CHARS_A_TOKEN = 4
SMALL = 0.25  # the share of the usual pixels at which a second picture is priced

_NOTE_PROMPTS = ("What does this image show? Answer in a few words.", "Say what happens in this image.")
_SPARSE, _DENSE = 64, 16  # frames decoded: far apart in all, and along the pool of each clip
_MODEL_PICTURES = 16  # the most that the retriever and the detector are tried on


@dataclass(frozen=True)
class Probe:
    """The mean of some calls, or pictures, that were sent at once."""

    seconds: float = 0  # of the whole batch, divided by its size
    calls: float = 0
    read: float = 0  # tokens
    cached: float = 0  # of those read
    written: float = 0
    replies: Sequence[Reply] = ()


@dataclass(frozen=True)
class TrialRates:
    frames: float  # in a call of `shown` and `shown_again`
    prompt_chars: float
    text: Probe  # a question without pictures
    shown: Probe  # on frames that the model has encoded before
    shown_again: Probe  # on a prefix that it has just read
    new_picture: Probe
    small_picture: Probe  # one call on its own
    note: Probe  # a free reply
    retriever: Probe
    detector: Probe


@dataclass(frozen=True)
class Footage:
    seek_s: float  # for a frame far from the last one
    pool_s: float  # for the next frame of a pool
    seen: int  # different pictures among those decoded
    novelty: float  # the chance that another frame is a new picture, by Good and Turing's estimate

    def pictures_among(self, frames: float) -> float:
        """Caches go by content, so a picture that recurs is encoded and captioned once."""
        return min(frames, self.seen + (frames - self.seen) * self.novelty)


def measure_rates(tasks: Sequence[Task], frames: int, runtime: Runtime) -> TrialRates:
    """`uniform` must have answered the tasks, on that many frames. Marks keep the caches from answering."""
    limits, services = runtime.settings.harness, runtime.services
    clips = [runtime.videos.clip(one.video, one.end_s, one.start_s) for one in tasks]
    pictures = [clip.pictures(clip.uniform(frames), limits.max_pixels) for clip in clips]
    prompts = [
        standard_prompt(one.question, one.options, clip.duration_s, kind_of(one.options, one.is_open))
        for one, clip in zip(tasks, clips, strict=True)
    ]

    def timed(work: Callable[[], object], size: int) -> Probe:
        before, started = services.executor.tally(), time.monotonic()
        with suppress(RequestRefusedError):
            work()
        seconds, spent = time.monotonic() - started, services.executor.tally() - before
        names = ("paid_calls", "prompt_tokens", "reused_tokens", "output_tokens")
        calls, read, cached, written = (spent[name] / size for name in names)
        return Probe(seconds / size, calls, read, cached, written)

    def ask(shown: Sequence[Shown], texts: Sequence[str], tokens: int) -> Probe:
        calls = [[Request(one, f"{_mark()} {text}", tokens)] for one, text in zip(shown, texts, strict=False)]
        replies: list[Reply] = []
        with ThreadPoolExecutor(len(calls)) as pool:
            probe = timed(
                lambda: replies.extend(chain(*pool.map(services.executor.complete, calls))), len(calls)
            )
        return replace(probe, replies=replies or [Reply("", {})])

    many = [_labelled(some) for some in pictures]
    single = [_labelled([_fresh(some[len(some) // 2])]) for some in pictures]
    width, height = pictures[0][0].image().size
    small = clips[0].pictures(clips[0].uniform(frames)[:1], max(1, round(SMALL * width * height)))
    sample = [some[0] for some in pictures[:_MODEL_PICTURES]]
    detected = sample[: 2 * runtime.settings.detector.traits.has_model]
    return TrialRates(
        frames=fmean(map(len, pictures)),
        prompt_chars=fmean(map(len, prompts)),
        text=ask([()] * len(tasks), prompts, limits.answer_tokens),
        shown=ask(many, prompts, limits.answer_tokens),
        shown_again=ask(many, prompts, limits.answer_tokens),
        new_picture=ask(single, prompts, limits.answer_tokens),
        note=ask(single, _NOTE_PROMPTS * len(tasks), limits.note_tokens),
        small_picture=ask([_labelled(small)], prompts, limits.answer_tokens),
        retriever=timed(lambda: services.retriever.embed_pictures([*map(_fresh, sample)]), len(sample)),
        detector=timed(lambda: services.detector.detect([*map(_fresh, detected)], ["person"]), len(detected))
        if detected
        else Probe(),
    )


def measure_footage(tasks: Sequence[Task], runtime: Runtime) -> Footage:
    """Decodes past the cache, on all cores. Each task must be on a clip of its own."""
    limits = runtime.settings.harness
    clips = [Clip(runtime.videos.open(one.video), one.end_s, Store(), one.start_s) for one in tasks]

    def decode(some: Sequence[Clip], choose: Callable[[Clip], list[int]]) -> tuple[float, list[str]]:
        def digests(clip: Clip) -> list[str]:
            with suppress(RequestRefusedError):
                return [picture.digest for picture in clip.pictures(choose(clip), limits.max_pixels)]
            return []

        started = time.monotonic()
        with ThreadPoolExecutor(usable_cpus()) as pool:
            found = [digest for part in pool.map(digests, some) for digest in part]
        return (time.monotonic() - started) / max(len(found), 1), found

    # Many videos begin and end in black, which says nothing of the rest.
    seek_s, found = decode(clips, lambda clip: clip.uniform(_SPARSE // len(clips) + 2)[1:-1] or [0])
    pool_s, _ = decode(
        clips[: usable_cpus()], lambda clip: clip.pool(limits.pool_fps, limits.pool_frames)[:_DENSE]
    )
    counts = list(Counter(found).values())
    return Footage(seek_s, pool_s, len(counts), counts.count(1) / len(found) if found else 1)


def _mark() -> str:
    return str(uuid.uuid4().int)[-6:]


def _labelled(pictures: Sequence[Picture]) -> Shown:
    """The first label is new, so that no prefix cache knows them."""
    return tuple((f"<{place or _mark()}.5 seconds>", one) for place, one in enumerate(pictures))


def _fresh(picture: Picture) -> Picture:
    """The same pixels under another digest: decoders ignore what follows the end of a JPEG."""
    return Picture(picture.jpeg + uuid.uuid4().bytes)
