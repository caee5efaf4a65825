"""The commands of daily use, on one copy of the stored search that test_formats.py describes."""

import ast
import base64
import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import diskcache
import mlflow
import pytest
from click.testing import CliRunner

import toolkit
from analysis.stats.verdicts import smallest_gain
from harness.guard import violations
from harness.models.executor import Reply
from harness.video.picture import Picture
from tests.support.scripted import OPTIONS, ScriptedModels, colour_at, harness, unpack, write_video
from toolkit.cli import main
from toolkit.config.exported import read_settings, split_header, with_header
from toolkit.config.loading import load_config
from toolkit.evaluation.deployed_settings import settings_for
from toolkit.evaluation.harnesses import find_harness
from toolkit.tracking.store import Tracker

ROOT = Path(__file__).parents[2]
SEARCH = "c150002cef2f4ab8b1afc19ad07bc677"
HERE = {"data.path": "questions.jsonl", "cache.dir": "cache"}
LOOK = harness("return ctx.vlm_answer()")
# Every release must open this file as it stands.
FORMAT_1 = f"""\
# A harness exported by vh-toolkit. Scores are in percent.
#
#   format: 1
#   name: look
#   run_id: {SEARCH}
#   validation: 75.0
#   held_out: 50.0
#   mean_frames: 3.0
#   settings:
#     executor.backend: openai
#     executor.model: some-model
#     executor.revision: null
#     executor.dtype: auto
#     executor.base_url: http://127.0.0.1:8000/v1
#     retriever.backend: caption
#     retriever.model: null
#     detector.backend: none
#     detector.model: null
#     detector.short_side: 800
#     video.decoder: pyav
#     search.max_frames: 256
#     harness.frames: 3
#     harness.max_pixels: 230400
#     harness.answer_tokens: 16
#     harness.note_tokens: 64
#     harness.pool_fps: 2.0
#     harness.pool_frames: 4096
#     harness.call_frames: 768
#     harness.calls: 12
#     harness.tool_calls: 60
#     harness.renders: 12
#     harness.memory_chars: 900
#     harness.cpu_s: 10
#     harness.memory_mb: 512
# The harness follows. Line numbers in messages count from the next line.
{LOOK}"""


@pytest.fixture(scope="module")
def folder(lay_out, tmp_path_factory):
    lay_out(folder := tmp_path_factory.mktemp("daily"))
    unpack("format_1", folder)
    write_video(folder / "new.mp4", ["blue"] * 6)
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def exported(folder, url, old="", new=""):
    (path := folder / "look.py").write_text(
        FORMAT_1.replace("http://127.0.0.1:8000/v1", url).replace(old, new)
    )
    return str(path)


def test_a_prefix_or_latest_stands_for_a_run():
    assert [one["run_id"] for one in json.loads(cli("runs", "--json").stdout)["runs"]] == [SEARCH]
    assert re.search(rf"{SEARCH[:8]} .* 100.0% +is that seed\s+finished +clip_topk", cli("runs").stdout)
    assert toolkit.analyze("latest").run_id == SEARCH
    assert toolkit.compare("latest", SEARCH[:6]).diff == ""
    seeds = load_config("config.yaml", ["search.seeds=latest,c150002c"]).search.seeds
    assert [find_harness(seed, 4).name for seed in seeds] == ["clip_topk"] * 2
    assert cli("analyze", "--run-id", "0123456789").exit_code == 2


def test_a_name_with_two_meanings_is_refused(monkeypatch):
    Path("c150").write_text(LOOK)
    with pytest.raises(toolkit.InputError, match=r"\./c150 for the file"):
        toolkit.evaluate("c150", "config.yaml", models=ScriptedModels().models)
    assert find_harness("./c150", 4).source == LOOK
    tracker = Tracker(create=True)
    for digit in "01":
        with monkeypatch.context() as patch:
            twin = type("Id", (), {"hex": f"abcde{digit}".ljust(32, "0")})
            patch.setattr("uuid.uuid4", twin)
            tracker.start("twin", {"vh.kind": "stage"})
    with pytest.raises(toolkit.InputError, match="2 run ids start with abcde"):
        tracker.run("abcde")
    assert tracker.run("abcde1").info.run_id.startswith("abcde1")


def test_latest_is_the_newest_search_that_is_not_deleted():
    tracker = Tracker(create=True)
    newer = tracker.start("newer", {"vh.kind": "search"})
    assert tracker.run("latest").info.run_id == newer
    assert "newer" in cli("runs").stdout
    mlflow.MlflowClient().delete_run(newer)
    assert tracker.run("latest").info.run_id == SEARCH


def test_an_exported_champion_is_the_tracked_harness(tmp_path):
    path = tmp_path / "champion.py"
    assert "held-out 100.0%" in cli("export", "--run-id", "latest", "-o", path).stdout
    text = path.read_text()
    assert violations(text) == [] and "#   held_out: 100.0\n" in text
    assert find_harness(str(path), 4).source == find_harness(SEARCH, 4).source
    assert read_settings("", text)["harness.frames"] == 4
    models = ScriptedModels().models
    assert toolkit.ask(path, "new.mp4", "Colour?", OPTIONS, overrides=HERE, models=models).option == "blue"
    path.write_text("mine")
    assert (cli("export", "--run-id", SEARCH, "-o", path).exit_code, path.read_text()) == (2, "mine")
    assert cli("export", "--run-id", SEARCH, "-o", path, "--force").exit_code == 0


