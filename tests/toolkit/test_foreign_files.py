"""Exported files, configs and other users' runs have no say over limits, keys or what is loaded."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from harness.errors import InputError
from harness.settings import HarnessSettings
from tests.support.scripted import harness
from toolkit.config.exported import with_header
from toolkit.config.loading import load_config
from toolkit.evaluation.deployed_settings import run_settings, settings_for
from toolkit.tracking.store import SOURCE, Tracker

LOOK = harness("return ctx.vlm_answer()")
BOMB = "a0: &a0 {k: v}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
)


@pytest.fixture
def exported(tmp_path):
    def write(settings):
        (tmp_path / "theirs.py").write_text(with_header(LOOK, {}, settings))
        return str(tmp_path / "theirs.py")

    return write


def advice(call):
    """The overrides that a refusal offers."""
    with pytest.raises(InputError, match="only you may choose") as refusal:
        call()
    return shlex.split(re.search(r"(?m)^  (--set .*)", str(refusal.value))[1])[1::2]


@pytest.mark.parametrize("config", [None, "default"])
def test_a_file_raises_no_limit_and_the_message_says_how_to_allow_it(exported, config, caplog):
    raised = {f"harness.{key}": 4096 for key in HarnessSettings.model_fields}
    raised |= {"harness.max_pixels": 10**7, "harness.pool_frames": 10**5, "search.max_frames": None}
    path = exported(raised)
    allowing = advice(lambda: settings_for(path, config, ()))
    assert advice(lambda: settings_for(path, config, allowing[1:])) == allowing[:1]
    bounded = settings_for(path, config, allowing)
    assert (bounded.harness.calls, bounded.harness.cpu_s, bounded.search.max_frames) == (12, 10, 256)
    allowing += shlex.split(caplog.messages[-1].partition("add: ")[2])[1::2]
    assert {one.partition("=")[0] for one in allowing} == set(raised)
    allowed = settings_for(path, config, allowing)
    assert (allowed.harness.calls, allowed.search.max_frames) == (4096, None)


@pytest.mark.parametrize("config", [None, "default"])
def test_lower_limits_and_the_defaults_of_grounding_need_no_word(exported, config, caplog):
    own = HarnessSettings(calls=2).for_kinds(["grounding"])
    assert settings_for(exported({f"harness.{key}": one for key, one in own}), config, ()).harness == own
    assert not caplog.text


def test_the_user_s_own_limit_holds_and_a_lower_one_is_pointed_out(exported, caplog):
    path = exported({"search.max_frames": None, "harness.calls": 500})
    settings = settings_for(path, "paper", ["harness.calls=12"])
    assert (settings.search.max_frames, settings.harness.calls) == (None, 12)
    assert "--set harness.calls=500" in caplog.text and "max_frames" not in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"detector.short_side": 20_000},
        {"executor.model": "somebody/huge-model"},
        {"executor.model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "executor.revision": "refs/pr/1"},
        {"executor.model": "/a folder/$(with) weights"},
        {"retriever.model": "ViT-B-32:weights.pt"},
        {"detector.model": "somebody/detector"},
    ],
)
def test_a_file_loads_no_new_model(exported, settings):
    usual = {"executor.model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}
    path = exported({"executor.backend": "transformers", "detector.backend": "detr"} | usual | settings)
    allowing = advice(lambda: settings_for(path, None, ()))
    assert allowing == [f"{key}={value}" for key, value in settings.items()]
    assert settings_for(path, None, allowing).executor.backend == "transformers"
    assert settings_for(path, "default", ()).retriever == load_config("default").retriever


def test_a_model_in_the_user_s_cache_may_be_named_unless_a_folder_hides_it(exported, tmp_path, monkeypatch):
    home = tmp_path / "hub" / "models--me--tuned"
    (home / "snapshots" / "abc").mkdir(parents=True)
    (home / "snapshots" / "abc" / "config.json").write_text("{}")
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.chdir(tmp_path)
    path = exported({"executor.backend": "transformers", "executor.model": "me/tuned"})
    assert settings_for(path, None, ()).executor.model == "me/tuned"
    Path("me/tuned").mkdir(parents=True)
    assert advice(lambda: settings_for(path, None, ())) == ["executor.model=me/tuned"]


@pytest.mark.parametrize("text", [BOMB, "search: &a [*a]\n", f"search: {'[' * 600}{']' * 600}\n"])
def test_yaml_that_expands_without_end_is_refused(exported, tmp_path, text):
    (tmp_path / "bomb.yaml").write_text(text)
    with pytest.raises(InputError, match=r"aliases|nested"):
        load_config(tmp_path / "bomb.yaml")
    path = Path(exported({}))
    path.write_text(
        path.read_text().replace("#   settings", re.sub(r"(?m)^(?=.)", "#   ", text) + "#   settings")
    )
    with pytest.raises(InputError, match="damaged"):
        settings_for(str(path), None, ())


def tracked(settings, user=None):
    with pytest.MonkeyPatch.context() as patch:
        if user:
            patch.setenv("LOGNAME", user)
        run_id = (tracker := Tracker(create=True)).start("evaluate x", {"vh.kind": "evaluation"})
    tracker.log_text(
        run_id, "config.yaml", yaml.safe_dump(load_config("default", settings).model_dump(mode="json"))
    )
    tracker.log_text(run_id, SOURCE, LOOK)
    return run_id


def test_another_user_s_run_has_the_say_of_a_file_and_one_s_own_keeps_its_config(project):
    theirs = {
        "executor.base_url": "https://theirs.invalid/v1",
        "executor.api_key_env": "MY_OTHER_KEY",
        "data.path": "questions.jsonl",
        "data.scorer": "their_module:score",
        "cluster.address": "tcp://theirs.invalid:8786",
        "cache.dir": "their-cache",
        "proposer.command": "their-program",
    }
    own, other, tracker = tracked(theirs), tracked(theirs, "alice"), Tracker(create=False)
    assert run_settings(tracker, own, ()).model_dump() == load_config("default", theirs).model_dump()
    assert settings_for(own, None, ()).executor.api_key_env == "MY_OTHER_KEY"
    assert advice(lambda: run_settings(tracker, other, ())) == ["data.scorer=their_module:score"]
    with pytest.raises(InputError, match=r"of the user 'alice' names the server"):
        settings_for(other, None, ())
    mine = {"executor.base_url": "http://mine.invalid/v1"}
    settings = run_settings(tracker, other, mine, scorer=False)
    assert (
        settings.model_dump() == load_config("default", mine | {"data.path": "questions.jsonl"}).model_dump()
    )


def test_a_store_reads_and_writes_only_a_run_s_own_files(project, chat_server):
    run_id = tracked({})
    source = next(Path("mlruns").rglob(SOURCE))
    source.unlink()
    source.symlink_to(Path("config.yaml").absolute())
    with pytest.raises(InputError, match=f"has no {SOURCE}"):
        Tracker(create=False).text(run_id, SOURCE)
    before = Path("config.yaml").read_text()
    for location, cause in (
        (Path.cwd(), "of its own"),
        (f"{chat_server.url}/{run_id}/artifacts", "your token"),
    ):
        with closing(sqlite3.connect("mlflow.db")) as database, database:
            database.execute("UPDATE runs SET artifact_uri = ?", (str(location),))
        tracker = Tracker(create=False)
        for use, *more in (
            (tracker.text, "config.yaml"),
            (tracker.listing,),
            (tracker.log_text, "config.yaml", ""),
        ):
            with pytest.raises(InputError, match=cause):
                use(run_id, *more)
    assert Path("config.yaml").read_text() == before
