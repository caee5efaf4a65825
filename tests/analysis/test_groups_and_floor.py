"""Errors that respect groups, the floor under a score, and stopped candidates in the warm-up report."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.findings.figures import PooledSearches
from analysis.findings.groups import findings
from analysis.findings.tables import champion_tables, group_tables, lattice_table
from analysis.findings.words import conclusions, warnings
from analysis.records import HarnessRecord, SearchRecord, SplitRecord
from analysis.stats.shares import noise_share
from analysis.stats.verdicts import clustered_noise, flips, verdict
from analysis.stats.warmup import Observation, warm_report

NAN = np.nan
UNITS = np.repeat(list("abcd"), 10)


def by_group(*scores):
    return np.repeat(scores, 10).astype(float)


def entry(name, scores, stage="compose", **fields):
    family = {} if stage == "seed" else {"parent": "seed", "reference": "seed"}
    return HarnessRecord(
        name, name, stage, fields.pop("status", "scored"), scores, scores, scores, 4, 4, **family, **fields
    )


def record(*evolved, floor=25.0, units=UNITS, held_out_units=None, **fields):
    """Four groups of ten on each side. The seed gets the first right, and the first child is champion."""
    harnesses = {one.name: one for one in (entry("seed", by_group(1, 0, 0, 0), "seed"), *evolved)}
    others = np.char.upper(units) if held_out_units is None else held_out_units
    sides = SplitRecord([""] * 40, units, 30.0), SplitRecord([""] * 40, others, floor)
    head = "id", "search", "finished", "srsi", "blindfolded", 0, 4, (), "data"
    return SearchRecord(*head, *sides, harnesses, champion_id=evolved[0].name, unit="group", **fields)


BETTER = entry("better", by_group(1, 1, 1, 0))


def test_two_groups_that_flip_whole_are_two_pieces_of_evidence_and_not_twenty():
    found = findings([record(BETTER)], 1)
    gain = found.searches[0].over_best_seed
    margin = stats.t.ppf(0.975, 3) * np.std([0, 100, 100, 0], ddof=1) / 2
    assert gain.held_out.interval == pytest.approx((50 - margin, 100))
    assert (gain.held_out_flips.mcnemar_p, gain.held_out_flips.clustered_p) == pytest.approx((2 / 2**20, 0.5))
    assert (found.verdict_noise, found.clustered_noise) == pytest.approx((20**0.5 / 0.4, 200**0.5 / 0.4))
    assert found.detectable_gain == pytest.approx(2.8016 * found.clustered_noise, abs=0.01)
    assert "may be luck" in conclusions(found)[0]
    assert "clustered by group" in next(champion_tables(found.searches[0])).note


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 5)), min_size=1, max_size=24))
def test_the_clustered_p_counts_every_way_of_turning_the_groups(rows):
    before, after, units = np.transpose(rows)
    leads = np.bincount(units, after - before)
    totals = np.abs(np.array(list(product([-1, 1], repeat=len(leads)))) @ leads)
    assert flips(before, after, units.tolist()).clustered_p == pytest.approx(
        (totals >= abs(leads.sum())).mean()
    )
    alone = flips(before, after)
    assert alone.clustered_p == pytest.approx(alone.mcnemar_p)
    noise = verdict(before, after).stderr_pp
    assert clustered_noise(before, after, units.tolist()) >= noise
    assert clustered_noise(before, after, range(len(rows))) == noise


def test_an_interaction_s_interval_is_clustered():
    cells = {"a": by_group(1, 1, 0, 0), "b": by_group(1, 1, 0, 0), "ab": by_group(1, 1, 0, 0)}
    probe = entry("probe", by_group(1, 0, 0, 0), "probe", axis="x")
    search = record(
        *map(entry, cells, cells.values()), probe, edits={"a": "x", "b": "y"}, cells={c: c for c in cells}
    )
    (found,) = findings([search], 1).searches
    margin = stats.t.ppf(0.975, 3) * 25  # ψ is −1 in one group of four
    assert found.lattice.interaction_intervals["ab"] == pytest.approx((-25 - margin, -25 + margin))
    assert next(lattice_table(found)).rows[-1][-1] == "-25.0 (-104.6 to 54.6)"


def test_luck_that_a_group_shares_is_noise_and_no_fit():
    rng = np.random.default_rng(0)
    units = np.repeat(range(24), rng.integers(2, 12, 24))
    table = 1.0 * (rng.random((400, 24)) < 0.5)[:, units]  # no candidate is better than another
    assert noise_share([table], [np.ones(400)], videos=[units.tolist()]) == pytest.approx(1, abs=0.15)
    assert noise_share([table], [np.ones(400)]) < 0.2


def test_validation_is_halved_as_the_data_was_split():
    children = [entry(str(n), by_group(1, *bits)) for n, bits in enumerate(product([0, 1], repeat=3))]
    whole, shared = (
        PooledSearches([record(*children, held_out_units=units)]).noise_share for units in (None, UNITS)
    )
    assert (whole, shared) == pytest.approx((1, 0.1), abs=0.03)


def test_a_group_with_a_validation_question_is_not_unseen():
    (found,) = findings([record(BETTER, held_out_units=np.repeat(list("aXYZ"), 10))], 1).searches
    assert (found.unseen_videos.questions, found.unseen_videos.best_seed) == (30, 0)
    assert list(champion_tables(found))[1].rows[0][0] == "on unseen groups"
    (found,) = findings([record(BETTER, held_out_units=UNITS)], 1).searches
    assert found.missing["unseen_videos"] == "every held-out group has a validation question too"


@pytest.mark.parametrize(
    ("floor", "units", "clear"),
    [(25, np.arange(40), True), (70, np.arange(40), False), (91, np.arange(40), False), (25, UNITS, False)],
    ids=["far above", "within luck", "below", "too few groups"],
)
def test_a_champion_that_is_not_clearly_above_the_majority_gets_a_warning(floor, units, clear):
    found = findings([record(BETTER, floor=floor, units=units.astype(str))], 1)
    assert (found.majority, found.majority_validation, found.searches[0].beats_majority) == (floor, 30, clear)
    assert len(list(warnings(found.searches[0]))) == (not clear)
    assert any("no better" in one for one in conclusions(found)) == (floor > 75)
    assert sum("75.0%" in one and f"{floor:.1f}%" in one for one in conclusions(found)) == 1
    assert next(champion_tables(found.searches[0])).rows[-1][2:4] == ["30.0", f"{floor:.1f}"]


def test_a_floor_that_is_not_known_is_missing_and_warns_of_nothing():
    found = findings([record(BETTER, floor=None)], 1)
    assert (found.majority, "scorer" in found.missing["majority"]) == (None, True)
    assert list(warnings(found.searches[0])) == []


def test_notes_and_floors_are_shown_for_one_search_and_for_several():
    noted = record(BETTER, floor=91, notes=["search.hours ended it after 9 of 15 candidates."])
    assert noted.notes[0] in conclusions(findings([noted], 1))
    found = findings([noted, replace(noted, name="other", notes=[])], 1)
    assert [one.partition(":")[0] for one in conclusions(found) if "hours" in one] == ["search"]
    assert [row[4] for row in next(group_tables(found)).rows] == ["91.0", "91.0"]


def test_a_candidate_that_a_cap_stopped_while_ahead_is_no_winner():
    ahead = entry("ahead", by_group(1, 1, NAN, NAN), status="stopped")
    assert PooledSearches([record(BETTER, ahead)]).continued(winners=False) == 0


def test_the_oracle_union_credits_a_stopped_candidate_only_with_what_it_was_asked():
    best, child = np.array([1.0] * 6 + [0] * 4), np.array([0] + [NAN] * 9)
    seeds = [Observation("plain", np.zeros(10), {}, 4), Observation("best", best, {"retrieve": 4}, 4)]
    report = warm_report(
        [*seeds, Observation("child", child, {"roles": 1}, 4, "best", doubt_pp=30)], ["retrieve", "roles"]
    )
    assert [one.oracle_union_gain_pp for one in report.families.values()] == [60, 0]


def test_a_stopped_removal_is_measured_on_what_it_was_asked():
    observations = [
        Observation("leader", np.array([1.0, 1, 1, 1]), {}, 4),
        Observation("parent", np.array([1.0, 1, 0, 0]), {"retrieve": 4}, 4),
        Observation("without", np.array([1, 0, NAN, NAN]), {}, 4, "leader", "parent", doubt_pp=30),
    ]
    assert warm_report(observations, ["retrieve"]).families["retrieve"].importance_pp == -50


def test_the_gain_that_needs_the_video_lies_in_its_interval_even_beyond_100_points():
    right, wrong = np.ones(40), np.zeros(40)
    search = record(entry("better", right, controls={"no_frames": wrong}), units=np.arange(40).astype(str))
    search.harnesses["seed"] = entry("seed", wrong, "seed", controls={"no_frames": by_group(1, 1, 0, 0)})
    rest = findings([search], 1).searches[0].controls["no_frames"].needs_video
    assert rest.interval[0] < rest.gain_pp == 150 < rest.interval[1]


def test_unfinished_searches_are_not_counted_as_free_of_lock_in():
    running = replace(record(BETTER), champion_id=None, state="running")
    for searches, expected in ([running, record(BETTER)], "1 of 1"), ([running, replace(running)], "missing"):
        found = findings(searches, 1)
        assert dict(list(group_tables(found))[1].rows)["Searches locked in at the default frames"] == expected
    assert "when the champion is chosen" in found.searches[0].missing["forecast"]