@pytest.mark.parametrize("end", ["\n", "\r", "\x0c", "\x00", "\u2028", '"""\n', "\\\n"])
def test_a_model_s_text_becomes_neither_code_nor_settings(end, tmp_path):
    source = f"# coding: utf-7\n# +AAo-x = 1\n{FORMAT_1}"
    closing = "The harness follows. Line numbers in messages count from the next line."
    name = end.join(["coding: utf-7", "x = 1", closing, ""])
    text = with_header(source, {"name": name}, {"harness.frames": 5})
    assert ast.dump(ast.parse(text.encode())) == ast.dump(ast.parse(LOOK))
    assert (read_settings("", text), split_header(text)[1]) == ({"harness.frames": 5}, source)


def test_ask_imports_no_mlflow_and_sends_no_key_to_the_file_s_server(chat_server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    path, seen = exported(tmp_path, chat_server.url), []
    handler = chat_server.RequestHandlerClass
    monkeypatch.setattr(handler, "log_message", lambda self, *_: seen.append(str(self.headers)))
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from toolkit.cli import main; "
        "main(standalone_mode=False); print({'mlflow', 'torch'} & set(sys.modules))"
    )
    arguments = ["ask", path, "new.mp4", "Colour?", "--option=red", "--option=blue", "--set=cache.dir=cache"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.stdout == "B. blue\nset()\n", done.stderr
    assert seen and not any("secret" in headers for headers in seen)
    body = chat_server.bodies[-1]
    assert (body["model"], json.dumps(body).count("data:image")) == ("some-model", 3)


@pytest.mark.parametrize("url", ["https://host.invalid/v1", r"http://host.invalid\@127.0.0.1/v1"])
def test_only_the_user_chooses_another_host(url, tmp_path):
    path = exported(tmp_path, url)
    with pytest.raises(toolkit.InputError, match="Choose the server"):
        settings_for(path, None, ())
    mine = settings_for(path, None, ["executor.base_url=http://mine.invalid/v1"])
    assert (mine.executor.base_url, mine.harness.frames) == ("http://mine.invalid/v1", 3)
    preset = settings_for(path, "default", ["harness.calls=2"])
    assert (preset.executor, preset.harness.frames, preset.harness.calls) == (
        load_config("default").executor,
        3,
        2,
    )


@pytest.mark.parametrize(
    ("old", "new", "overrides", "message"),
    [
        ("", "", ["executor.api_key_env=MY_KEY"], "Choose the server"),
        ("executor.dtype: auto", "executor.api_key_env: MY_KEY", [], "may not set 'executor.api_key_env'"),
        ("format: 1", "format: 2", [], "later release"),
        ("settings:", "settings", [], "damaged"),
        ("# A harness", "\n# A harness", [], "not at the top"),
        ("harness.frames: 3", "harness.frames: 0", [], "look.py: harness.frames is 0"),
    ],
)
def test_a_bad_header_is_explained(old, new, overrides, message, tmp_path):
    with pytest.raises(toolkit.InputError, match=message):
        settings_for(exported(tmp_path, "http://127.0.0.1:8000/v1", old, new), None, overrides)


def test_ask_finds_a_span_and_refuses_bad_input():
    models = ScriptedModels(lambda *_: Reply("From 1.0 to 2.0 seconds.", {})).models
    assert toolkit.ask("uniform", "new.mp4", "When?", config="config.yaml", models=models).prediction == (
        1,
        2,
    )
    for video, options, message in [
        ("none.mp4", OPTIONS, "no file"),
        ("config.yaml", OPTIONS, "broken"),
        ("new.mp4", ["red"], "2 to 26"),
        ("new.mp4", "red", "2 to 26"),
    ]:
        with pytest.raises(toolkit.InputError, match=message):
            toolkit.ask("uniform", video, "Colour?", options, "config.yaml", models=models)


def test_predict_keeps_text_as_text_and_survives_a_failed_row(chat_server, tmp_path):
    Path("new.csv").write_text(
        "id,video,question,A,B\n@1,new.mp4,=1+1 é,red,blue\n2,new.mp4,Crash?,blue,red\n"
    )
    path = exported(tmp_path, chat_server.url, "return", "assert 'Crash' not in ctx.question\n        return")
    command = ["predict", path, "new.csv", "--set", "cache.dir=cache"]
    printed = json.loads(cli(*command, "-o", tmp_path / "out.csv", "--json").stdout)
    assert (printed["unanswered"], printed["predictions"][0]["question"]) == (1, "=1+1 é")
    first, second = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [first[key] for key in ("id", "question", "prediction", "option")] == [
        "'@1",
        "'=1+1 é",
        "B",
        "blue",
    ]
    assert second["prediction"] == "" and "AssertionError" in second["error"]
    assert "B. blue" in cli(*command).stdout
    assert cli(*command, "-o", "new.csv").exit_code == 2
    assert [cli(*command, "-o", tmp_path / "out.csv", *more).exit_code for more in ([], ["--force"])] == [
        2,
        0,
    ]
    Path(path).write_text(Path(path).read_text() + "import os\n")
    assert cli(*command).exit_code == 1


def test_check_estimates_from_what_it_measured(chat_server):
    complete = chat_server.complete
    chat_server.complete = lambda body: complete(body) | {"usage": {"prompt_tokens": 400}}
    settings = {"executor.base_url": chat_server.url, "executor.revision": "1", "search.total_frames": 1}
    scripted = ScriptedModels()
    models = type(scripted.models)(retriever=scripted)
    first, again = (toolkit.check("config.yaml", settings, models=models) for _ in range(2))
    assert first.tokens == again.tokens == pytest.approx(400 * first.calls, rel=0.1)
    assert first.dollars is None and first.calls > 6 * 24
    assert 0 < first.hours[0] <= first.hours[1]
    assert first.detectable_gain == pytest.approx(100 * 2.8016**2 / 12, abs=0.01)  # about 8 fixes in 12
    assert [round(smallest_gain(n, 0.11), 1) for n in (2, 100, 450)] == [100, 9.3, 4.4]
    chat_server.fault = lambda body: 401
    assert (
        cli("check", "--config", "config.yaml", "--set", f"executor.base_url={chat_server.url}").exit_code
        == 2
    )


def test_init_finds_the_data_and_overwrites_nothing(tmp_path):
    (tmp_path / "my: clips").mkdir()
    shutil.copy("new.mp4", tmp_path / "my: clips")
    (tmp_path / "a.json").write_text("{}")
    (tmp_path / "é #1.csv").write_text("Video;Question;A;B;Answer\nnew.mp4;Colour?;red;blue;B\n")
    assert cli("init", tmp_path).exit_code == 0
    data = load_config(tmp_path / "config.yaml").data
    assert (data.path, data.videos) == (tmp_path / "é #1.csv", tmp_path / "my: clips")
    (tmp_path / "config.yaml").write_text("mine")
    assert (cli("init", tmp_path).exit_code, (tmp_path / "config.yaml").read_text()) == (2, "mine")
    assert "No table" in toolkit.init(tmp_path / "my: clips").notes[0]


def test_show_replays_an_answer_and_tells_when_it_differs(tmp_path, chat_server):
    page, scripted = tmp_path / "page.html", ScriptedModels()
    result = toolkit.show("latest", "03-0", overrides=HERE, page=page, models=scripted.models)
    assert (result.split, result.gold, result.prediction, result.differences) == ("held-out", "B", "B", [])
    (exchange,) = result.exchanges
    jpegs = re.findall(r'base64,([^"]+)"', page.read_text())
    assert len(jpegs) == len(exchange.shown) == 4 and result.question in exchange.prompt
    assert "green" in [colour_at(Picture(base64.b64decode(jpeg))) for jpeg in jpegs]

    other = ScriptedModels(lambda *_: Reply("<b>D", {}))
    other.identity = "other"
    changed = toolkit.show("latest", "03-0", overrides=HERE, page=page, models=other.models)
    assert changed.prediction == "B" and changed.differences[0].startswith("prediction was 'B'")
    assert changed.fresh_calls == 1 and "replay differs" in page.read_text() and "<b>" not in page.read_text()
    assert cli("show", "latest", "nothing").exit_code == 2


def test_cache_prunes_only_our_own_entries(tmp_path):
    own = {"cache.dir": tmp_path}
    toolkit.ask("uniform", "new.mp4", "Colour?", OPTIONS, "config.yaml", own, models=ScriptedModels().models)
    (tmp_path / "frames" / "mine.val").write_text("mine")
    with diskcache.Cache(tmp_path / "signals") as foreign:
        foreign["theirs"] = 1
    with diskcache.Cache(tmp_path / "frames") as ours:
        ours["of an earlier release"] = b"no checksum"

    def entries(*flags):
        printed = json.loads(cli("cache", "--set", f"cache.dir={tmp_path}", "--json", *flags).stdout)
        return {store["name"]: store["entries"] for store in printed["stores"] if store["entries"]}

    assert entries() == entries("--prune", "--keep-gb", "1") and set(entries()) == {"replies", "frames"}
    assert entries("--prune") == {"replies": 1}
    assert entries("--prune", "--replies") == {}
    with diskcache.Cache(tmp_path / "signals") as foreign:
        assert foreign["theirs"] == 1 and (tmp_path / "frames" / "mine.val").exists()
    assert "empty" in cli("cache", "--set", "cache.dir=nowhere").stdout and not Path("nowhere").exists()


def test_ui_refuses_a_taken_port(chat_server):
    with pytest.raises(toolkit.InputError, match="--port"), toolkit.ui(chat_server.server_port):
        pass


def test_blanks_at_the_ends_of_a_header_s_lines_change_nothing():
    text = with_header("code\n", {}, {"harness.frames": 5})
    assert read_settings("", text.replace("\n", " \t\n")) == {"harness.frames": 5}
