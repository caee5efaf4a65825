"""Shared caches, a cluster's Python and kernel, and an allocation that is less than the machine."""

import os
import pickle
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import diskcache
import pytest
from PIL import Image

import toolkit
from harness import machine
from harness.cache.disk import Disk
from harness.errors import InfrastructureError
from harness.runtime import Runtime, Task
from harness.sandbox import host
from harness.sandbox.host import HarnessError, Sandbox
from harness.settings import RuntimeSettings
from stages.proposers.command.reach import environment, reach_of
from stages.proposers.settings import ProposerSettings
from tests.support.scripted import ScriptedModels, harness, write_video

CONTEXT = {"question": "?", "options": ["yes", "no"], "n_frames": 1, "duration": 1}


class Mark:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("way", ["pickled value", "pickled key", "path", "link", "setting"])
def test_a_cache_row_runs_no_code_and_reaches_no_file_outside(way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store, content = tmp_path / "cache" / "frames", bytes(100_000)
    with closing(Disk(store, 1, True)) as disk:
        disk.add("key", content)
    name = next(store.rglob("*.val")).relative_to(store)
    (outside := tmp_path / "outside" / name).parent.mkdir(parents=True)
    (store / name).rename(outside)
    if way == "link":
        (store / name.parent).rmdir()
        (store / name.parent).symlink_to(outside.parent)
    with closing(sqlite3.connect(store / "cache.db")) as database, database:
        statement, *values = {
            "pickled value": (
                "UPDATE Cache SET mode = ?, value = ?",
                diskcache.core.MODE_PICKLE,
                pickle.dumps(Mark()),
            ),
            "pickled key": ("UPDATE Cache SET raw = 0, key = ?", pickle.dumps(Mark())),
            "path": ("UPDATE Cache SET filename = ?", f"../../outside/{name}"),
            "link": ("SELECT 1",),
            "setting": ("INSERT INTO Settings VALUES ('_directory', ?)", str(tmp_path / "outside")),
        }[way]
        database.execute(statement, values)
    with closing(Disk(store, 1, True)) as disk:
        assert disk.read("key") is None
    assert toolkit.cache("default", {"cache.dir": "cache"}, prune=True).stores[0].pruned == 1
    assert outside.read_bytes() == content
    assert sorted(map(str, Path().glob("*"))) == ["cache", "outside"] and len(os.listdir("outside")) == 1  # noqa: PTH208


def python_that(tmp_path, monkeypatch, line):
    (script := tmp_path / "python").write_text(
        f'#!/bin/sh\n{line}\nexec {shlex.quote(sys.executable)} "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(script))


def test_a_python_gets_what_it_needs_to_start_and_the_harness_does_not(tmp_path, monkeypatch):
    needs = '[ "$LD_LIBRARY_PATH" -a "$PYTHONHOME" ] || { echo "error: no libpython.so" >&2; exit 127; }'
    python_that(tmp_path, monkeypatch, needs)
    monkeypatch.delenv("PYTHONHOME", raising=False)
    with pytest.raises(InfrastructureError, match=r"did not start .*: error: no libpython\.so"):
        Sandbox(1, 256)
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", str(tmp_path)))
    monkeypatch.setenv("PYTHONHOME", sys.base_prefix)
    with closing(Sandbox(1, 256)) as sandbox:
        source = harness("import os, sys", "print('x', file=sys.stderr)", "return str(list(os.environ))")
        assert sandbox.run(source, CONTEXT, None) == "[]"


def test_an_agent_may_load_the_libraries_that_the_user_s_programs_need(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/lib::.")
    reach = reach_of(settings := ProposerSettings(command=["sh"]))
    assert environment(settings, reach)["LD_LIBRARY_PATH"] == f"{tmp_path}/lib::."
    assert reach.holder(tmp_path / "lib" / "libnode.so") and not reach.holder(tmp_path / "gold.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")
def test_without_landlock_any_kernel_release_is_confined(monkeypatch):
    kernel = (
        "import platform, landlock.plumbing as calls\n"
        "platform.release = lambda: '6.12.43+deb13-amd64'\n"
        "calls.SYSCALL_CREATE_RULESET = 9999\n"
    )
    monkeypatch.setattr(host, "BOOTSTRAP", host.BOOTSTRAP.replace("serve(*", f"{kernel}serve(*"))
    with closing(Sandbox(1, 256)) as sandbox, pytest.raises(HarnessError, match="PermissionError"):
        sandbox.run(harness(f"open({__file__!r})"), CONTEXT, None)


def test_the_frames_that_a_harness_reads_count_against_its_memory(tmp_path):
    video = write_video(tmp_path / "large.mp4", [Image.new("RGB", (1280, 720))] * 2)
    settings = RuntimeSettings(cache={"dir": tmp_path / "cache"}, harness={"memory_mb": 128})
    with Runtime(settings, models=ScriptedModels().models) as runtime:

        def read(times):
            source = harness(f"for _ in range({times}): ctx.read_frames([0, 1] * 50, 10**9)", "return 'A'")
            return runtime.run(source, Task(video, "?", ("yes", "no"))).prediction

        assert read(1) == "A"
        with pytest.raises(HarnessError, match="frames that it read take over 128 MB"):
            read(2)


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        (
            "0::/job/step",
            {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "4096"},
            3,
        ),
        (
            "4:cpu,cpuacct:/job\n3:memory:/job",
            {
                "cpu/job/cpu.cfs_quota_us": "-1",
                "cpu/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "4096",
            },
            8,
        ),
    ],
)
def test_only_the_allocation_counts(membership, files, cpus, tmp_path, monkeypatch):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert (machine.usable_cpus(), machine.usable_memory_bytes()) == (cpus, 4096)
