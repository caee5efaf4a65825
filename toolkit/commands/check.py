"""`check`: whether a search can run, what it would cost and what it could detect."""

import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from analysis.stats.verdicts import smallest_gain, verdict_noise
from harness.errors import ToolkitError
from harness.runtime.services import Models
from harness.seeds import seed_source
from toolkit.config.loading import ConfigSource, Overrides, fallback_config, load_config
from toolkit.data.majority import Majority, majority
from toolkit.data.questions import Question
from toolkit.data.results import Results
from toolkit.evaluation.agreement import Repeats, measure_repeats, spread
from toolkit.evaluation.context import EvaluationContext
from toolkit.evaluation.notes import setup_notes
from toolkit.evaluation.readable import require_answers
from toolkit.evaluation.refused import score_without_refused
from toolkit.progress import Progress
from toolkit.search.estimate.dry_search import DIFFERING
from toolkit.search.estimate.prices import Cost
from toolkit.search.estimate.whole import estimate_search, is_paid
from toolkit.search.preflight import open_search_context
from toolkit.search.result import Size

_SMALL_TRIAL, _LARGE_TRIAL = 8, 64  # the most questions to try: on a local or a paid model, and on others
_REPEATED = 192  # calls; a server that changes 3% of its answers then shows it 997 times in 1,000
_IMBALANCE_PP = 15  # over what guessing scores
_DETECTED = (
    "A gain counts as detected if a paired test at 5% finds it four times in five, where the harnesses "
    f"differ on {DIFFERING:.0%} of the questions, or as many as the gain takes. The smaller figure takes "
    "questions as independent, and the larger takes those of a group to change together."
)


@dataclass(frozen=True)
class CheckResult:
    validation: Size
    held_out: Size
    confined: bool  # whether the operating system confines harness code
    unreadable_share: float  # of the trial's answers
    majority: float  # the score of the best constant answer, on all the questions
    majority_answer: str
    repeats: Repeats
    changed_share: float | None  # of the calls that were repeated
    noise_floor: float | None  # in points: the standard error that this gives a gain on validation
    calls: int  # of a whole search, to all models; those that a cache answers are left out
    tokens: int | None  # None if the executor does not count them
    dollars: float | None  # of the models that have a price; None if none has
    hours: tuple[float, float]  # if the models and this machine work side by side, and if they take turns
    parts: dict[str, Cost]  # executor, retriever, proposer and other
    spent: Cost  # by this check's trial
    detectable_gain: float  # in points, on validation, if the questions are independent
    detectable_gain_held_out: float
    grouped_gain: float  # the same, if the answers of a group all change together
    grouped_gain_held_out: float
    basis: list[str]  # what the estimates rest on
    warnings: list[str]


def check(
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    progress: Progress | None = None,
    models: Models | None = None,
) -> CheckResult:
    """Try the data, the videos, the models, the proposer and the sandbox, and estimate a search.

    Its trial makes up to 75 calls to a local or paid model, and about 660 to others. It tracks nothing.
    Raises InputError as `evolve` would.
    """
    settings, progress = load_config(config or fallback_config(), overrides), progress or Progress()
    with open_search_context(settings, settings.search.seeds or (), progress, models) as context:
        progress.doing("timing a few questions")
        return _check(context)


def _check(context: EvaluationContext) -> CheckResult:
    executor = context.config.executor
    validation, held_out = context.dataset.side("validation"), context.dataset.side("held-out")
    is_free_server = executor.traits.is_server and not is_paid(executor)
    most, repeated = (_LARGE_TRIAL, _REPEATED) if is_free_server else (_SMALL_TRIAL, _SMALL_TRIAL)
    started, before = time.monotonic(), context.scorer.tally()
    results = _trial(context, spread(validation, min(executor.concurrency, most)))
    plain = context.scorer.tally() - before
    estimate = estimate_search(context, results)
    context.progress.doing("repeating some calls")
    repeats = measure_repeats(context.runtime, spread(validation, most), repeated)
    # Those go past the cache and its tally. They are calls like the trial's, and each was first sent once.
    times = (repeats.calls + min(len(validation), most)) / max(plain["paid_calls"], 1)
    tally = context.scorer.tally() - before
    names = ("paid_calls", "prompt_tokens", "output_tokens", "reused_tokens")
    calls, read, written, cached = (tally[name] + times * plain[name] for name in names)
    changed_share = repeats.changed / repeats.calls if repeats.calls else None
    floor = majority(context.dataset.questions)
    return CheckResult(
        validation=Size.of(validation),
        held_out=Size.of(held_out),
        confined=context.runtime.confined,
        unreadable_share=results.unreadable_share,
        majority=floor.score,
        majority_answer=floor.answer,
        repeats=repeats,
        changed_share=changed_share,
        noise_floor=None
        if changed_share is None
        else verdict_noise(changed_share * len(validation), len(validation)),
        calls=estimate.calls,
        tokens=estimate.tokens,
        dollars=estimate.dollars,
        hours=estimate.hours,
        parts=estimate.parts,
        spent=Cost.of(executor.price, calls, read, written, cached, time.monotonic() - started),
        detectable_gain=smallest_gain(len(validation), DIFFERING),
        detectable_gain_held_out=smallest_gain(len(held_out), DIFFERING),
        grouped_gain=_grouped_gain(validation),
        grouped_gain_held_out=_grouped_gain(held_out),
        basis=[*estimate.basis, _DETECTED],
        warnings=[*_imbalance(context, floor), *setup_notes(context)],
    )


def _grouped_gain(questions: Sequence[Question]) -> float:
    """If a group's answers all change together, n questions in groups of sizes m count as n² / Σ m²."""
    sizes = Counter(one.unit for one in questions).values()
    return smallest_gain(round(len(questions) ** 2 / sum(size**2 for size in sizes)), DIFFERING)


def _imbalance(context: EvaluationContext, floor: Majority) -> Iterator[str]:
    chance = fmean(100 / len(one.options) if one.options else 0 for one in context.dataset.questions)
    if floor.score > chance + _IMBALANCE_PP:
        yield (
            f"The answers are imbalanced: always answering {floor.answer} scores {floor.score:.1f}%. "
            "A harness can gain by leaning towards that answer, without seeing any more."
        )


def _trial(context: EvaluationContext, sample: Sequence[Question]) -> Results:
    """The answers of `uniform`. A mark on each question keeps the cache from answering it."""
    mark = uuid.uuid4().hex[:6]
    marked = [replace(one, id=f"{one.id} {mark}", text=f"{one.text} ({mark})") for one in sample]
    results, _ = score_without_refused(
        context, source := seed_source("uniform", context.config.harness.frames), marked
    )
    if results.failure:
        raise ToolkitError(f"The seed uniform failed: {results.failure}")
    if not context.harnesses:  # the user's own seeds may ask in a way that this model can answer
        require_answers(context, source, results.answers)
    return results
