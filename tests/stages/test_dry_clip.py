"""Dry runs on a clip like the user's, repeats that fill a slot, and executors without probabilities."""

from dataclasses import replace

import optuna
import pytest

from harness.runtime.dry_run import ClipShape, dry_run, stub_session, unconfined_context
from harness.seeds import seed_source
from harness.settings import HarnessSettings
from harness.usage import FAMILIES
from stages.engine.loop import Search
from stages.proposers.builtin import BuiltinProposer, moves
from stages.proposers.builtin.costs import Costs
from stages.proposers.builtin.recipe import Part, Recipe, parse
from stages.proposers.constraints import Constraints
from stages.protocols import Brief
from stages.records import Candidate, Evaluation, Proposal
from stages.search import run_search
from stages.seeding import default_seeds
from stages.settings import SearchSettings
from stages.slots import Slot
from tests.support.agents import ANSWER, LIMITS, RETRIEVE, brief_of, candidate, declared
from tests.support.evaluators import World
from tests.support.scribe import BASE, CHARTERS, SOUND, UNIFORM, written

SHORT, TINY, HOUR = ClipShape(2, 30), ClipShape(0.1, 30), ClipShape(3600, 60)


def test_the_made_up_clip_has_the_shape_that_it_is_given():
    ctx = unconfined_context(stub_session(HarnessSettings(), clip=HOUR))
    assert (ctx.n_frames, ctx.duration) == (216_000, 3600)
    assert (ctx.index_at(10.5), len(ctx.pool_indices())) == (630, 4096)
    assert (
        len(unconfined_context(stub_session(HarnessSettings(), clip=ClipShape(20, 25))).tools.shots(0.3)) == 4
    )
    assert dry_run(seed_source("dense_uniform", 16), HarnessSettings(), 0.4, clip=SHORT).frames == 60


@pytest.mark.parametrize("clip", [ClipShape(0.04, 25), SHORT, HOUR])
def test_the_made_up_span_lies_in_the_clip(clip):
    ctx = unconfined_context(stub_session(LIMITS, kind="grounding", clip=clip))
    start, end = ctx.read_span(ctx.ask_vlm("When?"))
    assert 0 < start < end < clip.duration_s


@pytest.mark.parametrize(("fps", "accepted"), [(30, 1), (1, 0)])
def test_frames_half_a_second_apart_keep_to_their_axis(hire, fps, accepted):
    files = written("frames = sorted({ctx.index_at(20 + step / 2) for step in range(8)})", ANSWER)
    parent = candidate(lines=(UNIFORM, ANSWER))
    proposer, _ = hire(files, clip=ClipShape(60, fps))
    assert len(proposer.propose(brief_of(parent, stage="probe", charter=CHARTERS["retrieval"]))) == accepted


def test_the_builtin_proposer_prices_short_clips_as_short():
    matches = Recipe(16).with_part(Part.of("best_matches"))
    frames = [
        Costs(Constraints(HarnessSettings(), clip=clip)).usage(matches).frames for clip in (TINY, SHORT, HOUR)
    ]
    assert frames == [1, 8, 16]
    twice = Recipe(16).with_part(Part.of("second_look"))
    assert Costs(Constraints(HarnessSettings(), clip=TINY)).estimated_frames(twice) == 32


@pytest.mark.parametrize("kind", ["choice", "open", "grounding"])
def test_every_mechanism_can_be_priced_on_a_single_frame(kind):
    costs = Costs(Constraints(HarnessSettings(), kinds=(kind,), clip=ClipShape(0.04, 25)))
    assert min(costs.usage(move.result).frames for move in moves.additions(Recipe(4))) >= 1


@pytest.mark.parametrize("families", [FAMILIES, ("multiturn",), ("retrieve", "multiturn", "roles")])
def test_a_search_s_seeds_do_not_depend_on_its_clips_or_its_executor(families):
    constraints = Constraints(LIMITS, 8, families)
    assert default_seeds(
        replace(constraints, clip=ClipShape(0.04, 25), probabilities=False)
    ) == default_seeds(constraints)


@pytest.mark.parametrize(("clip", "probabilities"), [(SHORT, False), (TINY, True)])
def test_the_builtin_proposer_completes_a_search_on_short_clips(clip, probabilities):
    constraints = Constraints(HarnessSettings(), 256, clip=clip, probabilities=probabilities)
    world = World(
        {"ctx.retrieve(": 0.05, "runoff": 0.2, "discount_the_guess": 0.2},
        lambda source: dry_run(source, constraints.limits, 0.9 if probabilities else None, clip=clip),
    )
    search = Search(BuiltinProposer(constraints), world, world, SearchSettings(candidates=45))
    run_search(search, default_seeds(constraints), optuna.storages.InMemoryStorage(), "search")
    assert {one.stage for one in search.evolved} >= {"warm", "probe", "race", "compose", "merge"}
    assert [one.name for one in search.evolved if one.failed or one.off_axis] == []
    parts = [part for one in search.evolved for part in parse(one.proposal.source).parts]
    assert probabilities or not any(part.needs_probabilities for part in parts)


