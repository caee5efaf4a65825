"""The checks that `check` and `evolve` both run before anything is spent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.errors import InputError
from harness.guard import violations
from harness.runtime.dry_run import ClipShape
from harness.runtime.services import Models
from stages.proposers.constraints import Constraints
from stages.proposers.factory import check_proposer
from toolkit.config.settings import Config
from toolkit.data.questions import Question
from toolkit.evaluation.context import EvaluationContext, open_context
from toolkit.evaluation.paid_work import PaidWork
from toolkit.progress import Progress
from toolkit.search.billing import require_cappable
from toolkit.tracking.store import Tracker

_HELD_OUT_HARNESSES = 12  # a guess, for the time left: the seeds, the front and the controls


@contextmanager
def open_search_context(
    config: Config,
    seeds: Sequence[str],
    progress: Progress,
    models: Models | None,
    work: PaidWork | None = None,
    *,
    own_proposer: bool = False,
) -> Iterator[EvaluationContext]:
    """A context whose seeds, proposer, retriever and detector are in order too, or InputError."""
    if config.search.dollars:
        require_cappable(config, own_proposer=own_proposer)
    with open_context(config, ("validation", "held-out"), seeds, progress, models, None, work) as context:
        problems = [
            f"search.seeds: {seed.name}, {problem}."
            for seed in context.harnesses
            for problem in violations(seed.source)
        ]
        if problems:
            raise InputError(*problems)
        if not own_proposer:
            _check_proposer(context)
        for role, model in context.runtime.services.models.items():
            if role != "executor":  # which every command checks
                model.check()
        yield context


def constraints_of(context: EvaluationContext) -> Constraints:
    """What holds for the proposer on this data, with these models."""
    config, search, clip = context.config, context.config.search, context.clip(median_question(context))
    return Constraints(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in config.families_without_model),
        kinds=context.dataset.kinds,
        feedback=search.feedback_level,
        seed=search.seed,
        own_scorer=config.data.scorer is not None,
        probabilities=context.gives_probabilities,
        clip=ClipShape(clip.duration_s, clip.n_frames / clip.duration_s),
    )


def median_question(context: EvaluationContext) -> Question:
    """Of validation, by the length of its clip."""
    by_length = sorted(context.dataset.side("validation"), key=lambda one: context.clip(one).duration_s)
    return by_length[len(by_length) // 2]


def answers_left(context: EvaluationContext, candidates: int) -> int:
    """About how many answers these candidates and the end of the search need."""
    validation, held_out = (len(context.dataset.side(split)) for split in ("validation", "held-out"))
    audited = context.config.search.audit * min(validation, held_out)
    return candidates * validation + _HELD_OUT_HARNESSES * held_out + audited


def _check_proposer(context: EvaluationContext) -> None:
    config = context.config
    private = {
        config.cache.dir,
        *Tracker.local_paths(),
        *(question.path for question in context.dataset.questions),
    }
    private |= {config.data.path.absolute()} if config.data.path else set()
    check_proposer(config.proposer, sorted(private), confined=context.runtime.confined)
