"""The library of mechanisms, and the source that is written from it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.guard import violations
from harness.models.executor import Reply
from harness.runtime import Runtime, Task
from harness.runtime.dry_run import dry_run
from harness.seeds import SEEDS, seed_source
from harness.settings import HarnessSettings, RuntimeSettings
from harness.usage import FAMILIES
from stages.axes import TEMPLATES, Charter
from stages.merging import merge
from stages.proposers.builtin import BuiltinProposer, moves
from stages.proposers.builtin.costs import Costs
from stages.proposers.builtin.library import MECHANISMS
from stages.proposers.builtin.proposer import WORDING
from stages.proposers.builtin.recipe import Part, Recipe, nearest_recipe, parse
from stages.proposers.constraints import Constraints
from stages.protocols import Brief
from stages.records import Candidate, Evaluation, Proposal
from stages.slots import Slot
from tests.support.scripted import OPTIONS, ScriptedModels, scripted_reply, write_video

NO_DETECTOR = tuple(name for name in FAMILIES if name != "perceive")
SINGLES = [move.result for move in moves.additions(Recipe(4))]


def singles(kind):
    return [recipe for recipe in SINGLES if all(part.mechanism.suits([kind]) for part in recipe.parts)]


@st.composite
def recipes(draw):
    recipe = Recipe(draw(st.integers(1, 32)))
    for _ in range(draw(st.integers(0, 5))):
        recipe = draw(st.sampled_from(moves.single_moves(recipe))).result
    return recipe


@given(recipes())
def test_source_passes_the_guard_and_reads_back(recipe):
    assert violations(recipe.source()) == []
    assert parse(recipe.source()) == recipe


@given(recipes(), st.data())
def test_merged_edits_hold_both_changes_and_their_functions(base, data):
    edits = [data.draw(st.sampled_from(moves.single_moves(base))).result for _ in range(2)]
    if (source := merge(base.source(), [edit.source() for edit in edits])) is not None:
        one, other, old = (set(recipe.parts) for recipe in (*edits, base))
        assert set(parse(source).parts) == (one & other) | (one - old) | (other - old)
        assert all(part.mechanism.source in source for part in parse(source).parts)


@pytest.mark.parametrize("axis", [*TEMPLATES, WORDING], ids=lambda axis: axis.name)
def test_every_axis_has_edits_for_a_whole_race(axis):
    constraints = Constraints(HarnessSettings(pool_fps=0.2), 256, NO_DETECTOR)
    proposer, costs = BuiltinProposer(constraints), Costs(constraints)

    def scored(proposal, stage):
        usage = costs.usage(parse(proposal.source))
        return Candidate(proposal, Evaluation({"q": 1}, {"q": usage}), stage)

    backbone = scored(Proposal("H0", Recipe(16).with_part(Part.of("best_matches")).source()), "warm")
    archive, charter = [backbone], Charter(axis, "", "", "", "", 0)
    for _ in range(5):
        brief = Brief("race", archive, [one.name for one in archive], backbone, [Slot()] * 3, charter)
        archive = archive + [scored(proposal, "race") for proposal in proposer.propose(brief)]
    assert len({one.proposal.source for one in archive}) == 16
    assert [axis.objection(backbone.usage, one.usage) for one in archive[1:]] == [None] * 15


def test_there_are_mechanisms_of_every_family():
    costs = Costs(Constraints(HarnessSettings()))
    assert {family for name in MECHANISMS for family in costs.families(Part.of(name))} == set(FAMILIES)


def test_what_overruns_a_budget_is_not_affordable():
    costs = Costs(Constraints(HarnessSettings(calls=3), 16, NO_DETECTOR))
    assert costs.affordable(Recipe(8).with_part(Part.of("rotate_options", turns=2)))
    assert not costs.affordable(Recipe(9).with_part(Part.of("rotate_options", turns=2)))
    assert not costs.affordable(Recipe(4).with_part(Part.of("rotate_options", turns=4)))
    assert not costs.affordable(Recipe(4).with_part(Part.of("prefer_detections")))


@pytest.mark.parametrize(
    ("frames", "options", "reply", "expected"),
    [
        (["blue"] * 12, OPTIONS, scripted_reply, "C"),
        (["green"], OPTIONS[:2], scripted_reply, "B"),
        (["blue"] * 12, OPTIONS, lambda *args: Reply(scripted_reply(*args).text, {}), "C"),
        (["blue"] * 12, OPTIONS, lambda *_: Reply("", {}), None),
    ],
    ids=["plain", "one frame and two options", "no probabilities", "no replies"],
)
def test_every_mechanism_runs_in_the_sandbox(tmp_path, frames, options, reply, expected):
    task = Task(write_video(tmp_path / "clip.mp4", frames), "Which colour?", options)
    with Runtime(RuntimeSettings(cache={"dir": tmp_path}), None, ScriptedModels(reply).models) as runtime:
        outcomes = {recipe.parts: runtime.run(recipe.source(), task) for recipe in singles("choice")}
    assert [
        parts for parts, outcome in outcomes.items() if outcome.prediction != expected or outcome.empty
    ] == []


@pytest.mark.parametrize(("reply", "readable"), [("[1, 2]", True), ("never", False)])
def test_every_mechanism_and_seed_for_grounding_gives_a_span(tmp_path, reply, readable):
    task = Task(write_video(tmp_path / "clip.mp4", ["blue"] * 12), "When is it blue?", ())
    sources = [recipe.source() for recipe in singles("grounding")] + [seed_source(name, 4) for name in SEEDS]
    models = ScriptedModels(lambda *_: Reply(reply, {})).models
    with Runtime(RuntimeSettings(cache={"dir": tmp_path}), None, models) as runtime:
        outcomes = [runtime.run(source, task) for source in sources]
    assert {(isinstance(outcome.prediction, tuple), outcome.empty) for outcome in outcomes} == {
        (readable, False)
    }


@pytest.mark.parametrize(("reply", "expected"), [("Answer: **Blue**.", "Blue"), ("<think>Hm", None)])
def test_every_mechanism_and_seed_for_open_questions_gives_text(tmp_path, reply, expected):
    task = Task(write_video(tmp_path / "clip.mp4", ["blue"] * 12), "Which colour?", (), is_open=True)
    sources = [recipe.source() for recipe in singles("open")] + [seed_source(name, 4) for name in SEEDS]
    scripted = ScriptedModels(lambda *_: Reply(reply, {}))
    with Runtime(RuntimeSettings(cache={"dir": tmp_path}), None, scripted.models) as runtime:
        outcomes = [runtime.run(source, task) for source in sources]
    assert {(outcome.prediction, outcome.empty) for outcome in outcomes} == {(expected, False)}
    assert [one.prompt for one in scripted.requests if "span" in one.prompt or "letter" in one.prompt] == []


def test_a_mechanism_must_suit_every_kind_of_question():
    costs = Costs(Constraints(HarnessSettings(), kinds=("choice", "open")))
    names = ("jury", "rotate_options", "debate", "look_closer")
    assert [name for name in names if costs.affordable(Recipe(4).with_part(Part.of(name)))] == ["jury"]


@pytest.mark.parametrize("kind", ["choice", "open", "grounding"])
@pytest.mark.parametrize("name", SEEDS)
def test_a_seed_s_stand_in_has_its_families_and_about_its_cost(name, kind):
    limits = HarnessSettings(pool_fps=0.2)
    seed = dry_run(seed_source(name, 16), limits, 0.4, kind=kind)
    stand_in = dry_run(nearest_recipe(seed, 16, [kind]).source(), limits, 0.4, kind=kind)
    assert set(stand_in.families) == set(seed.families)
    assert stand_in.frames == pytest.approx(seed.frames, rel=0.4)


def test_two_drawings_are_never_merged_into_one_harness():
    drawn = [recipe.source() for recipe in SINGLES if any(p.mechanism.step == "render" for p in recipe.parts)]
    assert len(drawn) > 1
    assert all(merge(Recipe(4).source(), [drawn[0], other]) is None for other in drawn[1:])
