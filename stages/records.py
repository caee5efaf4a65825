"""Candidates, and all that the search knows of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from analysis.stats.intervals import Array
from analysis.stats.verdicts import Verdict
from harness.usage import Exchange, Usage

Stage = Literal["seed", "warm", "probe", "race", "compose", "merge", "scale", "brsi"]


@dataclass(frozen=True)
class Proposal:
    name: str
    source: str
    parent: str | None = None  # a candidate's name
    hypothesis: str = ""
    mechanisms: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Trace:
    """What happened on one question. Only the trace and multimodal feedback levels are given it."""

    question: str
    options: Sequence[str]
    gold: str
    prediction: str | None
    exchanges: Sequence[Exchange]


@dataclass(frozen=True)
class Evaluation:
    """Feedback by opaque question id. Blindfolded, it is a score from 0 to 1 and the counters."""

    scores: Mapping[str, float] = field(default_factory=dict)
    usages: Mapping[str, Usage] = field(default_factory=dict)
    failure: str | None = None  # blindfolded, never the text of an exception, which can quote a question
    traces: Mapping[str, Trace] = field(default_factory=dict)


@dataclass(frozen=True)
class Projection:
    """A stopped candidate's score on all questions: the reference's, plus its gain on those asked."""

    score: float
    stderr_pp: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """A proposal that has been evaluated. Its name is unique in the search."""

    proposal: Proposal
    evaluation: Evaluation
    stage: Stage
    axis: str | None = None
    reference: str | None = None  # the candidate that the verdict is against
    verdict: Verdict | None = None
    slot: str | None = None  # in the warm-up, what its traces show it to be: free, removal or intensity
    off_axis: str | None = None  # in a branch, why it fails the axis's test
    stopped: bool = False  # it could not win: its scores, verdict and usage cover only the questions asked
    projection: Projection | None = None  # if it was stopped

    @property
    def name(self) -> str:
        return self.proposal.name

    @property
    def frames(self) -> float:
        return self.usage.frames

    @property
    def failed(self) -> bool:
        return self.evaluation.failure is not None

    @property
    def fully_scored(self) -> bool:
        return not (self.failed or self.stopped)

    @cached_property
    def scores(self) -> list[float]:
        """By question id, so in the same order for every candidate that has them all."""
        return [score for _, score in sorted(self.evaluation.scores.items())]

    @cached_property
    def score(self) -> float:
        """In percent."""
        return 100 * fmean(self.scores)

    @cached_property
    def usage(self) -> Usage:
        return _mean(list(self.evaluation.usages.values()))

    def scores_on(self, question_ids: Sequence[str]) -> Array:
        """NaN where it was not asked."""
        return np.array([self.evaluation.scores.get(key, np.nan) for key in question_ids])

    def scores_beside(self, other: "Candidate") -> list[float]:
        """Its scores on the questions that the other was asked, to pair with `other.scores`."""
        if not other.stopped:
            return self.scores
        return [self.evaluation.scores[key] for key in sorted(other.evaluation.scores)]

    def usage_beside(self, other: "Candidate") -> Usage:
        """Its mean counters on the questions that the other was asked."""
        if not other.stopped:
            return self.usage
        return _mean([self.evaluation.usages[key] for key in other.evaluation.scores])


def _mean(usages: Sequence[Usage]) -> Usage:
    """Most harnesses have the same counters on every question, and then one stands for all."""
    return Usage.mean(usages[:1] if all(one is usages[0] or one == usages[0] for one in usages) else usages)
