"""A branch: one axis evolved in isolation, kept as an Optuna study with a trial for each candidate."""

from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial, TrialState

from stages.axes import Charter
from stages.loop import Search
from stages.merging import added_lines
from stages.plan import rounds_of
from stages.protocols import Brief
from stages.records import Candidate, Stage, ranked
from stages.slots import Slot


class OnAxisPruner(optuna.pruners.BasePruner):
    """Prunes a trial that fails its axis's test, so that its verdict is not credited to the axis."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        return trial.user_attrs["off_axis"] is not None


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
        self._study = optuna.create_study(
            storage=storage,
            study_name=f"{search_id}/{self.name}",
            direction="maximize",
            pruner=OnAxisPruner(),
            sampler=optuna.samplers.RandomSampler(),  # never asked: the proposer makes the trials
        )
        self._study.set_user_attr("backbone", pool[0].name)

    def brief(self, stage: Stage, n_slots: int) -> Brief:
        backbone = self._pool[0]
        archive = [*self._search.seeds, *self._pool, *self.candidates]
        parents = [backbone.name, *(candidate.name for candidate in ranked(self.candidates))]
        return Brief(stage, archive, parents, backbone, [Slot()] * n_slots, self.charter)

    def evolve(self, stage: Stage, count: int) -> None:
        for size in rounds_of(count):
            for candidate in self._search.run_round(self.brief(stage, size)):
                self._tell(candidate)
                self.candidates.append(candidate)

    def credited(self) -> tuple[list[float], list[str]]:
        """The verdicts against H0 that count for the axis, and their candidates' parents."""
        trials = self._study.get_trials(states=[TrialState.COMPLETE])
        return [trial.values[0] for trial in trials], [trial.user_attrs["parent"] for trial in trials]

    def flagged(self) -> bool:
        """Whether most of its new code is in candidates that lie outside its charter."""
        sources = {other.name: other.proposal.source for other in (self._pool[0], *self.candidates)}
        lines = {
            candidate: added_lines(sources[str(candidate.proposal.parent)], candidate.proposal.source)
            for candidate in ranked(self.candidates)
        }
        return (
            sum(count for candidate, count in lines.items() if candidate.off_axis) > sum(lines.values()) / 2
        )

    def _tell(self, candidate: Candidate) -> None:
        trial = self._study.ask()
        trial.set_user_attr("candidate", candidate.name)
        trial.set_user_attr("stage", candidate.stage)
        trial.set_user_attr("parent", candidate.proposal.parent)
        trial.set_user_attr("off_axis", candidate.off_axis)
        if candidate.verdict is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return
        trial.report(candidate.verdict.gain_pp, step=len(candidate.scores))
        if trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self._study.tell(trial, candidate.verdict.gain_pp)
