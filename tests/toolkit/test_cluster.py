"""Many machines on loopback: real Dask workers, an MLflow server and PostgreSQL, with scripted models."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import mlflow
import optuna
import psutil
import pytest
from distributed import Client

import toolkit
from harness.errors import InfrastructureError, InputError
from harness.models.executor import Reply
from harness.runtime import Task
from harness.runtime.services import Models
from tests.support.programs import dask_cluster, free_port, mlflow_server, postgresql, wait_until
from tests.support.scripted import ScriptedModels, harness
from tests.support.stops import StopAt
from toolkit.config.loading import load_config
from toolkit.evaluation.cluster import crew, worker
from toolkit.evaluation.cluster.board import Board, Inbox
from toolkit.evaluation.cluster.placement import Placement
from toolkit.evaluation.context import open_context
from toolkit.evaluation.local_runner import Job
from toolkit.progress import Progress
from toolkit.tracking.store import Tracker

ROOT = str(Path(__file__).parents[2])


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", ROOT)  # for the scripted models
        with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
            cluster.started = 0
            yield cluster


def add_worker(cluster, count=1):
    names = [f"w{cluster.started + number}" for number in range(count)]
    cluster.started += count
    cluster.add_workers(*names, OPENAI_API_KEY="the-worker's", WORKER_CACHE="cache")
    return names


@pytest.fixture
def cluster(shared_cluster):
    """Two workers, which hold nothing once the test's commands have ended."""
    shared_cluster.kill(*list(shared_cluster.workers)[2:])
    add_worker(shared_cluster, 2 - len(shared_cluster.workers))
    wait_until(lambda: shared_cluster.addresses().keys() == shared_cluster.workers.keys(), "the dead to go")
    yield shared_cluster
    wait_until(lambda: not sandboxes(shared_cluster), "the workers to end their sandboxes")


@pytest.fixture
def settings(project, cluster, chat_server):
    return {"cluster.address": cluster.address, "executor.base_url": chat_server.url}


def sandboxes(cluster):
    return [child for process in cluster.workers.values() for child in psutil.Process(process.pid).children()]


def evaluate(settings, **options):
    return toolkit.evaluate("uniform", "config.yaml", settings, split="all", **options)


def context(settings, models=None):
    return open_context(load_config("config.yaml", settings), (), (), Progress(), models)


def record(result):
    """All that a search found and tracked, less what tells one run from another."""

    def plain(tree):
        if isinstance(tree, dict):
            return {key: plain(value) for key, value in tree.items() if key not in ("run_id", "seconds")}
        return [plain(value) for value in tree] if isinstance(tree, list) else tree

    tracker, client, tables = Tracker(create=False), mlflow.MlflowClient(), {}
    query = f"tags.`vh.search` = '{result.run_id}' and tags.`vh.kind` = 'candidate'"
    for run in client.search_runs([client.get_run(result.run_id).info.experiment_id], query):
        for file in client.list_artifacts(run.info.run_id):
            if file.path in ("candidate.py", "traces.json", "held_out.json"):
                tables[run.info.run_name, file.path] = tracker.text(run.info.run_id, file.path)
    found = plain(asdict(result))
    return {key: found[key] for key in ("candidates", "champion", "best_seed", "comparisons")}, tables


