"""The share of an endpoint's capacity that a command uses: 64 calls at once, of 200 ms each.

The mock server runs on the same cores. Frames are real JPEGs of 640 × 360, which an earlier run has
decoded into the cache; there are more of them than the caches in memory hold. Replies are not cached.
A command is timed whole, with its checks, proposals and tracking, but without Python's imports.

Usage: python -m tests.benchmarks.endpoint
"""

from statistics import fmean

import toolkit
from tests.benchmarks.mock_server import CALL_S, SLOTS, mock_server
from tests.benchmarks.rows import Row, show
from tests.benchmarks.workload import (
    SETTINGS,
    InstantModels,
    Stopwatch,
    scratch,
    write_questions,
    write_videos,
)

_VIDEOS, _FRAMES = 96, 32
_CAPACITY = SLOTS / CALL_S


def rows():
    with scratch():
        videos = write_videos(_VIDEOS, _FRAMES, fps=1)
        yield from evaluation(videos, 4500)
        yield from evaluation(videos, 450)
        yield from search(videos)


def lay_out(videos, validation, held_out):
    # Each link ends a frame sooner than the last, so that only its own three questions share frames.
    write_questions(videos, validation, held_out, lambda lap: _FRAMES - lap)
    toolkit.evaluate("uniform", "default", SETTINGS, split="all", models=InstantModels().models)


def evaluation(videos, questions):
    lay_out(videos, questions, 0)
    return measure(f"`evaluate uniform`, {questions:,} questions", {}, toolkit.evaluate, "uniform")


def search(videos):
    lay_out(videos, 450, 90)
    toolkit.evaluate("clip_topk", "default", SETTINGS, split="all", models=InstantModels().models)
    return measure(
        "a whole search of 15 candidates, 450 + 90 questions", {"search.candidates": 15}, toolkit.evolve
    )


def measure(work, settings, command, *arguments):
    with mock_server() as (url, served):
        settings = {**SETTINGS, **settings, "executor.base_url": url, "executor.revision": None}
        watch = Stopwatch().run(
            command, *arguments, "default", settings, models=InstantModels().retriever_only
        )
        calls = served()[2:]  # the first two check the server
    share = len(calls) / watch.seconds / _CAPACITY
    working = len(calls) / (calls[-1]["start"] + CALL_S - calls[0]["start"]) / _CAPACITY
    repeated, cached = (sum(call[name] for call in calls) for name in ("repeated", "cached"))
    return [
        Row(
            f"A mock endpoint: {work}",
            f"{len(calls):,} calls of {fmean(call['bytes'] for call in calls) / 1e6:.1f} MB in "
            f"{watch.seconds:.1f} s; {cached / repeated:.0%} of repeated frames found in its prefix cache",
            f"{_CAPACITY:.0f} calls/s",
            f"{share:.0%} ({working:.0%} from the first call to the last)",
            "90%",
            share >= 0.9,
        )
    ]


if __name__ == "__main__":
    show(rows())
