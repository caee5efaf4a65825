"""Caps, and how a budget is shared among the stages."""

import pytest

from stages.engine.loop import Round, Search
from stages.protocols import Brief
from stages.records import Proposal
from stages.settings import SearchSettings
from stages.srsi.schedule import current_plan
from tests.support.searches import PAPER, QUESTIONS, SEED_FRAMES, run, stages_of
from tests.support.world.designs import SEEDS, Part
from tests.support.world.evaluator import Evaluator, Ledger
from tests.support.world.proposer import Proposer
from tests.support.world.world import World
from tests.support.world.worlds import Kind


@pytest.mark.parametrize("settings", [{}, PAPER, {"method": "brsi"}], ids=["default", "paper", "brsi"])
def test_a_search_fills_a_cap_on_frames_and_keeps_to_it(settings):
    cap = 2000 * QUESTIONS
    search, finalists = run(total_frames=cap, candidates=1000, **settings)
    assert 0.75 * cap < search.evaluator.frames <= search.budget.charged <= cap + 3 * 256 * QUESTIONS / 4
    assert finalists.champion in search.objective.ranked(search.evolved)
    if "method" not in settings:
        assert {"warm", "probe", "race", "compose", "merge"} <= set(stages_of(search))
        assert ("scale" in stages_of(search)) == (not settings)


@pytest.mark.parametrize("spare", [-20_000, 1, 3000, 12_000, 25_000, 40_000])
@pytest.mark.parametrize("method", ["srsi", "brsi"])
def test_however_tight_the_cap_there_is_a_champion_with_a_full_score(method, spare, caplog):
    search, finalists = run(total_frames=SEED_FRAMES + spare, method=method)
    assert len(finalists.champion.scores) == QUESTIONS
    assert finalists.champion.score >= finalists.best_seed.score
    assert ("used up search.total_frames" in caplog.text) == (not search.evolved) == (spare < 0)
    assert search.budget.charged <= SEED_FRAMES + max(spare, 0) + 5 * 80 * QUESTIONS / 4  # one part over


@pytest.mark.parametrize("paid_for", [1, 2, 3])
def test_a_cap_stops_only_those_that_it_cannot_pay_for(paid_for):
    evaluator = Evaluator(World(Kind(questions=QUESTIONS), 0))
    settings = SearchSettings(total_frames=(1 + paid_for) * 16 * QUESTIONS + 8 * QUESTIONS * (paid_for < 3))
    search = Search(None, evaluator, Ledger(), settings)
    search.score_seeds([Proposal("seed", SEEDS["uniform"].source)])
    designs = [SEEDS["uniform"].with_parts(retrieve_a=Part(variant)) for variant in range(3)]
    proposals = [Proposal("child", design.source, "seed") for design in designs]
    children = search.try_out([Round(Brief("brsi", search.seeds, ["seed"], search.seeds[0]), proposals)])
    assert len(search.objective.ranked(children)) == paid_for


def test_a_cap_on_the_proposer_s_tokens():
    search, _ = run(proposer_tokens=50_000)
    assert 35 <= search.proposer.proposals <= 50
    assert {"warm", "race", "merge", "scale"} <= set(stages_of(search))


def test_a_cap_on_hours():
    search, _ = run(hours=5)
    assert 35 <= search.proposer.proposals <= 50
    assert {"warm", "race", "merge", "scale"} <= set(stages_of(search))


def test_a_cap_that_is_never_near_changes_nothing():
    free, capped = (run(candidates=60, **caps)[0] for caps in ({}, {"total_frames": 10**12, "hours": 1e6}))
    assert [c.proposal for c in free.evolved] == [c.proposal for c in capped.evolved]


def test_a_small_budget_keeps_the_paper_s_plan():
    ours, theirs = (run(candidates=15, **rules)[0] for rules in ({"stop_alpha": None}, PAPER))
    assert [c.proposal for c in ours.evolved] == [c.proposal for c in theirs.evolved]


def test_given_axes_widen_the_opening():
    axes = [{"name": f"axis{number}", "covers": "anything"} for number in range(6)]
    search, _ = run(axes="given", given_axes=axes, candidates=130)
    assert current_plan(search).axes == 6
    assert len({candidate.axis for candidate in search.evolved} - {None}) == 6


def test_a_barren_first_round_does_not_end_a_search_with_one_warm_round():
    class Late(Proposer):
        rounds = 0

        def propose(self, brief):
            self.rounds += 1
            return super().propose(brief) if self.rounds > 2 else []

    search, _ = run(Late(0, "blindfolded"), candidates=60)
    assert stages_of(search)["warm"] == 5
    assert len(search.evolved) <= 60
