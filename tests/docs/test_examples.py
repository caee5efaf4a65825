"""The pages' examples, run in order as a reader would, on a scripted server and a scripted retriever.

A block that follows the name of its file is saved under that name. Other Python is executed, and so are
the `vh-toolkit` lines of shell blocks. Each page starts from the folder that the tutorial leaves.
"""

import csv
import re
import shutil
import socket
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import toolkit
from tests.docs.pages import DOCS, PAGES, blocks
from tests.support.scripted import ChatServer, scripted_clip, write_video
from toolkit.cli import main
from toolkit.config import loading as config

TUTORIAL = DOCS / "tutorial.md"
NOT_RUN = {
    "benchmarks.md": "needs the published videos",
    "experiments.md": "needs the published videos",
    "cluster.md": "needs Slurm, Kubernetes or a database server",
    "proposers.md": "needs a hosted LLM",
    "search.md": "is a search of 2,000 candidates",
    "reference.md": "holds stubs",
}
_ADDRESS = re.compile(r"http://127\.0\.0\.1:800([01])/v1")
_VIDEOS = ["videos/pier.mp4", "videos/shed.mp4", "videos/yard.mp4", "videos/dock.mp4", "new.mp4"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Stand for ports 8000 and 8001. The presets lead to the first, and nothing else can be reached."""
    presets = shutil.copytree(config.PRESETS, tmp_path_factory.mktemp("docs") / "presets")
    with (
        scripted_clip(),
        ChatServer() as first,
        ChatServer() as second,
        pytest.MonkeyPatch.context() as patch,
    ):
        default = yaml.safe_load((presets / "default.yaml").read_text())
        default["executor"]["base_url"] = first.url
        default["search"]["candidates"] = 15
        default |= {"harness": {"frames": 2}, "cache": {"dir": str(presets.parent / "cache")}}
        (presets / "default.yaml").write_text(yaml.safe_dump(default))
        (presets / "quickstart.yaml").write_text("data: {path: demo, demo_videos: 2}")
        patch.setattr(config, "PRESETS", presets)

        def connect(self, address, connect=socket.socket.connect):
            assert address in (first.server_address, second.server_address)
            connect(self, address)

        patch.setattr(socket.socket, "connect", connect)
        yield first, second


def follow(page, servers):
    for block in blocks(page):
        text = _ADDRESS.sub(lambda address: servers[int(address[1])].url, block.text)
        if block.file_name:
            Path(block.file_name).write_text(text, encoding="utf-8")
        elif block.language == "python":
            exec(compile(text, page.name, "exec"), {})
        elif block.language == "sh":
            for arguments in replace(block, text=text).commands:
                if arguments[0] != "ui":  # it never ends; tests/test_install.py starts it
                    run(arguments)


def run(arguments):
    if "-o" in arguments:
        Path(arguments[arguments.index("-o") + 1]).unlink(missing_ok=True)  # the tutorial's
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (result.exit_code, bool(result.stdout)) == (0, True), f"{arguments}: {result.output}"


@pytest.fixture(scope="module")
def tutorial(servers, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        Path("videos").mkdir()
        for name, colour in zip(_VIDEOS, ["red", "green", "yellow", "grey", "blue"], strict=True):
            write_video(name, ["grey", colour, "grey", colour])
        follow(TUTORIAL, servers)
    return folder


def test_the_tutorial_ends_with_a_report_and_answers(tutorial, monkeypatch):
    monkeypatch.chdir(tutorial)
    (search,) = toolkit.runs().runs
    assert search.run_id in Path("report.html").read_text()
    with Path("answers.csv").open(encoding="utf-8-sig") as file:
        assert [row["option"] for row in csv.DictReader(file)] == ["A child", "Yes"]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "sh", "python") and page.name not in [*NOT_RUN, TUTORIAL.name]],
    ids=lambda page: page.name,
)
def test_a_page_s_examples_run(page, servers, tutorial, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tutorial, tmp_path / "project"))
    follow(page, servers)
