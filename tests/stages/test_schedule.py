"""Whole searches with a proposer that costs nothing: their order, their errors and their bad days."""

from contextlib import nullcontext
from itertools import count

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from harness.usage import Usage
from stages.axes import Charter
from stages.engine.loop import Search
from stages.search import run_search
from stages.settings import SearchSettings
from tests.support.recorded_scores import Sheets, backbone, child, in_threes

USAGE = Usage(frames=8, retrieve=8)
PLAN = {"opening": None, "cycle": None, "scale": 0}  # the paper's, whose branches are the largest


class Lab(Sheets):
    """A proposer too. `pause(work, stage)` is called inside each proposal and evaluation."""

    def __init__(self, pause=lambda work, stage: None, gain_pp=-3, barren=()):
        super().__init__(in_threes(90))
        self.pause, self.gain_pp, self.barren = pause, gain_pp, barren
        self.rng = np.random.default_rng(0)
        self.rounds = count(1)
        self.log, self.stage = [], "seed"
        self.storage = optuna.storages.InMemoryStorage()

    def run(self, **settings):
        self.search = Search(self, self, self, SearchSettings(**{"candidates": 60, **PLAN, **settings}))
        seed = self.proposal(backbone(self.rng, np.array(self.videos)), usage=USAGE)
        return run_search(self.search, [seed], self.storage, "search")

    def trials(self):
        names = optuna.get_all_study_names(self.storage)
        return [t for name in names for t in optuna.load_study(study_name=name, storage=self.storage).trials]

    def propose(self, brief):
        self.pause("propose", brief.stage)
        self._note("propose", [candidate.name for candidate in brief.archive])
        if next(self.rounds) in self.barren:
            return []
        reference, videos = np.array(brief.reference.scores), np.array(self.videos)
        gains = self.rng.normal(self.gain_pp, 4, len(brief.slots))
        return [self.proposal(child(self.rng, reference, videos, g), brief.parents[0], USAGE) for g in gains]

    def nominate(self, nomination):
        return [Charter(axis, "m", "r", "f", "r", 1) for axis in nomination.templates[1:]]

    def distil(self, brief, avoid):
        return None

    def evaluate(self, batches):
        self.pause("evaluate", self.stage)
        return super().evaluate(batches)

    def section(self, stage):
        return nullcontext()

    def announce(self, status):
        self.stage = status.stage
        self._note(status.axis, status.names)

    def record(self, candidate):
        self._note(candidate.name, candidate.scores, candidate.stopped)

    def report(self, name, content):
        self._note(name, content)

    transcribe = report

    def _note(self, *what):
        self.log.append(what)


def test_a_search_repeats_itself():
    first, second = Lab(), Lab()
    assert (first.run().champion.name, first.log) == (second.run().champion.name, second.log)
    assert any(candidate.stopped for candidate in first.search.evolved)


def test_branches_are_evaluated_together():
    lab = Lab()
    lab.run()
    axes = {candidate.proposal.source: candidate.axis for candidate in lab.search.evolved}
    assert max(len({axes.get(batch.source) for batch in part}) for part in lab.parts) > 1


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", ["propose", "evaluate"])
def test_an_error_in_the_branches_ends_the_search_at_once_and_leaves_no_trial_running(failing, error):
    calls = []

    def pause(work, stage):
        calls.append((work, lab.stage))
        if calls[-1] == (failing, "probe"):
            raise error

    lab = Lab(pause)
    with pytest.raises(error):
        lab.run()
    assert calls.index((failing, "probe")) == len(calls) - 1
    assert {trial.state for trial in lab.trials()} == {TrialState.FAIL}


@pytest.mark.parametrize("method", ["srsi", "brsi"])
def test_a_search_of_hopeless_candidates_ends_with_a_champion(method):
    lab = Lab(gain_pp=-30)
    finalists = lab.run(method=method)
    assert finalists.champion is finalists.best_seed
    assert not any(candidate.stopped for candidate in finalists.front)
    assert sum(candidate.stopped for candidate in lab.search.evolved) > 20
    champion = Lab(gain_pp=-30).run(method=method, seed_can_win=False, candidates=15).champion
    assert (champion.stage != "seed", len(champion.scores)) == (True, 90)


@pytest.mark.parametrize("axes", ["fixed", "proposer"])
def test_missing_charters_and_barren_rounds_do_not_end_a_search(axes):
    lab = Lab(barren={1, *range(4, 1000, 2)})
    assert lab.run(axes=axes).champion
    charters = next(entry[1]["charters"] for entry in lab.log if entry[0] == "nominate")
    plain = [charter.rationale != "r" for charter in charters]
    assert plain == [True, *[axes == "proposer"] * 3]
