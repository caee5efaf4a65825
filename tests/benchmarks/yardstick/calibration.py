"""The world's figures beside the published ones: `python -m tests.benchmarks.yardstick.calibration`."""

import sys
from collections import defaultdict

import numpy as np

from analysis.stats.shares import noise_share
from tests.benchmarks.yardstick.adapter import search_with
from tests.support.world.designs import SEEDS, Design, Part, parse
from tests.support.world.evaluator import Evaluator
from tests.support.world.proposer import Proposer
from tests.support.world.world import World
from tests.support.world.worlds import TUNE_SEEDS, TUNE_WORLDS
from toolkit.config.loading import load_config

PUBLISHED = {
    "BRSI: gain over the best seed": "3.1",
    "BRSI: validation gap": "5.7",
    "BRSI: verdict noise": "1.0 to 1.6",
    "BRSI: inflation": "1.02",
    "BRSI: share of flips that are fixes": "0.37",
    "BRSI: continuation of winners": "0.77",
    "BRSI: continuation of losers": "0.076",
    "BRSI: frame lock-in": "0.33",
    "BRSI: noise share": "0.14",
    "BRSI multimodal: β, front": "0.30",
    "BRSI trace: β, front": "0.35",
    "BRSI blindfolded: β, front": "0.54",
    "BRSI multimodal: β, all candidates": "0.30",
    "BRSI trace: β, all candidates": "0.35",
    "BRSI blindfolded: β, all candidates": "0.54",
    "BRSI blindfolded: gain over multimodal": "1.5 (LongVideoBench)",
    "paper: gain over the best seed": "6.7",
    "paper: validation gap": "4.9",
    "paper: verdict noise": "1.12 to 1.61",
    "paper: frame lock-in": "0",
    "paper: backbone's gain": "5.6",
    "paper: backbone's gap": "2.8",
    "paper: validation gain after the warm-up": "3.3",
    "paper: share of raced axes admitted": "0",
    "paper: mean verdict, retrieval": "-1.3",
    "paper: mean verdict, frame_budget": "-2.9",
    "paper: mean verdict, read_schedule": "-2.8",
    "paper: mean verdict, multi_role": "-5.2",
    "paper: mean verdict, pixels": "-4.8",
    "paper: mean verdict, derived_state": "-1.4",
    "paper: mean verdict, cells": "-0.6",
    "paper: frames for each validation question": "not published",
    "flips, 16 to 32 frames (%)": "14.6",
    "flips, 32 to 64 frames (%)": "8.9",
    "flips, a rewritten mechanism (%)": "3.7 to 8.5 (a new resolution)",
    "questions that vary over 16 to 256 frames (%)": "22.3",
    "correlation of answers within a video": "0.03",
    "gain from 64 to 128 frames": "0.65",
    "optimum over the best seed": "not known",
}


def measure(n_seeds, kind=TUNE_WORLDS["tune_calibrated"], habits=None, levels=("trace", "blindfolded")):
    """Each figure's value in every search. Gains and gaps are on held-out, as the published ones are."""
    figures = defaultdict(list)
    for seed in TUNE_SEEDS[:n_seeds]:
        world = World(kind, seed)
        found = _flips(world) | _named("paper", _paper(world, habits))
        runs = {level: _brsi(world, habits, level) for level in ("multimodal", *levels)}
        found |= _named("BRSI", runs["multimodal"])
        for level, run in runs.items():
            run["gain over multimodal"] = run["held-out"] - runs["multimodal"]["held-out"]
            found |= _named(f"BRSI {level}", run)
        for name, value in found.items():
            figures[name].append(value)
    return figures


def _named(prefix, figures):
    return {f"{prefix}: {name}": value for name, value in figures.items()}


def _run(world, habits, **overrides):
    overrides = {f"search.{key}": value for key, value in {**overrides, "seed": world.seed}.items()}
    settings, evaluator = load_config("paper", overrides).search, Evaluator(world)
    proposer = Proposer(world.seed, settings.feedback_level, habits)
    search, finalists = search_with(settings, proposer, evaluator, world.videos("validation"))
    everyone = search.objective.ranked(search.candidates)
    held_out = {c.name: world.score(parse(c.proposal.source), "held_out") for c in everyone}
    champion = finalists.champion
    figures = {
        "held-out": held_out[champion.name],
        "gain over the best seed": held_out[champion.name] - held_out["clip_topk"],
        "validation gap": champion.score - held_out[champion.name],
        "verdict noise": np.mean([c.verdict.stderr_pp for c in _judged(search)]),
        "frame lock-in": parse(champion.proposal.source).seen <= 1.2 * 16,
        "frames for each validation question": evaluator.frames / world.kind.questions,
    }
    return search, finalists, held_out, figures