def test_a_search_is_the_same_on_many_machines_though_a_worker_is_killed(
    settings, cluster, chat_server, tmp_path, monkeypatch, caplog
):
    models = Models(None, ScriptedModels(), ScriptedModels())

    def search(progress=None, **more):
        return toolkit.evolve("config.yaml", settings | more, models=models, progress=progress)

    expected = record(search(**{"cluster.address": None}))
    halfway, once = len(chat_server.bodies) * 3 // 2, threading.Lock()

    def kill_a_caller(body):
        if len(chat_server.bodies) >= halfway and once.acquire(blocking=False):
            callers = [name for name, process in cluster.workers.items() if calls(process, chat_server)]
            cluster.kill(callers[0])

    chat_server.fault = kill_a_caller
    with postgresql() as (database, password):
        monkeypatch.setenv("PGPASSWORD", password)
        with mlflow_server(tmp_path / "server", f"{database}/mlflow") as url:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
            with pytest.raises(KeyboardInterrupt):  # in the branches
                search(
                    StopAt(14), **{"search.race_storage": f"{database}/optuna", "cluster.cache_dir": "cache"}
                )
            result = toolkit.evolve(resume="latest", models=models)
            assert record(result) == expected
            assert toolkit.analyze(result.run_id)
        studies = optuna.get_all_study_summaries(f"{database}/optuna")
    assert sum(name == "traces.json" for _, name in expected[1]) > 15
    assert studies and all(study.n_trials for study in studies)
    assert list((tmp_path / "server" / "mlartifacts").rglob("summary.json"))
    assert len(cluster.workers) == 1 and "questions are asked again" in caplog.text


def calls(process, server):
    connections = psutil.Process(process.pid).net_connections()
    return any(link.raddr and link.raddr.port == server.server_port for link in connections)


def asking(text):
    return harness(f"ctx.ask_vlm({text!r} + ctx.question + ctx.options[0], [])", "return 'A'")


def signing_models():
    """Models whose reply is the name of the worker's folder."""
    return ScriptedModels(lambda pictures, prompt: Reply(Path.cwd().name, {})).models


def homes(opened, text):
    """For each video, the workers that answered its questions."""
    found = defaultdict(set)
    for answer in opened.scorer.transcripts(asking(text), opened.dataset.questions):
        found[answer.question.video].add(answer.outcome.exchanges[0].reply)
    assert all(len(names) == 1 for names in found.values())
    return {video: names.pop() for video, names in found.items()}


def test_videos_stay_on_their_workers_and_a_newcomer_takes_its_share(settings, cluster):
    with context(settings | {"cluster.cache_dir": "$WORKER_CACHE"}, signing_models()) as opened:
        before = homes(opened, "first")
        assert Counter(before.values()) == dict.fromkeys(cluster.workers, 6)
        assert homes(opened, "second") == before
        assert (opened.scorer.tally()["calls"], opened.scorer.tally()["paid_calls"]) == (48, 48)

        (newcomer,), rounds = add_worker(cluster), count()
        wait_until(lambda: newcomer in homes(opened, f"round {next(rounds)}").values(), "the newcomer")
        after = homes(opened, "third")
        assert Counter(after.values()) == dict.fromkeys(cluster.workers, 4)
        assert all(after[video] in (before[video], newcomer) for video in before)

        cluster.kill(newcomer)
        last = homes(opened, "fourth")
        assert Counter(last.values()) == dict.fromkeys(cluster.workers, 6)
        assert all(last[video] == after[video] for video in after if after[video] != newcomer)


def test_one_dask_thread_fills_the_executor_and_replies_last_for_the_run(settings, chat_server):
    def hold(body):
        wait_until(lambda: len(chat_server.bodies) >= 8, "two workers with executor.concurrency 4 each")

    for _ in range(2):
        chat_server.fault = lambda body: None
        with context(settings) as opened:
            chat_server.bodies.clear()
            chat_server.fault = hold
            homes(opened, "once")
            homes(opened, "once")
        assert len(chat_server.bodies) == 24


