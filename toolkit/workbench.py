"""What a command needs before it spends anything: checked data, a sandbox and a model that answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from analysis.records import Dropped
from harness.errors import InputError
from harness.runtime import Runtime
from harness.runtime.services import Models
from stages.records import Proposal
from toolkit.answering import Answerer, ThreadAnswerer
from toolkit.data.dataset import Dataset, load_dataset, read_questions, suited
from toolkit.data.questions import Question, Split
from toolkit.harnesses import find_harness
from toolkit.progress import Progress
from toolkit.scoring import Scorer
from toolkit.settings import Config

if TYPE_CHECKING:
    from toolkit.cluster.answerer import ClusterAnswerer

T = TypeVar("T")


@dataclass(frozen=True)
class Workbench:
    config: Config  # with the defaults that depend on the kind of question filled in
    dataset: Dataset
    harnesses: list[Proposal]
    runtime: Runtime  # on a cluster its models can only be checked: ask questions through `scorer`
    scorer: Scorer
    progress: Progress
    dropped: Sequence[Dropped] = ()  # the questions that `dataset` has lost, since none can be asked them


@contextmanager
def open_workbench(
    config: Config,
    needed: Sequence[Split],
    harnesses: Sequence[str],
    progress: Progress,
    models: Models | None,
    rows: tuple[Sequence[Question], Sequence[str]] | None = None,
) -> Iterator[Workbench]:
    """Raises InputError, with the problems of the harnesses, the data and an endpoint together.

    `rows` stands in for the config's data: questions, and the problems of rows that gave none.
    """
    progress.doing("checking the data and the model")
    problems: list[str] = []

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except InputError as error:
            problems.extend(error.problems)
            return None

    rows = rows or attempt(lambda: read_questions(config))
    config = suited(config, rows[0]) if rows else config
    found = [attempt(partial(find_harness, name, config.harness.frames)) for name in harnesses]
    cluster = _cluster(config, models)
    with ExitStack() as stack:
        runtime = stack.enter_context(
            Runtime(config, config.search.max_frames, cluster.stand_ins if cluster else models)
        )
        dataset = rows and attempt(lambda: load_dataset(*rows, runtime.videos, needed))
        # A local model takes long to load, and bad rows should not wait for it.
        if not cluster and (not problems or config.executor.backend == "openai"):
            attempt(lambda: runtime.services.executor.executor.check())
        if problems or not dataset:
            raise InputError(*problems)
        answerer: Answerer = cluster or ThreadAnswerer(runtime, config.executor.concurrency)
        stack.enter_context(closing(answerer))
        if cluster:
            progress.doing("checking the workers and their model")
            cluster.start({question.path for question in dataset.questions})
        scorer = Scorer(answerer, progress, keep_exchanges=config.search.feedback_level != "blindfolded")
        yield Workbench(config, dataset, list(filter(None, found)), runtime, scorer, progress)


def _cluster(config: Config, models: Models | None) -> "ClusterAnswerer | None":
    if not config.cluster.address:
        return None
    if not find_spec("distributed"):
        raise InputError(
            "cluster.address needs Dask. Run `pip install '.[cluster]'` in a clone; see docs/install.md."
        )
    from toolkit.cluster.answerer import ClusterAnswerer

    return ClusterAnswerer(config.cluster.address, config, models)
