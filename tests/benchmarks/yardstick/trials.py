"""One search by one method on one world, and the truth about its champion."""

from contextlib import suppress
from dataclasses import dataclass

from analysis.stats.verdicts import paired_gain
from tests.benchmarks.yardstick import adapter
from tests.benchmarks.yardstick.open_evolve import open_evolve
from tests.benchmarks.yardstick.rivals import best_of_n, gepa
from tests.support.world.designs import SEEDS, parse
from tests.support.world.evaluator import Evaluator, OutOfFramesError
from tests.support.world.proposer import Proposer
from tests.support.world.world import World
from tests.support.world.worlds import WORLDS
from toolkit.config.loading import load_config


def brsi(proposer, evaluator, seed, parents):
    overrides = {"method": "brsi", "candidates": 100_000, "parents": parents, "seed": seed}
    settings = load_config("paper", {f"search.{key}": value for key, value in overrides.items()}).search
    with suppress(OutOfFramesError):
        adapter.search_with(settings, proposer, evaluator, videos=None)


# Each with its settings; docs/yardstick.md says how they were chosen.
RIVALS = {
    "brsi": (brsi, {"feedback": "blindfolded", "parents": "none"}),
    "best_of_n": (best_of_n, {"feedback": "multimodal"}),
    "gepa": (gepa, {"feedback": "blindfolded", "minibatch": "45", "selection": "current_best"}),
    "openevolve": (open_evolve, {"feedback": "blindfolded", "islands": "1", "archive": "5"}),
}


@dataclass(frozen=True)
class Trial:
    method: str  # a rival or a preset, then overrides: "gepa minibatch=3", "default search.candidates=50"
    world: str
    seed: int
    budget: float  # frames on validation, the seeds' included


def check(method):
    """Raises what a trial of the method would, for a wrong name or setting."""
    name, *overrides = method.split()
    if name in RIVALS:
        _options(name, overrides)
    else:
        load_config(name, overrides)


def run(trial):
    """Scores are in percent and gains in points. A rival makes no forecast."""
    world, (name, *overrides) = World(WORLDS[trial.world], trial.seed), trial.method.split()
    forecast = None
    if name in RIVALS:
        options, evaluator = _options(name, overrides), Evaluator(world, trial.budget)
        if trial.budget < world.kind.questions * sum(seed.usage.frames for seed in SEEDS.values()):
            raise ValueError(f"{trial.budget:.0f} frames do not pay for the seeds. Raise the budget.")
        proposer = Proposer(trial.seed, options.pop("feedback"))
        RIVALS[name][0](proposer, evaluator, trial.seed, **options)
        champion = evaluator.best()
        best_seed = max(SEEDS.values(), key=lambda s: (world.score(s, "validation"), -s.usage.frames))
    else:
        settings = load_config(name, [*overrides, f"search.seed={trial.seed}"]).search
        settings = adapter.within(settings, trial.budget, trial.budget / world.kind.budget)
        proposer, evaluator = Proposer(trial.seed, settings.feedback_level), Evaluator(world)
        videos = world.videos("validation")
        search, finalists = adapter.search_with(settings, proposer, evaluator, videos)
        forecast = adapter.forecast_of(search, finalists, videos, world.kind.held_out)
        champion, best_seed = (parse(c.proposal.source) for c in (finalists.champion, finalists.best_seed))

    theirs, ours = (world.answers(design, "held_out") for design in (best_seed, champion))
    return {
        "gain": world.true_score(champion) - world.best_seed_score,
        "optimum": world.optimum - world.best_seed_score,
        "frames": evaluator.frames,
        "proposals": proposer.proposals,
        "champion_frames": champion.usage.frames,
        "validation": world.score(champion, "validation"),
        "held_out": 100 * float(ours.mean()),
        "forecast": forecast and list(map(float, forecast)),
        "claimed": bool(paired_gain(theirs, ours, world.videos("held_out")).interval[0] > 0),
    }


def _options(name, overrides):
    known, given = RIVALS[name][1], dict(text.partition("=")[::2] for text in overrides)
    if unknown := given.keys() - known.keys():
        raise ValueError(f"{name} has no setting {', '.join(unknown)}. It has {', '.join(known)}.")
    return known | given
