"""The replay benchmarks measure what they say, shown on scripted models and one real call."""

from dataclasses import replace

import pytest
from PIL import Image

from harness.answers.prompts import mc_prompt
from harness.cache import Store
from harness.guard import violations
from harness.models.executor import Reply, Request
from harness.models.local import LocalExecutor
from harness.video.clip import VideoLibrary
from harness.video.picture import Picture
from stages.records import Proposal
from tests.benchmarks.__main__ import run
from tests.benchmarks.lmms import write_videos
from tests.benchmarks.plain_loop import PlainExecutor
from tests.benchmarks.recording import Round, read_rounds, record
from tests.benchmarks.replay import replay, replay_plainly, time_row, token_row
from tests.support.scripted import ScriptedModels, harness, scripted_reply, write_dataset
from toolkit.config.loading import load_config


def counting_reply(pictures, prompt):
    return replace(scripted_reply(pictures, prompt), tokens={"prompt_tokens": 40, "reused_tokens": 30})


def test_a_recorded_search_replays_with_the_plain_loop_s_calls_and_answers(tmp_path):
    write_dataset(tmp_path, n_videos=4)
    overrides = {"data.path": tmp_path / "questions.jsonl", "search.stop_alpha": None}
    path = tmp_path / "recording.jsonl"
    record(path, overrides={**overrides, "cache.dir": tmp_path / "cache"}, models=ScriptedModels().models)
    rounds = read_rounds(path)[:3]
    assert [one.stage for one in rounds] == ["seed", "warm", "probe"]

    ours = replay(rounds, overrides, ScriptedModels(counting_reply).models)
    plain = replay_plainly(rounds, overrides, ScriptedModels(counting_reply).models)
    assert ours.predictions == plain.predictions
    assert ours.tally == plain.tally
    assert ours.tally["calls"] > ours.tally["paid_calls"] > 0
    assert token_row("", ours, ours).figure == "4.00× fewer"

    fast = replace(ours, seconds=plain.seconds / 20)
    assert time_row("", fast, plain).met
    worst = min(plain.predictions, key=plain.right)
    assert not time_row("", replace(fast, champion=worst), plain).met


def test_a_replay_stops_a_candidate_that_cannot_win(tmp_path):
    write_dataset(tmp_path, n_videos=40)
    seed = Proposal("guess", harness("return 'A'"))
    winner = Proposal("001-seeing", harness("return ctx.vlm_answer(n_frames=24)"), "guess")
    loser = Proposal("002-contrary", harness("return 'AB'[ctx.vlm_answer(n_frames=24) == 'A']"), "guess")
    rounds = [
        Round("seed", None, [seed]),
        Round("warm", "guess", [winner]),
        Round("merge", winner.name, [loser]),
    ]
    overrides = {"data.path": tmp_path / "questions.jsonl", "search.max_frames": 24}
    ours = replay(rounds, overrides, ScriptedModels().models)
    assert len(ours.predictions[loser.name]) < len(ours.predictions[winner.name]) == 40
    assert ours.champion == winner.name


def test_the_committed_recording_is_a_whole_search_that_passes_the_guard():
    rounds = read_rounds()
    assert {one.stage for one in rounds} == {"seed", "warm", "probe", "race", "compose", "merge"}
    assert not any(violations(proposal.source) for one in rounds for proposal in one.proposals)


@pytest.mark.model
def test_the_plain_executor_replies_and_counts_as_the_local_one_does():
    settings = load_config("quickstart", {"executor.dtype": "float32"}).executor
    picture = Picture.of(Image.new("RGB", (64, 64), "red"))
    request = Request((("<0.0 seconds>", picture),), mc_prompt("What colour is it?", ["blue", "red"]), 4)
    local = LocalExecutor(settings, Store())
    (ours,) = local.complete([request])
    local.close()
    (plain,) = PlainExecutor.load(settings).complete([request])
    assert plain == Reply(ours.text, pytest.approx(ours.letters, abs=1e-3))
    assert plain.tokens == {name: ours.tokens[name] for name in ("prompt_tokens", "output_tokens")}


def test_no_two_frames_of_the_videos_for_lmms_eval_are_alike(tmp_path):
    clips = [VideoLibrary(Store()).clip(path) for path in write_videos(tmp_path, 2).parent.glob("*.mp4")]
    pictures = [picture for clip in clips for picture in clip.pictures(clip.uniform(16), 230_400)]
    assert len({picture.digest for picture in pictures}) == 32


def test_the_table_holds_the_rows_of_every_benchmark_that_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "some").mkdir()
    (folder / "broken.py").write_text("\ndef rows(): ...\nraise SystemExit(1)")
    (folder / "helper.py").write_text("print('| helper |')")
    (folder / "sound.py").write_text("\ndef rows(): ...\nprint('chatter\\n| sound |')")
    with pytest.raises(SystemExit, match="failed: broken"):
        run("some", folder, [])
    assert capsys.readouterr().out.splitlines()[2:] == ["| sound |"]
    with pytest.raises(SystemExit, match=r"named helper\. Choose from broken, sound"):
        run("some", folder, ["helper"])
