"""Commands in read-only folders, without optional packages, in another locale, and under signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import mlflow
import pytest

from harness.errors import InputError
from tests.support.scripted import unpack, write_video
from toolkit.config.loading import load_config
from toolkit.terminal.signals import stoppable
from toolkit.tracking.databases import race_storage
from toolkit.tracking.store import Tracker

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
COMMAND = [sys.executable, "-c", "from toolkit.cli import main; main()"]
# Root may write anywhere, until it gives up its capabilities.
WITHOUT_RIGHTS = """
import json, os, struct, sys
from click.testing import CliRunner
from stages.proposers.command.launcher import libc
from toolkit.cli import main
if os.geteuid() == 0:
    libc("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
results = [CliRunner().invoke(main, line.split(), catch_exceptions=False) for line in sys.argv[1:]]
print(json.dumps([(one.exit_code, one.output) for one in results]))
"""


def test_a_read_only_folder_is_read_and_a_new_run_is_refused(project, tmp_path_factory, chat_server):
    unpack("format_2")
    mine, paths = tmp_path_factory.mktemp("mine"), [Path(), *Path().rglob("*")]
    with pytest.MonkeyPatch.context() as patch:  # on a copy, so that the original's paths stay unmended
        patch.chdir(shutil.copytree(Path(), mine / "copy"))
        finished = next(run for run in Tracker(create=False).searches() if "vh.champion" in run.data.tags)
    run_id, own = finished.info.run_id, f"--config config.yaml --set executor.base_url={chat_server.url}"
    expected = {
        "runs": (0, "finished"),
        f"export --run-id {run_id} -o {mine}/champion.py": (0, "champion.py"),
        f"compare {run_id} {run_id}": (0, "clip_topk"),
        f"evaluate uniform {own}": (1, "Set cache.dir to a folder you can write"),
        f"evaluate uniform {own} --set cache.dir={mine}": (2, "you cannot write"),
    }
    for path in paths:
        path.chmod(0o555)
    try:
        command = [sys.executable, "-c", WITHOUT_RIGHTS, *expected]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert done.returncode == 0, done.stderr
    for (code, output), (right_code, words) in zip(json.loads(done.stdout), expected.values(), strict=True):
        assert code == right_code and words in output, output
    assert not any("Which colour" in json.dumps(body) for body in chat_server.bodies)


def test_a_missing_package_is_named_before_a_run_begins(project, monkeypatch):
    for package in ("boto3", "psycopg", "psycopg2"):
        monkeypatch.setitem(sys.modules, package, None)
    mlflow.MlflowClient().create_experiment("vh-toolkit", "s3://bucket/runs")
    with pytest.raises(InputError, match="pip install boto3"):
        Tracker(create=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url := "postgresql://me@127.0.0.1/db")
    for opening in (lambda: Tracker(create=False), lambda: race_storage(url)):
        with pytest.raises(InputError, match=r"pip install 'psycopg\[binary\]'"):
            opening()


def test_a_user_without_a_home_is_told_what_to_set(monkeypatch, tmp_path):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with pytest.raises(InputError, match=r"Set HOME, or cache\.dir"):
        load_config("default")
    assert load_config("default", {"cache.dir": tmp_path}).cache.dir == tmp_path


def asking(folder, server, *options):
    video = write_video(folder / "new.mp4", ["blue"] * 4)
    settings = ["--config=default", f"--set=executor.base_url={server.url}", f"--set=cache.dir={folder}"]
    return [*COMMAND, "ask", "uniform", video, "Colour?", "--option=red", *options, *settings]


def test_a_character_that_the_locale_lacks_is_replaced(tmp_path, chat_server):
    command = asking(tmp_path, chat_server, "--option=blue 青")
    done = subprocess.run(command, env=ENVIRONMENT | {"PYTHONIOENCODING": "latin-1"}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"B. blue ?\n"), done.stderr


def test_a_hang_up_ends_a_command_that_waits_though_its_output_is_closed(tmp_path, chat_server):
    asked, ended = threading.Event(), threading.Event()
    chat_server.fault = lambda body: "Colour?" in json.dumps(body) and (asked.set() or not ended.wait(60))
    with subprocess.Popen(
        asking(tmp_path, chat_server, "--option=blue"), env=ENVIRONMENT, stderr=subprocess.PIPE
    ) as process:
        assert asked.wait(60)
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 130
    ended.set()


def test_a_second_signal_does_not_cut_the_closing_short():
    before, closed = signal.getsignal(signal.SIGTERM), []
    with pytest.raises(KeyboardInterrupt), stoppable():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGINT)
            closed.append(True)
    assert closed and signal.getsignal(signal.SIGTERM) == before
