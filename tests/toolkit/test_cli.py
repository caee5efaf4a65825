"""The commands as a user types them, against a server on loopback."""

import json
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import mlflow
import pytest
from click.testing import CliRunner

from tests.support.scripted import harness
from toolkit.cli import main
from toolkit.config.loading import fallback_config


@pytest.fixture
def cli(project, chat_server):
    def cli(command, *arguments, url=chat_server.url):
        settings = ["--config", "config.yaml", "--set", f"executor.base_url={url}"] * (command != "analyze")
        return CliRunner().invoke(main, [command, *settings, *arguments], catch_exceptions=False)

    return cli


def tracked_runs():
    return mlflow.search_runs(search_all_experiments=True, output_format="list")


def test_evaluate_prints_one_object_and_writes_predictions(cli, project):
    result = cli("evaluate", "dense_uniform", "--split", "all", "--predictions", "out.jsonl", "--json")
    printed = json.loads(result.stdout)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert (result.exit_code, printed["questions"], printed["mean_frames"]) == (0, 24, 16)
    assert [row["id"] for row in rows] == [row["id"] for row in project]
    gold = ["ABCD"[row["options"].index(row["answer"])] for row in project]
    assert [row["score"] for row in rows] == [
        row["prediction"] == one for row, one in zip(rows, gold, strict=True)
    ]
    assert 0 < printed["score"] == pytest.approx(100 * sum(row["score"] for row in rows) / 24)
    assert (
        json.loads(cli("evaluate", printed["run_id"], "--split", "all", "--json").stdout)["score"]
        == printed["score"]
    )


def test_evaluate_leaves_held_out_alone_by_default(cli, chat_server):
    Path("harness.py").write_text(harness("return ctx.vlm_answer(range(ctx.n_frames))"), encoding="utf-8-sig")
    assert "100.0%" in cli("evaluate", "harness.py").stdout
    assert "held-out" not in json.dumps(chat_server.bodies)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return 1 / 0", "ZeroDivisionError at line 6"),
        ("import os", "leak guard"),
        ("raise OSError('\\ud800')", "OSError"),
        ("ctx.vlm_answer(max_pixels=10**400)", "max_pixels"),
        ("return ''", "were empty"),
    ],
)
def test_a_failed_harness_exits_with_1(cli, line, cause):
    Path("mine.py").write_text(harness(line))
    result = cli("evaluate", "mine.py", "--json")
    assert (result.exit_code, cause in result.stderr, list(json.loads(result.stdout))) == (1, True, ["error"])
    assert [run.data.tags["vh.status"] for run in tracked_runs()] == ["failed"]


def test_all_bad_input_is_reported_at_once_before_anything_is_spent(cli, project):
    Path("v1.mp4").unlink()
    Path("v2.mp4").write_bytes(b"not a video")
    project[0]["answer"] = "purple"
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in project))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound and not listening, so connections are refused
        result = cli("evolve", url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
    problems = [line for line in result.stderr.splitlines() if line.startswith("- ")]
    expected = [
        ("line 1", "purple"),
        ("line 3", "v1.mp4"),
        ("line 4", "v1.mp4"),
        ("line 5", "broken"),
        ("line 6", "broken"),
        ("executor.base_url", "Start the server"),
    ]
    assert (result.exit_code, result.stdout, tracked_runs()) == (2, "", [])
    for problem, (place, cause) in zip(problems, expected, strict=True):
        assert place in problem
        assert cause in problem


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evolve", "--set", "search.candidate=20"], "Did you mean search.candidates?"),
        (["evolve", "--set", "search.seed"], "key=value"),
        (["evolve", "--set", "data.path=~nobody-here/q.csv"], "q.csv"),
        (["evolve", "--set", "search.families=perceive"], "needs a detector"),
        (["evolve", "--set", "search.seeds=config.yaml"], "search.seeds: config"),
        (["evolve", "--set", "search.parents=random"], "a setting of BRSI"),
        (["evolve", "--set", "data.path=null"], "data.path is not set"),
        (["evaluate", "unifrom"], "none of the seeds"),
        (["evaluate", "uniform", "--predictions", "questions.jsonl"], "holds something else"),
        (["evaluate", "uniform", "--predictions", "config.yaml"], "holds something else"),
        (["evaluate", "uniform", "--predictions", "nowhere/out.jsonl"], "cannot be written"),
        (["analyze", "--run-id", "0" * 32], "no run"),
        (["analyze", "--run-id", "x' or '1"], "no run"),
    ],
)
def test_bad_arguments_exit_with_2(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_server_that_dies_gives_no_score(cli, chat_server):
    chat_server.fault = lambda body: 503 if len(chat_server.bodies) > 5 else None
    result = cli("evaluate", "uniform")
    assert (result.exit_code, result.stdout) == (1, "")
    assert [(run.info.status, run.data.metrics) for run in tracked_runs()] == [("FAILED", {})]


@pytest.mark.model
def test_evolve_and_analyze_on_an_endpoint_track_no_key(cli, chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    chat_server.fault = lambda body: 400 if len(body["messages"][0]["content"]) > 20 else None
    result = cli("evolve", "--json")
    printed = json.loads(result.stdout)
    assert {"name", "run_id", "validation", "held_out", "mean_frames"} <= set(printed["best_seed"])
    assert printed["champion"]["forecast"][0] < printed["champion"]["forecast"][1]
    assert all(stage in result.stderr for stage in ("seed", "warm", "probe", "race", "compose", "merge"))
    assert "failed: the executor refused one of its calls" in result.stderr
    assert not any(b"sk-planted" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    analysis = json.loads(cli("analyze", "--run-id", printed["run_id"], "--json").stdout)
    assert {
        "verdict_noise",
        "power",
        "beta",
        "noise_share",
        "fit_share",
        "inflation",
        "gap",
        "stages",
    } <= set(analysis)
    assert "How much is real" in cli("analyze", "--run-id", printed["run_id"]).stdout


def test_an_endpoint_needs_no_torch_and_help_needs_no_library(project, chat_server):
    program = f"""
import sys
import toolkit.cli
assert not {{"mlflow", "numpy", "pydantic"}} & set(sys.modules)
result = toolkit.evaluate("uniform", "config.yaml", {{"executor.base_url": {chat_server.url!r}}})
print(result.questions, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "12 False\n"


def test_ctrl_c_does_not_wait_for_a_stalled_server(project, chat_server):
    stalled, release = threading.Event(), threading.Event()
    chat_server.fault = lambda body: (
        "Question" in json.dumps(body) and (stalled.set() or release.wait()) and None
    )
    arguments = [
        "evaluate",
        "uniform",
        "--config",
        "config.yaml",
        "--set",
        f"executor.base_url={chat_server.url}",
    ]
    with subprocess.Popen([Path(sys.executable).with_name("vh-toolkit"), *arguments]) as command:
        try:
            assert stalled.wait(120)
            command.send_signal(signal.SIGINT)
            assert command.wait(120) == 130
        finally:
            release.set()
    assert [run.info.status for run in tracked_runs()] == ["KILLED"]


def test_a_config_that_may_have_been_forgotten_is_pointed_out(project, caplog):
    assert fallback_config() == "quickstart"
    assert "add --config config.yaml" in caplog.text
    caplog.clear()
    Path("config.yaml").unlink()
    assert (fallback_config(), caplog.text) == ("quickstart", "")
