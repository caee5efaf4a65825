"""The `command` proposer, with scripts as the agent, on files and listeners that the tests set up."""

import json
import os
import shutil
import signal
import socket
import sys
import textwrap
import venv
from pathlib import Path

import pytest

from harness.errors import InfrastructureError, InputError
from harness.usage import Usage
from stages.proposers.command import CommandAgent, check_command, confine
from stages.proposers.command.output import Output
from stages.proposers.constraints import Constraints
from stages.proposers.factory import check_proposer, open_proposer
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import AgentStoppedError
from stages.protocols import Brief
from stages.records import Candidate, Evaluation, Proposal
from stages.slots import Slot
from toolkit.config.loading import load_config

pytestmark = pytest.mark.skipif(bool(confine.obstacle()), reason="an agent cannot be confined here")

CONSTRAINTS = Constraints(load_config("default").harness)
ATTEMPT = """
import os, socket
def attempt(action):
    try:
        action()
        print("done")
    except PermissionError:
        print("refused")
"""
LEAVE_A_DAEMON = "setsid sleep 600 & echo $! > daemon; "


class Notebook:
    def __init__(self):
        self.transcripts, self.tokens = [], []

    def transcribe(self, name, content):
        self.transcripts.append(content)

    def spend(self, input_tokens, output_tokens):
        self.tokens.append((input_tokens, output_tokens))

    def once(self, label, work):
        return work()


class Bench:
    """A workspace, and ways to run an agent in it that return what the agent printed."""

    def __init__(self, folder):
        self.folder, self.journal = folder, Notebook()
        folder.mkdir()

    def check(self):
        return True, f"checked {(self.folder / 'draft').read_text()}"

    def frames(self, question_id, seconds):
        (self.folder / "frame.jpg").touch()
        return f"{question_id} at {seconds}"

    def run(self, *command, brief="", **settings):
        settings = ProposerSettings(backend="command", command=list(map(str, command)), **settings)
        CommandAgent(settings, self.journal).work(self, brief)
        return self.journal.transcripts[-1]["output"]

    def shell(self, script, **settings):
        return self.run("sh", "-c", script, **settings)

    def attempts(self, *actions, **settings):
        script = ATTEMPT + "".join(f"attempt(lambda: {action})\n" for action in actions)
        return self.run(sys.executable, "-c", script, **settings).split()

    def daemon_is_alive(self):
        return Path("/proc", (self.folder / "daemon").read_text().strip()).exists()


@pytest.fixture
def context(tmp_path):
    return Bench(tmp_path / "workspace")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    path.chmod(0o755)
    return path


def test_the_agent_reads_its_brief_and_writes_in_the_workspace(context):
    brief = "Look at the café.\n" * 20_000
    assert context.shell("cat > copy; echo finished >&2", brief=brief) == "finished\n"
    assert (context.folder / "copy").read_text() == brief
    assert context.journal.transcripts == [{"brief": brief, "status": 0, "output": "finished\n"}]


def test_the_host_answers_check_and_frames(context):
    script = "printf one > draft; ./check; printf two > draft; ./check; ./frames q7 1 2.5"
    assert context.shell(script) == "checked one\nchecked two\nq7 at [1.0, 2.5]\n"
    for arguments in ("", "q7", "q7 soon"):
        usage, status = context.shell(f"./frames {arguments}; echo $?").splitlines()
        assert usage.startswith("Usage") and status == "2"


def test_the_scripts_are_not_written_through_links(context, tmp_path):
    gold = write(tmp_path / "gold", "B")
    (context.folder / "check").symlink_to(gold)
    (context.folder / "frames").mkdir()
    assert context.shell("./frames q 1") == "q at [1.0]\n"
    assert gold.read_text() == "B"


