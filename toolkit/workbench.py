"""What a command needs before it spends anything: checked data, a sandbox and a model that answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from harness.errors import InputError
from harness.runtime import Runtime
from harness.runtime.services import Models
from toolkit.data.dataset import Dataset, load_dataset, read_questions
from toolkit.data.questions import Split
from toolkit.progress import Progress
from toolkit.scoring import Scorer
from toolkit.settings import Config


@dataclass(frozen=True)
class Workbench:
    dataset: Dataset
    runtime: Runtime
    scorer: Scorer


@contextmanager
def open_workbench(
    config: Config, needed: Sequence[Split], progress: Progress, models: Models | None
) -> Iterator[Workbench]:
    """Raises InputError, with the problems of the data and of an endpoint together."""
    progress.doing("checking the data and the model")
    with Runtime(config, config.search.max_frames, models) as runtime:
        problems: list[str] = []
        try:
            dataset = load_dataset(*read_questions(config), runtime.videos, needed)
        except InputError as error:
            problems += error.problems
        # A local model takes long to load, and bad rows should not wait for it.
        if not problems or config.executor.backend == "openai":
            try:
                runtime.services.executor.executor.check()
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(*problems)
        yield Workbench(dataset, runtime, Scorer(runtime, config.executor.concurrency, progress))
