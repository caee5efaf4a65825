"""What a search would cost: the work of a few dry searches, at the rates of a small trial."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from analysis.findings.words import count
from analysis.money import dollars_text
from harness.sandbox.host import Sandbox
from harness.settings import ExecutorSettings
from stages.engine.loop import Search
from stages.proposers.builtin import BuiltinProposer
from stages.protocols import Proposer
from toolkit.data.results import Results
from toolkit.evaluation.agreement import beside_the_model, spread, tasks_of
from toolkit.evaluation.context import EvaluationContext
from toolkit.search.estimate.answers import Amounts, DryAnswers
from toolkit.search.estimate.dry_search import dry_search
from toolkit.search.estimate.prices import Cost, Tariff
from toolkit.search.estimate.proposer import RESULTS, TOKENS_A_SECOND, WRITTEN, BriefedProposer
from toolkit.search.estimate.trial import measure_footage, measure_rates
from toolkit.search.estimate.work import UncachedWork, clip_key
from toolkit.search.preflight import constraints_of, median_question

_SEARCHES, _SHORT = 3, 40  # dry searches, unless each has more candidates than that; then there is one
_DRY_QUESTIONS = 4
_VIDEOS = 16  # that are decoded, and whose pools are counted
_IDLE_ANSWERS = 32
_IDLE = (
    "from harness import Harness\n\n\nclass Idle(Harness):\n    def answer(self, ctx):\n        return 'A'\n"
)


@dataclass(frozen=True)
class SearchEstimate:
    calls: int
    tokens: int | None
    dollars: float | None
    hours: tuple[float, float]
    parts: dict[str, Cost]
    basis: list[str]


def is_paid(executor: ExecutorSettings) -> bool:
    """Whether calls are likely to cost money."""
    return executor.traits.is_server and (executor.price is not None or "https://" in executor.base_url)


def estimate_search(context: EvaluationContext, trial: Results) -> SearchEstimate:
    """`trial` holds the answers of `uniform` to as many questions as may be sent at once."""
    tariff = _tariff(context, trial)
    context.progress.doing("running dry searches")
    searches, works = zip(*_dry_searches(context, tariff), strict=True)
    mean: Amounts = defaultdict(float)
    mean.update({name: fmean(work[name] for work in works) for name in set().union(*works)})
    basis = list(_basis(tariff, searches, mean, len(trial.answers)))
    cap, uncapped = context.config.search.dollars, _dollars(tariff.parts(mean))
    if cap and uncapped and uncapped > cap:
        mean.update({name: amount * cap / uncapped for name, amount in mean.items()})
        basis.append(
            f"The whole search would cost about {dollars_text(uncapped)}. search.dollars cuts it short, so "
            f"the figures are scaled down to {dollars_text(cap)}."
        )
    parts = tariff.parts(mean)
    tokens, dollars = [part.tokens for part in parts.values()], _dollars(parts)
    return SearchEstimate(
        calls=sum(part.calls for part in parts.values()),
        tokens=None if None in tokens else sum(filter(None, tokens)),
        dollars=min(dollars, cap) if dollars and cap else dollars,
        hours=tariff.hours(mean),
        parts=parts,
        basis=basis,
    )


def _dollars(parts: dict[str, Cost]) -> float | None:
    priced = [part.dollars for part in parts.values() if part.dollars is not None and part.calls]
    return sum(priced) if priced else None


def _tariff(context: EvaluationContext, trial: Results) -> Tariff:
    executor, runtime = context.config.executor, context.runtime
    asked = [answer.question for answer in trial.answers]
    frames = round(max(answer.outcome.usage.frames for answer in trial.answers))
    rates = beside_the_model(runtime, partial(measure_rates, tasks_of(asked), frames))
    videos = list({one.path: one for one in context.dataset.questions}.values())
    footage = measure_footage(tasks_of(spread(videos, _VIDEOS)), runtime)
    idle = [replace(asked[0], id=f"idle {number}") for number in range(_IDLE_ANSWERS)]
    started = time.monotonic()
    context.scorer.score([(_IDLE, idle)])
    answer_s = (time.monotonic() - started) / len(idle)
    speed_up = executor.concurrency / len(asked) if is_paid(executor) else 1
    all_frames = sum(len(runtime.videos.open(one.path).index.times_s) for one in videos)
    return Tariff(context.config, rates, footage, answer_s, speed_up, all_frames)


def _dry_searches(context: EvaluationContext, tariff: Tariff) -> Iterator[tuple[Search, Amounts]]:
    config, validation = context.config, context.dataset.side("validation")
    middle = median_question(context)
    constraints = constraints_of(context)
    index = context.runtime.videos.open(middle.path).index
    questions = [*spread(validation, _DRY_QUESTIONS)] * _DRY_QUESTIONS
    sides = {"validation": validation, "held-out": context.dataset.side("held-out")}
    builtin, pool_frames = BuiltinProposer(constraints), _pool_frames(context)
    with closing(Sandbox(config.harness.cpu_s, config.harness.memory_mb)) as sandbox:
        pixels = index.width * index.height
        answers = DryAnswers(constraints, questions[:_DRY_QUESTIONS], pixels, tariff.rates, sandbox)
        for seed in range(_SEARCHES if config.search.candidates <= _SHORT else 1):
            work = UncachedWork(answers, sides, pool_frames)
            proposer: Proposer = builtin
            if config.proposer.backend in ("llm", "command"):
                proposer = BriefedProposer(builtin, config.proposer, constraints, work.totals)
            clock = partial(_seconds, tariff, work.totals)
            yield dry_search(context, constraints, proposer, answers, work, clock, seed), work.totals


def _seconds(tariff: Tariff, work: Amounts) -> float:
    return 3600 * fmean(tariff.hours(work))


def _pool_frames(context: EvaluationContext) -> float:
    """The different frames in all the pools. The clips of one video can share some."""
    limits, clips = context.config.harness, {clip_key(one): one for one in context.dataset.questions}.values()
    by_length = sorted(clips, key=lambda one: context.clip(one).duration_s)
    videos = {one.path for one in spread(by_length, _VIDEOS)}
    different: set[object] = set()
    for one in by_length:
        if one.path in videos:
            clip = context.clip(one)
            pool = clip.in_video(clip.pool(limits.pool_fps, limits.pool_frames))
            different.update((one.path, frame) for frame in pool)
    sizes = {
        one.id: min(context.clip(one).duration_s * limits.pool_fps, limits.pool_frames) for one in by_length
    }
    return len(different) * sum(sizes.values()) / sum(sizes[one.id] for one in clips if one.path in videos)


def _basis(tariff: Tariff, searches: Sequence[Search], mean: Amounts, tried: int) -> Iterator[str]:
    config, parts = tariff.config, tariff.parts(mean)
    yield (
        f"This rests on {count(len(searches), 'dry search', 'dry searches')} with the builtin proposer and "
        f"made-up scores: about {mean['answers']:,.0f} answers that show {mean['shown']:,.0f} frames, with "
        "held-out and the audit. The cache starts empty, and answers every repeat."
    )
    for cap in sorted({search.ended_by for search in searches if search.ended_by}):
        made = fmean(len(search.evolved) for search in searches)
        yield f"search.{cap} ends the search after about {made:.0f} of {config.search.candidates} candidates."
    if mean["pool_embedded"]:
        verb = "captions" if parts["retriever"].calls else "embeds"
        yield f"The retriever {verb} each of {mean['pool_embedded']:,.0f} pool frames once, unless it recurs."
    scaled = f", and the server is taken to serve {config.executor.concurrency} at once as fast"
    yield f"Tokens and seconds were measured on {tried} calls at once{scaled * (tariff.speed_up > 1)}."
    if briefs := mean["briefs"]:
        yield (
            f"The proposer gets {briefs:.0f} briefs of about {mean['brief_tokens'] / briefs:,.0f} tokens. "
            f"Each is assumed to take {mean['proposer_calls'] / briefs:.0f} turns that each write {WRITTEN} "
            f"tokens, at {TOKENS_A_SECOND} a second, and read {RESULTS} new ones and the rest from a cache."
        )
    if config.proposer.backend != "builtin":
        yield "Your proposer's harnesses may cost more or less than those of the builtin one."
    if unpriced := [
        name for name in ("executor", "proposer") if parts[name].calls and parts[name].dollars is None
    ]:
        yield f"Dollars for the {' and the '.join(unpriced)} need its `price`, and its count of tokens."
