"""Searches over harnesses whose answers are given, so that a stopped one's full score is known."""

import numpy as np

from analysis.stats.stopping import full_gains
from harness.usage import Usage
from stages.engine.loop import Round, Search
from stages.engine.policy import Policy
from stages.protocols import Brief
from stages.records import Evaluation, Proposal
from stages.settings import SearchSettings
from tests.support.scripted import harness

PLAIN = Usage(frames=8, calls=1)


class Sheets:
    """An evaluator and a ledger."""

    def __init__(self, videos):
        self.videos = list(videos)
        self.question_ids = [f"q{number:05}" for number in range(len(self.videos))]
        self.parts = []  # the batches of each call
        self._sheets = {}

    def proposal(self, scores, parent=None, usage=PLAIN):
        source = harness(f"return str({len(self._sheets)})")
        self._sheets[source] = dict(zip(self.question_ids, map(float, scores), strict=True)), usage
        return Proposal("given", source, parent)

    def evaluate(self, batches):
        self.parts.append(batches)
        return [self._evaluate(batch.question_ids, *self._sheets[batch.source]) for batch in batches]

    def _evaluate(self, question_ids, scores, usage):
        return Evaluation({key: scores[key] for key in question_ids}, dict.fromkeys(question_ids, usage))

    def announce(self, status):
        pass

    def record(self, candidate):
        pass


class Contest:
    """A search whose first evolved candidate is the reference of every later one."""

    def __init__(self, reference, videos, usage=PLAIN, **settings):
        self.sheets = Sheets(videos)
        self.search = Search(None, self.sheets, self.sheets, SearchSettings(**settings))
        self.search.score_seeds([self.sheets.proposal(np.zeros(len(reference)), usage=usage)])
        self.reference = self.search.seeds[0]
        (self.reference,) = self.run([reference], usage=usage)
        self.sheets.parts.clear()

    def run(self, sheets, policy=None, usage=PLAIN):
        name = self.reference.name
        proposals = [self.sheets.proposal(scores, name, usage) for scores in sheets]
        brief = Brief("merge", [self.reference], [name], self.reference)
        return self.search.try_out([Round(brief, proposals, policy or Policy())])


def full_verdicts(candidates):
    """With the stopped ones' estimated, as a branch estimates them from its trials."""
    stderrs = [candidate.projection.stderr_pp if candidate.stopped else 0 for candidate in candidates]
    return full_gains([candidate.verdict.gain_pp for candidate in candidates], stderrs)


def in_threes(n_questions):
    return np.arange(n_questions) // 3


def backbone(rng, videos):
    """Right on about 72%, with videos that differ in difficulty."""
    return (rng.random(len(videos)) < rng.beta(3.6, 1.4, videos.max() + 1)[videos]).astype(float)


def child(rng, reference, videos, gain_pp):
    """Answers with that verdict. 5 to 12% flip, and one video's tend to flip the same way."""
    net = round(gain_pp * len(reference) / 100)
    both_ways = max(0, round(rng.uniform(0.05, 0.12) * len(reference)) - abs(net)) // 2
    luck = rng.normal(size=videos.max() + 1)[videos] + rng.normal(size=len(videos))
    scores, by_luck = reference.copy(), np.argsort(luck)
    scores[by_luck[reference[by_luck] == 1][: both_ways + max(-net, 0)]] = 0
    scores[by_luck[reference[by_luck] == 0][::-1][: both_ways + max(net, 0)]] = 1
    return scores