def _judged(search):
    return [c for c in search.objective.ranked(search.evolved) if c.verdict.footprint]


def _brsi(world, habits, level):
    search, finalists, held_out, figures = _run(world, habits, method="brsi", candidates=150, feedback=level)
    judged, parents = _judged(search), {c.proposal.parent for c in search.evolved}
    near = [c for c in judged if c.score > finalists.best_seed.score - 10]
    net = sum(c.verdict.gain_pp for c in judged) * world.kind.questions / 100

    def moments(candidates):
        return np.cov([c.score for c in candidates], [held_out[c.name] for c in candidates], ddof=0)[0]

    return figures | {
        "inflation": np.mean([held_out[c.name] - held_out[c.reference] - c.verdict.gain_pp for c in judged]),
        "share of flips that are fixes": (1 + net / sum(c.verdict.footprint for c in judged)) / 2,
        "continuation of winners": np.mean([c.name in parents for c in judged if c.verdict.gain_pp > 0]),
        "continuation of losers": np.mean([c.name in parents for c in judged if c.verdict.gain_pp <= 0]),
        "noise share": noise_share([np.array([c.scores for c in near])], [np.ones(len(near))]),
        "β, front": moments([*finalists.front, *search.seeds]),
        "β, all candidates": moments(near),
    }


def _paper(world, habits):
    search, finalists, held_out, figures = _run(world, habits)
    reports, verdicts = search.ledger.reports, defaultdict(list)
    backbone = next(c for c in search.evolved if c.name == reports["warm"]["pool"][0])
    for candidate in search.objective.ranked(search.evolved):
        verdicts["cells" if candidate.stage == "compose" else candidate.axis].append(
            candidate.verdict.gain_pp
        )
    return figures | {
        "backbone's gain": held_out[backbone.name] - held_out["clip_topk"],
        "backbone's gap": backbone.score - held_out[backbone.name],
        "validation gain after the warm-up": finalists.champion.score - backbone.score,
        "share of raced axes admitted": np.mean([a["admitted"] for a in reports["race"]["axes"].values()]),
        **{f"mean verdict, {axis}": np.mean(gains) for axis, gains in verdicts.items()},
    }


def _flips(world):
    ladder = np.array([world.answers(Design(frames), "held_out") for frames in (16, 32, 64, 128, 256)])
    seed = SEEDS["clip_topk"]
    before, after = (world.answers(d, "held_out") for d in (seed, seed.with_parts(retrieve_a=Part(1))))
    return {
        "flips, 16 to 32 frames (%)": 100 * np.mean(ladder[0] != ladder[1]),
        "flips, 32 to 64 frames (%)": 100 * np.mean(ladder[1] != ladder[2]),
        "flips, a rewritten mechanism (%)": 100 * np.mean(before != after),
        "questions that vary over 16 to 256 frames (%)": 100 * np.ptp(ladder, axis=0).mean(),
        "correlation of answers within a video": np.corrcoef(ladder[0, ::3], ladder[0, 1::3])[0, 1],
        "gain from 64 to 128 frames": world.true_score(Design(128)) - world.true_score(Design(64)),
        "optimum over the best seed": world.optimum - world.best_seed_score,
    }


def show(figures):
    print("| Figure | Published | Simulated |\n|---|---|---|")
    for name, published in PUBLISHED.items():
        if not (values := np.array(figures[name], dtype=float)).size:
            continue
        if values.ndim == 2:  # β is pooled over runs: their covariances over their variances
            text = f"{values[:, 1].sum() / values[:, 0].sum():.2f}"
        else:
            text = f"{values.mean():.2f} ± {1.96 * values.std() / len(values) ** 0.5:.2f}"
        print(f"| {name} | {published} | {text} |")


if __name__ == "__main__":
    show(measure(int(sys.argv[1]) if sys.argv[1:] else 60))
