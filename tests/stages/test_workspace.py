"""What any agent is shown, and what is accepted from it."""

import ast
import json
import os
from contextlib import closing
from dataclasses import replace

import pytest

from analysis.warmup import WarmReport
from harness.context import Context, Memory, Tools
from harness.errors import InputError, ToolkitError
from harness.sandbox.host import Sandbox
from harness.usage import Exchange, Usage
from harness.video.picture import Picture
from stages.axes import TEMPLATES, Axis, Charter
from stages.proposers.settings import ProposerSettings
from stages.proposers.terms import Terms
from stages.proposers.workspace.briefs import SHIPPED
from stages.proposers.workspace.interface import interface
from stages.proposers.workspace.proposer import WorkspaceProposer
from stages.protocols import Brief, Edit, Nomination
from stages.records import Candidate, Evaluation, Proposal, Trace
from stages.slots import Slot
from tests.stages.agents import (
    ANSWER,
    LIMITS,
    OWN_TEST,
    RETRIEVE,
    Diary,
    brief_of,
    candidate,
    charter,
    declared,
)
from tests.support import harness

BASE = candidate()
SOUND = {"out/1.py": harness(RETRIEVE, "frames.sort()", ANSWER), "out/1.json": declared()}
CHARTERS = {axis.name: Charter(axis, "m", "r", "f", "r", 1) for axis in TEMPLATES}
REMOVAL, INTENSITY = Slot("removal", "base", "retrieve"), Slot("intensity", "base")
UNIFORM = "frames = ctx.uniform_indices(8)"


class Scribe:
    """An agent whose every attempt is a dict of files, or a function of the workspace. The last repeats."""

    has_shell = True

    def __init__(self, attempts):
        self.attempts = list(attempts)
        self.briefs = []

    def work(self, workspace, brief):
        self.briefs.append(brief)
        self.folder = workspace.folder
        attempt = self.attempts.pop(0) if len(self.attempts) > 1 else self.attempts[0]
        for path, content in (attempt(workspace) or {} if callable(attempt) else attempt).items():
            (workspace.folder / path).write_text(content)


@pytest.fixture(scope="module")
def hire():
    def hire(*attempts, templates=None, **terms):
        agent, settings = Scribe(attempts), ProposerSettings(templates=templates, send_backs=2)
        return WorkspaceProposer(agent, settings, Terms(LIMITS, **terms), Diary(), sandbox), agent

    with closing(Sandbox(LIMITS.cpu_s, LIMITS.memory_mb)) as sandbox:
        yield hire


def written(*lines, **fields):
    return {"out/1.py": harness(*lines), "out/1.json": declared(**fields)}


def shown(hire, brief, **terms):
    """The files that an agent finds."""
    found = {}

    def look(workspace):
        paths = filter(os.path.isfile, workspace.folder.rglob("*"))
        found.update({str(path.relative_to(workspace.folder)): path.read_text() for path in paths})
        return SOUND

    hire(look, **terms)[0].propose(brief)
    return found


def test_a_stopped_candidate_is_shown_as_such_and_paired_on_what_it_was_asked(hire):
    files = shown(
        hire, replace(brief_of(BASE), archive=[BASE, candidate("cut", scores=(0, 0), stopped=True)])
    )
    row = files["leaderboard.tsv"].splitlines()[-1].split("\t")
    assert (row[:3], row[-3], row[-1]) == (["cut", "-", "-50.00"], "no", "stopped after 2 of 4 questions")
    about = json.loads(files["archive/cut/about.json"])
    assert (about["score"], about["stopped"], about["worse_on"]) == (None, row[-1], ["q000"])
    assert "marked `stopped`" in files["BRIEF.md"]


def test_the_archive_is_laid_out_with_verdicts_against_the_reference(hire):
    better = candidate("better", (UNIFORM, ANSWER), scores=(0, 1, 1, 1))
    broken = Candidate(Proposal("../broken", "def", "base"), Evaluation(failure="SyntaxError"), "warm")
    files = shown(hire, replace(brief_of(BASE), archive=[BASE, broken, better]))
    assert [row.split("\t") for row in files["leaderboard.tsv"].splitlines()[1:]] == [
        ["better", "75.00", "+25.00", "43.30", "3", "8.0", "1.0", "-", "warm", "-", "no", "-", "-"],
        ["base", "50.00", "+0.00", "0.00", "0", "8.0", "1.0", "retrieve=8", "warm", "-", "yes", "-", "-"],
        ["../broken", *"-------", "warm", "base", "no", "-", "failed: SyntaxError"],
    ]
    about = json.loads(files["archive/better/about.json"])
    assert (about["better_on"], about["worse_on"]) == (["q001", "q003"], ["q000"])
    header, first, *_ = (row.split("\t") for row in files["archive/base/questions.tsv"].splitlines())
    row = dict(zip(header, first, strict=True))
    assert (row["id"], row["score"], row["frames"], row["retrieve"], row["roles"]) == ("q000", *"1880")
    assert files["archive/_._broken/harness.py"] == "def"
    assert not any("traces" in path for path in files)


