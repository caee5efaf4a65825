"""The real stages and the builtin proposer, in a world where mechanisms have known effects."""

from collections import Counter
from dataclasses import replace

import optuna
import pytest
from optuna.trial import TrialState

from harness.errors import ToolkitError
from harness.seeds import seed_source
from stages.engine.loop import Search
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.builtin.recipe import Part, parse
from stages.proposers.constraints import Constraints
from stages.protocols import Edit
from stages.records import Proposal
from stages.search import run_search
from stages.seeding import default_seeds
from stages.settings import SearchSettings
from tests.support.evaluators import LIMITS, World

EFFECTS = {"ctx.retrieve(": 0.05, "discount_the_guess": 0.1, "shot_timeline": 0.1, "ctx.agent(": -0.05}


class Watched(BuiltinProposer):
    def __init__(self, seed=0, **constraints):
        super().__init__(Constraints(LIMITS, 64, seed=seed, **constraints))
        self.briefs = []

    def propose(self, brief):
        self.briefs.append(brief)
        return super().propose(brief)


def run(candidates, proposer=None, effects=EFFECTS, **settings):
    world, storage = World(effects), optuna.storages.InMemoryStorage()
    settings = SearchSettings(candidates=candidates, **settings)
    constraints = Constraints(LIMITS, 64, settings.families)
    search = Search(proposer or Watched(families=settings.families), world, world, settings)
    finalists = run_search(search, default_seeds(constraints), storage, "search")
    studies = {
        name.split("/")[1]: optuna.load_study(study_name=name, storage=storage)
        for name in optuna.get_all_study_names(storage)
    }
    return search, finalists, world.reports, studies


@pytest.fixture(scope="module")
def full():
    return run(156, opening=None, cycle=None, scale=0)


def test_the_full_budget_has_the_paper_s_stage_sizes(full):
    search, _, reports, _ = full
    sizes = Counter(candidate.stage for candidate in search.evolved)
    assert sizes["warm"] in (40, 50)
    assert sizes["probe"] == 3 * len(reports["nominate"]["charters"])
    assert sizes["race"] == 12 * len(reports["probe"]["survivors"])
    assert (sizes["compose"], sizes["merge"]) == (7, 30)


def test_the_builtin_proposer_finds_the_true_gains(full):
    _, finalists, _, _ = full
    assert {"discount_the_guess", "shot_timeline"} <= set(finalists.champion.proposal.mechanisms)
    assert finalists.champion.score > finalists.best_seed.score + 15


def test_the_builtin_proposer_s_edits_are_crossed_and_scaled():
    search, finalists, _, _ = run(66)
    assert [c.name for c in search.evolved if c.failed] == []
    assert sum(c.name.endswith("-cross") for c in search.evolved) >= 5
    assert len({c.usage.frames for c in search.evolved if c.stage == "scale"}) >= 3
    assert {"discount_the_guess", "shot_timeline"} <= set(finalists.champion.proposal.mechanisms)


def test_it_obeys_slots_and_charters_and_never_fails(full):
    search, _, _, _ = full
    warm = [candidate for candidate in search.evolved if candidate.stage == "warm"]
    assert {candidate.slot for candidate in warm[3::5]} == {"removal"}
    assert Counter(candidate.slot for candidate in warm[4::5])["intensity"] >= 0.8 * len(warm[4::5])
    assert [c.name for c in search.evolved if c.failed or c.off_axis] == []


def test_branches_are_isolated_and_judged_against_the_backbone(full):
    search, _, reports, studies = full
    pool = reports["warm"]["pool"]
    for brief in (brief for brief in search.proposer.briefs if brief.charter):
        axis = brief.charter.axis.name
        assert all(c.stage == "seed" or c.name in pool or c.axis == axis for c in brief.archive)
        assert set(brief.parents) <= {pool[0], *(c.name for c in brief.archive if c.axis)}
    for axis, study in studies.items():
        branch = [candidate for candidate in search.evolved if candidate.axis == axis]
        assert {candidate.reference for candidate in branch} == {pool[0]}
        assert [trial.value for trial in study.trials] == pytest.approx([c.verdict.gain_pp for c in branch])
        assert [trial.state == TrialState.PRUNED for trial in study.trials] == [c.stopped for c in branch]
        assert [trial.last_step for trial in study.trials] == [len(candidate.scores) for candidate in branch]


def test_a_stopped_candidate_is_never_built_on_or_proposed_again(full):
    search, finalists, reports, _ = full
    stopped = [candidate for candidate in search.evolved if candidate.stopped]
    assert {candidate.stage for candidate in stopped} == {"warm", "probe", "race", "merge"}
    used = {name for c in search.evolved for name in (c.reference, c.proposal.parent)}
    used |= {*reports["warm"]["pool"], *(candidate.name for candidate in finalists.front)}
    assert not used & {candidate.name for candidate in stopped}
    merge = Counter(candidate.proposal.source for candidate in search.evolved if candidate.stage == "merge")
    assert all(merge[candidate.proposal.source] == (candidate.stage == "merge") for candidate in stopped)


def test_each_edit_is_the_same_in_every_cell(full):
    search, _, reports, _ = full
    sources = {candidate.name: candidate.proposal.source for candidate in search.evolved}
    base = Counter(sources[reports["warm"]["pool"][0]].splitlines())
    cells = {
        cell: Counter(sources[row["candidate"]].splitlines())
        for cell, row in reports["compose"]["cells"].items()
    }
    for cell, lines in cells.items():
        assert all(
            lines[line] - base[line] == sum(cells[edit][line] - base[line] for edit in cell) for line in lines
        )