def test_what_needs_probabilities_is_not_added_without_them_but_may_be_inherited():
    def added(recipe, probabilities):
        source = recipe.source()
        parent = Candidate(
            Proposal("H0", source), Evaluation({"q": 1}, {"q": dry_run(source, LIMITS, 0.9)}), "warm"
        )
        brief = Brief("race", [parent], ["H0"], parent, [Slot()] * 12, CHARTERS["read_schedule"])
        proposals = BuiltinProposer(Constraints(LIMITS, probabilities=probabilities)).propose(brief)
        assert len(proposals) == 12
        return {part.name for one in proposals for part in parse(one.source).parts}

    assert "discount_the_guess" in added(Recipe(8), True)
    assert not {"discount_the_guess", "runoff"} & added(Recipe(8), False)
    assert "widen_if_unsure" in added(Recipe(8).with_part(Part.of("widen_if_unsure")), False)


@pytest.mark.parametrize("probabilities", [True, False])
def test_an_agent_is_told_whether_there_are_probabilities_and_its_check_agrees(hire, probabilities):
    reports = []
    files = written(
        RETRIEVE, "if sorted(ctx.vlm_scores([]).values()) == [0, 0, 0, 1]: frames = frames[:3]", ANSWER
    )

    def check(workspace):
        for path, content in files.items():
            (workspace.folder / path).write_text(content)
        reports.append(workspace.check()[1])

    proposer, agent = hire(check, probabilities=probabilities, clip=ClipShape(90.5, 29.97))
    proposer.propose(brief_of(BASE))
    assert ("gives no probabilities" in agent.briefs[0]) != probabilities
    assert ("frames=3," in reports[0]) != probabilities
    assert "90.5 seconds at 29.97 frames a second" in agent.briefs[0]


PLAIN = candidate("uniform", (UNIFORM, ANSWER), stage="seed")
DENSE = candidate("dense", (RETRIEVE.replace("8", "16"), ANSWER), stage="seed")
REMOVAL, INTENSITY = Slot("removal", "base", "retrieve"), Slot("intensity", "base")


def again(hire, twin, slot, stage="warm", axis=None):
    files = {"out/1.py": twin.proposal.source.replace("Mine", "Again") + "# anew\n", "out/1.json": declared()}
    proposer, agent = hire(files)
    proposals = proposer.propose(Brief(stage, [BASE, twin], ["base"], BASE, [slot], CHARTERS.get(axis)))
    return [(one.source, one.parent) for one in proposals], agent.briefs


@pytest.mark.parametrize(
    ("twin", "place"),
    [
        (PLAIN, [REMOVAL]),
        (DENSE, [INTENSITY]),
        (PLAIN, [Slot(), "probe", "retrieval"]),
        (DENSE, [Slot(), "scale", "frame_budget"]),
    ],
    ids=["removal", "intensity", "branch", "scale"],
)
def test_a_harness_that_is_scored_already_fills_a_slot_with_its_own_source(hire, twin, place):
    proposals, briefs = again(hire, twin, *place)
    assert (proposals, len(briefs)) == ([(twin.proposal.source, "base")], 1)


@pytest.mark.parametrize(
    ("twin", "place", "reason"),
    [
        (PLAIN, [Slot()], "unchanged from uniform"),
        (BASE, [INTENSITY], "unchanged from base"),
        (DENSE, [REMOVAL], "still uses retrieve"),
        (replace(PLAIN, evaluation=Evaluation(failure="it crashed")), [REMOVAL], "unchanged from uniform"),
        (replace(PLAIN, stage="probe"), [Slot(), "race", "retrieval"], "unchanged from uniform"),
    ],
    ids=["a free slot", "its parent", "no removal", "a failed one", "the branch's own"],
)
def test_any_other_repeat_goes_back(hire, twin, place, reason):
    proposals, briefs = again(hire, twin, *place)
    assert (proposals, reason in briefs[-1]) == ([], True)


def test_a_removal_may_equal_a_free_proposal_of_its_round(hire):
    files = written(UNIFORM, ANSWER)
    proposer, _ = hire({**files, "out/2.py": files["out/1.py"], "out/2.json": SOUND["out/1.json"]})
    assert len(proposer.propose(brief_of(BASE, Slot(), REMOVAL))) == 2
