"""A `Proposer` for any agent: lay the brief out, let the agent work, read back what it wrote."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from analysis.stats.lineage import diff
from harness.errors import NoProposalError
from harness.sandbox.host import Sandbox
from stages.axes import Charter
from stages.proposers.constraints import Constraints, ProposerLog
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import Agent, AgentStoppedError
from stages.proposers.workspace.archive import Archive
from stages.proposers.workspace.briefs import Briefs, TemplateVariables
from stages.proposers.workspace.dry_runs import DryRunner
from stages.proposers.workspace.files import Files, WorkError
from stages.proposers.workspace.folder import MAX_NOTES_CHARS, NOTES, FolderWorkspace
from stages.proposers.workspace.interface import interface
from stages.proposers.workspace.review import Reviewer
from stages.proposers.workspace.tasks import ReviewedWork, read_charters, read_edit, read_proposals
from stages.protocols import Brief, Edit, Nomination
from stages.records import Proposal

logger = logging.getLogger(__name__)
T = TypeVar("T")

_PATIENCE = 3  # rounds from the start in which nothing is accepted
_FIX = "Read its transcripts among the run's artifacts; use a stronger model, or raise proposer.send_backs."


class WorkspaceProposer:
    def __init__(
        self,
        agent: Agent,
        settings: ProposerSettings,
        constraints: Constraints,
        log: ProposerLog,
        sandbox: Sandbox,
    ) -> None:
        self._agent = agent
        self._send_backs = settings.send_backs
        self._constraints = constraints
        self._log = log
        self._briefs = Briefs(settings.templates)
        self._reviewer = Reviewer(constraints, DryRunner(constraints, sandbox))
        self._notes: dict[str, str] = {}  # by workspace
        self._n_rounds = 0
        self._has_succeeded = False

    def propose(self, brief: Brief) -> list[Proposal]:
        task: str = "branch" if brief.charter and brief.stage != "scale" else brief.stage
        task = "cycle" if brief.crossed else task
        work = self._ask(
            task, self._variables(brief), lambda files: read_proposals(files, brief, self._reviewer)
        )
        # A round without a proposal only costs its slots, unless no round has ever had one.
        self._n_rounds += 1
        self._has_succeeded |= bool(work.accepted)
        if not self._has_succeeded and self._n_rounds >= _PATIENCE:
            what = f"No proposal succeeded in {self._n_rounds} rounds, so the search cannot go on:"
            raise NoProposalError("\n- ".join([what, *work.reasons]) + f"\n{_FIX}")
        return work.accepted

    def nominate(self, nomination: Nomination) -> list[Charter]:
        archive = Archive(nomination.pool, nomination.pool[0], self._constraints.objective)
        variables = TemplateVariables(
            self._constraints,
            self._agent.has_shell,
            archive,
            nomination=nomination,
            earlier_notes=self._notes_of_others("nominate"),
        )
        work = self._ask(
            "nominate", variables, lambda files: read_charters(files, nomination, self._constraints.families)
        )
        return work.accepted

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        variables = replace(self._variables(replace(brief, parents=[brief.reference.name])), avoid=avoid)
        work = self._ask("compose", variables, lambda files: read_edit(files, brief, avoid, self._reviewer))
        return next(iter(work.accepted), None)

    def journal_state(self) -> dict[str, Any]:
        """What it remembers between calls."""
        return {"notes": self._notes, "rounds": self._n_rounds, "has_succeeded": self._has_succeeded}

    def resume_from(self, state: dict[str, Any]) -> None:
        self._notes, self._n_rounds = state["notes"], state["rounds"]
        self._has_succeeded = state["has_succeeded"]

    def _variables(self, brief: Brief) -> TemplateVariables:
        own = _workspace_of(brief)
        return TemplateVariables(
            self._constraints,
            self._agent.has_shell,
            Archive(brief.archive, brief.reference, self._constraints.objective, brief.parents),
            brief,
            notes=self._notes.get(own, ""),
            earlier_notes=self._notes_of_others(own) if brief.stage == "merge" else {},
        )

    def _notes_of_others(self, own: str) -> dict[str, str]:
        return {name: notes for name, notes in self._notes.items() if name != own and notes}

    def _ask(
        self, task: str, variables: TemplateVariables, read_back: Callable[[Files], ReviewedWork[T]]
    ) -> ReviewedWork[T]:
        """Have the agent do the task in a new folder. What is not accepted goes back with the reasons."""
        with TemporaryDirectory(prefix="vh-workspace-", ignore_cleanup_errors=True) as folder:
            workspace = FolderWorkspace(
                Path(folder).resolve(), self._constraints, variables.archive.question_ids, read_back
            )
            _lay_out(workspace.folder, variables)
            sent_back: list[list[str]] = []
            for _ in range(1 + self._send_backs):
                work = self._attempt(workspace, self._briefs.render(task, variables))
                if variables.brief and (notes := workspace.notes()) is not None:
                    self._notes[_workspace_of(variables.brief)] = notes[-MAX_NOTES_CHARS:]
                    variables = replace(variables, notes=notes[-MAX_NOTES_CHARS:])
                if not work.reasons:
                    break
                sent_back.append(work.reasons)
                variables = replace(variables, reasons=work.reasons)
        self._log.transcribe(f"{task}-review", {"objections": sent_back, "notes": variables.notes})
        for reason in work.reasons:
            logger.warning("The proposer's work was turned down (%s): %s", task, reason)
        return work

    def _attempt(self, workspace: FolderWorkspace[T], brief: str) -> ReviewedWork[T]:
        with suppress(WorkError):  # the agent may have put a folder there, and is handed the brief anyway
            Files(workspace.folder).write("BRIEF.md", brief)
        stopped = []
        try:
            self._agent.work(workspace, brief)
        except AgentStoppedError as error:
            stopped.append(str(error))
        work = workspace.read_back(Files(workspace.folder))
        if work.reasons:
            work.reasons[:0] = stopped
        return work


def _workspace_of(brief: Brief) -> str:
    return f"axis-{brief.charter.axis.name}".replace("/", "_") if brief.charter else brief.stage


def _lay_out(folder: Path, variables: TemplateVariables) -> None:
    files = Files(folder)
    (folder / "out").mkdir()
    files.write("interface.pyi", interface() + "\n")
    variables.archive.lay_out(files)
    if variables.notes is not None:
        files.write(NOTES, variables.notes)
    for name, notes in variables.earlier_notes.items():
        files.write(f"earlier_notes/{name}.md", notes)
    backbone = variables.archive.reference.proposal.source
    for number, edit in enumerate(variables.avoid, 1):
        files.write(f"settled/{number}.diff", diff(backbone, edit.proposal.source, "H0", "edit"))