def test_the_smallest_budget_skips_no_stage_and_repeats_itself():
    first, second, other = (run(15, Watched(seed))[0].evolved for seed in (0, 0, 1))
    sizes = Counter(candidate.stage for candidate in first)
    assert sizes.pop("race") in (2, 3)
    assert sizes == {"warm": 5, "probe": 4, "compose": 3, "merge": 1}
    assert [c.proposal for c in first] == [c.proposal for c in second] != [c.proposal for c in other]


def test_a_seed_stays_champion_if_nothing_beats_it():
    _, finalists, _, _ = run(15, effects={})
    assert finalists.champion is finalists.best_seed
    assert run(15, effects={}, seed_can_win=False)[1].champion.stage != "seed"


def test_an_axis_gets_no_credit_for_what_lies_outside_its_charter():
    class Straying(Watched):
        def propose(self, brief):
            proposals = super().propose(brief)
            if brief.charter and brief.charter.axis.name != "frame_budget":
                return [
                    replace(
                        p, source=replace(parse(p.source), count=40).with_part(Part.of("planner")).source()
                    )
                    for p in proposals
                ]
            return proposals

    search, _, reports, studies = run(15, Straying())
    strays = {candidate.axis for candidate in search.evolved if candidate.off_axis}
    assert {trial.state for axis in strays for trial in studies[axis].trials} == {TrialState.PRUNED}
    assert reports["race"]["composed"][0] == "frame_budget"
    assert [axis["flagged"] for axis in reports["race"]["axes"].values()] == [False, True]


def test_a_cell_whose_edits_collide_is_reported():
    class Colliding(Watched):
        def distil(self, brief, avoid):
            source = brief.reference.proposal.source.replace(
                'hint = ""', f"hint = {brief.charter.axis.name!r}"
            )
            return Edit(Proposal("edit", source), [], 0)

    _, _, reports, _ = run(15, Colliding())
    assert (list(reports["compose"]["cells"]), list(reports["compose"]["unbuilt"])) == (["a", "b"], ["ab"])


@pytest.mark.parametrize(
    ("change", "reason"), [({"source": "import os"}, "leak guard"), ({"parent": "nobody"}, "its parent")]
)
def test_a_search_whose_proposals_are_all_rejected_says_why(change, reason):
    class Broken(Watched):
        def propose(self, brief):
            return [replace(proposal, **change) for proposal in super().propose(brief)]

    with pytest.raises(ToolkitError, match=reason):
        run(15, Broken())


def test_brsi_judges_each_round_against_the_champion_of_the_moment():
    search, finalists, _, studies = run(18, method="brsi", parents="champion")
    assert ([candidate.stage for candidate in search.evolved], studies) == (["brsi"] * 18, {})
    for start in range(0, 18, 3):
        champion = search.objective.ranked(search.seeds + search.evolved[:start])[0].name
        assert {(c.reference, c.proposal.parent) for c in search.evolved[start : start + 3]} == {
            (champion, champion)
        }
    assert finalists.champion is search.objective.ranked(search.evolved)[0]


@pytest.mark.parametrize(
    "families", [("retrieve",), ("retrieve", "render"), ("retrieve", "multiturn", "roles")]
)
def test_a_limited_space_has_its_own_seeds_and_keeps_to_itself(families):
    search = run(15, method="brsi", families=families)[0]
    names = [seed.name for seed in search.seeds]
    assert len(names) == 5
    assert (names[:3] == ["uniform", "block_center", "clip_topk"]) == (len(families) <= 2)
    assert {family for c in search.seeds + search.evolved for family in c.usage.families} == set(families)


def test_a_candidate_outside_the_space_fails():
    search = run(15, Watched(), method="brsi", families="retrieve,multiturn,analyze")[0]
    assert any("outside the search space" in str(c.evaluation.failure) for c in search.evolved)
    assert all(
        set(c.usage.families) <= {"retrieve", "multiturn", "analyze"}
        for c in search.objective.ranked(search.evolved)
    )


def test_the_free_only_warm_up():
    assert run(15, warm_up="free")[2]["warm"]["slots"]["requested"] == {"free": 5}


def test_axes_of_the_user_and_of_the_proposer():
    given = [
        {"name": "zooms", "covers": "magnifying", "families": "render"},
        {"name": "more", "covers": "frames", "frames": "change"},
    ]
    search, _, _, studies = run(15, axes="given", given_axes=given)
    assert set(studies) == {"zooms", "more"}
    assert [("render" in c.usage.families, c.off_axis) for c in search.evolved if c.axis == "zooms"] == [
        (True, None)
    ] * 2
    assert len(run(15, axes="proposer")[3]) == 4


def test_selection_under_a_frame_cap():
    search, finalists, _, _ = run(15, select_under_frames=8)
    cheap = [
        candidate
        for candidate in search.objective.ranked(search.seeds + search.evolved)
        if candidate.usage.frames <= 8
    ]
    assert finalists.champion is cheap[0]


def test_a_seed_never_shares_a_name_with_a_candidate():
    world = World(EFFECTS)
    search = Search(Watched(), world, world, SearchSettings())
    search.score_seeds([Proposal(name, seed_source("uniform", 4)) for name in ("001-a", "001-a", "my file")])
    assert [seed.name for seed in search.seeds] == ["seed-001-a", "seed-001-a+", "my_file"]
