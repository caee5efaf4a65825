"""Questions and calls that an endpoint always refuses, through whole commands."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import toolkit
from harness.errors import InfrastructureError, ToolkitError
from harness.runtime.services import Models
from tests.support.faulty import FaultyServer
from tests.support.scripted import ScriptedModels, harness, make_unique
from tests.support.spies import MARKER, Spy, printed
from tests.support.videos import healthy, needs_decord, wipe
from toolkit.config.loading import load_config
from toolkit.evaluation.context import open_context
from toolkit.evaluation.refused import drop_refused
from toolkit.progress import Progress
from toolkit.tracking.store import Tracker

MODELS = Models(retriever=ScriptedModels(), detector=ScriptedModels())
GREEDY = harness("return ctx.vlm_answer(list(range(20)) * 5)")
FILTERED = ("in validation 4?", "in held-out 7?")
IDS = [f"{MARKER}{number}" for number in ("04-0", "04-1", "07-0", "07-1")]


def refuse(body):
    *shown, prompt = (part.get("text") for part in body["messages"][0]["content"])
    if shown.count(None) > 90:
        return 400, f"Too large for the context length: {prompt}"
    return (400, f"content_filter: {prompt}") if any(words in prompt for words in FILTERED) else None


class GreedyOnce(Spy):
    def propose(self, brief):
        proposals = super().propose(brief)
        if brief.stage == "warm":
            proposals[0] = replace(proposals[0], name="greedy", source=GREEDY)
        return proposals


@pytest.fixture(scope="module")
def search(lay_out, tmp_path_factory):
    lay_out(folder := tmp_path_factory.mktemp("refused"), MARKER)
    with pytest.MonkeyPatch.context() as patch, FaultyServer() as server:
        patch.chdir(folder)
        server.fault, spy = refuse, GreedyOnce()
        settings = {"executor.base_url": server.url, "search.seeds": "uniform,clip_topk", "search.audit": 4}
        result = toolkit.evolve("config.yaml", settings, proposer=spy, models=MODELS)
        yield SimpleNamespace(result=result, server=server, settings=settings, spy=spy)


def test_they_are_dropped_for_every_harness_and_in_every_table(search):
    result, tracker = search.result, Tracker(create=False)
    assert [(one.id, one.split) for one in result.dropped] == list(
        zip(IDS, ["validation"] * 2 + ["held-out"] * 2, strict=True)
    )
    assert (result.validation.questions, result.held_out.questions) == (10, 10)
    runs = tracker.harnesses(tracker.run(result.run_id))
    assert [run.info.run_name for run in runs if "vh.failure" in run.data.tags] == ["001-greedy"]
    tables = {
        (run.info.run_id, name)
        for run in runs
        for name in tracker.listing(run.info.run_id)
        if name.endswith(".json") and "vh.failure" not in run.data.tags
    }
    assert {"traces.json", "held_out.json", "audit.json", "other_video.json"} <= {name for _, name in tables}
    assert [
        row for table in tables for row in tracker.table(*table) if row["id"] in IDS or row["error"]
    ] == []
    assert json.loads(tracker.text(result.run_id, "summary.json"))["dropped"] == asdict(result)["dropped"]


def test_the_summary_and_analyze_say_so_and_agree(search, capsys):
    found = toolkit.analyze(search.result.run_id)
    (ours,) = found.searches
    assert (found.questions, ours.held_out_questions, ours.dropped) == (10, 10, search.result.dropped)
    assert ours.champion.held_out == pytest.approx(search.result.champion.held_out)
    for result in (search.result, found):
        assert "Dropped 4 questions (2 validation and 2 held-out)" in printed(result, capsys)


def test_evaluate_drops_the_same_and_compare_pairs_on_the_rest(search, capsys):
    result = toolkit.evaluate(search.result.run_id, split="held-out", predictions="out.jsonl", models=MODELS)
    assert (result.score, result.questions) == (search.result.champion.held_out, 10)
    assert result.dropped == search.result.dropped[2:]
    assert len(Path("out.jsonl").read_text().splitlines()) == 10
    assert "Dropped 2 questions (2 held-out)" in printed(result, capsys)
    compared = toolkit.compare(search.result.run_id, "block_center", split="all", models=MODELS)
    assert [split.questions for split in compared.splits] == [10, 10]


def test_a_call_that_one_candidate_makes_fails_it_alone_and_its_proposer_hears_why(search):
    told = repr(search.spy.told)
    assert "the executor refused one of its calls (too large; frames: 100)" in told
    assert MARKER not in told
    Path("greedy.py").write_text(GREEDY)
    sent = len(search.server.bodies)
    with pytest.raises(ToolkitError, match=r"greedy failed on question .*too large"):
        toolkit.evaluate("greedy.py", "config.yaml", search.settings, models=MODELS)
    sizes = [len(body["messages"][0]["content"]) for body in search.server.bodies[sent:]]
    assert sizes.count(2 * 4 + 1) == 1  # `uniform` was asked one question, not all


def test_what_a_run_has_decided_stands(search, chat_server):
    config = load_config("config.yaml", {"executor.base_url": chat_server.url})
    with open_context(config, (), (), Progress(), MODELS) as context:
        again = drop_refused(context, "validation", Tracker(create=False), search.result.run_id)
        assert (list(again.dropped), context.scorer.tally()) == (search.result.dropped[:2], {})


def test_check_passes_over_them(search):
    settings = {**search.settings, "executor.concurrency": 12}
    assert toolkit.check("config.yaml", settings, models=MODELS).unreadable_share == 0


@pytest.mark.parametrize("command", [toolkit.evolve, lambda *a, **k: toolkit.evaluate("clip_topk", *a, **k)])
def test_a_server_that_refuses_most_questions_is_a_stop(project, chat_server, command):
    chat_server.fault = lambda body: 400 if "A. red" in (text := str(body)) or "n 2?" in text else None
    with pytest.raises(InfrastructureError, match=r"Most of the 12 questions cannot be asked.*HTTP 400"):
        command("config.yaml", {"executor.base_url": chat_server.url}, models=MODELS)


@needs_decord
def test_a_video_that_is_undecodable_partway_is_dropped(project):
    whole = healthy(Path("v0.mp4"), pts=range(480)).read_bytes()
    for path in Path().glob("*.mp4"):
        path.write_bytes(whole)
        make_unique(path)
    wipe(Path("v2.mp4"), [9.4])  # before the frames that opening probes, from which decord reads ahead
    settings = {"video.decoder": "decord", "harness.frames": 6}
    result = toolkit.evaluate("uniform", "config.yaml", settings, models=ScriptedModels().models)
    assert [one.id for one in result.dropped] == ["02-0", "02-1"]
    assert "cannot be decoded" in result.dropped[0].reason
    assert toolkit.evaluate("uniform", "config.yaml", models=ScriptedModels().models).questions == 12
