"""Where the yardstick meets the product: how a search is started, given its budget, and forecast.

This file alone is not frozen. It must do what the product does, and is never handed the truth.
"""

import optuna

from stages.engine.loop import Search
from stages.forecast import forecast_held_out
from stages.plan import MIN_CANDIDATES
from stages.records import Proposal
from stages.search import run_search
from tests.support.world.designs import SEEDS
from tests.support.world.evaluator import Ledger

_NO_END = 100_000


def within(settings, frames, share):
    """The settings for a budget of `frames`, which is `share` of what `paper` spends on average.

    A search with the paper's plan meets it with fewer candidates. Any other is capped in frames and, unless
    it names its candidates, in nothing else.
    """
    if settings.opening is None and settings.stop_alpha is None:
        update = {"candidates": max(MIN_CANDIDATES, round(settings.candidates * share))}
    else:
        candidates = settings.candidates if "candidates" in settings.model_fields_set else _NO_END
        update = {"candidates": candidates, "total_frames": round(frames)}
    return settings.model_copy(update=update)


def search_with(settings, proposer, evaluator, videos):
    """The search and its finalists. `videos` has the video of each validation question."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = Search(proposer, evaluator, Ledger(), settings)
    seeds = [
        Proposal(name, seed.source, mechanisms=tuple(sorted(seed.parts))) for name, seed in SEEDS.items()
    ]
    return search, run_search(search, seeds, optuna.storages.InMemoryStorage(), "yardstick")


def forecast_of(search, finalists, videos, n_held_out):
    """The estimate of the champion's held-out score and its 90% interval."""
    expected = forecast_held_out(search, finalists.champion, n_held_out)
    return expected.estimate, *expected.interval
