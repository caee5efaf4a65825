"""Bias and coverage of `analyze`'s estimates over simulated searches.

Usage: python -m tests.support.coverage
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from analysis.findings.figures import PooledSearches
from analysis.findings.gain import gain_over
from analysis.stats.intervals import Estimate
from tests.support.simulated_records import World, simulate

WORLDS = {
    "The paper's size": World(),
    "With early stopping": World(stopping=True),
    "No lineage": World(evolving=False),
    "No true differences": World(evolving=False, skill_sd=0),
    "10 videos of 15 questions": World(questions=150, per_video=15),
    "15 candidates, all audited": World(candidates=15, audit=15),
}


@dataclass(frozen=True)
class Calibration:
    truth: float  # its mean
    bias: float
    bias_stderr: float
    coverage: float | None
    width: float | None


def calibrate(world, searches=1000):
    rows = defaultdict(list)
    for seed in range(searches):
        record, truth = simulate(world, seed)
        pool, gain = PooledSearches([record]), gain_over(record).held_out
        estimates = {"beta": pool.beta, "inflation": pool.inflation, "gap": pool.gap}
        estimates |= {
            "gain": Estimate(gain.gain_pp, gain.interval),
            "noise_share": Estimate(pool.noise_share, None),
        }
        for name, estimate in estimates.items():
            rows[name].append(
                (getattr(truth, name), estimate.value, *(estimate.interval or (np.nan, np.nan)))
            )
    return {name: _summary(*np.transpose(values)) for name, values in rows.items()}


def _summary(truth, value, low, high):
    error, bounded = value - truth, not np.isnan(low).all()
    return Calibration(
        truth.mean(),
        error.mean(),
        error.std() / np.sqrt(len(error)),
        ((low <= truth) & (truth <= high)).mean() if bounded else None,
        np.nanmedian(high - low) if bounded else None,
    )


if __name__ == "__main__":
    for title, world in WORLDS.items():
        print(title)
        for name, one in calibrate(world).items():
            covers = f", covers {one.coverage:.1%}, width {one.width:.2f}" if one.coverage else ""
            print(
                f"  {name}: truth {one.truth:.2f}, bias {one.bias:+.3f} ± {one.bias_stderr:.3f}{covers}",
                flush=True,
            )
