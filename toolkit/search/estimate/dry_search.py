"""A dry search: the real stages and the builtin proposer, on made-up scores."""

import logging
import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from math import log2

import numpy as np
from optuna.storages import InMemoryStorage

from analysis.stats.intervals import video_codes
from analysis.stats.pooling import DOUBLING_PP
from harness.seeds import SIMPLE_SEEDS, seed_source
from stages.engine.loop import Search
from stages.proposers.constraints import Constraints
from stages.protocols import EvaluationRequest, Proposer
from stages.records import Candidate, Evaluation
from stages.search import Finalists, run_search
from stages.seeding import default_seeds
from toolkit.evaluation.context import EvaluationContext
from toolkit.search.audit import audit_part
from toolkit.search.estimate.answers import DryAnswers
from toolkit.search.estimate.work import UncachedWork

DIFFERING = 0.11  # the share of questions on which two harnesses are taken to differ
_SCORE, _SPREAD = 0.5, 0.02  # of a harness with one frame; and the standard deviation of what its code adds


def dry_search(
    context: EvaluationContext,
    constraints: Constraints,
    proposer: Proposer,
    answers: DryAnswers,
    work: UncachedWork,
    seconds: Callable[[], float],
    seed: int,
) -> Search:
    """Adds all that `evolve` would ask to `work`. `seconds` is the clock of `search.hours`."""
    plainest = [(seed_source("uniform", constraints.limits.frames), 1.0)]
    work.ask(plainest, "validation")
    search = Search(
        proposer,
        _MadeUpScores(context, answers, work, seed),
        _NoLedger(),
        context.config.search,
        objective=constraints.objective,
        tokens=lambda: work.totals["proposer_read"] + work.totals["proposer_written"],
        seconds=seconds,
    )
    with _quiet():
        finalists = run_search(
            search, context.harnesses or default_seeds(constraints), InMemoryStorage(), "dry"
        )
    work.totals["candidates"] = len(search.candidates)
    work.ask(plainest, "held-out")
    frames = max(1, round(finalists.champion.usage.frames))
    matched = [(seed_source(name, frames), 1.0) for name in SIMPLE_SEEDS]
    work.ask(matched, "validation")
    work.ask([*_each([*search.seeds, *finalists.front, finalists.champion]), *matched], "held-out")
    if search.settings.audit:
        _audit(context, search, finalists, work)
    return search


def _audit(context: EvaluationContext, search: Search, finalists: Finalists, work: UncachedWork) -> None:
    held_out = context.dataset.side("held-out")
    part = len(audit_part(held_out, len(search.order.ids))) / len(held_out)
    population = [one for one in search.evolved if not one.failed]
    sample = random.Random(0).sample(population, min(search.settings.audit, len(population)))
    references = [one for one in search.candidates if one.name in {drawn.reference for drawn in sample}]
    work.ask(_each(sample), "validation")
    work.ask(_each([*sample, *references, *search.objective.front(search.candidates)], part), "held-out")
    # Where all rows ask the same, a control repeats the calls of another row.
    different = len({(one.text, one.options) for one in held_out}) / len(held_out)
    for control, share in (("no_frames", 1), ("other_video", part)):
        work.ask(_each([finalists.champion, finalists.best_seed], share * different), "held-out", control)


def _each(candidates: Sequence[Candidate], share: float = 1) -> list[tuple[str, float]]:
    return [(one.proposal.source, share) for one in candidates]


class _MadeUpScores:
    """More frames help, as the search itself assumes. Harnesses that make the same calls score the same."""

    def __init__(
        self, context: EvaluationContext, answers: DryAnswers, work: UncachedWork, seed: int
    ) -> None:
        validation = context.dataset.side("validation")
        self._numbers = {f"q{number:06}": number for number in range(len(validation))}
        self.question_ids = list(self._numbers)
        self.videos = video_codes([one.unit for one in validation]).tolist()
        self._answers = answers
        self._work = work
        self._seed = seed
        self._difficulty = np.random.default_rng(seed).random(len(validation))
        self._asked: dict[str, set[str]] = {}
        self._scores = cache(self._make_up)

    def evaluate(self, requests: Sequence[EvaluationRequest]) -> list[Evaluation]:
        for one in requests:
            self._asked.setdefault(one.source, set()).update(one.question_ids)
        shares = [(one.source, len(self._asked[one.source]) / len(self._numbers)) for one in requests]
        self._work.ask(shares, "validation")
        return list(map(self._evaluation, requests))

    def _evaluation(self, request: EvaluationRequest) -> Evaluation:
        scores, answers = self._scores(request.source), self._answers.of(request.source, False)
        numbers = {key: self._numbers[key] for key in request.question_ids}
        return Evaluation(
            {key: scores[number] for key, number in numbers.items()},
            {key: answers[number % len(answers)].usage for key, number in numbers.items()},
        )

    def _make_up(self, source: str) -> list[float]:
        answers = self._answers.of(source, False)
        rng = np.random.default_rng([self._seed, zlib.crc32(str([[*one.calls] for one in answers]).encode())])
        seen = sum("encoded" in amounts for amounts in answers[0].pictures.values())
        skill = _SCORE + DOUBLING_PP / 100 * log2(max(seen, 1)) + rng.normal(0, _SPREAD)
        size = len(self._numbers)
        difficulty = np.where(rng.random(size) < DIFFERING, rng.random(size), self._difficulty)
        return [float(one < skill) for one in difficulty]


class _NoLedger:
    def section(self, stage: object) -> AbstractContextManager[None]:
        return nullcontext()

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    announce = record = report = transcribe = _ignore


@contextmanager
def _quiet() -> Iterator[None]:
    """The stages' warnings would be about made-up scores."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("stages", "optuna"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
