"""The `llm` proposer, against a scripted tool-calling server."""

import base64
import json
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, repeat
from unittest.mock import MagicMock

import optuna
import pytest

from harness.errors import InfrastructureError, InputError, ToolkitError
from harness.video.picture import Picture
from stages.engine.loop import Search
from stages.proposers.factory import check_proposer, open_proposer
from stages.proposers.settings import ProposerSettings
from stages.records import Proposal
from stages.search import run_search
from stages.settings import SearchSettings
from tests.support.agents import (
    ANSWER,
    AXIS_EDITS,
    RETRIEVE,
    Diary,
    Researcher,
    ToolServer,
    brief_of,
    call,
    candidate,
)
from tests.support.llm_proposer import CONSTRAINTS, HAND_IN, Judge, propose, settings_of
from tests.support.scripted import harness

KEY = "sk-not-a-real-key"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("PROPOSER_KEY", KEY)
    with ToolServer() as server:
        yield server


def evolve(**settings):
    diary, model = Diary(), Researcher()
    seeds = [
        Proposal("even", harness("frames = ctx.uniform_indices(8)", ANSWER)),
        Proposal("top", harness(RETRIEVE, ANSWER)),
    ]
    with ToolServer(model) as server, open_proposer(settings_of(server), CONSTRAINTS, diary) as proposer:
        search = Search(proposer, Judge(), MagicMock(), SearchSettings(**settings))
        finalists = run_search(search, seeds, optuna.storages.InMemoryStorage(), "search")
    return search, finalists, model, diary, server


@pytest.fixture(scope="module")
def searched():
    return evolve(candidates=156, opening=None, cycle=None, scale=0)


def test_it_drives_every_stage_from_the_briefs_alone(searched):
    search, finalists, model, _, _ = searched
    sizes = Counter(one.stage for one in search.evolved)
    assert sizes.pop("race") in (48, 60)
    assert sizes == {"warm": 40, "probe": 21, "compose": 7, "merge": 30}
    assert [one.name for one in search.evolved if one.failed or one.off_axis] == []
    assert [one.slot for one in search.evolved[3:5]] == ["removal", "intensity"]
    assert {one.axis for one in search.evolved} == {None, *AXIS_EDITS}
    assert finalists.champion.score == 80
    assert {report.splitlines()[-1] for report in model.reports} == {"Ready."}


def test_it_drives_brsi():
    search, finalists, model, _, _ = evolve(method="brsi", candidates=15, parents="champion")
    assert (len(search.evolved), finalists.champion.score) == (15, 70)
    assert "Suggested parents for this round: 001-idea." in model.briefs[1]


def test_a_branch_s_notes_and_candidates_stay_in_it_until_the_merge(searched):
    search, _, model, _, _ = searched
    seen = set()
    for brief in model.briefs:
        place = next(iter(re.findall(r"(?s)charter of `(\w+)`", brief) + re.findall("WARM|MERGE", brief)), "")
        assert re.findall(r"noted in (\w+)", brief) == [place] * (place in seen)
        seen.add(place)
        earlier = re.findall(r"earlier_notes/(\S+)\.md", brief)
        if place == "MERGE":
            assert set(earlier) == {"warm", *(f"axis-{one.axis}" for one in search.evolved if one.axis)}
        else:
            assert earlier == ["warm"] * ("NOMINATE" in brief)
            assert [c.name for c in search.evolved if c.axis not in (None, place) and c.name in brief] == []


def test_tokens_are_counted_and_nothing_optional_is_sent(searched):
    *_, model, diary, server = searched
    assert diary.tokens == [100 * len(server.bodies), 7 * len(server.bodies)]
    assert [content[1]["content"] for name, content in diary.transcripts if name == "llm"] == model.briefs
    assert {key for body in server.bodies for key in body} == {"model", "messages", "tools"}
    tools = [tool["function"]["name"] for tool in server.bodies[0]["tools"]]
    assert tools == ["list", "read", "search", "write", "copy", "edit", "check", "notes"]


def test_optional_parameters_are_sent_when_set(server):
    propose(server, max_tokens=9000, reasoning_effort="high")
    assert (server.bodies[0]["max_completion_tokens"], server.bodies[0]["reasoning_effort"]) == (9000, "high")


