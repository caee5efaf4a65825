"""Searches that are stopped from outside: the real CLI in a process, scripted servers, and whole records."""

import json
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import chdir, suppress
from itertools import count
from pathlib import Path
from zlib import crc32

import mlflow
import optuna

from harness.cache import content_key
from tests.support.agents import Researcher
from tests.support.scripted import ChatServer, scripted_clip
from toolkit.cli import main
from toolkit.progress import Progress
from toolkit.tracking.moved import FIRST_FOLDER
from toolkit.tracking.store import CHANGED

START = ("evolve", "--config", "config.yaml", "--json")
RESUME = ("evolve", "--resume", "latest", "--json")
CONCURRENCY = 4
CONFIG = """
data: {{path: questions.jsonl}}
cache: {{dir: cache}}
search: {{candidates: 15, seeds: [uniform, clip_topk], audit: 2}}
harness: {{frames: 8, pool_fps: 2}}
executor: {{base_url: "{executor}", concurrency: {concurrency}, retries: 0}}
proposer: {{backend: llm, model: scripted, base_url: "{proposer}", retries: 0}}
"""

# Each command is forked from a process that has done the imports, which take longer than a small search.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "toolkit.commands.evolve",
        "toolkit.commands.runs",
        "toolkit.terminal.show",
        "stages.proposers.llm",
        "harness.models.endpoint.executor",
        "mlflow.store.tracking.sqlalchemy_store",
        "optuna.storages._rdb.models",
        "pandas",
        "pytest",
    ]
)
_SPENDING = re.compile(r"seconds|\w+_s|calls|paid_calls|\w+_tokens")


class Command:
    """`vh-toolkit ARGUMENTS` in a folder, with a scripted retriever. `lines` are those that were read."""

    def __init__(self, folder, *arguments):
        ours, theirs = _FORKS.Pipe(duplex=False)
        self._process = _FORKS.Process(target=_run, args=(folder, arguments, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.pid, self.is_alive, self.lines = self._process.pid, self._process.is_alive, []
        self._output = os.fdopen(os.dup(ours.fileno()))

    def __iter__(self):
        for line in self._output:
            self.lines.append(line.rstrip())
            yield self.lines[-1]

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)
        return self

    def wait(self):
        """Its exit status."""
        with self._output:
            list(self)
        self._process.join()
        return self._process.exitcode


def _run(folder, arguments, output):
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output.fileno(), stream.fileno())
    sys.stdout = os.fdopen(sys.stdout.fileno(), "w", closefd=False)  # the old one may think it can seek
    with scripted_clip():
        main(arguments)


class StopAt(Progress):
    """Ctrl-C, once that many candidates are tracked."""

    def __init__(self, count):
        self.left, self.answers = count, 0

    def started(self, run_id):
        self.run_id = run_id
        self._stop()

    def recorded(self, candidate):
        self.left -= 1
        self._stop()

    def answered(self, done, total):
        self.answers += 1

    def _stop(self):
        if self.left == 0:
            raise KeyboardInterrupt


def is_check(body):
    return re.search("Name the colour|Reply with the word", json.dumps(body)) is not None


class _CountingServer(ChatServer):
    """A reply depends on its request alone. `asked` counts each one but the checks'."""

    def __init__(self):
        self.asked, self._lock = Counter(), threading.Lock()
        super().__init__()

    def complete(self, body):
        self.bodies.clear()
        key = content_key(body["messages"])
        if not is_check(body):
            with self._lock:
                self.asked[key] += 1
        return {"choices": [self.choose(body, key)], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}

    def handle_error(self, *_):
        """A client that was killed takes no reply."""


class ExecutorServer(_CountingServer):
    """One reply in three is a guess, so that any edit changes some answers."""

    def choose(self, body, key):
        if (number := int(key, 16)) % 3 == 0:
            return {"message": {"content": "ABCD"[number % 4]}}
        return ChatServer.complete(self, body)["choices"][0]


