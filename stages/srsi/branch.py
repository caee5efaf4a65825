"""A branch: one axis evolved in isolation, kept as an Optuna study with a trial for each candidate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import optuna
from optuna.trial import FrozenTrial, TrialState

from stages.axes import Charter
from stages.engine.loop import Round, Search
from stages.engine.plan import rounds_of
from stages.engine.stopping import Look, full_verdicts
from stages.protocols import Brief
from stages.records import Candidate, Stage, ranked
from stages.slots import Slot
from stages.srsi.merging import added_lines


class BranchPruner(optuna.pruners.BasePruner):
    """Prunes a trial whose chance of reaching H0 is under `alpha`, or which fails its axis's test."""

    def __init__(self, alpha: float | None) -> None:
        self._alpha = alpha or 0

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        return trial.user_attrs.get("off_axis") is not None or trial.user_attrs.get("chance", 1) < self._alpha


class Branch:
    """It reads the seeds, the pool and its own candidates, and builds only on H0 and its own."""

    def __init__(
        self,
        search: Search,
        charter: Charter,
        pool: Sequence[Candidate],
        storage: optuna.storages.BaseStorage,
        search_id: str,
    ) -> None:
        self.charter = charter
        self.name = charter.axis.name
        self.candidates: list[Candidate] = []
        self._search = search
        self._pool = pool
        self._open_trials: list[optuna.Trial] = []
        study_name = f"{search_id}/{self.name}"
        with suppress(KeyError):  # a resumed search makes its trials again, and leaves none running
            optuna.delete_study(study_name=study_name, storage=storage)
        self._study = optuna.create_study(
            storage=storage,
            study_name=study_name,
            direction="maximize",
            pruner=BranchPruner(search.settings.stop_alpha),
            sampler=optuna.samplers.RandomSampler(),  # it has no choice: the proposer makes the trials
        )
        self._study.set_user_attr("backbone", pool[0].name)

    def brief(self, stage: Stage, n_slots: int) -> Brief:
        backbone = self._pool[0]
        archive = [*self._search.seeds, *self._pool, *self.candidates]
        parents = [backbone.name, *(candidate.name for candidate in ranked(self.candidates))]
        return Brief(stage, archive, parents, backbone, [Slot()] * n_slots, self.charter)

    def propose(self, stage: Stage, n_slots: int) -> Round:
        """A round with an open trial for each proposal, which `tell` closes."""
        proposed = self._search.propose(self.brief(stage, n_slots))
        self._open_trials = [self._study.ask() for _ in proposed.proposals]
        return replace(proposed, pruners=[partial(_should_prune, trial) for trial in self._open_trials])

    def tell(self, candidates: Sequence[Candidate]) -> None:
        """Take this branch's out of the candidates that were evaluated together."""
        for candidate in candidates:
            if candidate.axis == self.name:
                self._close(self._open_trials.pop(0), candidate)
                self.candidates.append(candidate)

    def abandon(self) -> None:
        """Fail the open trials, which would otherwise show as running for ever."""
        while self._open_trials:
            self._study.tell(self._open_trials.pop(), state=TrialState.FAIL)

    def credited(self) -> tuple[list[float], list[str | None]]:
        """The verdicts against H0 that count for the axis, and their candidates' parents."""
        counted = [c for c in self.candidates if not (c.failed or c.off_axis)]
        return full_verdicts(counted), [candidate.proposal.parent for candidate in counted]

    def flagged(self) -> bool:
        """Whether most of its new code is in candidates that lie outside its charter."""
        sources = {other.name: other.proposal.source for other in (self._pool[0], *self.candidates)}
        lines = {
            candidate: added_lines(sources[str(candidate.proposal.parent)], candidate.proposal.source)
            for candidate in self.candidates
            if not candidate.failed
        }
        return (
            sum(count for candidate, count in lines.items() if candidate.off_axis) > sum(lines.values()) / 2
        )

    def _close(self, trial: optuna.Trial, candidate: Candidate) -> None:
        trial.suggest_categorical("axis", [self.name])  # optuna-dashboard wants a parameter
        trial.set_user_attr("candidate", candidate.name)
        trial.set_user_attr("stage", candidate.stage)
        trial.set_user_attr("parent", candidate.proposal.parent)
        trial.set_user_attr("off_axis", candidate.off_axis)
        if candidate.verdict is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return
        if not candidate.stopped:
            trial.report(candidate.verdict.gain_pp, step=len(candidate.scores))
        if trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self._study.tell(trial, candidate.verdict.gain_pp)


def evolve_branches(search: Search, branches: Sequence[Branch], stage: Stage, count: int) -> None:
    """Give each branch `count` more candidates.

    The branches form two teams. One team's rounds are evaluated together, sharing H0's frames and
    prefixes, while the proposer works for the other. The turns are fixed, and no branch reads
    another, so the result does not depend on which of the two is faster.
    """
    teams = [team for team in (branches[::2], branches[1::2]) if team]
    turns = [(team, size) for size in rounds_of(count) for team in teams]
    proposed: dict[int, list[Round]] = {}

    def propose(turn: int) -> None:
        team, size = turns[turn]
        proposed[turn] = [branch.propose(stage, size) for branch in team]

    try:
        for turn, (team, _) in enumerate(turns):
            if search.room() < 1:
                break
            if turn not in proposed:
                propose(turn)
            can_look_ahead = len(teams) > 1 and turn + 1 < len(turns)
            candidates = search.try_out(
                proposed.pop(turn), partial(propose, turn + 1) if can_look_ahead else None
            )
            for branch in team:
                branch.tell(candidates)
    finally:
        for branch in branches:
            branch.abandon()


def _should_prune(trial: optuna.Trial, look: Look) -> bool:
    trial.report(look.gain_pp, step=look.n_asked)
    trial.set_user_attr("chance", look.chance)
    return trial.should_prune()