def test_it_lists_reads_and_searches(server):
    turn = [
        call("list", path="archive/base"),
        call("read", path="archive/base/harness.py", line=4, lines=1),
        call("search", text="CTX.RETRIEVE", file_name="harness.py"),
        call("search", text="no such words"),
    ]
    assert propose(server, turn)[0] == [
        "archive/base/about.json\narchive/base/harness.py\narchive/base/questions.tsv",
        "class Mine(Harness):",
        f"archive/base/harness.py:6:         {RETRIEVE}",
        "[Nothing.]",
    ]


def test_bad_calls_are_explained_and_stay_inside_the_workspace(server, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    cases = [
        (call("read", path=str(outside)), "outside the workspace"),
        (call("list", path="out/../.."), "outside the workspace"),
        (call("write", path=str(outside), content=""), "outside the workspace"),
        (call("read", path="a\0b"), "outside the workspace"),
        (call("read", path="missing"), "missing does not exist"),
        (call("read", path="archive"), "not a plain file"),
        (call("write", path="archive/base/harness.py", content=""), "only files directly in out/"),
        (call("edit", path="archive/base/harness.py", old="frames", new=""), "occurs 2 times"),
        (call("read"), "path: Field required"),
        (call("shell", command="ls"), "no tool 'shell'"),
        ({"function": {"name": "read", "arguments": '{"path": "BRI'}}, "Invalid JSON"),
        ({"id": "x"}, "no tool"),
    ]
    (answers,) = propose(server, [one for one, _ in cases])
    assert [words for answer, (_, words) in zip(answers, cases, strict=True) if words not in answer] == []
    assert outside.read_text() == "private"
    echoed = server.bodies[1]["messages"][2]["tool_calls"]
    assert all(isinstance(json.loads(one["function"]["arguments"]), dict) for one in echoed)
    assert len({one["id"] for one in echoed}) == len(cases)


FINISH = call("check", finish=True)
GREEDY = harness(RETRIEVE, "for _ in range(99): ctx.ask_vlm('Think.')", "return 'A'")


@pytest.mark.parametrize(
    ("turn", "requests"),
    [
        ([*HAND_IN, FINISH], 1),
        ([*HAND_IN, call("check")], 3),
        ([HAND_IN[0], FINISH], 3),
        ([*HAND_IN, FINISH, call("list")], 3),
        ([*HAND_IN, call("edit", path="out/1.py", old="absent", new=""), FINISH], 3),
        ([*HAND_IN, call("notes", content="x" * 9000), FINISH], 3),
        ([*HAND_IN, call("write", path="out/1.py", content=GREEDY), FINISH], 3),
    ],
)
def test_a_check_ends_the_work_on_request_unless_there_is_something_to_see(server, turn, requests):
    propose(server, turn)
    assert len(server.bodies) == requests


def test_the_calls_of_a_cut_off_reply_do_not_run(server):
    cut = {
        "message": {"tool_calls": [call("write", path="out/1.py", content="x")]},
        "finish_reason": "length",
    }
    told, listed = propose(server, cut, [call("list", path="out")])
    assert "cut off" in told[0]
    assert listed == ["[Nothing.]"]


@pytest.mark.parametrize(
    ("turn", "reason", "requests"),
    [
        ({"message": {"content": "Let me"}, "finish_reason": "length"}, "cut off.*proposer.max_tokens", 3),
        ([call("list")], r"all 4 turns were used \(proposer.turns", 4),
        ({"message": {"content": "Here is the code."}}, "out/1.py does not exist", 1),
    ],
)
def test_a_model_that_never_hands_in_ends_the_search_with_the_reason(server, turn, reason, requests):
    server.model = lambda brief: (turn for _ in range(9))
    settings = settings_of(server, turns=4, send_backs=1)
    with open_proposer(settings, CONSTRAINTS, Diary()) as proposer, pytest.raises(ToolkitError, match=reason):
        list(map(proposer.propose, [brief_of(candidate())] * 3))
    assert len(server.bodies) == 3 * 2 * requests


def test_results_and_the_context_stay_bounded(server):
    parent = candidate(scores=[1, 0] * 450)
    turn = [call("read", path="archive/base/questions.tsv")]
    answers = propose(server, *[turn] * 12, parent=parent, context_chars=40_000)
    *lines, advice = answers[0][0].splitlines()
    assert advice == f"[There is more: read on from line {len(lines) + 1}.]"
    sizes = [sum(len(message["content"]) for message in body["messages"]) for body in server.bodies]
    assert 20_000 < max(sizes) <= 40_000
    assert {body["messages"][2]["role"] for body in server.bodies[1:]} == {"assistant"}


def test_a_server_with_a_short_context_is_sent_fewer_turns(server):
    server.fault = lambda body: 400 if len(body["messages"]) > 10 else None
    assert len(propose(server, *[[call("read", path="leaderboard.tsv")]] * 8)) == 8


def test_a_brief_that_alone_is_refused_costs_only_its_round(server, caplog):
    with open_proposer(settings_of(server), CONSTRAINTS, Diary()) as proposer:
        server.fault = lambda body: None if "Reply with the word" in json.dumps(body) else 400
        assert proposer.propose(brief_of(candidate())) == []
        assert "the server refused its brief" in caplog.text
        server.fault = lambda body: 400
        with pytest.raises(InfrastructureError, match="400"):
            proposer.propose(brief_of(candidate()))


@pytest.mark.parametrize("takes_images", [True, False])
def test_frames_are_shown_at_the_multimodal_level(server, takes_images):
    def viewer(question_id, seconds):
        return [Picture(f"{question_id}@{second}".encode()) for second in seconds]

    server.fault = lambda body: 400 if "image_url" in json.dumps(body) and not takes_images else None
    diary, constraints = Diary(), replace(CONSTRAINTS, feedback="multimodal", viewer=viewer)
    turn = [call("frames", question_id="q001", seconds=[2.5])]
    ((named, shown),) = propose(server, turn, constraints=constraints, diary=diary)
    assert named == "frames/001.jpg shows q001 at 2.5 s"
    if takes_images:
        assert base64.b64decode(shown[1]["image_url"]["url"].partition(",")[2]) == b"q001@2.5"
    else:
        assert "refused these frames" in shown
    assert "base64" not in json.dumps(diary.transcripts)


def test_the_key_reaches_no_transcript_or_error(server):
    diary = Diary()
    server.fault = lambda body: 401 if len(body["messages"]) > 2 else None
    with pytest.raises(InfrastructureError, match=r"Bearer \[key\].*PROPOSER_KEY"):
        propose(server, {"message": {"content": KEY, "tool_calls": [call("list")]}}, diary=diary)
    assert diary.transcripts[0][1][2]["content"] == "[key]"


def test_a_passing_fault_is_retried(server):
    server.fault = lambda body: 429 if len(server.bodies) == 1 else None
    propose(server)


def test_a_model_that_ends_on_an_empty_message_is_asked_once_more_if_its_work_is_ready(server):
    empty, diary = {"message": {"content": ""}, "finish_reason": "stop"}, Diary()
    notes = [call("notes", content="Kept.")]
    choices = chain([empty] * 3, [HAND_IN, empty, notes], repeat(empty))
    server.choose = lambda _: one if (one := next(choices)) is empty else {"message": {"tool_calls": one}}
    with open_proposer(settings_of(server, retries=6), CONSTRAINTS, diary) as proposer:
        assert len(proposer.propose(brief_of(candidate()))) == 1
    assert (len(server.bodies), diary.tokens) == (8, [800, 56])
    assert diary.transcripts[-1][1]["notes"] == "Kept."


def test_the_check_names_what_is_wrong(server):
    check_proposer(settings_of(server), [], confined=True)
    with pytest.raises(InputError, match=r"proposer\.model"):
        check_proposer(settings_of(server, model=None), [], confined=True)
    server.fault = lambda body: 401
    with pytest.raises(InputError, match=r"Bearer \[key\].*environment variable PROPOSER_KEY"):
        check_proposer(settings_of(server), [], confined=True)
    with ToolServer() as stopped:
        pass
    with pytest.raises(InputError, match=r"Start the server, or set proposer\.base_url"):
        check_proposer(settings_of(stopped, retries=0), [], confined=True)


def test_a_model_s_code_runs_unconfined_only_if_the_user_allows_it(server):
    check_proposer(ProposerSettings(), [], confined=False)
    check_proposer(settings_of(server, allow_unconfined=True), [], confined=False)
    for settings in (settings_of(server), ProposerSettings(backend="command", command="true")):
        with pytest.raises(InputError, match=r"proposer\.allow_unconfined"):
            check_proposer(settings, [], confined=False)
