"""Many machines on loopback: real Dask workers, an MLflow server and PostgreSQL, with scripted models."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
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
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream

import toolkit
from harness.errors import InfrastructureError, InputError
from harness.models.executor import Reply
from harness.runtime.services import Models
from tests.support.programs import dask_cluster, free_port, mlflow_server, postgresql, time_limit, wait_until
from tests.support.scripted import ChatServer, ScriptedModels, harness
from tests.support.stops import StopAt
from toolkit.config.loading import load_config
from toolkit.evaluation.agreement import Repeats, measure_repeats, require_like_replicas
from toolkit.evaluation.cluster import connection, worker
from toolkit.evaluation.cluster.placement import Placement
from toolkit.evaluation.context import open_context
from toolkit.progress import Progress
from toolkit.tracking.store import Tracker


@pytest.fixture(autouse=True)
def limited():
    with time_limit(300):
        yield


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.started = 0
        yield cluster


def add_worker(cluster, count=1, **environment):
    names = [f"w{cluster.started + number}" for number in range(count)]
    cluster.started += count
    cluster.add_workers(*names, OPENAI_API_KEY="the-worker's", WORKER_CACHE="cache", **environment)
    return names


@pytest.fixture
def cluster(shared_cluster):
    """Two workers, which hold nothing once the test's commands have ended."""
    shared_cluster.kill(*list(shared_cluster.workers)[2:])
    add_worker(shared_cluster, 2 - len(shared_cluster.workers))
    wait_until(lambda: shared_cluster.addresses().keys() == shared_cluster.workers.keys(), "the dead to go")
    yield shared_cluster
    wait_until(lambda: not leftovers(shared_cluster), "the cluster to drop all of the command")


@pytest.fixture
def settings(project, cluster, chat_server):
    return {"cluster.address": cluster.address, "executor.base_url": chat_server.url}


def sandboxes(cluster):
    return [child for process in cluster.workers.values() for child in psutil.Process(process.pid).children()]


def leftovers(cluster):
    def on_scheduler(dask_scheduler):
        assert not {"toolkit", "harness"} & set(sys.modules), "the scheduler needs only Dask"
        return [*dask_scheduler.tasks, *dask_scheduler.plugins, *dask_scheduler.worker_plugins]

    names = [name for name in cluster.client.run_on_scheduler(on_scheduler) if "vh-" in str(name)]
    return names + sandboxes(cluster)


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


def signatures(opened, text):
    """The reply to each question."""
    answers = opened.scorer.transcripts(asking(text), opened.dataset.questions)
    return {answer.question: answer.outcome.exchanges[0].reply for answer in answers}


def homes(opened, text):
    """For each video, the workers that answered its questions."""
    found = defaultdict(set)
    for question, reply in signatures(opened, text).items():
        found[question.video].add(reply)
    assert all(len(names) == 1 for names in found.values())
    return {video: names.pop() for video, names in found.items()}


@pytest.fixture
def no_stealing(cluster):
    """Dask moves tasks that wait once a second, which would make their places a matter of chance."""

    async def switch(dask_scheduler, action):
        await getattr(dask_scheduler.extensions["stealing"], action)()

    cluster.client.run_on_scheduler(switch, action="stop")
    yield
    cluster.client.run_on_scheduler(switch, action="start")


def test_videos_stay_on_their_workers_and_a_newcomer_takes_its_share(settings, cluster, no_stealing):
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
        homes(opened, "before the driver knows")
        time.sleep(connection.POLL_S)
        last = homes(opened, "fourth")
        assert Counter(last.values()) == dict.fromkeys(cluster.workers, 6)
        assert all(last[video] == after[video] for video in after if after[video] != newcomer)


def test_one_dask_thread_fills_the_executor_and_replies_last_for_the_run(settings, chat_server):
    def hold(body):
        if len(chat_server.bodies) >= 8:  # two workers with executor.concurrency 4 each
            full.set()
        return None if full.wait(20) else 503

    for _ in range(2):
        chat_server.fault, full = lambda body: None, threading.Event()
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
    with context(settings) as opened:
        assert measure_repeats(opened.runtime, opened.dataset.questions[:2], 4) == Repeats(4, 0)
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
        wait_until(lambda: not leftovers(cluster), "the cluster to drop all of the command")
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
        assert (opened.served_model, opened.gives_probabilities) == ("served", True)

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


def test_replicas_are_compared_on_a_worker(settings, chat_server):
    def always(letter):
        return lambda body: {"choices": [{"message": {"content": letter}}]}

    with ChatServer() as other:
        chat_server.complete, other.complete = always("A"), always("B")
        with (
            pytest.raises(InputError, match=r"The worker tcp.* the replicas .* disagree on"),
            context(settings | {"executor.base_url": [chat_server.url, other.url]}) as opened,
        ):
            require_like_replicas(opened.runtime, opened.dataset.questions)


