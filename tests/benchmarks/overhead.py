"""What the toolkit itself costs: the sandbox, caches, stages and tracking, with models that take no time.

Usage: python -m tests.benchmarks.overhead [VALIDATION_QUESTIONS ...]   (from the checkout; it leaves nothing)
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import toolkit
from tests.support import ScriptedModels, write_dataset


class Forgetful(ScriptedModels):
    def complete(self, requests):
        self.requests, self.pictures = [], []
        return super().complete(requests)


def timed(label, command):
    started = time.monotonic()
    result = command()
    print(f"  {label}: {time.monotonic() - started:.1f} s", flush=True)
    return result


def measure(questions):
    write_dataset(Path(), n_videos=questions)
    overrides = {"data.path": "questions.jsonl", "cache.dir": "cache", "harness.frames": 4}
    models = Forgetful().models
    print(f"{questions} + {questions} questions")
    for label in ("evaluate uniform, empty cache", "evaluate uniform, all cached"):
        timed(label, lambda: toolkit.evaluate("uniform", "default", overrides, models=models))
    search = {**overrides, "search.candidates": 15}
    result = timed("evolve, 15 candidates", lambda: toolkit.evolve("default", search, models=models))
    timed("analyze", lambda: toolkit.analyze(result.run_id))
    print(f"  peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    for size in sys.argv[1:] or ["24", "450"]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(int(size))
