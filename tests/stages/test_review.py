"""Which of a round's proposals are accepted, and which are sent back."""

import pytest

from harness.errors import ToolkitError
from harness.usage import Usage
from stages.protocols import Brief
from stages.records import Proposal
from stages.slots import Slot
from tests.support.agents import (
    ANSWER,
    RETRIEVE,
    brief_of,
    candidate,
    declared,
)
from tests.support.scribe import BASE, CHARTERS, SOUND, UNIFORM, written

REMOVAL, INTENSITY = Slot("removal", "base", "retrieve"), Slot("intensity", "base")


@pytest.mark.parametrize(
    ("files", "brief", "reason"),
    [
        (written("import os"), brief_of(BASE), "the guard rejects it: line 6: `os`"),
        (written("return ctx.vlm_answer(("), brief_of(BASE), "not valid Python"),
        (written("return ctx.options[9]"), brief_of(BASE), "dry run: IndexError at line 6"),
        (written("return ''"), brief_of(BASE), "gave no answer"),
        (written(UNIFORM, ANSWER, parent="nobody"), brief_of(BASE), "parent 'nobody' is not allowed"),
        (written(UNIFORM, ANSWER, hypothesis=" "), brief_of(BASE), "out/1.json: hypothesis"),
        ({**SOUND, "out/1.json": '{"name": "a'}, brief_of(BASE), "not valid JSON, or is cut off"),
        ({**SOUND, "out/1.py": "#" * 500_000}, brief_of(BASE), "over 400,000 bytes"),
        (written('"""New."""', RETRIEVE + " # new", ANSWER), brief_of(BASE), "unchanged from base"),
        (written(RETRIEVE.replace("8", "9"), ANSWER), brief_of(BASE), "only constants"),
        (written(RETRIEVE, "ctx.tools.detect([0], ['a'])", ANSWER), brief_of(BASE), "it uses perceive"),
        (SOUND, brief_of(BASE, REMOVAL), "still uses retrieve"),
        (written(UNIFORM, "ctx.tools.zoom(0)", ANSWER), brief_of(BASE, REMOVAL), "strict subset"),
        (written(UNIFORM, ANSWER, parent="other"), brief_of(BASE, REMOVAL), "parent must be base"),
        (written(RETRIEVE.replace("8", "9"), ANSWER), brief_of(BASE, INTENSITY), "25% or more"),
        (
            written(RETRIEVE.replace("8", "16"), ANSWER),
            brief_of(BASE, stage="probe", charter=CHARTERS["retrieval"]),
            "off the axis: its mean frames are 16.0",
        ),
    ],
)
def test_a_faulty_proposal_goes_back_with_the_reason_and_then_costs_its_slot(hire, files, brief, reason):
    proposer, agent = hire(files, families=("retrieve", "render"))
    assert proposer.propose(brief) == []
    assert [reason in text.partition("# Sent back")[2] for text in agent.briefs] == [False, True, True]
    assert not agent.folder.exists()


@pytest.mark.parametrize(
    "answer",
    [ANSWER, "return ctx.read_span(ctx.vlm_answer(frames))", "return ctx.time_of(frames[0]), ctx.duration"],
    ids=["the model's text", "a span that was read", "a span of its own"],
)
def test_a_grounding_candidate_passes_the_dry_run_and_the_review(hire, answer):
    files = written(RETRIEVE, "frames.sort()", "if ctx.options: raise ValueError", answer)
    proposer, agent = hire(files, kinds=("grounding",))
    assert [proposal.source for proposal in proposer.propose(brief_of(BASE))] == [files["out/1.py"]]
    assert len(agent.briefs) == 1


def test_a_candidate_is_tried_on_every_kind_of_question(hire):
    files = written(RETRIEVE, "frames.sort()", "first = ctx.options[0]", ANSWER)
    assert len(hire(files)[0].propose(brief_of(BASE))) == 1
    proposer, agent = hire(files, kinds=("choice", "open"))
    assert proposer.propose(brief_of(BASE)) == []
    assert "IndexError" in agent.briefs[-1]


def test_scale_takes_a_changed_constant_and_no_other_edit(hire):
    brief = Brief("scale", [BASE], ["base"], BASE, [Slot()], CHARTERS["frame_budget"])
    more = {"out/1.py": BASE.proposal.source.replace("8", "16"), "out/1.json": declared()}
    proposer, agent = hire(SOUND, more)
    assert [proposal.source for proposal in proposer.propose(brief)] == [more["out/1.py"]]
    assert "# This round: SCALE" in agent.briefs[0]
    assert "off the axis" in agent.briefs[1]


@pytest.mark.parametrize(("max_frames", "is_over"), [(None, False), (8, False), (5, True)])
def test_the_check_points_out_frames_over_the_budget(hire, max_frames, is_over):
    reports = []

    def check(workspace):
        for path, content in SOUND.items():
            (workspace.folder / path).write_text(content)
        reports.append(workspace.check()[1])

    assert hire(check, max_frames=max_frames)[0].propose(brief_of(BASE))
    assert f"frames={max_frames or 8}," in reports[0]
    assert ("asks for 3 frames over the budget" in reports[0]) == is_over
    assert "uses all its" not in reports[0]


def test_the_check_points_out_a_budget_that_is_used_up(hire):
    reports = []

    def check(workspace):
        for path, content in SOUND.items():
            looping = "        [ctx.tools.shots() for _ in range(70)]\n        return "
            (workspace.folder / path).write_text(content.replace("        return ", looping))
        reports.append(workspace.check()[1])

    hire(check)[0].propose(brief_of(BASE))
    assert "uses all its tool calls" in reports[0]


@pytest.mark.parametrize(
    ("lines", "parent"),
    [
        ([RETRIEVE.replace("8", "16")], BASE),
        ([RETRIEVE, "if 'many' in ctx.question: frames *= 3"], BASE),
        ([RETRIEVE, "if max(ctx.vlm_scores([]).values()) < 0.5: frames *= 3"], BASE),
        ([RETRIEVE, "frames.sort(); ctx.time_of(0)"], candidate(usage=Usage(frames=30, retrieve=8))),
    ],
    ids=["on the axis", "the edit is not reached", "it depends on confidence", "the dry run is untypical"],
)
def test_a_branch_keeps_what_is_not_clearly_off_its_axis(hire, lines, parent):
    proposer, agent = hire(written(*lines, ANSWER))
    assert len(proposer.propose(brief_of(parent, stage="race", charter=CHARTERS["frame_budget"]))) == 1
    assert len(agent.briefs) == 1


def test_a_mended_proposal_counts_and_an_unmended_one_costs_its_slot(hire):
    twin = {"out/2.py": SOUND["out/1.py"], "out/2.json": declared()}
    proposer, agent = hire({**written("import os"), **twin}, SOUND)
    assert proposer.propose(brief_of(BASE, Slot(), Slot())) == [
        Proposal("idea", SOUND["out/1.py"], "base", "H.", ("m",))
    ]
    assert "slot 2: its code is unchanged from idea" in agent.briefs[-1]


def test_barren_rounds_end_the_search_only_if_the_first_three_are(hire):
    proposer, _ = hire(*[{}] * 6, SOUND, *[{}] * 9, SOUND)
    assert [len(proposer.propose(brief_of(BASE))) for _ in range(7)] == [0, 0, 1, 0, 0, 0, 1]
    with pytest.raises(ToolkitError, match=r"out/1\.py does not exist"):
        list(map(hire({})[0].propose, [brief_of(BASE)] * 3))