class ProposerServer(_CountingServer):
    """`openings` holds the first request of each conversation."""

    def __init__(self):
        self.openings = set()
        super().__init__()

    def choose(self, body, key):
        messages = body["messages"]
        if len(messages) == 2:
            self.openings.add(key)
        results = []
        for message in messages[2:]:
            if message["role"] == "assistant":
                results.append([])
            else:
                results[-1].append(message["content"])
        brief, model = messages[:2][-1]["content"], Researcher()
        model.numbers = count(crc32(brief.encode()))
        turns = model(brief) if len(messages) > 1 else (_ for _ in ())
        try:
            calls = [turns.send(result) for result in (None, *results)][-1]
        except StopIteration:
            return {"message": {"content": "Done."}}
        shifted = re.sub(
            r"idea_(\d+) = 0", r"\g<0>; frames = [(f + \1) % ctx.n_frames for f in frames]", json.dumps(calls)
        )
        return {"message": {"content": None, "tool_calls": json.loads(shifted)}}


def write_config(folder, executor, proposer):
    text = CONFIG.format(executor=executor.url, proposer=proposer.url, concurrency=CONCURRENCY)
    (folder / "config.yaml").write_text(text)


def record_of(folder, search_id):
    """All that a search left in MLflow and Optuna, with names for ids and without what it spent."""
    with chdir(folder):
        client = mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db")
        top = client.get_run(search_id)
        runs = [top, *client.search_runs([top.info.experiment_id], f"tags.`vh.search` = '{search_id}'")]
        names = {run.info.run_id: run.info.run_name for run in runs} | {search_id: "SEARCH"}
        assert len(set(names.values())) == len(runs), sorted(names.values())
        record = {names[run.info.run_id]: _run_record(client, run) for run in runs}
    storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/optuna.db")
    for name in optuna.get_all_study_names(storage):
        if name.startswith(search_id):
            record[name] = [
                (one.number, one.state.name, one.value, one.params, one.user_attrs, one.intermediate_values)
                for one in optuna.load_study(study_name=name, storage=storage).trials
            ]
    names |= {top.data.tags["vh.journal"]: "JOURNAL", top.info.run_name: "SEARCH"}
    names[str(Path(top.data.params["cache.dir"]).parent)] = "FOLDER"
    text = re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], json.dumps(record))
    return json.loads(text)


def differences(ours, theirs, place=""):
    """The places at which two records differ."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return [] if ours == theirs else [f"{place}: {ours!r:.300} != {theirs!r:.300}"]
    return [
        found
        for key in ours | theirs
        for found in differences(ours.get(key), theirs.get(key), f"{place}/{key}")
    ]


def _run_record(client, run):
    run_id, folder = run.info.run_id, Path(run.info.artifact_uri)
    artifacts = {str(path.relative_to(folder)): _artifact(path) for path in folder.rglob("[!.]*.*")}
    artifacts.pop(CHANGED, None)
    metrics = {
        name: _SPENDING.fullmatch(name) is not None
        or sorted((point.step, point.value) for point in client.get_metric_history(run_id, name))
        for name in run.data.metrics
    }
    traces = sorted(
        (trace.info.request_preview, trace.info.response_preview, len(trace.data.spans))
        for trace in client.search_traces(locations=[run.info.experiment_id], run_id=run_id)
    )
    run.data.tags.pop(FIRST_FOLDER, None)
    facts = {"status": run.info.status, "params": run.data.params, "tags": run.data.tags}
    return {**facts, "metrics": metrics, "artifacts": artifacts, "traces": traces}


def _artifact(path):
    if path.name in ("summary.json", "spent.json"):
        return json.loads(
            path.read_text(),
            object_hook=lambda row: {k: v for k, v in row.items() if not _SPENDING.fullmatch(k)},
        )
    return path.name == "report.html" or path.read_text()
