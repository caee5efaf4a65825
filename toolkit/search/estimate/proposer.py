"""What a model would read and write as the proposer of a dry search."""

import json
from collections.abc import Sequence

from stages.axes import Charter
from stages.proposers.constraints import Constraints
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.archive import Archive
from stages.proposers.workspace.briefs import Briefs, TemplateVariables
from stages.proposers.workspace.toolbox import schemas
from stages.protocols import Brief, Edit, Nomination, Proposer
from stages.records import Proposal
from toolkit.search.estimate.answers import Amounts
from toolkit.search.estimate.trial import CHARS_A_TOKEN

# Assumed, since trying one real brief would cost more than all the rest of a check.
TURNS = 8  # for a brief
WRITTEN, RESULTS = 600, 1200  # tokens in a turn: the model's, and those that its tools return
TOKENS_A_SECOND = 50


class BriefedProposer:
    """Lets another proposer do the work, and adds the tokens of a model with the real briefs to `totals`."""

    def __init__(
        self, stand_in: Proposer, settings: ProposerSettings, constraints: Constraints, totals: Amounts
    ) -> None:
        self._stand_in = stand_in
        self._settings = settings
        self._constraints = constraints
        self._totals = totals
        self._briefs = Briefs(settings.templates)
        self._has_shell = settings.backend == "command"

    def propose(self, brief: Brief) -> list[Proposal]:
        task: str = "branch" if brief.charter and brief.stage != "scale" else brief.stage
        self._count("cycle" if brief.crossed else task, self._variables(brief))
        return self._stand_in.propose(brief)

    def nominate(self, nomination: Nomination) -> list[Charter]:
        archive = Archive(nomination.pool, nomination.pool[0], self._constraints.objective)
        self._count(
            "nominate", TemplateVariables(self._constraints, self._has_shell, archive, None, nomination)
        )
        return self._stand_in.nominate(nomination)

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        self._count("compose", self._variables(brief))
        return self._stand_in.distil(brief, avoid)

    def _variables(self, brief: Brief) -> TemplateVariables:
        archive = Archive(brief.archive, brief.reference, self._constraints.objective, brief.parents)
        return TemplateVariables(self._constraints, self._has_shell, archive, brief, notes="")

    def _count(self, task: str, variables: TemplateVariables) -> None:
        """Each turn reads all before it, and a prompt cache holds what the last turn read."""
        opening = (
            len(self._briefs.render(task, variables) + json.dumps(schemas(frames=False))) / CHARS_A_TOKEN
        )
        turns = TURNS if self._has_shell else min(TURNS, self._settings.turns)
        reads = [opening + turn * (WRITTEN + RESULTS) for turn in range(turns)]
        self._totals["briefs"] += 1
        self._totals["brief_tokens"] += opening
        self._totals["proposer_calls"] += turns
        self._totals["proposer_read"] += sum(reads)
        self._totals["proposer_cached"] += sum(reads[:-1])
        self._totals["proposer_written"] += turns * WRITTEN
