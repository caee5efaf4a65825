"""What a cluster costs for each question, with every call cached, beside the same work in one process."""

import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.rows import Row, show
from tests.support.programs import dask_cluster
from tests.support.scripted import ChatServer, harness, write_dataset
from toolkit.config.loading import load_config
from toolkit.evaluation.context import open_context
from toolkit.progress import Progress

VIDEOS, HARNESSES, WORKERS = 50, 30, 2
SOURCE = harness("return ctx.vlm_answer(ctx.uniform_indices(4))")


def measure(settings, processes):
    """Questions a second, and the milliseconds of CPU time that each process spends on one."""

    def cpu_s():
        return [sum(process.cpu_times()[:2]) for process in processes]

    with open_context(load_config("default", settings), (), (), Progress(), None) as context:
        questions = context.dataset.questions
        context.scorer.score([(SOURCE, questions)])
        before, started = cpu_s(), time.perf_counter()
        all_results = context.scorer.score([(f"{SOURCE}# {n}\n", questions) for n in range(HARNESSES)])
        seconds, after = time.perf_counter() - started, cpu_s()
    answers = sum(len(results.answers) for results in all_results if not results.failure)
    return answers / seconds, [
        1000 * (end - start) / answers for start, end in zip(before, after, strict=True)
    ]


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as name, ChatServer() as server:
        folder = Path(name)
        write_dataset(folder, VIDEOS)
        settings = {
            "data.path": folder / "questions.jsonl",
            "cache.dir": folder / "cache",
            "executor.base_url": server.url,
        }
        alone, (alone_ms,) = measure(settings, [psutil.Process()])
        with dask_cluster(folder / "dask", *(f"w{n}" for n in range(WORKERS))) as cluster:
            others = [psutil.Process(one.pid) for one in (cluster.scheduler, *cluster.workers.values())]
            rate, (driver_ms, scheduler_ms, *workers_ms) = measure(
                settings | {"cluster.address": cluster.address}, [psutil.Process(), *others]
            )
    return [
        Row(
            f"Every call cached, on {WORKERS} Dask workers that share this machine",
            f"CPU a question: driver {driver_ms:.2f} ms, scheduler {scheduler_ms:.2f} ms, "
            f"worker {sum(workers_ms):.2f} ms",
            f"one process: {alone_ms:.2f} ms, {alone:.0f} questions/s",
            f"{rate:.0f} questions/s",
        )
    ]


if __name__ == "__main__":
    show(rows())
