"""Whole tracked searches at any size in seconds: all is real but the answers, which are simulated.

Each line of a harness moves every answer's margin a little, so a child shares most answers with its parent.
"""

import json
import shutil
import zlib
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

import toolkit
from harness.runtime import Outcome
from harness.runtime.dry_run import dry_run
from harness.settings import HarnessSettings
from tests.support.scripted import ScriptedModels, make_unique, write_video

CONFIG = {"data.path": "questions.jsonl", "cache.dir": "cache"}


def write_questions(validation, held_out):
    """In the working folder, three to a video. The right option is always the first."""
    write_video(Path("0.mp4"), ["grey"] * 4)
    rows = []
    for number in range(validation + held_out):
        if not (video := Path(f"{number // 3}.mp4")).exists():
            make_unique(shutil.copy("0.mp4", video))
        split = "validation" if number < validation else "held-out"
        question = f"What is shown in scene {number}"
        rows.append(
            {
                "video": video.name,
                "question": question,
                "options": ["this", "that"],
                "answer": "A",
                "split": split,
            }
        )
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def evolve(overrides=(), **options):
    size = len(Path("questions.jsonl").read_text().splitlines())
    with patch("toolkit.evaluation.context.LocalRunner", lambda *_: _Puppet(size)):
        return toolkit.evolve("default", CONFIG | dict(overrides), models=ScriptedModels().models, **options)


class _Puppet:
    def __init__(self, size):
        self._size = size
        self._harness = cache(self._work_out)
        self._line = cache(self._effect)

    def answer_all(self, jobs):
        for job in jobs:
            number = int(job.task.question.split()[-1])
            margins, usage = self._harness(job.source)
            sighted = not job.task.blind and job.task.video.stem == str(number // 3)
            right = margins[number] > 0 if sighted else zlib.crc32(f"{job.source}{number}".encode()) % 3 == 0
            sure = {"A": 0.7, "B": 0.3} if right else {"A": 0.3, "B": 0.7}
            yield job, Outcome("A" if right else "B", usage, probabilities=sure)

    def tally(self):
        return Counter()

    def close(self):
        pass

    def _work_out(self, source):
        usage = dry_run(source, HarnessSettings(), 0.4)
        difficulty = np.random.default_rng(0).normal(0.25, 1, self._size)
        lines = sorted(set(source.splitlines()))
        return difficulty + 0.03 * np.log2(usage.frames / 16) + sum(map(self._line, lines)), usage

    def _effect(self, line):
        rng = np.random.default_rng(zlib.crc32(line.encode()))
        return rng.normal(0.001, 0.015) + rng.normal(0, 0.07, self._size)
