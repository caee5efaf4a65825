"""The files and frames that an agent is given, and the files that are read back."""

import json
import os
from dataclasses import replace

import pytest

from harness.usage import Exchange
from harness.video.picture import Picture
from stages.records import Candidate, Evaluation, Proposal, Trace
from tests.support.agents import (
    ANSWER,
    brief_of,
    candidate,
    declared,
)
from tests.support.scribe import BASE, SOUND, UNIFORM, shown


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
