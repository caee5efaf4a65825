"""What every Runner does."""

import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest

from harness.errors import InfrastructureError
from harness.models.executor import Reply
from harness.runtime import Runtime, Task
from harness.sandbox.host import HarnessError
from tests.support.programs import dask_cluster, time_limit
from tests.support.scripted import ScriptedModels, harness, write_video
from toolkit.config.loading import load_config
from toolkit.evaluation.cluster.runner import DaskRunner
from toolkit.evaluation.local_runner import Job, LocalRunner

ECHO = harness("return ctx.ask_vlm(ctx.question, [0])")


def echo(pictures, prompt):
    """A prompt that names a file is answered only once the file is there."""
    if prompt == "fail":
        raise InfrastructureError("the model is down")
    while prompt.startswith("/") and not Path(prompt).exists():
        time.sleep(0.01)
    return Reply(prompt, {}, {"output_tokens": 3})


@pytest.fixture(autouse=True)
def limited():
    with time_limit(120):
        yield


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [write_video(folder / f"{name}.mp4", [name] * 2) for name in ("red", "green", "blue")]


@pytest.fixture(scope="module", params=["local", "dask"])
def runner(request, videos, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp(request.param), ScriptedModels(echo).models
    config = load_config("default", {"cache.dir": folder / "cache", "executor.concurrency": 4})
    with time_limit(120), ExitStack() as stack:
        if request.param == "local":
            made = LocalRunner(stack.enter_context(Runtime(config, None, models)), 4)
            stack.enter_context(closing(made))
        else:
            cluster = stack.enter_context(dask_cluster(folder, "only"))
            made = stack.enter_context(closing(DaskRunner(cluster.address, config, models)))
            made.start(videos)
        resources = stack.pop_all()
    with resources:
        yield made


def job(video, text, source=ECHO, keep_exchanges=False):
    return Job(source, Task(video, text, (), is_open=True), keep_exchanges)


def test_each_job_comes_back_once_with_its_own_outcome(runner, videos):
    jobs = [job(video, f"word {n}", keep_exchanges=n % 2 == 0) for video in videos for n in range(21)]
    done = list(runner.answer_all(iter(jobs)))
    assert len(done) == len(jobs) and {one for one, _ in done} == set(jobs)
    assert all(outcome.prediction == one.task.question for one, outcome in done)
    assert all(bool(outcome.exchanges) == one.keep_exchanges for one, outcome in done)
    assert list(runner.answer_all(iter([]))) == []


def test_the_tally_counts_calls_and_what_was_paid_for(runner, videos):
    before = runner.tally()
    for _ in range(2):
        list(runner.answer_all(job(video, "tally") for video in videos))
    assert runner.tally() - before == {"calls": 6, "paid_calls": 3, "output_tokens": 9}


def test_a_crash_is_a_result_and_a_fault_of_ours_is_raised(runner, videos):
    ((_, error),) = runner.answer_all(iter([job(videos[0], "?", harness("return {}['x']"))]))
    assert isinstance(error, HarnessError) and error.kind == "KeyError at line 6"
    with pytest.raises(InfrastructureError, match="the model is down"):
        list(runner.answer_all(iter([job(videos[0], "fail")])))


def test_jobs_are_drawn_late_and_the_caller_may_stop(runner, videos):
    numbers = count()
    with closing(runner.answer_all(job(videos[0], f"late {n}") for n in numbers)) as results:
        next(results)
    assert next(numbers) <= 48
    ((_, outcome),) = runner.answer_all(iter([job(videos[0], "next")]))
    assert outcome.prediction == "next"


def test_a_slow_question_holds_back_few_others(runner, videos, tmp_path):
    signal = tmp_path / "go"
    jobs = [job(videos[0], str(signal)), *(job(videos[0], f"quick {n}") for n in range(60))]
    for number, _ in enumerate(runner.answer_all(iter(jobs)), 1):
        if number == 56:
            signal.touch()
    assert number == 61
