"""What the search is handed: an evaluator, a ledger and a proposer.

All that a proposer of your own needs can be imported from here.
"""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from analysis.stats.warmup import WarmReport
from stages.axes import Axis, Charter
from stages.records import Candidate, Evaluation, Proposal, Stage
from stages.slots import Slot

__all__ = [
    "Axis",
    "Brief",
    "Candidate",
    "Charter",
    "Edit",
    "Evaluation",
    "EvaluationRequest",
    "Evaluator",
    "Ledger",
    "Nomination",
    "Proposal",
    "Proposer",
    "Slot",
    "Status",
]


@dataclass(frozen=True)
class EvaluationRequest:
    source: str
    question_ids: Sequence[str]


class Evaluator(Protocol):
    @property
    def question_ids(self) -> Sequence[str]:
        """Opaque ids of the validation questions. There is no way to name a held-out one."""

    @property
    def videos(self) -> Sequence[Hashable]:
        """A label for each of `question_ids`. Questions with the same label are not taken as independent."""

    def evaluate(self, requests: Sequence[EvaluationRequest]) -> list[Evaluation]:
        """An evaluation for each request, which may name any part of the questions."""


@dataclass(frozen=True)
class Status:
    """A round that is about to be evaluated."""

    stage: Stage
    axis: str | None  # or several, with commas, whose rounds are evaluated together
    names: Sequence[str]
    champion: Candidate | None
    candidates_left: int  # at most, this round's included


class Ledger(Protocol):
    def section(self, stage: Stage) -> AbstractContextManager[None]:
        """Hold what is recorded inside. The probe's section goes on through the race."""

    def announce(self, status: Status) -> None: ...

    def record(self, candidate: Candidate) -> None: ...

    def report(self, name: str, content: object) -> None:
        """Keep a dataclass, or lists and dicts of them."""

    def transcribe(self, name: str, content: object) -> None:
        """Keep, in the same forms, what a proposer was asked and what it gave."""


@dataclass(frozen=True)
class Brief:
    """Everything that a proposer may know for one call."""

    stage: Stage
    archive: Sequence[Candidate]  # what it may read
    parents: Sequence[str]  # those that a proposal may descend from
    reference: Candidate  # what verdicts are against: the champion, or H0 in a branch
    slots: Sequence[Slot] = ()
    charter: Charter | None = None
    suggested: Sequence[str] = ()  # parents that BRSI's parent rule recommends
    crossed: bool = False  # whether the best proposals will be merged with one another, line by line
    price_pp: float = 0  # the points that a doubling of cost must earn when parents are chosen

    def parent_of(self, proposal: Proposal) -> Candidate:
        return next(other for other in [self.reference, *self.archive] if other.name == proposal.parent)


@dataclass(frozen=True)
class Nomination:
    """A request for a charter for each template, and for free-form axes with tests of the proposer's own."""

    report: WarmReport
    pool: Sequence[Candidate]  # H0 first
    templates: Sequence[Axis]
    free_form: int  # at most this many; with no templates, the proposer chooses every axis


@dataclass(frozen=True)
class Edit:
    """H0 with the smallest change that carries a branch's mechanism."""

    proposal: Proposal
    drawn_from: Sequence[str]  # the branch's candidates
    expected_pp: float


class Proposer(Protocol):
    """Writes harnesses. A class that `proposer.backend` names is called with `(settings, constraints)`.

    The search journals what it returns, and a resumed search does not ask for that again. If it remembers
    earlier calls, it should also have `journal_state()`, which returns JSON data, and `resume_from(state)`.
    """

    def propose(self, brief: Brief) -> list[Proposal]:
        """At most one proposal for each slot. The parent of each must be one of `brief.parents`."""

    def nominate(self, nomination: Nomination) -> list[Charter]:
        """The charters of the axes to race. A template that is given none gets a plain one."""

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        """One edit of the brief's reference, or None. `avoid` holds edits whose lines it must leave alone."""
