"""What a command needs before it spends anything: checked data, a sandbox and a model that answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness.errors import InputError
from harness.runtime import Runtime
from harness.runtime.services import Models
from stages.records import Proposal
from toolkit.answering import ThreadAnswerer
from toolkit.data.dataset import Dataset, load_dataset, read_questions
from toolkit.data.questions import Split
from toolkit.harnesses import find_harness
from toolkit.progress import Progress
from toolkit.scoring import Scorer
from toolkit.settings import Config

T = TypeVar("T")


@dataclass(frozen=True)
class Workbench:
    config: Config  # with the defaults that depend on the kind of question filled in
    dataset: Dataset
    harnesses: list[Proposal]
    runtime: Runtime
    scorer: Scorer


@contextmanager
def open_workbench(
    config: Config,
    needed: Sequence[Split],
    harnesses: Sequence[str],
    progress: Progress,
    models: Models | None,
) -> Iterator[Workbench]:
    """Raises InputError, with the problems of the harnesses, the data and an endpoint together."""
    progress.doing("checking the data and the model")
    problems: list[str] = []

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except InputError as error:
            problems.extend(error.problems)
            return None

    rows = attempt(lambda: read_questions(config))
    if rows and any(question.grounding for question in rows[0]):
        config = config.model_copy(update={"harness": config.harness.for_grounding()})
    found = [attempt(partial(find_harness, name, config.harness.frames)) for name in harnesses]
    with Runtime(config, config.search.max_frames, models) as runtime:
        dataset = rows and attempt(lambda: load_dataset(*rows, runtime.videos, needed))
        # A local model takes long to load, and bad rows should not wait for it.
        if not problems or config.executor.backend == "openai":
            attempt(lambda: runtime.services.executor.executor.check())
        if problems or not dataset:
            raise InputError(*problems)
        keep_exchanges = config.search.feedback_level != "blindfolded"
        with closing(ThreadAnswerer(runtime, config.executor.concurrency)) as answerer:
            scorer = Scorer(answerer, progress, keep_exchanges)
            yield Workbench(config, dataset, list(filter(None, found)), runtime, scorer)
