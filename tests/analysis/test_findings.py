from dataclasses import replace

import numpy as np
import pytest

from analysis.findings.figures import PooledSearches
from analysis.findings.groups import findings
from analysis.findings.words import conclusions
from analysis.report.page import page
from tests.support.simulated_records import World, simulate

SMALL = World(candidates=20, audit=20)


def with_champion(record, **changes):
    champion = replace(record.champion, **changes)
    return replace(record, harnesses={**record.harnesses, champion.run_id: champion})


def test_a_loss_is_called_a_loss_and_no_shortcut():
    record = simulate(SMALL, 0)[0]
    nothing, seed = np.zeros(450), record.seeds[0]
    record = replace(
        record, harnesses={**record.harnesses, "0": replace(seed, controls={"no_frames": nothing})}
    )
    said = conclusions(
        findings([with_champion(record, held_out=nothing, controls={"no_frames": nothing + 1})], 1)
    )
    assert "a real loss" in said[0]
    assert not any("shortcut" in sentence for sentence in said)


def test_searches_on_other_data_are_kept_apart():
    small, large = (
        simulate(SMALL, 0)[0],
        replace(simulate(replace(SMALL, questions=4500), 1)[0], data="other"),
    )
    found = findings([small, large], 1)
    assert ([len(group.run_ids) for group in found.groups], found.contrasts) == ([1, 1], [])
    assert "differ in their questions" in conclusions(found)[-1]
    low, high = sorted(search.figures.questions_needed for search in found.searches)
    assert low <= found.questions_needed <= high
    assert page([small, large], found).count("<section>") == 3


def test_verdicts_that_are_all_noise_have_a_reliability_near_nothing():
    world = World(candidates=40, evolving=False, skill_sd=0)
    found = [PooledSearches([simulate(world, seed)[0]]).reliability for seed in range(100)]
    assert np.median([one.value for one in found]) == pytest.approx(0, abs=0.1)
    assert np.mean([one.interval[0] == 0 for one in found]) > 0.93


def test_ties_and_matched_budgets_go_by_cost_and_not_by_frames():
    cheap = simulate(SMALL, 0)[0]
    twin = replace(cheap.champion, run_id="twin", frames=1, cost=500)
    dear = replace(cheap, run_id="dear", method="srsi", harnesses={"twin": twin, **cheap.harnesses})
    assert dear.contenders[:2] == [cheap.champion, twin]
    found = findings([replace(dear, champion_id="twin"), cheap], 1)
    assert found.contrasts[0].matched_budget.frames == cheap.champion.cost
    assert found.searches[0].champion.mean_frames == 1
