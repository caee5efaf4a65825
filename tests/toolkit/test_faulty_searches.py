"""Whole searches on servers that fail, with candidates that run away, and with a model that rambles."""

import json
import os
import random
import socket
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import toolkit
from harness.guard import violations
from harness.models.executor import Reply
from harness.runtime.services import Models
from tests.support.agents import Researcher, ToolServer
from tests.support.faulty import FaultyServer, shorten_pauses
from tests.support.scripted import ScriptedModels, harness, scripted_reply, write_video
from tests.support.spies import Spy, printed
from toolkit.tracking.store import SOURCE, Tracker

MODELS = Models(retriever=ScriptedModels(), detector=ScriptedModels())
SMALL = {"search.method": "brsi", "search.seeds": "clip_topk", "search.audit": 0}
KINDS = {429: 6, 500: 3, 502: 3, 503: 3, "reset": 6, "empty": 6, "no body": 1, "garbage": 1, "hang": 1}
KEY = "sk-planted-for-the-test"


class FaultyToolServer(ToolServer, FaultyServer):
    pass


def three_in_ten(dealt):
    """At first every other request fails, so that each kind comes. Later hangs are resets, to save time."""
    rng, first = random.Random(0), list(KINDS)

    def fault(body):
        if first:
            kind = first.pop(0) if dealt.total() % 2 else None
        else:
            kind = rng.choices(*zip(*KINDS.items(), strict=True))[0] if rng.random() < 0.3 else None
        dealt[kind] += 1
        return "reset" if kind == "hang" and dealt[kind] > 1 else kind

    return fault


def endpoints(executor, proposer):
    return {
        "executor.base_url": executor.url,
        "executor.retries": 6,
        "proposer.backend": "llm",
        "proposer.model": "m",
        "proposer.base_url": proposer.url,
    }


def record(result):
    tracker = Tracker(create=False)
    return [
        (run.info.run_name, run.data.metrics, tracker.text(run.info.run_id, SOURCE))
        for run in tracker.harnesses(tracker.run(result.run_id))
    ]


def test_a_search_is_the_same_when_three_in_ten_requests_fail(project, monkeypatch):
    shorten_pauses(monkeypatch)
    dealt = [Counter(), Counter()]

    def search(*faults, **settings):
        with FaultyServer() as executor, FaultyToolServer(Researcher()) as proposer:
            for server, fault in zip((executor, proposer), faults, strict=False):
                server.fault = fault
            return toolkit.evolve(
                "config.yaml", SMALL | endpoints(executor, proposer) | settings, models=MODELS
            )

    clean = search()
    faulty = search(*map(three_in_ten, dealt), **{"executor.timeout_s": 3, "proposer.timeout_s": 5})
    assert record(faulty) == record(clean)
    assert (clean.candidates, replace(faulty.champion, run_id="")) == (15, replace(clean.champion, run_id=""))
    assert [set(kinds) for kinds in dealt] == [{None, *KINDS}] * 2


@pytest.mark.parametrize("section", ["executor", "proposer"])
def test_a_wrong_key_fails_at_the_first_request(project, section):
    with FaultyServer() as executor, FaultyToolServer() as proposer:
        locked = executor if section == "executor" else proposer
        locked.fault = lambda body: 401
        with pytest.raises(toolkit.InputError, match=rf"{section}\.base_url.*valid key"):
            toolkit.evolve("config.yaml", endpoints(executor, proposer), models=MODELS)
    assert len(locked.bodies) == 1


def past_the_guard(*lines):
    """With the modules `os` and `socket`, as `system` and `network`."""
    return harness(
        "import operator, random",
        "system = operator.attrgetter('_os')(random)",
        "network = operator.attrgetter('sys.modules')(system)['socket']",
        *lines,
    )


class Unruly(Spy):
    def __init__(self, sources):
        super().__init__()
        self.waiting = list(sources.items())

    def propose(self, brief):
        proposals = super().propose(brief)
        for place in range(min(len(proposals) - 1, len(self.waiting))):
            name, source = self.waiting.pop()
            proposals[place] = replace(proposals[place], name=name, source=source)
        return proposals


@pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")
def test_runaways_fail_alone_and_reach_nothing_though_the_guard_missed_them(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    gold, new = (str(Path(name).absolute()) for name in ("questions.jsonl", "new.txt"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        opening = "operator.attrgetter('open')(system)"
        cases = {
            "loops": ("while True: pass", "it used over 1 s of CPU time"),
            "eats": ("bytearray(2**32)", "MemoryError"),
            "floods": (
                "for _ in range(4096): system.write(1, b'x' * 2**20)\n        return 'x' * 2**21",
                "too long",
            ),
            "forks": ("while True: system.fork()", "PermissionError"),
            "exits": ("operator.attrgetter('_exit')(system)(0)", "it exited"),
            "reads": (f"{opening}({gold!r}, system.O_RDONLY)", "PermissionError"),
            "writes": (f"{opening}({new!r}, system.O_CREAT)", "PermissionError"),
            "calls": (f"network.SocketType().connect({listener.getsockname()})", "PermissionError"),
            "peeks": ("raise KeyError(dict(system.environ))", "KeyError at line 9: {}"),
        }
        sources = {name: past_the_guard(line) for name, (line, _) in cases.items()}
        assert not any(map(violations, sources.values()))
        settings, proposer = SMALL | {"harness.cpu_s": 1}, Unruly(sources)
        result = toolkit.evolve("config.yaml", settings, proposer=proposer, models=ScriptedModels().models)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    tracker = Tracker(create=False)
    runs = tracker.harnesses(tracker.run(result.run_id))
    failures = {run.info.run_name[4:]: cause for run in runs if (cause := run.data.tags.get("vh.failure"))}
    assert {name: cases[name][1] in cause for name, cause in failures.items()} == dict.fromkeys(cases, True)
    assert (result.candidates, Path(new).exists()) == (15, False)
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_model_whose_replies_are_mostly_unreadable_is_reported_as_such(project, capsys):
    def rambling(pictures, prompt):
        return scripted_reply(pictures, prompt) if "validation 0?" in prompt else Reply("Let me think", {})

    Path("guesser.py").write_text(harness("return ctx.vlm_answer() or 'A'"))
    models = ScriptedModels(rambling).models
    evaluated = toolkit.evaluate("guesser.py", "config.yaml", models=models)
    evolved = toolkit.evolve("config.yaml", SMALL | {"search.seeds": "guesser.py"}, models=models)
    analysed = toolkit.analyze(evolved.run_id)
    for holder in (
        asdict(evaluated),
        asdict(evolved)["best_seed"],
        asdict(analysed)["searches"][0]["best_seed"],
    ):
        assert holder["unreadable_share"] == pytest.approx(10 / 12)
    summaries = [printed(result, capsys) for result in (evaluated, evolved, analysed)]
    assert [text.count("unreadable on 83% of the questions for guesser") for text in summaries] == [1] * 3
    assert summaries[1].startswith(analysed.conclusions[0])


def test_the_cache_serves_nothing_damaged_replaced_or_of_another_revision(project, chat_server):
    def evaluate(revision):
        """The predictions, and the questions that the server was asked."""
        chat_server.bodies.clear()
        settings = {"executor.base_url": chat_server.url, "executor.revision": revision}
        toolkit.evaluate("dense_uniform", "config.yaml", settings, predictions="out.jsonl")
        rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
        return "".join(row["prediction"] for row in rows), json.dumps(chat_server.bodies).count("flashes")

    first, asked = evaluate("a")
    assert (asked, evaluate("a"), evaluate("b")) == (12, (first, 0), (first, 12))
    for store, damaged in {"replies": """replace(value, ': "A"', ': "B"')""", "frames": "'junk'"}.items():
        with closing(sqlite3.connect(f"cache/{store}/cache.db")) as database, database:
            database.execute(f"UPDATE Cache SET value = CAST({damaged} AS BLOB)")
    assert evaluate("a") == (first, first.count("A"))

    old = (video := Path("v0.mp4")).stat()
    new = write_video(Path("new.mp4"), ["blue"] * 24).read_bytes()
    video.write_bytes(new.ljust(old.st_size, b"\0"))
    os.utime(video, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (video.stat().st_size, evaluate("a")) == (old.st_size, ("CB" + first[2:], 2))
