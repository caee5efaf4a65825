"""An evaluator that scores source by a rule, with no model."""

import random
from contextlib import nullcontext
from functools import cache

from harness.runtime.dry_run import dry_run
from harness.settings import HarnessSettings
from stages.records import Evaluation

LIMITS = HarnessSettings(frames=8, pool_fps=0.2)


class World:
    """An evaluator and a ledger. More frames are worth nothing here."""

    def __init__(self, effects, usage_of=lambda source: dry_run(source, LIMITS, 0.9)):
        rng = random.Random(0)
        self.difficulty = {f"q{number:03}": rng.random() for number in range(300)}
        self.question_ids = self.videos = list(self.difficulty)
        self.effects = effects
        self.reports = {}
        self._usage_of = usage_of
        self._evaluate = cache(self._evaluate)

    def evaluate(self, batches):
        return [self._evaluate(batch.source) for batch in batches]

    def _evaluate(self, source):
        skill = 0.5 + sum(effect for text, effect in self.effects.items() if text in source)
        rng = random.Random(source)
        noise = 0.1 if self.effects else 0
        scores = {key: float(hard + rng.gauss(0, noise) < skill) for key, hard in self.difficulty.items()}
        return Evaluation(scores, dict.fromkeys(scores, self._usage_of(source)))

    def section(self, stage):
        return nullcontext()

    def announce(self, status):
        pass

    def record(self, candidate):
        pass

    def transcribe(self, name, content):
        pass

    def report(self, name, content):
        self.reports[name] = content
