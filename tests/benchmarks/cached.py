"""Questions a second through the harness, sandbox, caches and tracking, when every call is cached.

Each command runs once to fill the caches, and is then timed whole, from loading its config to its last
write to MLflow. Python's imports are not counted. Frames are 640 × 360, and all settings are the defaults.

Usage: python -m tests.benchmarks.cached
"""

import toolkit
from harness.seeds import SEEDS
from tests.benchmarks.rows import Row, show
from tests.benchmarks.workload import (
    SETTINGS,
    InstantModels,
    Stopwatch,
    scratch,
    write_questions,
    write_videos,
)

_FPS = 4  # the rate of the pool, which is then every frame
_TARGET = 300


def rows():
    with scratch():
        lay_out(videos=6, seconds=60)
        yield row("the nine seeds, 450 questions each, 1-minute videos", seeds)
        yield row("a whole search of 15 candidates, 450 + 90 questions", search)
    with scratch():
        lay_out(videos=1, seconds=600)
        yield row("the nine seeds, 450 questions each, 10-minute videos", seeds)


def lay_out(videos, seconds):
    # Each link ends a frame sooner than the last, so that it has frames and a pool of its own.
    write_questions(write_videos(videos, seconds * _FPS, _FPS), 450, 90, lambda lap: seconds - lap / _FPS)


def seeds(models):
    watch = Stopwatch()
    for seed in SEEDS:
        watch.run(toolkit.evaluate, seed, "default", SETTINGS, models=models)
    return watch


def search(models):
    return Stopwatch().run(toolkit.evolve, "default", {**SETTINGS, "search.candidates": 15}, models=models)


def row(work, command):
    first, again = command(InstantModels().models), command((instant := InstantModels()).models)
    if instant.calls:
        raise RuntimeError(f"{instant.calls} calls were not cached.")
    rate = again.answers / again.seconds
    return Row(
        f"Every call cached: {work}",
        f"{again.answers:,} answers in {again.seconds:.1f} s",
        f"{first.seconds:.1f} s while filling the caches",
        f"{rate:.0f} questions/s",
        f"{_TARGET} questions/s",
        rate >= _TARGET,
    )


if __name__ == "__main__":
    show(rows())
