"""A branch: one axis evolved in isolation. Its Optuna study has a trial for each candidate.

The race decides from the trials in the storage. A trial's value is its verdict, and its attributes are:

- `candidate`, `stage` and `parent`;
- `off_axis`: why it fails its axis's test, or None;
- `added_lines`: the lines of code that it adds to its parent, unless it failed;
- `chance`: of reaching H0, when early stopping last asked;
- `partial_verdict_pp` and `stderr_pp`, if it was stopped: its verdict on the questions that it was asked, and
  the error of that as an estimate of its verdict on all.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import optuna
from optuna.trial import FrozenTrial, TrialState

from analysis.stats.stopping import full_gains
from stages.axes import Charter
from stages.engine.loop import Round, Search, round_sizes
from stages.engine.policy import Policy
from stages.engine.stopping import InterimResult
from stages.merging import added_lines
from stages.protocols import Brief
from stages.records import Candidate, Stage
from stages.slots import Slot
from stages.srsi.schedule import room_before_scale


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
        # A resumed search makes its trials again. Those from before the stop would count twice, or too soon.
        with suppress(KeyError):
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
        parents = [one.name for one in (backbone, *self._search.objective.ranked(self.candidates))]
        return Brief(stage, archive, parents, backbone, [Slot()] * n_slots, self.charter)

    def propose(self, stage: Stage, n_slots: int) -> Round:
        """A round with an open trial for each proposal, which `tell` closes."""
        proposed = self._search.propose(self.brief(stage, n_slots), Policy(axis=self.charter.axis))
        self._open_trials = [self._study.ask() for _ in proposed.proposals]
        return replace(proposed, pruners=[partial(_should_prune, trial) for trial in self._open_trials])

    def tell(self, candidates: Sequence[Candidate]) -> None:
        """Close the trials of this branch's candidates, which may have been evaluated among others."""
        for candidate in candidates:
            if candidate.axis == self.name:
                self._close(self._open_trials.pop(0), candidate)
                self.candidates.append(candidate)

    def abandon(self) -> None:
        """Fail the open trials, which would otherwise show as running for ever."""
        while self._open_trials:
            self._study.tell(self._open_trials.pop(), state=TrialState.FAIL)

    def credited(self) -> tuple[list[float], list[str | None]]:
        """The verdicts against H0 of the trials on the axis, estimated if stopped, and their parents."""
        trials = [trial for trial in self._scored_trials() if not trial.user_attrs["off_axis"]]
        gains = [trial.user_attrs.get("partial_verdict_pp", trial.values[0]) for trial in trials]
        stderrs = [trial.user_attrs.get("stderr_pp", 0) for trial in trials]
        return full_gains(gains, stderrs), [trial.user_attrs["parent"] for trial in trials]

    def flagged(self) -> bool:
        """Whether most of its new code is in trials that fail the axis's test."""
        trials = [trial.user_attrs for trial in self._scored_trials()]
        off_axis = sum(trial["added_lines"] for trial in trials if trial["off_axis"])
        return bool(off_axis > sum(trial["added_lines"] for trial in trials) / 2)

    def _scored_trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))

    def _close(self, trial: optuna.Trial, candidate: Candidate) -> None:
        proposal = candidate.proposal
        trial.suggest_categorical("axis", [self.name])  # optuna-dashboard wants a parameter
        trial.set_user_attr("candidate", candidate.name)
        trial.set_user_attr("stage", candidate.stage)
        trial.set_user_attr("parent", proposal.parent)
        trial.set_user_attr("off_axis", candidate.off_axis)
        if candidate.verdict is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return
        parent = next(one for one in (self._pool[0], *self.candidates) if one.name == proposal.parent)
        trial.set_user_attr("added_lines", added_lines(parent.proposal.source, proposal.source))
        if candidate.projection:
            # A pruned trial's value is its last report: a gain in mean score, where a verdict counts hits.
            trial.set_user_attr("partial_verdict_pp", candidate.verdict.gain_pp)
            trial.set_user_attr("stderr_pp", candidate.projection.stderr_pp)
        else:
            trial.report(candidate.verdict.gain_pp, step=len(candidate.scores))
        if trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self._study.tell(trial, candidate.verdict.gain_pp)


def evolve_branches(search: Search, branches: Sequence[Branch], stage: Stage, count: int) -> None:
    """Give each branch `count` more candidates.

    The branches form two teams that take turns. A team's rounds are evaluated together, so that they
    share H0's frames and prefixes. The other team's proposals are asked for before the results are
    recorded, which is the order of the steps in every stored journal.
    """
    teams = [team for team in (branches[::2], branches[1::2]) if team]
    turns = [(team, size) for size in round_sizes(count) for team in teams]

    def propose(team: Sequence[Branch], size: int) -> list[Round]:
        return [branch.propose(stage, size) for branch in team]

    proposed: list[Round] = []
    try:
        for following, (team, size) in enumerate(turns, 1):
            if room_before_scale(search) < 1:
                break
            candidates = search.evaluate(proposed or propose(team, size))
            proposed = propose(*turns[following]) if len(teams) > 1 and following < len(turns) else []
            search.record(candidates)
            for branch in team:
                branch.tell(candidates)
    finally:
        for branch in branches:
            branch.abandon()


def _should_prune(trial: optuna.Trial, result: InterimResult) -> bool:
    trial.report(result.gain_pp, step=result.n_asked)
    trial.set_user_attr("chance", result.chance)
    return trial.should_prune()
