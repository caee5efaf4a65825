"""Ways to run the `llm` proposer against a mock server."""

from harness.runtime.dry_run import dry_run
from stages.proposers.constraints import Constraints
from stages.proposers.factory import open_proposer
from stages.proposers.settings import ProposerSettings
from stages.records import Evaluation, Proposal
from tests.support.agents import (
    ANSWER,
    LIMITS,
    RETRIEVE,
    Diary,
    brief_of,
    call,
    candidate,
    declared,
)
from tests.support.scripted import harness

CONSTRAINTS = Constraints(LIMITS)
SOURCE = harness(RETRIEVE, "frames.sort()", ANSWER)
HAND_IN = [
    call("write", path="out/1.py", content=SOURCE),
    call("write", path="out/1.json", content=declared()),
]


def settings_of(server, **fields):
    given = {"model": "m", "base_url": server.url, "api_key_env": "PROPOSER_KEY", "retries": 1, **fields}
    return ProposerSettings(backend="llm", **given)


def propose(server, *turns, constraints=CONSTRAINTS, diary=None, parent=None, **fields):
    """Play the turns, hand in a sound candidate, and return what answered each turn."""
    answers = []

    def model(brief):
        for turn in turns:
            answers.append((yield turn))
        yield HAND_IN

    server.model = model
    with open_proposer(settings_of(server, **fields), constraints, diary or Diary()) as proposer:
        proposals = proposer.propose(brief_of(parent or candidate()))
    assert proposals == [Proposal("idea", SOURCE, "base", "H.", ("m",))]
    return answers


class Judge:
    """An evaluator that adds a tenth of the questions for each good line."""

    question_ids = videos = tuple(f"q{number:02}" for number in range(20))

    def evaluate(self, batches):
        return [self._evaluate(batch.source) for batch in batches]

    def _evaluate(self, source):
        solved = 10 + 2 * sum(text in source for text in ("ctx.retrieve(", "idea_", "[::-1]"))
        scores = {key: float(number < solved) for number, key in enumerate(self.question_ids)}
        return Evaluation(scores, dict.fromkeys(scores, dry_run(source, LIMITS, 0.9)))
