"""What code can do once it is past the guard, tried on files and listeners that the tests set up."""

import os
import socket
import sys

import pytest

from harness.sandbox.host import HarnessError, Sandbox
from tests.support.scripted import harness

CONTEXT = {"question": "Is it a SECRET?", "options": ["yes", "no"], "n_frames": 1, "duration": 1}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    sandbox = Sandbox(cpu_s=1, memory_mb=256)
    yield lambda *lines: sandbox.run(harness(*lines), CONTEXT, lambda name, arguments: 0)
    sandbox.close()


@linux_only
def test_it_reaches_no_file(run, tmp_path):
    (tmp_path / "gold.txt").write_text("B")
    for line in (
        f"open({str(tmp_path / 'gold.txt')!r})",
        f"open({str(tmp_path / 'new.txt')!r}, 'w')",
        f"os.listdir({str(tmp_path)!r})",
        f"os.stat({str(tmp_path / 'gold.txt')!r})",
        f"os.unlink({str(tmp_path / 'gold.txt')!r})",
    ):
        with pytest.raises(HarnessError, match="PermissionError"):
            run("import os", line)
    assert [path.name for path in tmp_path.iterdir()] == ["gold.txt"]


@linux_only
def test_it_opens_no_socket_and_starts_no_process(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for line in (f"socket.socket().connect({listener.getsockname()})", "os.fork()"):
            with pytest.raises(HarnessError, match="PermissionError"):
                run("import os, socket", line)


@linux_only
def test_it_cannot_reach_the_process_that_holds_the_keys(run):
    for line in (f"open('/proc/{os.getpid()}/environ')", f"os.kill({os.getpid()}, 0)"):
        with pytest.raises(HarnessError, match="PermissionError"):
            run("import os", line)


@linux_only
def test_it_cannot_raise_its_limits(run):
    with pytest.raises(HarnessError, match=r"PermissionError|not allowed"):
        run("import resource", "resource.setrlimit(resource.RLIMIT_AS, (2**20, 2**20))")


def test_it_sees_no_key(run):
    assert "sk-planted" not in run("import os", "return repr(os.environ)")


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("while True: pass", "it used over 1 s of CPU time"),
        ("9**9**9**9", "CPU time"),
        pytest.param("bytearray(2**30)", "MemoryError at line 6", marks=linux_only),
        ("import os; os._exit(3)", "exited"),
        ("raise SystemExit", "SystemExit at line 6"),
        ("return 'x' * 2**21", "too long"),
        ("while True: print('x' * 2**20)", "CPU time"),
        ("while True: ctx._call.__closure__[0].cell_contents.send('noise')", "no ctx call"),
        pytest.param("while True: __import__('os').fork()", "PermissionError", marks=linux_only),
        ("return 2", "TypeError"),
        ("return self.answer(ctx)", "RecursionError"),
        ("while True: ctx.time_of(0)", "ctx calls"),
    ],
)
def test_a_runaway_fails_alone(run, line, kind):
    with pytest.raises(HarnessError) as failure:
        run(line)
    assert kind in failure.value.kind
    assert run("print('x' * 2**20)", "return 'A'") == "A"


def test_the_kind_of_a_crash_carries_no_content(run):
    with pytest.raises(HarnessError) as failure:
        run("raise type(ctx.question, (Exception,), {})(ctx.question)")
    assert failure.value.kind == "Exception at line 6"
    assert "SECRET" in str(failure.value)


def test_nothing_carries_over_between_questions(run):
    lines = (
        "import math, random",
        "math.n = getattr(math, 'n', 0) + 1",
        "return f'{math.n} {random.random()}'",
    )
    assert run(*lines) == run(*lines)


def test_sets_have_the_same_order_in_every_run(run):
    line = "return ''.join(set('abcdefghijklmnop'))"
    other = Sandbox(cpu_s=1, memory_mb=256)
    assert run(line) == other.run(harness(line), CONTEXT, None)
    other.close()


def test_the_allowed_modules_work_without_files(run):
    lines = [
        "import collections, dataclasses, functools, json, re, statistics, textwrap",
        "point = dataclasses.make_dataclass('Point', [('x', int)])(3)",
        "top = collections.Counter(re.findall(r'\\w', 'ééa')).most_common(1)",
        "pair = collections.namedtuple('Pair', 'a b')(1, statistics.stdev([1, 3, 5]))",
        "return textwrap.shorten(json.dumps([dataclasses.asdict(point), top, pair], ensure_ascii=False), 60)",
    ]
    assert run(*lines) == '[{"x": 3}, [["é", 2]], [1, 2.0]]'


def test_a_harness_cannot_leave_code_for_a_later_question(run):
    forgery = """os.write(fd, b'{"code": "AA=="}\\n')"""
    for _ in range(2):
        with pytest.raises(HarnessError, match="no ctx call"):
            run(
                "import contextlib, os",
                "for fd in range(3, 20):",
                f"    with contextlib.suppress(OSError): {forgery}",
            )