def test_only_the_workspace_and_what_is_listed_can_be_read(context, tmp_path):
    gold, guide = write(tmp_path / "sibling/gold"), write(tmp_path / "guides/guide")
    (context.folder / "link").symlink_to(gold)
    expected = {
        f"open('{guide}')": "done",
        f"open('{guide}', 'a')": "refused",
        f"open('{gold}')": "refused",
        f"os.truncate('{gold}', 0)": "refused",
        f"os.listdir('{tmp_path}')": "refused",
        "open('link')": "refused",
        f"open('{confine.__file__}')": "refused",
        f"open('/proc/{os.getpid()}/environ').read()": "refused",
        f"open('/proc/{os.getpid()}/root{gold}')": "refused",
        "open(os.environ['HOME'] + '/settings', 'x')": "done",
        "open(os.environ['TMPDIR'] + '/scratch', 'x')": "done",
    }
    for _ in range(2):  # the second run finds HOME and TMPDIR empty again
        assert (
            dict(zip(expected, context.attempts(*expected, readable=[guide.parent]), strict=True)) == expected
        )


def test_a_home_inside_a_readable_folder_stays_hidden(context, tmp_path, monkeypatch):
    diary, tool = write(tmp_path / "local/home/diary"), write(tmp_path / "local/tool")
    (tool.parent / "shortcut").symlink_to(diary.parent)
    monkeypatch.setenv("HOME", str(diary.parent))
    assert context.attempts(f"open('{tool}')", f"open('{diary}')", readable=[tool.parent]) == [
        "done",
        "refused",
    ]


def test_only_the_listed_ports_are_reached(context):
    with socket.create_server(("127.0.0.1", 0)) as api, socket.create_server(("127.0.0.1", 0)) as ui:
        port, closed = api.getsockname()[1], ui.getsockname()
        assert context.attempts(
            f"socket.create_connection(('localhost', {port})).sendall(b'hello')",
            f"socket.create_connection({closed})",
            f"socket.socket(proto=socket.IPPROTO_MPTCP).connect({closed})",
            f"socket.socket().sendto(b'hello', socket.MSG_FASTOPEN, {closed})",
            "socket.create_server(('127.0.0.1', 0))",
            ports=[port],
        ) == ["done", "refused", "refused", "refused", "refused"]
        with api.accept()[0] as connection:
            assert connection.recv(9) == b"hello"
        ui.setblocking(False)
        with pytest.raises(BlockingIOError):
            ui.accept()


@pytest.mark.skipif(sys.platform != "linux" or confine.landlock_abi() < 10, reason="no rules for UDP")
def test_datagrams_reach_only_the_listed_ports(context):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'hello', {listener.getsockname()})"
        assert context.attempts(send) == ["refused"]
        assert context.attempts(send, ports=[listener.getsockname()[1]]) == ["done"]