def test_workers_use_their_own_key_and_get_no_gold(settings, project, chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-driver's")
    sent, submit = [], Client.submit

    def spy(client, function, *arguments, **options):
        sent.extend(arguments)
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(Client, "submit", spy)
    keys, post = set(), chat_server.RequestHandlerClass.do_POST
    monkeypatch.setattr(
        chat_server.RequestHandlerClass,
        "do_POST",
        lambda handler: (keys.add(handler.headers["Authorization"]), post(handler)),
    )
    assert evaluate(settings).questions == 24
    assert keys == {"Bearer the-worker's"}
    traffic = b"".join(sent)
    assert b"Which colour flashes" in traffic
    assert not [word for word in (b"the-driver's", b"toolkit.data", b"questions.jsonl") if word in traffic]


def test_a_crash_stays_the_harness_s_and_a_dead_endpoint_does_not(settings, chat_server):
    with context(settings) as opened:
        (results,) = opened.scorer.score([(harness("return {}['x']"), opened.dataset.questions)])
        assert (results.failure.kind, str(results.failure)) == (
            "KeyError at line 6",
            "KeyError at line 6: 'x'",
        )
        chat_server.fault = lambda body: 503
        with pytest.raises(InfrastructureError, match=r"The worker tcp://127.0.0.1:\d+: .* failed to run"):
            opened.scorer.score([(asking("now"), opened.dataset.questions)])


def test_ctrl_c_or_a_killed_driver_leaves_nothing_on_the_workers(settings, cluster, chat_server):
    release = threading.Event()
    chat_server.fault = lambda body: "flashes" in json.dumps(body) and release.wait() and None
    command = [sys.executable, "-c", "from toolkit.cli import main; main()", "evaluate", "uniform"]
    command += ["--config", "config.yaml", *(f"--set={key}={value}" for key, value in settings.items())]
    for ending, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        chat_server.bodies.clear()
        with subprocess.Popen(command) as driver:
            wait_until(lambda: driver.poll() or "flashes" in json.dumps(chat_server.bodies), "a question")
            assert sandboxes(cluster)
            driver.send_signal(ending)
        assert driver.returncode == status
        wait_until(lambda: not sandboxes(cluster), "the workers to end their sandboxes")
        wait_until(lambda: not any(cluster.client.processing().values()), "the tasks to end")
    release.set()


def test_another_machine_gets_a_cache_of_its_own(settings, monkeypatch):
    host = socket.gethostname()
    monkeypatch.setattr(socket, "gethostname", lambda: "driver")
    evaluate(settings)
    assert Path("cache", "hosts", host, "replies").is_dir()


def test_the_workers_must_have_one_model_and_the_driver_learns_its_name(settings, chat_server):
    complete = chat_server.complete
    chat_server.complete = lambda body: complete(body) | {"model": "served"}
    with context(settings) as opened:
        executor = opened.runtime.services.executor.executor
        assert (executor.served_model, executor.gives_probabilities) == ("served", True)

    class OwnWeights(ScriptedModels):
        identity = property(lambda _: f"the weights of process {os.getpid()}")

    with pytest.raises(InputError, match="Scores of two models"), context(settings, OwnWeights().models):
        pass


def test_what_a_worker_lacks_is_named(settings, cluster, monkeypatch):
    retriever = SimpleNamespace(check=partial(import_module, "absent"))
    with (
        context(settings, Models(retriever=retriever)) as opened,
        pytest.raises(InputError, match=r"The worker tcp.* lacks a package \(No module named 'absent'"),
    ):
        opened.runtime.services.retriever.check()
    with pytest.raises(InputError, match=r"The worker tcp.*cluster.cache_dir: \$UNSET names a variable"):
        evaluate(settings | {"cluster.cache_dir": "$UNSET"})
    with monkeypatch.context() as patch:
        patch.setattr(worker, "RELEASE", "0.0.1")
        with pytest.raises(InputError, match=r"runs vh-toolkit .*, and this machine 0.0.1. Install the same"):
            evaluate(settings)
    # This path leads each process to its own working folder, and the videos are in the driver's alone.
    with pytest.raises(InputError, match=r"12 of the 12 videos are missing there .*v\d+.mp4. Mount or copy"):
        evaluate(settings | {"data.videos": "/proc/self/cwd"})


def test_a_question_that_kills_every_worker_is_no_score(settings, cluster):
    def die(pictures, prompt):
        if "validation 4?" in prompt:
            os.kill(os.getpid(), signal.SIGKILL)
        return Reply("A", {})

    with context(settings | {"cluster.wait_s": 2}, ScriptedModels(die).models) as opened:
        questions = [question for question in opened.dataset.questions if question.video == "v4.mp4"]
        with pytest.raises(InfrastructureError, match=r"no worker to use .* a question on .*v4.mp4"):
            opened.scorer.score([(asking(""), questions)])
    cluster.kill(*cluster.workers)
    with pytest.raises(InputError, match=r"no worker to use for 1 s. Start one with `dask worker`"):
        evaluate(settings | {"cluster.wait_s": 1})


def test_a_scheduler_that_is_lost_or_absent_is_named(project, tmp_path, chat_server, monkeypatch):
    with dask_cluster(tmp_path / "dask", "only") as cluster:
        settings = {"cluster.address": cluster.address, "executor.base_url": chat_server.url}
        with context(settings) as opened:
            cluster.client.close()
            cluster.scheduler.kill()
            with pytest.raises(InfrastructureError, match=r"The Dask scheduler at tcp.* is lost"):
                opened.scorer.score([(asking(""), opened.dataset.questions)])
        monkeypatch.setattr(crew, "_CONNECT_S", 0.2)
        with pytest.raises(InputError, match=r"no Dask scheduler answers at .*cluster.address=null"):
            evaluate(settings)


def test_bad_set_ups_are_refused_before_connecting(project, monkeypatch):
    for address in ("nonsense", "http://127.0.0.1:8787", "tcp://:8786"):
        with pytest.raises(InputError, match="give the Dask scheduler's address"):
            load_config("config.yaml", {"cluster.address": address})
    settings = {"cluster.address": f"127.0.0.1:{free_port()}"}
    with pytest.raises(InputError, match=r"models: .* cannot be pickled"):
        evaluate(settings, models=ScriptedModels(threading.Lock()).models)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install '\.\[cluster\]'"):
        evaluate(settings)


def test_one_machine_imports_nothing_of_this(project, chat_server):
    program = (
        "import sys, toolkit;"
        f"toolkit.evaluate('uniform', 'config.yaml', ['executor.base_url={chat_server.url}']);"
        "print({'dask', 'distributed', 'psycopg', 'toolkit.evaluation.cluster'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def job(video, question="?"):
    return Job("", Task(Path(video), question, ()), False)


def test_a_suspect_runs_alone_so_that_only_the_culprit_is_given_up():
    board, inbox, jobs = Board(4), Inbox(), [job("a"), job("deadly"), job("c")]
    for one in jobs:
        board.post(one, inbox)
    for name in range(4):
        board.join(name)
        while jobs[1] not in (sent := board.take(name)[0]).values():
            board.finish(name, dict.fromkeys(sent, "answer"), Counter())
        assert len(sent) == (3 if name < 2 else 1)
        board.leave(name)
        board.finish(name, dict.fromkeys(sent, "too late"), Counter())
    assert inbox.get_nowait() == (jobs[0], "answer")
    culprit, error = inbox.get_nowait()
    assert culprit is jobs[1] and isinstance(error, InfrastructureError) and "on deadly" in str(error)
    assert inbox.empty() and board.stranded == [jobs[2]]


def test_few_jobs_are_drawn_ahead_for_a_worker_that_has_no_video():
    board, inbox, drawn = Board(2), Inbox(), 0
    board.join("busy")
    board.join("idle")
    while board.wants_more():
        board.post(job("same"), inbox)
        drawn += 1
    assert drawn == 16
    board.withdraw(inbox)
    assert board.wants_more()


def test_workers_that_join_one_by_one_end_up_balanced():
    placement, chance = Placement(), random.Random(0)
    questions = [(Path(f"{video}.mp4"), n) for video in range(150) for n in range(chance.randint(1, 5))]
    for name in range(8):
        placement.join(name)
        loads = Counter(placement.home(*question) for question in questions)
        assert len(loads) == name + 1 and max(loads.values()) <= 1.1 * len(questions) / len(loads)


def test_workers_answer_open_questions_and_only_the_driver_scores(settings, project, monkeypatch):
    rows = [json.dumps(row | {"options": None}) for row in project[:4]]
    Path("questions.jsonl").write_text("\n".join(rows))
    Path("scoring.py").write_text(
        f"import os\nassert os.getpid() == {os.getpid()}\nscore = lambda text, *_: text.startswith('I see')"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert evaluate(settings | {"data.scorer": "scoring:score"}).score == 100
