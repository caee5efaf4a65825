"""What a command needs before it spends anything: checked data, a sandbox and a model that answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from analysis.records import Dropped
from harness.cache import Store
from harness.errors import InputError
from harness.models.endpoint.dialect import ServerFacts
from harness.runtime import Runtime
from harness.runtime.services import Models
from harness.video.clip import Clip
from stages.records import Proposal
from toolkit.config.settings import Config
from toolkit.data.dataset import Dataset, load_dataset, read_questions, video_problems
from toolkit.data.judge import Judge
from toolkit.data.questions import Question, Split
from toolkit.evaluation.agreement import beside_the_model, require_like_replicas
from toolkit.evaluation.harnesses import find_harness
from toolkit.evaluation.local_runner import LocalRunner, Runner
from toolkit.evaluation.paid_work import PaidWork
from toolkit.evaluation.scoring import Scorer
from toolkit.evaluation.server import CappedRuntime, look_for_cap, server_facts, within_cap
from toolkit.progress import Progress

if TYPE_CHECKING:
    from toolkit.evaluation.cluster.runner import DaskRunner

T = TypeVar("T")

SERVER_TAG = "vh.server."  # before the name of each of the server's facts


@dataclass(frozen=True)
class EvaluationContext:
    config: Config  # with the defaults that depend on the kind of question filled in
    dataset: Dataset
    harnesses: list[Proposal]
    runtime: Runtime  # on a cluster its models can only be checked: ask questions through `scorer`
    scorer: Scorer
    progress: Progress
    dropped: Sequence[Dropped] = ()  # the questions that `dataset` has lost, since none can be asked them
    broken: Mapping[str, str] = field(default_factory=dict)  # by id, why others were left out of it

    @property
    def gives_probabilities(self) -> bool:
        return self.runtime.services.executor.gives_probabilities

    @property
    def served_model(self) -> str | None:
        """The name that a server gives its model in its replies."""
        return self.runtime.services.executor.served_model

    @property
    def server(self) -> ServerFacts | None:
        """What has been learnt of the executor's server so far, if it has one."""
        return server_facts(self.runtime)

    def tags(self, kind: str) -> dict[str, str | None]:
        """Of a search's or an evaluation's run."""
        facts = {SERVER_TAG + name: fact for name, fact in self.server.named().items()} if self.server else {}
        return {"vh.kind": kind, "vh.data": self.dataset.fingerprint, "vh.model": self.served_model, **facts}

    def keeping_marks(self, store_for: Callable[[Judge], Store]) -> "EvaluationContext":
        """With the marks of the user's scorer kept in a store, where those that it holds already stand."""
        judges = {question.judge for question in self.dataset.questions}
        keeping = {judge: judge.keeping_in(store_for(judge)) for judge in judges if judge}
        questions = [
            replace(one, judge=keeping[one.judge]) if one.judge else one for one in self.dataset.questions
        ]
        return replace(self, dataset=replace(self.dataset, questions=questions))

    def clip(self, question: Question) -> Clip:
        return self.runtime.videos.clip(question.path, question.end_s, question.start_s)


@contextmanager
def open_context(
    config: Config,
    needed: Sequence[Split],
    harnesses: Sequence[str],
    progress: Progress,
    models: Models | None,
    rows: tuple[Sequence[Question], Sequence[str]] | None = None,
    work: PaidWork | None = None,
    *,
    lenient: bool = False,
) -> Iterator[EvaluationContext]:
    """Raises InputError, with the problems of the harnesses, the data and an endpoint together.

    `rows` stands in for the config's data: questions, and the problems of rows that gave none.
    With `lenient`, questions on broken videos are left out, unless that leaves none.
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
    config = _suited(config, rows[0]) if rows else config
    found = [attempt(partial(find_harness, name, config.harness.frames)) for name in harnesses]
    work = work or PaidWork()
    named = _with_revision(config, work.revision)
    cluster = _cluster(named, models)
    with ExitStack() as stack:
        runtime = stack.enter_context(
            CappedRuntime(
                named,
                config.search.max_frames,
                cluster.stand_ins if cluster else models,
                wrap_replies=work.replies,
            )
        )
        broken = video_problems(rows[0], runtime.videos) if rows and lenient else {}
        if rows and 0 < len(broken) < len(rows[0]):
            rows = [question for question in rows[0] if question.id not in broken], rows[1]
        dataset = rows and attempt(lambda: load_dataset(*rows, runtime.videos, needed))
        # A local model takes long to load, and bad rows should not wait for it.
        if not cluster and (not problems or config.executor.traits.is_server):
            attempt(runtime.services.executor.check)
        if problems or not dataset:
            raise InputError(*problems)
        runner: Runner = cluster or LocalRunner(runtime, config.executor.concurrency)
        stack.enter_context(closing(runner))
        if cluster:
            progress.doing("checking the workers and their model")
            cluster.start({question.path for question in dataset.questions})
        if server_facts(runtime) and {"validation", "held-out"} <= set(needed):  # a search
            # One more than the limit, so that a resumed search meets the cap that it was bound to.
            widest = config.harness.call_frames + 1
            beside_the_model(runtime, partial(look_for_cap, min(widest, config.search.max_frames or widest)))
        config = within_cap(config, server_facts(runtime))
        require_like_replicas(runtime, dataset.side("validation") or dataset.questions)
        scorer = Scorer(
            work.answers(runner, dataset.questions),
            _NewAnswers(progress, work),
            keep_exchanges=config.search.feedback_level != "blindfolded",
        )
        yield EvaluationContext(
            config, dataset, list(filter(None, found)), runtime, scorer, progress, (), broken
        )


class _NewAnswers(Progress):
    """Passes on the count of answers, unless they are replayed."""

    def __init__(self, progress: Progress, work: PaidWork) -> None:
        self._progress = progress
        self._work = work

    def answered(self, done: int, total: int) -> None:
        if not self._work.is_replaying:
            self._progress.answered(done, total)


def _suited(config: Config, questions: Sequence[Question]) -> Config:
    """With what depends on the kinds of question filled in, so that it is tracked and exported."""
    kinds = {question.kind for question in questions}
    data = config.data.model_copy(update={"open": "open" in kinds})
    return config.model_copy(update={"harness": config.harness.for_kinds(kinds), "data": data})


def _with_revision(config: Config, revision: str | None) -> Config:
    if not config.executor.traits.is_server or config.executor.revision:
        return config
    return config.model_copy(update={"executor": config.executor.model_copy(update={"revision": revision})})


def _cluster(config: Config, models: Models | None) -> "DaskRunner | None":
    if not config.cluster.address:
        return None
    if not find_spec("distributed"):
        raise InputError(
            "cluster.address needs Dask. Run `pip install '.[cluster]'` in a clone; see docs/install.md."
        )
    from toolkit.evaluation.cluster.runner import DaskRunner

    return DaskRunner(config.cluster.address, config, models)
