"""Frames for a whole search from ten-minute 720p videos, beside decord asked for each call's frames.

The calls of a search are replayed in full from an empty cache. decord would take hours over them,
so it is timed on a seeded sample, which is scaled up by the number of frames.

Usage: python -m tests.benchmarks.frames   (needs the decord extra)
"""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from statistics import fmean

import numpy as np

from harness.cache import Caches
from harness.settings import CacheSettings
from harness.video import decord
from harness.video.clip import VideoLibrary
from harness.video.picture import fit
from tests.benchmarks.footage import SIZE, footage
from tests.benchmarks.frame_calls import MINUTES, search_calls
from tests.benchmarks.rows import Row, show

_THREADS = 80  # of a search with the default executor.concurrency
_RUNS = 24  # of frames that follow each other in a call
_RUN = 4  # frames
_POOL_RUN = 120


def replay(answers, path):
    """Seconds for all the calls, with hashing and indexing. Answers overlap no more than in the search."""

    def answer(calls):
        clip = library.clip(path)
        for frames, max_pixels, signal in calls:
            if signal:
                clip.describe(
                    frames, max_pixels, caches.signals, signal, lambda new: np.zeros(len(new), "f4")
                )
            else:
                clip.pictures(frames, max_pixels)

    started, futures = time.monotonic(), {}
    with tempfile.TemporaryDirectory() as folder, closing(Caches(CacheSettings(dir=folder))) as caches:
        library = VideoLibrary(caches.frames)
        with ThreadPoolExecutor(_THREADS) as pool:
            for number in sorted(range(len(answers)), key=lambda number: answers[number].after):
                for earlier in range(answers[number].after):
                    futures[earlier].result()
                futures[number] = pool.submit(answer, answers[number].calls)
        for future in futures.values():
            future.result()
        return time.monotonic() - started


class Baseline:
    """decord on all cores. It resizes as it decodes, stays open for free, and reads a pool once a video."""

    def __init__(self, path, calls):
        @cache
        def reader(max_pixels):
            width, height = fit(*SIZE, max_pixels)
            return decord.require().VideoReader(str(path), width=width, height=height)

        def seconds_a_frame(call, length):
            """Over a run of the call's frames, with the reader where the frame before them leaves it."""
            opened, frames = reader(call.max_pixels), sorted(set(call.frames))
            start = rng.randrange(max(len(frames) - length, 0) + 1)
            if start:
                opened[frames[start - 1]]
            started = time.monotonic()
            count = len(opened.get_batch(frames[start : start + length]).asnumpy())
            return (time.monotonic() - started) / count

        rng, others = random.Random(0), [call for call in calls if not call.signal]
        sample = rng.choices(others, [len(set(call.frames)) for call in others], k=_RUNS)
        self._call_s = fmean(seconds_a_frame(call, _RUN) for call in sample)
        self._pool_s = seconds_a_frame(next(call for call in calls if call.signal), _POOL_RUN)

    def seconds(self, calls, *, repeats=True):
        """For one video's calls. Without `repeats`, a call for the same frames as an earlier one is free."""
        pool = {frame for call in calls if call.signal for frame in call.frames}
        others = [(frozenset(call.frames), call.max_pixels) for call in calls if not call.signal]
        n_frames = sum(len(frames) for frames, _ in (others if repeats else set(others)))
        return len(pool) * self._pool_s + n_frames * self._call_s


def rows() -> list[Row]:
    path, answers = footage(MINUTES), search_calls()
    calls = {video: [call for answer in found for call in answer.calls] for video, found in answers.items()}
    baseline = Baseline(path, [call for found in calls.values() for call in found])
    ours = {video: replay(found, path) for video, found in answers.items()}

    def row(work, videos, *, repeats=True, target=None):
        ours_s = sum(ours[video] for video in videos)
        plain_s = sum(baseline.seconds(calls[video], repeats=repeats) for video in videos)
        verdict = (f"{target}x", plain_s / ours_s >= target) if target else ()
        plain = f"{plain_s:,.0f} s (decord, scaled from a sample of {_RUNS} calls and a pool)"
        return Row(work, f"{ours_s:.0f} s", plain, f"{plain_s / ours_s:.1f}x", *verdict)

    n_calls = sum(map(len, calls.values()))
    whole = f"Frames for a whole search from two 10-minute 720p videos, {n_calls:,} calls of scripted models"
    return [
        row(whole, ours, target=10),
        *(row(f"The same, on the {video} video alone", [video]) for video in ours),
        row("The same, where decord is spared repeated calls", ours, repeats=False),
    ]


if __name__ == "__main__":
    show(rows())