def test_a_unix_socket_is_not_reached(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.create_server("database", family=socket.AF_UNIX):
        assert context.attempts(
            "socket.socket(socket.AF_UNIX).connect('../database')",
            "socket.socketpair(type=socket.SOCK_DGRAM)",
            "socket.socketpair()",
        ) == ["refused", "refused", "done"]


@pytest.mark.skipif(sys.platform != "linux" or confine.landlock_abi() < 6, reason="no rules for signals")
def test_the_host_cannot_be_signalled(context):
    assert context.attempts(f"os.kill({os.getpid()}, 0)", "os.kill(os.getpid(), 0)") == ["refused", "done"]


def test_only_named_variables_pass_and_their_values_are_not_kept(context, tmp_path, monkeypatch):
    variables = {
        "PATH": f"{tmp_path}:/usr/bin",
        "LANG": "C",
        "AGENT_KEY": "sk-agent",
        "OTHER_KEY": "sk-other",
    }
    monkeypatch.setattr(os, "environ", variables | {"https_proxy": "http://me:word@127.0.0.1:1"})
    seen = dict(line.split("=", 1) for line in context.run("env", env=["AGENT_KEY"]).splitlines())
    assert not Path(seen.pop("HOME")).exists() and not Path(seen.pop("TMPDIR")).exists()
    assert seen == {"PATH": "/usr/bin", "LANG": "C", "AGENT_KEY": "$AGENT_KEY", "https_proxy": "$https_proxy"}


def test_an_agent_starts_through_links_and_its_own_interpreter(context, tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    write(next((tmp_path / "venv").glob("lib/*/site-packages")) / "greeting.py", "print('from a venv')")
    write(tmp_path / "venv/bin/agent", f"#!{tmp_path}/venv/bin/python\nimport greeting")
    (tmp_path / "agent").symlink_to("venv/bin/agent")
    assert context.run(tmp_path / "agent") == "from a venv\n"

    (tmp_path / "runtime").mkdir()
    shutil.copy("/bin/sh", tmp_path / "runtime/runner")
    part = write(tmp_path / "node_modules/part/index", "echo from a package")
    script = write(tmp_path / "node_modules/agent/cli", f"#!/usr/bin/env runner\n. {part}")
    monkeypatch.setenv("PATH", str(tmp_path / "runtime"), prepend=":")
    assert context.run(script) == context.run("sh", script) == "from a package\n"


def test_no_process_outlives_a_run(context):
    context.shell(LEAVE_A_DAEMON)
    assert not context.daemon_is_alive()


def test_the_time_limit_ends_the_agent(context):
    with pytest.raises(AgentStoppedError, match=r"ran past proposer.timeout_s \(0.5 s\)"):
        context.shell("exec >&- 2>&-; sleep 600", timeout_s=0.5)


def test_an_interrupt_ends_every_process_and_keeps_the_transcript(context):
    context.check = lambda: signal.default_int_handler(signal.SIGINT, None)
    with pytest.raises(KeyboardInterrupt):
        context.shell(LEAVE_A_DAEMON + "echo thinking; ./check")
    assert not context.daemon_is_alive()
    assert context.journal.transcripts[0]["output"] == "thinking\n"


def test_a_failure_stops_the_search_unless_something_was_written(context, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "sk-agent")
    with pytest.raises(InfrastructureError, match=r"(?s)status 3 and proposed nothing.*bad key \$AGENT_KEY$"):
        context.shell("./frames q 1; echo bad key $AGENT_KEY >&2; exit 3", env=["AGENT_KEY"])
    with pytest.raises(AgentStoppedError, match=r"(?s)status 137.*out of credit$"):
        context.shell("echo code > candidate.py; echo out of credit; kill -9 $$")


def test_a_proposal_is_sent_back_mended_and_accepted(tmp_path):
    source = (
        "from harness import Harness\n\n\nclass Look(Harness):\n    def answer(self, ctx):\n"
        "        return ctx.vlm_answer(ctx.uniform_indices(4))\n"
    )
    agent = write(
        tmp_path / "agent",
        """\
        #!/bin/sh
        if grep -q 'out of ideas'; then sed -i 's/(4)/(4)[::-1]/' out/1.py; ./check; exit; fi
        cp archive/seed/harness.py out/1.py
        echo '{"name": "back", "parent": "seed", "hypothesis": "h", "mechanisms": ["order"]}' > out/1.json
        ./check; status=$?; echo out of ideas; exit $status
        """,
    )
    evaluation = Evaluation({"q1": 1.0, "q2": 0.0}, dict.fromkeys(["q1", "q2"], Usage(frames=4)))
    seed = Candidate(Proposal("seed", source), evaluation, "seed")
    settings, journal = ProposerSettings(backend="command", command=[str(agent)]), Notebook()
    check_proposer(settings, [tmp_path / "data"], confined=True)
    with open_proposer(settings, CONSTRAINTS, journal) as proposer:
        proposals = proposer.propose(Brief("warm", [seed], ["seed"], seed, [Slot()]))
    assert proposals == [Proposal("back", source.replace("(4)", "(4)[::-1]"), "seed", "h", ("order",))]
    first, second, _review = journal.transcripts
    assert (first["status"], second["status"]) == (1, 0)
    assert "Not ready" in first["output"]
    assert second["output"].startswith("slot 1: passes")


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"input_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}, (125, 7)),
        ({"input_tokens": 125, "cached_input_tokens": 20}, (125, 7)),
    ],
)
def test_tokens_are_read_after_any_amount_of_output(context, usage, tokens):
    result = json.dumps({"usage": usage | {"output_tokens": 7}})
    output = context.shell(f"yes thinking | head -c 3000000; echo; echo '{result}'; echo bye")
    assert len(output) < 2**20 + 100 and output.endswith("bye\n")
    assert context.journal.tokens == [tokens]


