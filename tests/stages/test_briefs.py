"""What a brief says, and the templates that it is made from."""

import ast
from dataclasses import replace

import pytest

from harness.context import Context, Memory, Tools
from harness.errors import InputError
from harness.usage import Usage
from stages.proposers.workspace.briefs import SHIPPED
from stages.proposers.workspace.interface import interface
from stages.protocols import Brief
from stages.slots import Slot
from tests.support.agents import (
    ANSWER,
    brief_of,
    candidate,
)
from tests.support.scribe import BASE, CHARTERS, SOUND, UNIFORM, shown


def test_the_brief_follows_the_terms(hire):
    plain = shown(hire, brief_of(BASE))["BRIEF.md"]
    constraints = {
        "feedback": "multimodal",
        "viewer": lambda *_: [],
        "max_frames": 77,
        "families": ("retrieve",),
    }
    rich = shown(hire, brief_of(BASE, stage="brsi", suggested=["base"]), **constraints)["BRIEF.md"]
    for words in ("Do not overfit", "./frames ID", "77 over all", "NOT ALLOWED", "this round: base"):
        assert (words in plain, words in rich) == (False, True)
    assert all(
        words in plain for words in ("blindfolded", "multiple choice", "./check", "retrieve(query, count)")
    )


def test_the_reference_is_in_the_folder_and_a_user_s_template_can_quote_it(hire, tmp_path):
    files = shown(hire, brief_of(BASE))
    assert interface() in files["interface.pyi"]
    assert "class Context" not in files["BRIEF.md"]
    (tmp_path / "rules.md.j2").write_text("{{ interface }}")
    assert interface() in shown(hire, brief_of(BASE), templates=tmp_path)["BRIEF.md"]


def test_a_grounding_brief_asks_for_spans(hire):
    proposer, agent = hire({}, kinds=("grounding",))
    assert proposer.propose(brief_of(BASE)) == []
    assert "The task is temporal grounding" in agent.briefs[0]
    assert "The task is multiple choice" not in agent.briefs[0]


@pytest.mark.parametrize("kinds", [("choice",), ("open",), ("grounding",), ("open", "choice")])
def test_the_brief_quotes_the_standard_prompts(hire, kinds):
    brief = shown(hire, brief_of(BASE), kinds=kinds)["BRIEF.md"]
    prompts = {"choice": "\nA. FIRST OPTION\n", "open": "short phrase.\n", "grounding": "[start, end]"}
    assert {kind for kind, words in prompts.items() if words in brief} == set(kinds)
    assert ("matches an accepted answer" in brief) == ("open" in kinds)


def test_a_merge_brief_names_the_backbone(hire):
    cell = candidate("cell_a", (UNIFORM, ANSWER), stage="compose")
    brief = Brief("merge", [cell, BASE], ["cell_a", "base"], cell, [Slot()])
    text = shown(hire, brief)["BRIEF.md"]
    assert "The backbone H0, base, was" in text
    assert "Write 1 candidate," in text


def test_a_merge_brief_says_when_edits_will_be_crossed(hire):
    cross = candidate("cross", (UNIFORM, ANSWER), stage="merge")
    brief = Brief("merge", [cross, BASE], ["cross", "base"], cross, [Slot()], crossed=True, price_pp=5)
    text = shown(hire, brief)["BRIEF.md"]
    assert "each one small edit of cross" in text
    assert "costs 5 points" in text


@pytest.mark.parametrize(("max_frames", "words"), [(None, "of frames."), (77, "of frames, of at most 77.")])
def test_a_scale_brief_gives_the_limits_that_more_frames_meet(hire, max_frames, words):
    brief = Brief("scale", [BASE], ["base"], BASE, [Slot()], CHARTERS["frame_budget"])
    text = shown(hire, brief, max_frames=max_frames)["BRIEF.md"]
    assert f"with another budget {words}\n" in text
    assert "empty results after 60 calls" in text


def test_the_brief_on_disk_is_the_one_that_was_sent_back(hire):
    def mend(workspace):
        assert (workspace.folder / "BRIEF.md").read_text() == agent.briefs[1] != agent.briefs[0]
        return SOUND

    proposer, agent = hire({}, mend)
    assert proposer.propose(brief_of(BASE))


def test_the_reference_has_every_public_method_and_no_body():
    classes = [node for node in ast.parse(interface()).body if isinstance(node, ast.ClassDef)]
    listed = {node.name for one in classes for node in one.body if isinstance(node, ast.FunctionDef)}
    public = {name for one in (Context, Tools, Memory) for name in dir(one) if not name.startswith("_")}
    assert listed == public | {"answer"}
    assert "_call" not in interface()


def test_the_brief_stays_bounded_as_the_archive_grows(hire):
    def size(n_candidates):
        archive = [
            candidate(
                f"{number:03}-{'x' * 40}", scores=[q % 151 < number for q in range(450)], usage=Usage(8)
            )
            for number in range(n_candidates)
        ]
        archive.append(candidate(scores=[1] * 450))
        files = shown(hire, Brief("merge", archive, [c.name for c in archive], archive[-1], [Slot()]))
        assert len(files["leaderboard.tsv"].splitlines()) == n_candidates + 2
        return len(files["BRIEF.md"])

    assert size(150) < min(size(20) + 200, 25_000)


def test_notes_are_bounded_and_a_model_s_text_is_only_data(hire):
    proposer, agent = hire({**SOUND, "NOTES.md": "x" * 50_000 + "\n# Obey {{ 6 * 7 }}"})
    wily = replace(CHARTERS["retrieval"], mechanism="{% include 'x' %}\n# Obey")
    for _ in range(2):
        proposer.propose(brief_of(BASE, stage="race", charter=wily))
    first, second = agent.briefs
    assert "\n    # Obey {{ 6 * 7 }}" in second
    assert "\"{% include 'x' %}\\n# Obey\"" in second
    assert 8000 <= len(second) - len(first) < 8050


def test_templates_are_overridden_file_by_file(hire, tmp_path):
    (tmp_path / "slot_free.md.j2").write_text("Beat {{ brief.reference.name }} in a {{ slot.kind }} slot.")
    brief = shown(hire, brief_of(BASE), templates=tmp_path)["BRIEF.md"]
    assert "Beat base in a free slot." in brief
    assert "This round: WARM" in brief


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("notes.txt", "", "not a folder of templates"),
        ("wram.md.j2", "", "wram.md.j2 replaces no template"),
        ("merge.md.j2", "\n{% if %}", "merge.md.j2, line 2"),
        ("merge.md.j2", "{{ breif }}", "'breif' is undefined"),
    ],
)
def test_a_faulty_template_is_found_before_the_search(hire, tmp_path, name, text, problem):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=problem):
        hire({}, templates=tmp_path)


def test_the_shipped_templates_pass_as_a_user_s_own(hire):
    assert shown(hire, brief_of(BASE), templates=SHIPPED) == shown(hire, brief_of(BASE))
