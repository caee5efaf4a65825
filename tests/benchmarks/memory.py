"""Peak memory without models: the proportional set size of a command and all its child processes.

A search at ten times the paper's questions has 900,000 answers, which would take most of an hour. So in
the two searches only each harness's first 4 answers come from the sandbox. The others are copies of
those, with a prediction and probabilities of their own. The scorer, stages, proposer and MLflow are real,
and keep all that they would keep; no candidate is stopped early. Their times leave out the answering,
whose cost for each question is in `cached` and `endpoint`.

What answering holds is measured apart, with nothing copied: seeds on hour-long videos against the mock
endpoint, with as many questions in flight as the defaults allow. That covers the indexes and pools of
such videos, whose pictures are small to save decoding. A last run sends 140 frames of full size a call.

Usage: python -m tests.benchmarks.memory
"""

import multiprocessing
import random
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import psutil

import toolkit
from harness.runtime import Outcome
from tests.benchmarks.footage import repeat
from tests.benchmarks.mock_server import mock_server
from tests.benchmarks.rows import Row, show
from tests.benchmarks.workload import (
    SETTINGS,
    InstantModels,
    Stopwatch,
    scratch,
    write_questions,
    write_videos,
)
from toolkit.evaluation.local_runner import LocalRunner

_REAL_ANSWERS = 4
_TARGET_GB = 1.5


def rows() -> list[Row]:
    (paper, paper_gb), (tenfold, tenfold_gb) = peak(search, 1), peak(search, 10)
    each_us = [1e6 * watch.seconds / watch.answers for watch in (paper, tenfold)]
    with mock_server() as (url, _):
        hour, dense = peak(hour_long, url), peak(many_frames, url)
    return [
        row("156 candidates, 450 + 2,250 questions (answers mostly copied)", paper, paper_gb),
        row("156 candidates, 4,500 + 22,500 questions (answers mostly copied)", tenfold, tenfold_gb),
        row("three seeds on 80 hour-long videos", *hour),
        row("140 frames a call", *dense),
        Row(
            "A search's time outside answering, at ten times the questions",
            f"{each_us[1]:.0f} µs an answer",
            f"{each_us[0]:.0f} µs at the paper's size",
            f"{tenfold.seconds / paper.seconds:.1f}× the time",
            "linear",
            each_us[1] <= each_us[0],
        ),
    ]


def row(work, watch, gb):
    ours = f"{watch.answers:,} answers in {watch.seconds:.0f} s"
    return Row(f"Memory: {work}", ours, "", f"{gb:.2f} GB", f"{_TARGET_GB} GB", gb < _TARGET_GB)


def peak(work, argument):
    """What the work returns in a fresh process, and that tree's peak in GB, sampled twice a second."""
    with scratch(), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future, largest = pool.submit(work, argument), 0
        worker = psutil.Process(multiprocessing.active_children()[0].pid)
        while not wait([future], timeout=0.5).done:
            largest = max(largest, sum(map(_bytes, [worker, *worker.children(recursive=True)])))
        return future.result(), largest / 1e9


def _bytes(process):
    with suppress(psutil.Error):
        memory = process.memory_full_info()
        return getattr(memory, "pss", memory.uss)
    return 0


def search(scale):
    write_questions(write_videos(2, 80, 4, (64, 48)), 450 * scale, 2250 * scale)
    with patch.object(LocalRunner, "answer_all", _mostly_copied(LocalRunner.answer_all)):
        settings = {**SETTINGS, "search.stop_alpha": None}
        return Stopwatch().run(toolkit.evolve, "default", settings, models=InstantModels().models)


def _mostly_copied(answer_all):
    real, rng = defaultdict(list), random.Random(0)

    def copying(runner, jobs):
        for job in jobs:
            if len(known := real[job.source]) < _REAL_ANSWERS:
                known.extend(result for _, result in answer_all(runner, iter([job])))
            if isinstance(result := rng.choice(known), Outcome):
                odds = {letter: rng.random() for letter in "ABCD"}
                result = replace(
                    result,
                    prediction=max(odds, key=odds.get),
                    probabilities=odds,
                    usage=replace(result.usage),
                )
            yield job, result

    return copying


def hour_long(url):
    (minute,) = write_videos(1, 60 * 30, 30, (64, 48))
    # Each link ends a little sooner than the last, so that it has a pool of its own in memory.
    write_questions([repeat(minute, Path("hour.mp4"), 60)], 240, 0, lambda lap: 3600 - lap / 30)
    settings = {**SETTINGS, "executor.base_url": url, "harness.pool_fps": 1.125}
    watch, models = Stopwatch(), InstantModels().retriever_only
    for seed in ("dense_uniform", "aks", "memo_multiturn"):
        watch.run(toolkit.evaluate, seed, "default", settings, models=models)
    return watch


def many_frames(url):
    write_questions(write_videos(6, 160, 4), 300, 0, lambda lap: 40 - lap / 4)
    settings = {**SETTINGS, "executor.base_url": url, "harness.frames": 140}
    return Stopwatch().run(toolkit.evaluate, "uniform", "default", settings)


if __name__ == "__main__":
    show(rows())
