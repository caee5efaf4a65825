"""An installed copy, in a folder whose own files have our packages' names."""

import json
import os
import site
import subprocess
import sys
import venv
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.scripted import write_video

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}


def run(*command, check=True):
    command = list(map(str, command))
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


def clutter(*names):
    for path in map(Path, names):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"raise SystemExit('{path} was read')\n")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` of a new environment. pip clones the working tree from a git URL and builds its wheel."""
    folder = tmp_path_factory.mktemp("installed")
    run("git", "init", "--bare", repository := folder / "clone.git")
    git = ["git", "--git-dir", repository, "--work-tree", ROOT]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-nm", "a", "--no-gpg-sign")
    venv.create(folder / "venv")
    python, url = folder / "venv/bin/python", f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", url)
    # It borrows the dependencies, but not their folder's .pth files, one of which names the checkout.
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    found = run(python, "-P", "-c", "import sys, toolkit; print(toolkit.__file__, *sys.path, sep='\\n')")
    origin, *paths = map(Path, found.stdout.splitlines())
    assert origin.is_relative_to(packages) and ROOT not in paths
    return python.parent


@pytest.mark.model
def test_the_quickstart_and_the_ui_run_in_any_folder(programs, chat_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clutter(
        "harness.py", "stages.py", "analysis/__init__.py", "toolkit/__init__.py", "configs/quickstart.yaml"
    )
    settings = ["executor.backend=openai", f"executor.base_url={chat_server.url}", "detector.backend=none"]
    settings += ["data.demo_videos=2", "harness.frames=2", "search.audit=0", "cache.dir=cache"]
    search = json.loads(
        run(programs / "vh-toolkit", "evolve", "--json", *map("--set={}".format, settings)).stdout
    )
    assert search["candidates"] >= 15
    assert list(Path("mlruns").rglob("report.html"))

    command = [programs / "vh-toolkit", "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as ui:
        try:
            served = json.loads(ui.stdout.readline())
            assert served["page"] == f"{served['url']}/#/experiments/1/runs"
            url = f"{served['url']}/api/2.0/mlflow/runs/get?run_id={search['run_id']}"
            with build_opener(ProxyHandler({})).open(url) as response:
                assert json.load(response)["run"]["info"]["status"] == "FINISHED"
        finally:
            ui.terminate()
    assert ui.returncode == 0


def test_a_script_asks_with_the_harness_py_beside_it(programs, chat_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clutter("stages.py", "analysis/__init__.py")
    Path("harness.py").write_text((ROOT / "harness/seeds/uniform.py").read_text())
    write_video("new.mp4", ["grey", "blue"])
    settings = {"executor.base_url": chat_server.url, "cache.dir": "cache"}
    Path("script.py").write_text(
        "import toolkit\n"
        f"answer = toolkit.ask('harness.py', 'new.mp4', 'Which?', ['red', 'blue'], 'default', {settings})\n"
        "print(answer.option)"
    )
    assert run(programs / "python", "script.py").stdout == "blue\n"


@pytest.mark.parametrize("name", ["analysis.py", "analysis/__init__.py"])
def test_a_script_that_imports_its_own_analysis_is_told_of_the_clash(programs, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).touch()
    message = run(programs / "python", "-c", "import analysis, toolkit", check=False).stderr.splitlines()[-1]
    assert "vh-toolkit has a package called analysis" in message and name in message
