"""A `Proposer` for any agent: lay the brief out, let the agent work, read back what it wrote."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from analysis.stats.lineage import diff
from harness.errors import DeadEndError
from harness.sandbox.host import Sandbox
from stages.axes import Charter
from stages.proposers.constraints import Constraints, Journal
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import Agent, AgentStoppedError
from stages.proposers.workspace.archive import Archive
from stages.proposers.workspace.briefs import Briefs, Facts
from stages.proposers.workspace.desk import MAX_NOTES_CHARS, NOTES, Desk
from stages.proposers.workspace.files import Files, WorkError
from stages.proposers.workspace.interface import interface
from stages.proposers.workspace.rehearsal import Rehearser
from stages.proposers.workspace.review import Reviewer
from stages.proposers.workspace.tasks import Outcome, read_charters, read_edit, read_proposals
from stages.protocols import Brief, Edit, Nomination
from stages.records import Proposal

logger = logging.getLogger(__name__)
T = TypeVar("T")

_PATIENCE = 3  # barren rounds from the start
_FIX = "Read its transcripts among the run's artifacts; use a stronger model, or raise proposer.send_backs."


class WorkspaceProposer:
    def __init__(
        self, agent: Agent, settings: ProposerSettings, terms: Constraints, journal: Journal, sandbox: Sandbox
    ) -> None:
        self._agent = agent
        self._send_backs = settings.send_backs
        self._terms = terms
        self._journal = journal
        self._briefs = Briefs(settings.templates)
        self._reviewer = Reviewer(terms, Rehearser(terms, sandbox))
        self._notes: dict[str, str] = {}  # by workspace
        self._n_rounds = 0
        self._has_succeeded = False

    def propose(self, brief: Brief) -> list[Proposal]:
        task: str = "branch" if brief.charter and brief.stage != "scale" else brief.stage
        task = "cycle" if brief.crossed else task
        outcome = self._commission(
            task, self._facts(brief), lambda files: read_proposals(files, brief, self._reviewer)
        )
        # A barren round only costs its slots, unless the agent has shown that it can do nothing else.
        self._n_rounds += 1
        self._has_succeeded |= bool(outcome.accepted)
        if not self._has_succeeded and self._n_rounds >= _PATIENCE:
            what = f"No proposal succeeded in {self._n_rounds} rounds, so the search cannot go on:"
            raise DeadEndError("\n- ".join([what, *outcome.reasons]) + f"\n{_FIX}")
        return outcome.accepted

    def nominate(self, nomination: Nomination) -> list[Charter]:
        archive = Archive(nomination.pool, nomination.pool[0])
        facts = Facts(
            self._terms,
            self._agent.has_shell,
            archive,
            nomination=nomination,
            earlier_notes=self._notes_of_others("nominate"),
        )
        outcome = self._commission(
            "nominate", facts, lambda files: read_charters(files, nomination, self._terms.families)
        )
        return outcome.accepted

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        facts = replace(self._facts(replace(brief, parents=[brief.reference.name])), avoid=avoid)
        outcome = self._commission(
            "compose", facts, lambda files: read_edit(files, brief, avoid, self._reviewer)
        )
        return next(iter(outcome.accepted), None)

    def journal_state(self) -> dict[str, Any]:
        """What it remembers between calls."""
        return {"notes": self._notes, "rounds": self._n_rounds, "has_succeeded": self._has_succeeded}

    def resume_from(self, state: dict[str, Any]) -> None:
        self._notes, self._n_rounds = state["notes"], state["rounds"]
        self._has_succeeded = state["has_succeeded"]

    def _facts(self, brief: Brief) -> Facts:
        own = _workspace_of(brief)
        return Facts(
            self._terms,
            self._agent.has_shell,
            Archive(brief.archive, brief.reference, brief.parents),
            brief,
            notes=self._notes.get(own, ""),
            earlier_notes=self._notes_of_others(own) if brief.stage == "merge" else {},
        )

    def _notes_of_others(self, own: str) -> dict[str, str]:
        return {name: notes for name, notes in self._notes.items() if name != own and notes}

    def _commission(self, task: str, facts: Facts, read_back: Callable[[Files], Outcome[T]]) -> Outcome[T]:
        with TemporaryDirectory(prefix="vh-workspace-", ignore_cleanup_errors=True) as folder:
            desk = Desk(Path(folder).resolve(), self._terms, facts.archive.question_ids, read_back)
            _lay_out(desk.folder, facts)
            sent_back: list[list[str]] = []
            for _ in range(1 + self._send_backs):
                outcome = self._attempt(desk, self._briefs.render(task, facts), read_back)
                if facts.brief and (notes := desk.notes()) is not None:
                    self._notes[_workspace_of(facts.brief)] = notes[-MAX_NOTES_CHARS:]
                    facts = replace(facts, notes=notes[-MAX_NOTES_CHARS:])
                if not outcome.reasons:
                    break
                sent_back.append(outcome.reasons)
                facts = replace(facts, reasons=outcome.reasons)
        self._journal.transcribe(f"{task}-review", {"objections": sent_back, "notes": facts.notes})
        for reason in outcome.reasons:
            logger.warning("The proposer's work was turned down (%s): %s", task, reason)
        return outcome

    def _attempt(self, desk: Desk, brief: str, read_back: Callable[[Files], Outcome[T]]) -> Outcome[T]:
        with suppress(WorkError):  # the agent may have put a folder there, and is handed the brief anyway
            Files(desk.folder).write("BRIEF.md", brief)
        stopped = []
        try:
            self._agent.work(desk, brief)
        except AgentStoppedError as error:
            stopped.append(str(error))
        outcome = read_back(Files(desk.folder))
        if outcome.reasons:
            outcome.reasons[:0] = stopped
        return outcome


def _workspace_of(brief: Brief) -> str:
    return f"axis-{brief.charter.axis.name}".replace("/", "_") if brief.charter else brief.stage


def _lay_out(folder: Path, facts: Facts) -> None:
    files = Files(folder)
    (folder / "out").mkdir()
    files.write("interface.pyi", interface() + "\n")
    facts.archive.lay_out(files)
    if facts.notes is not None:
        files.write(NOTES, facts.notes)
    for name, notes in facts.earlier_notes.items():
        files.write(f"earlier_notes/{name}.md", notes)
    backbone = facts.archive.reference.proposal.source
    for number, edit in enumerate(facts.avoid, 1):
        files.write(f"settled/{number}.diff", diff(backbone, edit.proposal.source, "H0", "edit"))