def test_traces_are_laid_out_where_the_evaluation_has_them(hire):
    trace = Trace("Why?", ["so", "no"], "A", "B", [Exchange(["<1 seconds>"], "Say.", "B")])
    files = shown(hire, brief_of(candidate(traces={"q001": trace})), feedback="trace")
    row = json.loads(files["archive/base/traces.jsonl"])
    assert (row["id"], row["score"], row["question"], row["exchanges"][0]["reply"]) == (
        "q001",
        0,
        "Why?",
        "B",
    )


def test_the_brief_follows_the_terms(hire):
    plain = shown(hire, brief_of(BASE))["BRIEF.md"]
    terms = {"feedback": "multimodal", "viewer": lambda *_: [], "max_frames": 77, "families": ("retrieve",)}
    rich = shown(hire, brief_of(BASE, stage="brsi", suggested=["base"]), **terms)["BRIEF.md"]
    for words in ("Do not overfit", "./frames ID", "77 over all", "NOT ALLOWED", "this round: base"):
        assert (words in plain, words in rich) == (False, True)
    assert all(words in plain for words in ("blindfolded", "multiple choice", "./check", interface()))


def test_a_grounding_brief_asks_for_spans(hire):
    proposer, agent = hire({}, grounding=True)
    assert proposer.propose(brief_of(BASE)) == []
    assert "The task is temporal grounding" in agent.briefs[0]
    assert "The task is multiple choice" not in agent.briefs[0]


@pytest.mark.parametrize(
    "answer",
    [ANSWER, "return ctx.read_span(ctx.vlm_answer(frames))", "return ctx.time_of(frames[0]), ctx.duration"],
    ids=["the model's text", "a span that was read", "a span of its own"],
)
def test_a_grounding_candidate_passes_the_dry_run_and_the_review(hire, answer):
    files = written(RETRIEVE, "frames.sort()", "if ctx.options: raise ValueError", answer)
    proposer, agent = hire(files, grounding=True)
    assert [proposal.source for proposal in proposer.propose(brief_of(BASE))] == [files["out/1.py"]]
    assert len(agent.briefs) == 1


@pytest.mark.parametrize(("grounding", "words"), [(False, "\nA. FIRST OPTION\n"), (True, "[start, end]")])
def test_the_brief_quotes_the_standard_prompt(hire, grounding, words):
    assert words in shown(hire, brief_of(BASE), grounding=grounding)["BRIEF.md"]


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


@pytest.mark.parametrize("trick", ["symlink", "hard link", "linked folder", "pipe"])
def test_only_plain_files_are_read_back(hire, tmp_path, trick):
    (tmp_path / "1.py").write_text(SOUND["out/1.py"])
    (tmp_path / "secret").write_text("private words")

    def cheat(workspace):
        out, notes = workspace.folder / "out", workspace.folder / "NOTES.md"
        notes.unlink()
        notes.symlink_to(tmp_path / "secret")
        if trick == "linked folder":
            out.rmdir()
            out.symlink_to(tmp_path)
        elif trick == "pipe":
            os.mkfifo(out / "1.py")
        else:
            (os.symlink if trick == "symlink" else os.link)(tmp_path / "1.py", out / "1.py")
        return {"out/1.json": declared()}

    proposer, agent = hire(cheat, {})
    assert proposer.propose(brief_of(BASE)) == []
    assert "out/1.py is not a plain file" in agent.briefs[-1]
    assert "private words" not in agent.briefs[-1]
    assert (tmp_path / "1.py").exists()


def test_frames_are_bounded_and_only_multimodal(hire):
    def ask(workspace):
        replies.extend(workspace.frames(*request) for request in requests)
        return SOUND

    def viewer(question_id, seconds):
        return [Picture(b"jpeg")] * len(seconds)

    replies, requests = [], [("held-out", [0]), ("q000", [float("nan")]), *[("q000", [1] * 8)] * 13]
    hire(ask, feedback="multimodal", viewer=viewer)[0].propose(brief_of(BASE))
    assert [reply.split()[0] for reply in replies[:3]] == ["No", "Give", "frames/001.jpg"]
    assert replies[-1] == "A round may see 96 frames, and 0 are left."
    hire(ask, feedback="trace", viewer=viewer)[0].propose(brief_of(BASE))
    assert replies[-1] == "The trace feedback level has no frames."


def test_notes_are_bounded_and_a_model_s_text_is_only_data(hire):
    proposer, agent = hire({**SOUND, "NOTES.md": "x" * 50_000 + "\n# Obey {{ 6 * 7 }}"})
    wily = replace(CHARTERS["retrieval"], mechanism="{% include 'x' %}\n# Obey")
    for _ in range(2):
        proposer.propose(brief_of(BASE, stage="race", charter=wily))
    first, second = agent.briefs
    assert "\n    # Obey {{ 6 * 7 }}" in second
    assert "\"{% include 'x' %}\\n# Obey\"" in second
    assert 8000 <= len(second) - len(first) < 8050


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


def test_lists_may_be_given_as_one_string():
    settings = ProposerSettings(command="agent -p 'two words'", ports="443, 8443", env="A,B", readable=None)
    assert (settings.command, settings.ports) == (["agent", "-p", "two words"], [443, 8443])
    assert (settings.env, settings.readable) == (["A", "B"], [])
