"""A recorded search, scored from an empty cache by the toolkit and by the plain loop. Loading is not timed.

The plain loop takes minutes a video on a CPU, so times are compared on a few videos. Its tokens are those of
the distinct calls, which the toolkit counts too, so tokens are compared on all the videos of the recording.

Usage: python -m tests.benchmarks.replay [TIMED_VIDEOS [COUNTED_VIDEOS]]   (each has three questions)
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace

from harness.runtime.services import Models
from stages.engine.loop import Round, Search
from stages.engine.policy import Policy
from stages.protocols import Brief
from stages.srsi.compose import LATTICE
from stages.srsi.warm import WARM_UP
from tests.benchmarks.plain_loop import PlainExecutor, loaded_context, plain_loop, precision
from tests.benchmarks.recording import read_rounds
from tests.benchmarks.rows import Row, show
from toolkit.config.loading import load_config
from toolkit.progress import Progress
from toolkit.resume.journal import Journal
from toolkit.search.feedback import ValidationEvaluator
from toolkit.search.ledger import MlflowLedger
from toolkit.search.spending import Meter
from toolkit.tracking.store import Tracker


@dataclass(frozen=True)
class Scored:
    seconds: float
    tally: Counter[str]
    predictions: dict[str, dict[str, str | None]]  # by candidate and question; a stopped one has fewer
    gold: dict[str, str]
    champion: str | None = None

    @property
    def prefill_tokens(self):
        return self.tally["prompt_tokens"] - self.tally["reused_tokens"]

    @property
    def answers(self):
        return sum(map(len, self.predictions.values()))

    def right(self, name):
        return sum(prediction == self.gold[key] for key, prediction in self.predictions[name].items())


@contextmanager
def _empty_context(overrides, models):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        config = load_config("quickstart", {**overrides, "cache.dir": folder})
        with loaded_context(config, models) as context:
            yield context, context.dataset.side("validation")


def replay(rounds, overrides, models=None):
    """Through the search's own loop, with its tracking."""
    with _empty_context(overrides, models) as (context, questions):

        def results_of(candidate):
            return context.scorer.results(candidate.proposal.source, questions)

        settings, tracker = context.config.search, Tracker(create=True)
        run_id = tracker.start("replay", context.tags("search"))
        meter = Meter(context.scorer.tally, time.monotonic())
        ledger = MlflowLedger(
            tracker, Journal("replay").open(), run_id, results_of, lambda _: 0, meter, Progress()
        )
        evaluator = ValidationEvaluator(context.scorer, questions, settings.feedback_level)
        search = Search(None, evaluator, ledger, settings)
        started = time.monotonic()
        _run_rounds(search, rounds)
        seconds = time.monotonic() - started
        candidates = [*search.seeds, *search.evolved]
        predictions = {
            candidate.name: {a.question.id: a.outcome.prediction for a in results_of(candidate).answers}
            for candidate in candidates
        }
        champion = search.objective.ranked(candidates)[0].name
        return Scored(seconds, context.scorer.tally(), predictions, _gold(questions), champion)


_POLICIES = {"warm": WARM_UP, "compose": LATTICE, "brsi": Policy(rival_may_be_seed=True)}


def _run_rounds(search, rounds):
    search.score_seeds(rounds[0].proposals)
    for one in rounds[1:]:
        archive = [*search.seeds, *search.evolved]
        standing = search.objective.ranked(archive)
        # On other questions than the recording's, its reference may have been stopped.
        reference = next((c for c in standing if c.name == one.reference), standing[0])
        # The loop gives each name its number again.
        proposals = [replace(p, name=p.name.partition("-")[2]) for p in one.proposals]
        brief = Brief(one.stage, archive, [c.name for c in archive], reference)
        search.try_out([Round(brief, proposals, _POLICIES.get(one.stage, Policy()))])


def replay_plainly(rounds, overrides, models):
    with _empty_context(overrides, models) as (context, questions):
        started = time.monotonic()
        predictions = plain_loop(context, rounds)
        return Scored(time.monotonic() - started, context.scorer.tally(), predictions, _gold(questions))


def _gold(questions):
    return {question.id: question.answer for question in questions}


def time_row(work, ours, plain):
    """The target counts as met only if the plain loop finds no candidate better than our champion."""
    differing = sum(
        prediction != plain.predictions[name][key]
        for name, predictions in ours.predictions.items()
        for key, prediction in predictions.items()
    )
    right, best = plain.right(ours.champion), max(map(plain.right, plain.predictions))
    ratio = plain.seconds / ours.seconds
    return Row(
        f"{work}: wall time",
        f"{ours.seconds:.0f} s; {differing} of {ours.answers} answers differ",
        f"{plain.seconds:.0f} s; our champion gets {right} right, its best {best}",
        f"{ratio:.1f}×",
        "10×",
        ratio >= 10 and right == best,
    )


def token_row(work, ours, full):
    """`full` is a replay without early stopping, whose distinct calls are those of the plain loop."""
    right, best = full.right(ours.champion), full.right(full.champion)
    ratio = full.tally["prompt_tokens"] / ours.prefill_tokens
    return Row(
        f"{work}: prefill tokens",
        f"{ours.prefill_tokens:,} for {ours.answers} answers ({ours.seconds:.0f} s); champion: {right} right",
        f"{full.tally['prompt_tokens']:,} for {full.answers} answers; champion: {best} right",
        f"{ratio:.2f}× fewer",
        "3×",
        ratio >= 3 and right == best,
    )


def rows(timed_videos=1, counted_videos=8):
    rounds, dtype = read_rounds(), precision()

    def overrides(n_videos):
        return {"executor.dtype": dtype, "data.demo_videos": 2 * n_videos}  # every other video is held out

    def replays(n_videos):
        n_harnesses = sum(len(one.proposals) for one in rounds)
        work = f"Replay of {n_harnesses} harnesses on {3 * n_videos} questions, SmolVLM2 in {dtype}"
        return {
            f"{work}, no early stopping": replay(rounds, overrides(n_videos) | {"search.stop_alpha": None}),
            f"{work}, early stopping": replay(rounds, overrides(n_videos)),
        }

    timed, counted = replays(timed_videos), replays(counted_videos)
    executor = PlainExecutor.load(load_config("quickstart", overrides(timed_videos)).executor)
    plain = replay_plainly(rounds, overrides(timed_videos), Models(executor))
    full = next(iter(counted.values()))
    return [
        *(time_row(work, ours, plain) for work, ours in timed.items()),
        *(token_row(work, ours, full) for work, ours in counted.items()),
    ]


if __name__ == "__main__":
    show(rows(*map(int, sys.argv[1:])))
