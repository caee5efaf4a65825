"""The world's validation side as an Evaluator that counts its cost, and a Ledger that keeps reports."""

from collections import defaultdict
from contextlib import nullcontext

from stages.records import Evaluation
from tests.support.world.designs import parse


class OutOfFramesError(Exception):
    """The next batch would pass the limit. Nothing of it was charged."""


class Evaluator:
    """A harness pays its frames once for each question. Asking again is free, as from the product's cache."""

    def __init__(self, world, limit=float("inf")):
        self.question_ids = [f"q{number:06}" for number in range(world.kind.questions)]
        self.videos = [f"v{number:06}" for number in world.videos("validation")]
        self.frames = 0.0
        self.limit = limit
        self._world = world
        self._answers = {}
        self._asked = defaultdict(set)

    def evaluate(self, batches):
        return [self.ask(batch.source, batch.question_ids) for batch in batches]

    def ask(self, source, question_ids):
        design = parse(source)
        new = set(question_ids) - self._asked[design]
        if self.frames + len(new) * design.usage.frames > self.limit:
            raise OutOfFramesError
        self.frames += len(new) * design.usage.frames
        self._asked[design] |= new
        if design not in self._answers:
            answers = self._world.answers(design, "validation").tolist()
            self._answers[design] = dict(zip(self.question_ids, answers, strict=True))
        answers = self._answers[design]
        scores = {key: answers[key] for key in question_ids}
        return Evaluation(scores, dict.fromkeys(scores, design.usage))

    def best(self):
        """The best on validation of those that were asked every question. A tie goes to fewer frames."""
        whole = [design for design in self._answers if len(self._asked[design]) == len(self.question_ids)]
        return max(whole, key=lambda design: (sum(self._answers[design].values()), -design.usage.frames))


class Ledger:
    def __init__(self):
        self.reports = {}

    def section(self, stage):
        return nullcontext()

    def announce(self, status):
        pass

    def record(self, candidate):
        pass

    def report(self, name, content):
        self.reports[name] = content

    def transcribe(self, name, content):
        pass
