"""What is accepted from an agent in NOMINATE and COMPOSE."""

import json
from dataclasses import replace

import pytest

from analysis.stats.warmup import WarmReport
from stages.axes import TEMPLATES, Axis
from stages.protocols import Edit, Nomination
from stages.records import Proposal
from tests.support.agents import (
    ANSWER,
    OWN_TEST,
    RETRIEVE,
    brief_of,
    candidate,
    charter,
    declared,
)
from tests.support.scribe import BASE, CHARTERS, SOUND, UNIFORM
from tests.support.scripted import harness


def nomination(templates, free_form):
    return Nomination(WarmReport({}, (8, 8), None), [BASE], templates, free_form)


def charters(*entries):
    return {"out/charters.json": json.dumps(entries)}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (charter("own"), "needs a `test`"),
        (charter("pixels", test=OWN_TEST), "name your axis"),
        (charter("../own", test=OWN_TEST), "name your axis"),
        (charter("own", test={**OWN_TEST, "also": ["magic"]}), "its test names magic"),
        (charter("own", test={**OWN_TEST, "needs_family": True}), "no edit can pass"),
        (charter("retrieval"), "has a charter already"),
    ],
)
def test_a_free_form_axis_needs_a_sound_test(hire, entry, reason):
    mended = charters(charter("retrieval"), charter("own", test=OWN_TEST))
    proposer, agent = hire(charters(charter("retrieval"), entry), mended)
    axes = [one.axis for one in proposer.nominate(nomination(TEMPLATES[:1], 1))]
    assert axes == [TEMPLATES[0], Axis("own", "plain code", (), needs_family=False)]
    assert reason in agent.briefs[1].partition("# Sent back")[2]


def test_a_missing_charter_is_sent_back_and_a_proposer_may_choose_all_axes(hire):
    proposer, agent = hire(charters(charter("retrieval")))
    assert [one.axis for one in proposer.nominate(nomination(TEMPLATES[:2], 0))] == [TEMPLATES[0]]
    assert "there is none for frame_budget" in agent.briefs[-1]
    proposer, _ = hire(charters(*(charter(name, test=OWN_TEST) for name in "abcd")))
    assert [one.axis.name for one in proposer.nominate(nomination([], 3))] == ["a", "b", "c"]


def test_nominate_reads_the_notes_of_the_warm_up(hire):
    def nominate(workspace):
        assert (workspace.folder / "earlier_notes/warm.md").read_text() == "Sorting helps."
        return charters(charter("retrieval"))

    proposer, _ = hire({**SOUND, "NOTES.md": "Sorting helps."}, nominate)
    proposer.propose(brief_of(BASE))
    assert proposer.nominate(nomination(TEMPLATES[:1], 0))


def test_an_edit_that_restructures_the_backbone_is_sent_back(hire):
    small = harness(RETRIEVE, "frames.sort()", ANSWER)
    rewritten = small.replace("Mine", "Other").replace("frames", "chosen")
    form = {"out/edit.json": declared(drawn_from=[], expected_pp=1)}
    proposer, agent = hire({"out/edit.py": rewritten, **form}, {"out/edit.py": small})
    edit = proposer.distil(brief_of(BASE, stage="compose", charter=CHARTERS["retrieval"]), [])
    assert edit.proposal.source == small
    first, second = agent.briefs
    assert "keeps under half of H0's non-blank lines is sent back" in first
    assert "it restructures H0" in second.partition("# Sent back")[2]


def test_an_edit_that_collides_is_sent_back(hire):
    def edit(*lines, drawn_from=()):
        return {
            "out/edit.py": harness(*lines),
            "out/edit.json": declared(drawn_from=drawn_from, expected_pp=2),
        }

    def colliding(workspace):
        assert f"-        {RETRIEVE}\n" in (workspace.folder / "settled/1.diff").read_text()
        return edit(RETRIEVE + "[::-1]", ANSWER)

    own = candidate("own", (RETRIEVE, "frames.sort()", ANSWER), axis="retrieval")
    brief = replace(brief_of(BASE, stage="compose", charter=CHARTERS["retrieval"]), archive=[BASE, own])
    settled = [Edit(Proposal("other", harness(UNIFORM, ANSWER)), [], 0)]
    lines = RETRIEVE, "frames.sort()", ANSWER
    proposer, agent = hire(colliding, edit(*lines, drawn_from=["base"]), edit(*lines, drawn_from=["own"]))
    distilled = proposer.distil(brief, settled)
    assert distilled == Edit(Proposal("edit", harness(*lines), "base", "H.", ("m",)), ["own"], 2)
    assert "settled/1.diff changes too" in agent.briefs[1]
    assert "drawn_from names 'base'; this branch has own" in agent.briefs[2]
    assert hire(colliding)[0].distil(brief, settled) is None
