"""What a cluster costs for each question, with every call cached, beside the same work in one process."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from tests.benchmarks.rows import Row, show
from tests.support.programs import dask_cluster
from tests.support.scripted import ChatServer, harness, write_dataset
from toolkit.config.loading import load_config
from toolkit.evaluation.context import open_context
from toolkit.progress import Progress

WORKERS = 2
# The videos, the questions on each, the harnesses that are scored together, and the rounds of that.
SHAPES = {
    "50 videos, 30 harnesses": (50, 2, 30, 1),
    "4 videos, 100 questions on each": (4, 100, 2, 3),
    "200 videos, one question on each": (200, 1, 1, 10),
}
SOURCE = harness("return ctx.vlm_answer(ctx.uniform_indices(4))")


def measure(settings, shape, processes):
    """Questions a second, and the milliseconds of CPU time that each process spends on one."""
    videos, each, harnesses, rounds = shape

    def cpu_s():
        return [sum(process.cpu_times()[:2]) for process in processes]

    with open_context(load_config("default", settings), (), (), Progress(), None) as context:
        firsts = context.dataset.questions[::2][:videos]
        questions = [replace(one, id=f"{one.id}-{n}") for one in firsts for n in range(each)]
        context.scorer.score([(SOURCE, questions)])
        answers, before, started = 0, cpu_s(), time.perf_counter()
        for turn in range(rounds):
            scored = context.scorer.score([(f"{SOURCE}# {turn} {n}\n", questions) for n in range(harnesses)])
            answers += sum(len(results.answers) for results in scored if not results.failure)
        seconds, after = time.perf_counter() - started, cpu_s()
    return answers / seconds, [
        1000 * (end - start) / answers for start, end in zip(before, after, strict=True)
    ]


def compare(name, settings, cluster):
    alone, (alone_ms,) = measure(settings, SHAPES[name], [psutil.Process()])
    others = [psutil.Process(one.pid) for one in (cluster.scheduler, *cluster.workers.values())]
    rate, (driver_ms, scheduler_ms, *workers_ms) = measure(
        settings | {"cluster.address": cluster.address}, SHAPES[name], [psutil.Process(), *others]
    )
    return Row(
        f"Every call cached, on {WORKERS} Dask workers that share this machine: {name}",
        f"CPU a question: driver {driver_ms:.2f} ms, scheduler {scheduler_ms:.2f} ms, "
        f"worker {sum(workers_ms):.2f} ms",
        f"one process: {alone_ms:.2f} ms, {alone:.0f} questions/s",
        f"{rate:.0f} questions/s",
    )


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as name, ChatServer() as server:
        folder = Path(name)
        write_dataset(folder, max(videos for videos, *_ in SHAPES.values()))
        settings = {
            "data.path": folder / "questions.jsonl",
            "cache.dir": folder / "cache",
            "executor.base_url": server.url,
        }
        with dask_cluster(folder / "dask", *(f"w{n}" for n in range(WORKERS))) as cluster:
            return [compare(name, settings, cluster) for name in SHAPES]


if __name__ == "__main__":
    show(rows())
