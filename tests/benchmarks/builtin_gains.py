"""Are the builtin proposer's gains real? Run the quickstart with several search seeds, then score each
champion, its best seed and the simple seeds at its frames on generated videos that no search has seen.

Usage: python tests/benchmarks/builtin_gains.py [SEARCHES] [FRESH_VIDEOS]   (tracked in the working folder)
"""

import json
import sys
from pathlib import Path

import toolkit
from analysis.stats.verdicts import paired_gain
from toolkit.config.loading import load_config
from toolkit.data.demo import make_demo


def fresh_table(n_videos):
    config = load_config("quickstart")
    table = make_demo(config.cache.dir, config.data.demo_videos + n_videos)
    rows = table.read_text().splitlines(keepends=True)[-3 * n_videos :]
    Path("fresh.jsonl").write_text("".join(rows))
    return {"data.path": "fresh.jsonl", "data.videos": table.parent}, [
        json.loads(row)["video"] for row in rows
    ]


def scores(run_id, overrides):
    toolkit.evaluate(run_id, overrides=overrides, split="all", predictions="out.jsonl")
    return [json.loads(line)["score"] for line in Path("out.jsonl").read_text().splitlines()]


def main(searches=5, fresh_videos=50):
    overrides, videos = fresh_table(fresh_videos)
    for seed in range(searches):
        result = toolkit.evolve("quickstart", {"search.seed": seed})
        champion = result.champion
        ours = scores(champion.run_id, overrides)
        print(
            f"seed {seed}: {champion.name}, {champion.mean_frames:.1f} frames, "
            f"validation {champion.validation:.1f}, fresh {100 * sum(ours) / len(ours):.1f}"
        )
        for rival in (comparison.against for comparison in result.comparisons):
            gain = paired_gain(scores(rival.run_id, overrides), ours, videos)
            low, high = gain.interval
            print(f"  over {rival.name}: {gain.gain_pp:+.1f} ({low:+.1f} to {high:+.1f})", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
