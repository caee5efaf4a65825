"""The CLI, stopped in every way that a long search is, beside a search that nothing stops."""

import json
import resource
import shutil
import signal
import sys
import threading
from collections import Counter
from contextlib import chdir
from types import SimpleNamespace

import pytest

import toolkit
from tests.support.programs import wait_until
from tests.support.stops import (
    CONCURRENCY,
    RESUME,
    START,
    Command,
    ExecutorServer,
    ProposerServer,
    differences,
    is_check,
    record_of,
    write_config,
)

FILTERED = ("in validation 4?", "in held-out 7?")  # questions that the executor always refuses


def refuse_filtered(body):
    return 400 if any(text in json.dumps(body) for text in FILTERED) else None


@pytest.fixture(scope="module")
def world(lay_out, tmp_path_factory):
    """The servers, and two searches that ran at once in one folder, with one cache and one store."""
    with ExecutorServer() as executor, ProposerServer() as proposer:
        executor.fault = refuse_filtered
        lay_out(folder := tmp_path_factory.mktemp("unbroken"))
        (folder / "mlflow.db").unlink()
        write_config(folder, executor, proposer)
        commands = [Command(folder, *START) for _ in range(2)]
        assert [command.wait() for command in commands] == [0, 0], [one.lines for one in commands]
        results = [json.loads(command.lines[-1]) for command in commands]
        calls, turns = (
            Counter({key: n // 2 for key, n in one.asked.items()}) for one in (executor, proposer)
        )
        records = [record_of(folder, result["run_id"]) for result in results]
        for record in records:  # the later one may have seen the other's champion
            warnings = record["SEARCH"]["artifacts"]["summary.json"]["warnings"]
            warnings[:] = [one for one in warnings if "earlier search" not in one]
        yield SimpleNamespace(**locals())


def states(folder):
    with chdir(folder):
        return [(one.state, one.resumable) for one in toolkit.runs().runs]


def test_two_searches_share_a_folder(world):
    assert differences(*world.records) == []
    assert len(world.results[0]["dropped"]) == 4
    assert states(world.folder) == [("finished", False)] * 2
    assert list(world.folder.glob("mlruns/journals/*")) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")
def test_a_search_that_is_stopped_in_every_way_leaves_the_same_record(world, lay_out, tmp_path):
    executor, proposer, folder = world.executor, world.proposer, tmp_path / "project"
    folder.mkdir()
    lay_out(folder)
    write_config(folder, executor, proposer)
    executor.asked.clear()
    proposer.asked.clear()

    def stopped(command, status, cause):
        assert command.wait() == status, command.lines
        text = "\n".join(command.lines)
        assert cause in text
        assert "Traceback" not in text
        assert "To go on: vh-toolkit evolve --resume " in text
        assert states(folder)[0][1]

    def at_call(server, share, action):
        """From that share of the search's calls on, `action` gives the server's status."""
        usual, whole = server.fault, world.turns if server is proposer else world.calls
        server.fault = lambda body: (
            action() if len(server.asked) >= share * len(whole) and not is_check(body) else usual(body)
        )
        return lambda: setattr(server, "fault", usual)

    def held_at(server, share, *arguments):
        """A command that waits for the reply to that call, and a function that lets it go on."""
        reached, release = threading.Event(), threading.Event()
        mend = at_call(server, share, lambda: (reached.set() or release.wait()) and None)
        command = Command(folder, *arguments)
        wait_until(lambda: reached.is_set() or not command.is_alive(), "that call")
        assert reached.is_set(), list(command)
        return command, lambda: (mend(), release.set())

    command, release = held_at(executor, 0.08, *START)
    assert states(folder) == [("running", False)]
    twin = Command(folder, *RESUME)
    assert (twin.wait(), "still running" in twin.lines[-1]) == (2, True)
    assert command.signal(signal.SIGKILL).wait() == -signal.SIGKILL
    assert states(folder) == [("killed", True)]
    release()

    shutil.rmtree(folder / "cache")
    command, release = held_at(proposer, 0.05, *RESUME, "--set", "cache.replies_gb=1e-9")
    stopped(command.signal(signal.SIGINT), 130, "Interrupted.")
    release()

    folder = folder.rename(tmp_path / "moved")
    mend = at_call(proposer, 0.25, lambda: 503)
    stopped(Command(folder, *RESUME), 1, "proposer")
    mend()

    command, release = held_at(proposer, 0.45, *RESUME)
    stopped(command.signal(signal.SIGTERM), 130, "Interrupted.")
    release()

    command, release = held_at(executor, 0.45, *RESUME)  # in the branches, with trials open
    command.signal(signal.SIGKILL).wait()
    release()

    command, release = held_at(executor, 0.6, *RESUME)
    resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (0, 0))
    release()
    stopped(command, 1, "cannot be used")

    with ExecutorServer() as other:
        other.asked = executor.asked
        other.fault = lambda body: (
            503 if len(other.asked) > 0.97 * len(world.calls) else refuse_filtered(body)
        )
        stopped(Command(folder, *RESUME, "--set", f"executor.base_url={other.url}"), 1, "blind control")
        with chdir(folder):
            assert toolkit.analyze("latest").gap is not None
        other.fault = refuse_filtered
        command = Command(folder, *RESUME)
        assert command.wait() == 0, command.lines

    result = json.loads(command.lines[-1])
    assert differences(world.records[0], record_of(folder, result["run_id"])) == []
    assert executor.asked.keys() == world.calls.keys()
    assert (executor.asked - world.calls).total() <= 3 * 3 * CONCURRENCY
    assert (proposer.asked - world.turns).total() <= 3
    paid = sum(phase["paid_calls"] for phase in result["spent"])
    assert world.calls.total() <= paid <= executor.asked.total()
    assert sum(phase["proposer_input_tokens"] for phase in result["spent"]) == 100 * world.turns.total()
