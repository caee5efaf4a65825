"""`check`: whether a search can run, what it would cost and what it could detect."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from analysis.stats.verdicts import smallest_gain, verdict_noise
from harness.errors import ToolkitError
from harness.runtime.dry_run import dry_run
from harness.runtime.services import Models
from harness.seeds import SEEDS, seed_source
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
from toolkit.search.preflight import answers_left, open_search_context
from toolkit.search.result import Size

_LOCAL_TRIAL, _ENDPOINT_TRIAL = 8, 64  # the most questions to try
_REPEATED = 192  # calls; a server that changes 3% of its answers then shows it 997 times in 1,000
_IMBALANCE_PP = 15  # over what guessing scores
_DEFAULT_SEEDS = 6
_UNSURE = 0.4  # so that a seed takes every path that it has
_DIFFERING = 0.11  # the share of questions on which two harnesses are taken to differ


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
    calls: int
    tokens: int | None  # None if the executor does not count them
    hours: tuple[float, float]
    detectable_gain: float  # in points, on validation
    detectable_gain_held_out: float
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

    It makes about 400 calls to a server, and tracks nothing. Raises InputError as `evolve` would.
    """
    settings, progress = load_config(config or fallback_config(), overrides), progress or Progress()
    with open_search_context(settings, settings.search.seeds or (), progress, models) as context:
        progress.doing("timing a few questions")
        return _estimate(context)


def _estimate(context: EvaluationContext) -> CheckResult:
    executor, limits, search = context.config.executor, context.config.harness, context.config.search
    validation, held_out = context.dataset.side("validation"), context.dataset.side("held-out")
    is_served = executor.traits.is_server
    most = _ENDPOINT_TRIAL if is_served else _LOCAL_TRIAL
    sample = spread(validation, min(executor.concurrency, most))
    before = context.scorer.tally()
    (cold_s, results), (warm_s, _) = _trial(context, sample), _trial(context, sample)
    spent = context.scorer.tally() - before
    trial_tokens = (spent["prompt_tokens"] + spent["output_tokens"]) / 2

    # Only our own seeds: a dry run is not confined.
    usages = [dry_run(seed_source(name, limits.frames), limits, _UNSURE) for name in SEEDS]
    calls = fmean(usage.calls for usage in usages)
    frames = fmean(min(usage.frames, search.max_frames or usage.frames) for usage in usages)
    answers = answers_left(context, search.candidates + (len(context.harnesses) or _DEFAULT_SEEDS))
    trials = answers * frames / (len(sample) * results.usage.frames)
    basis = [
        f"{search.candidates} candidates, the seeds, held-out and the audit need about {answers:,} answers. "
        "Early stopping and cached replies lower that.",
        f"An answer is put at {calls:.1f} calls and {frames:.0f} frames, the mean of the bundled seeds. "
        "Evolved harnesses may cost several times more.",
        f"Tokens and hours are scaled by frames from `uniform` on {len(sample)} questions at once: "
        f"{cold_s:.1f} s at first and {warm_s:.1f} s with the same frames again. "
        "The proposer, the retriever and the detector come on top.",
        f"A gain counts as detected if a paired test at 5% finds it four times in five, where the harnesses "
        f"differ on {_DIFFERING:.0%} of the questions, or as many as the gain takes, and these are "
        "independent. Questions that share a video detect less.",
    ]
    context.progress.doing("repeating some calls")
    repeats = measure_repeats(context.runtime, spread(validation, most), _REPEATED if is_served else most)
    changed_share = repeats.changed / repeats.calls if repeats.calls else None
    floor = majority(context.dataset.questions)
    gains = [smallest_gain(len(side), _DIFFERING) for side in (validation, held_out)]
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
        calls=round(answers * calls),
        tokens=round(trials * trial_tokens) or None,
        hours=(trials * min(cold_s, warm_s) / 3600, trials * max(cold_s, warm_s) / 3600),
        detectable_gain=gains[0],
        detectable_gain_held_out=gains[1],
        basis=basis,
        warnings=[*_imbalance(context, floor), *setup_notes(context)],
    )


def _imbalance(context: EvaluationContext, floor: Majority) -> Iterator[str]:
    chance = fmean(100 / len(one.options) if one.options else 0 for one in context.dataset.questions)
    if floor.score > chance + _IMBALANCE_PP:
        yield (
            f"The answers are imbalanced: always answering {floor.answer} scores {floor.score:.1f}%. "
            "A harness can gain by leaning towards that answer, without seeing any more."
        )


def _trial(context: EvaluationContext, sample: Sequence[Question]) -> tuple[float, Results]:
    """The seconds that `uniform` takes. A mark on each question keeps the cache from answering it."""
    mark = uuid.uuid4().hex[:6]
    marked = [replace(one, id=f"{one.id} {mark}", text=f"{one.text} ({mark})") for one in sample]
    started = time.monotonic()
    results, _ = score_without_refused(
        context, source := seed_source("uniform", context.config.harness.frames), marked
    )
    if results.failure:
        raise ToolkitError(f"The seed uniform failed: {results.failure}")
    seconds = time.monotonic() - started
    if not context.harnesses:  # the user's own seeds may ask in a way that this model can answer
        require_answers(context, source, results.answers)
    return seconds, results