def test_no_part_of_a_secret_survives_the_cut():
    output = Output({"KEY": "sk-zzzzzzzz"})
    output.add(b"sk-zzzzzzzz" + b"." * (2**20 - 6))
    assert "z" not in output.text() and output.tokens() is None


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"command": []}, "proposer.command: it is empty"),
        ({"command": ["no-such-agent"]}, "'no-such-agent' is not a program"),
        ({"env": ["NO_SUCH_KEY"]}, "NO_SUCH_KEY is not set"),
        ({"readable": ["nowhere"]}, "nowhere does not exist"),
        ({"readable": ["~"]}, "stay hidden"),
        ({"readable": ["project"]}, "could read link/gold, because .*project is"),
        ({"command": ["project/bin/agent"]}, "could read link/gold, because .*project/lib is"),
    ],
)
def test_bad_settings_are_refused(tmp_path, monkeypatch, settings, problem):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "project/bin/agent")
    Path("link").symlink_to(write(tmp_path / "project/lib/gold").parent)
    check_command(ProposerSettings(command=["sh"]), [Path("link/gold")])
    with pytest.raises(InputError, match=problem):
        check_command(ProposerSettings(**{"command": ["sh"]} | settings), [Path("link/gold")])


def test_an_old_kernel_needs_the_users_consent(context, tmp_path, monkeypatch):
    monkeypatch.setattr(confine, "landlock_abi", lambda: 3)
    with pytest.raises(InputError, match=r"Linux 6\.7.*proposer\.allow_unconfined"):
        check_command(ProposerSettings(command=["sh"]), [])
    with pytest.raises(InputError):
        context.shell("true")
    gold = write(tmp_path / "gold", "B")
    check_command(ProposerSettings(command=["sh"], allow_unconfined=True), [gold])
    assert context.shell(f"cat {gold}", allow_unconfined=True) == "B"


@pytest.mark.parametrize(
    ("preset", "key", "no_web"),
    [
        ("claude-code", "ANTHROPIC_API_KEY", "--tools=Bash,Read,Edit"),
        ("codex", "CODEX_API_KEY", '--config=web_search="disabled"'),
    ],
)
def test_the_presets_pass_one_key_and_no_web_tool(preset, key, no_web):
    settings = load_config(preset).proposer
    assert (settings.backend, settings.env, settings.ports) == ("command", [key], [443])
    assert no_web in settings.command


def test_an_outage_is_waited_out_once_the_command_has_worked(context, monkeypatch):
    statuses = iter([0, 1, 1, 0, 1, 1, 1])
    context.check = lambda: (next(statuses) == 0, "")
    monkeypatch.setattr("stages.proposers.command.agent.FIRST_WAIT_S", 0)
    settings = ProposerSettings(backend="command", command=["sh", "check"], retries=2)
    agent = CommandAgent(settings, context.journal)
    agent.work(context, "")
    agent.work(context, "")
    with pytest.raises(InfrastructureError):
        agent.work(context, "")
    assert [run["status"] for run in context.journal.transcripts] == [0, 0, 1]
    assert next(statuses, None) is None


def test_lists_may_be_given_as_one_string():
    settings = ProposerSettings(command="agent -p 'two words'", ports="443, 8443", env="A,B", readable=None)
    assert (settings.command, settings.ports) == (["agent", "-p", "two words"], [443, 8443])
    assert (settings.env, settings.readable) == (["A", "B"], [])
