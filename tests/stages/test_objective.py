"""Searches under another measure of cost than frames."""

from dataclasses import replace
from operator import attrgetter

import pytest

from harness.usage import Usage
from stages.engine.objective import Objective
from stages.proposers.builtin.costs import Costs
from stages.proposers.builtin.recipe import Part, Recipe
from stages.proposers.constraints import Constraints
from stages.records import Candidate, Evaluation, Proposal
from tests.support.agents import LIMITS
from tests.support.searches import QUESTIONS, run
from tests.support.world.evaluator import Evaluator

CALLS = Objective(attrgetter("calls"))


def candidate(name, score, **counters):
    return Candidate(Proposal(name, ""), Evaluation({"q": score}, {"q": Usage(**counters)}), "warm")


def test_ranking_front_merit_and_charge_follow_the_cost():
    talker, looker = candidate("talker", 0.5, frames=4, calls=8), candidate("looker", 0.5, frames=32, calls=2)
    assert Objective().ranked([looker, talker]) == [talker, looker]
    assert CALLS.ranked([talker, looker]) == [looker, talker]
    assert CALLS.front([talker, looker]) == [looker]
    assert CALLS.charge([talker.usage, looker.usage]) == 10
    priced, silent = CALLS.priced(5, [looker]), candidate("silent", 0.5, calls=1)
    assert [priced.merit(one) for one in (talker, looker, silent)] == [35, 45, 45]
    assert [priced.surcharge_pp(cost, looker) for cost in (1, 8)] == [0, 10]


def test_a_search_charges_and_chooses_by_calls_when_they_are_the_cost():
    cap = 150 * QUESTIONS
    search, finalists = run(objective=CALLS, total_frames=cap, candidates=1000)
    calls = sum(usage.calls for one in search.candidates for usage in one.evaluation.usages.values())
    assert 0.75 * cap < calls == search.budget.charged < 1.05 * cap
    assert search.evaluator.frames > 5 * cap
    costs = [one.usage.calls for one in finalists.front]
    assert costs == sorted(set(costs), reverse=True)
    champion = run(objective=CALLS, select_under_frames=1, candidates=30)[1].champion
    assert (champion.usage.calls, champion.usage.frames > 1) == (1, True)


class Metered(Evaluator):
    """Every harness shows 8 frames. What would have been its frames is in `memory_chars`, in 1024ths."""

    def ask(self, source, question_ids):
        part = super().ask(source, question_ids)
        usage = part.usages[question_ids[0]]
        usage = replace(usage, frames=8, memory_chars=usage.frames / 1024)
        return replace(part, usages=dict.fromkeys(question_ids, usage))


@pytest.mark.parametrize(("method", "cheap"), [("srsi", None), ("brsi", None), ("brsi", 16)])
def test_no_decision_before_scale_depends_on_frames_once_the_cost_is_another_counter(method, cheap):
    def decisions(unit, **parts):
        caps = {"total_frames": 400 * 1024 // unit, "select_under_frames": cheap and cheap / unit}
        search, finalists = run(method=method, **caps, **parts)
        chosen = [one.name for one in (finalists.champion, *finalists.front) if method == "brsi"]
        return [(one.proposal, one.stopped) for one in search.evolved if one.stage != "scale"], chosen

    metered = Objective(attrgetter("memory_chars"), least_cost=1 / 1024)
    assert decisions(1024, evaluator=Metered, objective=metered) == decisions(1)


def test_the_builtin_proposer_prices_by_the_objective():
    plain, twice = Recipe(8), Recipe(8).with_part(Part.of("second_look"))
    by_frames, flat = (
        Costs(Constraints(LIMITS, objective=one)) for one in (Objective(), Objective(lambda usage: 1))
    )
    assert by_frames.estimated_cost(twice) > by_frames.estimated_cost(plain)
    assert flat.estimated_cost(twice) == flat.estimated_cost(plain)