def test_a_late_worker_with_another_model_is_left_out(settings, cluster, caplog):
    class Weights(ScriptedModels):
        identity = property(lambda _: os.environ.get("WEIGHTS", "the usual"))

    models, rounds = Weights(signing_models().executor.reply).models, count()
    with context(settings, models) as opened:
        (late,) = add_worker(cluster, WEIGHTS="other")
        while "It gets no questions" not in caplog.text:
            assert late not in signatures(opened, f"round {next(rounds)}").values()
    assert "its executor is other" in caplog.text


def test_a_paused_worker_s_questions_go_to_the_others(settings, cluster, chat_server):
    def pause(dask_worker):
        dask_worker.status = type(dask_worker.status).paused

    def hold(body):
        if once.acquire(blocking=False):
            cluster.client.run(pause, workers=[cluster.addresses()[name]])
        time.sleep(0.1)

    name, once = next(iter(cluster.workers)), threading.Lock()
    with context(settings | {"executor.concurrency": 1}) as opened:
        chat_server.fault = hold
        assert len(signatures(opened, "paused")) == 24
    cluster.kill(name)


def test_two_commands_share_a_cluster_and_the_dashboard_names_their_tasks(settings, cluster):
    def saying(text):
        return context(
            settings | {"cluster.cache_dir": text}, ScriptedModels(lambda *_: Reply(text, {})).models
        )

    with get_task_stream(cluster.client) as stream, saying("one") as first:
        with saying("two") as second, ThreadPoolExecutor() as pool:
            replies = pool.map(lambda opened: set(signatures(opened, "both").values()), (first, second))
            assert list(replies) == [{"one"}, {"two"}]
        assert set(signatures(first, "alone").values()) == {"one"}
    assert {key_split(task["key"]) for task in stream.data} == {"vh-load-models", "vh-answer"}


def test_an_adaptive_cluster_grows_from_no_workers_and_shrinks_between_rounds(
    project, chat_server, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    settings = {"executor.base_url": chat_server.url, "executor.concurrency": 1}
    sources = [asking(f"{n}").replace("'A'", "ctx.vlm_answer(ctx.uniform_indices(8))") for n in range(3)]

    def predictions(opened, sources):
        scored = opened.scorer.score([(source, opened.dataset.questions) for source in sources])
        return [[answer.outcome.prediction for answer in results.answers] for results in scored]

    with context(settings) as opened:
        expected = predictions(opened, sources)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with LocalCluster(n_workers=0, threads_per_worker=1, **local) as cluster:
        cluster.adapt(maximum=2, interval="200ms", wait_count=5, target_duration="1s")
        with context(settings | {"cluster.address": cluster.scheduler_address}) as opened:
            grown = threading.Event()

            def slow_until_grown(body):
                if len(cluster.scheduler.workers) == 2:
                    grown.set()
                grown.wait(0.3)

            chat_server.fault = slow_until_grown
            assert predictions(opened, sources[:2]) == expected[:2]
            assert grown.is_set()
            wait_until(lambda: not cluster.scheduler.workers, "the idle workers to be retired")
            assert predictions(opened, sources[2:]) == expected[2:]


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
        monkeypatch.setattr(connection, "CONNECT_S", 2)
        with context(settings) as opened:
            cluster.client.close()
            cluster.scheduler.kill()
            with pytest.raises(InfrastructureError, match=r"The Dask scheduler at tcp.* is lost"):
                opened.scorer.score([(asking(""), opened.dataset.questions)])
        monkeypatch.setattr(connection, "CONNECT_S", 0.2)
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


def test_workers_that_join_one_by_one_end_up_balanced():
    placement, videos = Placement(), [Path(f"{video}.mp4") for video in range(150)]
    for size in range(1, 9):
        placement.follow([f"w{number}" for number in range(size)])
        loads = Counter(map(placement.home, videos))
        assert len(loads) == size and max(loads.values()) <= 1.1 * len(videos) / size


def test_workers_build_a_back_end_that_is_the_user_s_own(settings):
    Path("mine.py").write_text(
        "from pathlib import Path\n"
        "from tests.support.scripted import Reply, ScriptedModels\n"
        "def Mine(settings):\n"
        "    return ScriptedModels(lambda *_: Reply(Path.cwd().name, {}))\n"
    )
    with context(settings | {"executor.backend": "mine:Mine"}) as opened:
        assert all(reply.startswith("w") for reply in signatures(opened, "mine").values())


def test_workers_answer_open_questions_and_only_the_driver_scores(settings, project, monkeypatch):
    rows = [json.dumps(row | {"options": None}) for row in project[:4]]
    Path("questions.jsonl").write_text("\n".join(rows))
    Path("scoring.py").write_text(
        f"import os\nassert os.getpid() == {os.getpid()}\nscore = lambda text, *_: text.startswith('I see')"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert evaluate(settings | {"data.scorer": "scoring:score"}).score == 100
