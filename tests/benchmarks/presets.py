"""`default` against `paper` with SmolVLM2 on generated video, under one cap on frames.

Both have the quickstart's models, data and builtin proposer; only their `search` settings differ. Each
champion is scored on generated videos that no search has seen.

Usage: python -m tests.benchmarks.presets [SEARCHES] [TOTAL_FRAMES] [FRESH_VIDEOS]
Searches are tracked in the working folder.
"""

import sys

import numpy as np

import toolkit
from analysis.stats.verdicts import paired_gain
from tests.benchmarks.builtin_gains import fresh_table, scores
from toolkit.config.loading import load_config

_RULES = ("seed_can_win", "stop_alpha", "opening", "cycle", "scale", "frame_price")


def main(searches=3, total_frames=10_000, fresh_videos=30):
    overrides, videos = fresh_table(fresh_videos)
    fresh = {"paper": [], "default": []}
    for seed in range(searches):
        for preset, rows in fresh.items():
            rules = load_config(preset).search.model_dump(include={*_RULES, "candidates"})
            rules |= {"seed": seed, "total_frames": total_frames, "audit": 0}
            result = toolkit.evolve("quickstart", {f"search.{key}": value for key, value in rules.items()})
            champion = result.champion
            rows.append(scores(champion.run_id, overrides))
            print(
                f"seed {seed}, {preset}: {result.candidates} candidates, {champion.name} at "
                f"{champion.mean_frames:.1f} frames, validation {champion.validation:.1f}, "
                f"estimate {champion.estimate:.1f}, fresh {100 * np.mean(rows[-1]):.1f}",
                flush=True,
            )
    gain = paired_gain(*(np.mean(rows, axis=0) for rows in fresh.values()), videos)
    low, high = gain.interval
    print(f"default over paper: {gain.gain_pp:+.1f} ({low:+.1f} to {high:+.1f}, over videos and not seeds)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
