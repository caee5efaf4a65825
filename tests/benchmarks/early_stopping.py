"""What early stopping saves and loses, on the published verdicts and on real per-question results."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.stats.race import axis_effect
from tests.benchmarks.rows import Row, show
from tests.support.recorded_scores import Contest, backbone, child, full_verdicts, in_threes

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
SLOTS = 64


class Tally:
    def __init__(self):
        self.gains, self.stopped = [], []
        self.asked = self.full = self.waves = 0

    def run(self, reference, videos, sheets, **settings):
        """In rounds of three, the smallest that a full search has."""
        contest = Contest(reference, videos, **settings)
        candidates = [c for start in range(0, len(sheets), 3) for c in contest.run(sheets[start : start + 3])]
        self.gains += [100 * (scores.sum() - reference.sum()) / len(scores) for scores in sheets]
        self.stopped += [candidate.stopped for candidate in candidates]
        self.asked += sum(len(candidate.scores) for candidate in candidates)
        self.full += len(sheets) * len(reference)
        answers = (sum(len(batch.question_ids) for batch in part) for part in contest.sheets.parts)
        self.waves += sum(math.ceil(count / SLOTS) for count in answers)
        return candidates

    def row(self, work):
        gains, stopped = np.array(self.gains), np.array(self.stopped)
        lost = ", ".join(
            f"{stopped[chosen].sum()} of {chosen.sum()} {label}"
            for label, chosen in (("that end ahead", gains > 0), ("by a point or more", gains >= 1))
        )
        filled = f"{self.asked / (SLOTS * self.waves):.0%} of {SLOTS} slots filled"
        ours = f"{self.asked:,} questions, {filled}; stops {lost}"
        return Row(work, ours, f"{self.full:,} questions", f"{self.full / self.asked:.2f}× fewer")


def published_verdicts():
    """Those of each branch against H0, and those of each merge against its best so far."""
    for run in json.loads((DATA / "published_srsi_runs.json").read_text())["runs"]:
        yield from (np.array(scores) - run["backbone"] for scores in run["branches"].values())
        merge, start = np.array(run["merge"]), max(run["backbone"], *run["cells"].values())
        yield merge - [max([start, *merge[: number // 3 * 3]]) for number in range(len(merge))]


def simulated(alpha, repeats=8):
    tally, videos = Tally(), in_threes(450)
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        for gains in published_verdicts():
            reference = backbone(rng, videos)
            sheets = [child(rng, reference, videos, gain) for gain in gains]
            tally.run(reference, videos, sheets, seed=int(rng.integers(2**31)), stop_alpha=alpha)
    return tally.row(f"Early stopping at {alpha}, simulated answers with the published verdicts")


def real(n_questions, repeats=12):
    """Each configuration that sees frames is the reference of the other such ones, on random videos."""
    table = pd.read_csv(DATA / "predictions" / "qwen3vl8b_videomme.csv").query("frames > 0")
    table = table.pivot_table("correct", ["video_id", "question_id"], "config").drop(columns="q3_256f_151k")
    tally = Tally()
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        chosen = table.loc[rng.choice(table.index.levels[0], n_questions // 3, replace=False)]
        videos, sheets = chosen.index.codes[0], list(chosen.to_numpy().T)
        for number, reference in enumerate(sheets):
            tally.run(reference, videos, sheets[:number] + sheets[number + 1 :], seed=seed)
    return tally.row(
        f"Early stopping, real results of 10 configurations on {n_questions} Video-MME questions"
    )


def race(mean_pp, repeats=100):
    """Branches of 15 whose verdicts are drawn around a mean, with a spread of 2 points."""
    errors, admitted, videos, parents = [], [], in_threes(450), np.arange(15) // 3
    for seed in range(repeats):
        rng, tally = np.random.default_rng(seed), Tally()
        reference = backbone(rng, videos)
        sheets = [child(rng, reference, videos, gain) for gain in rng.normal(mean_pp, 2, 15)]
        candidates = tally.run(reference, videos, sheets, seed=seed)
        ours, partial = full_verdicts(candidates), np.array([c.verdict.gain_pp for c in candidates])
        finished = partial[~np.array(tally.stopped)]
        means = np.mean(ours), partial.mean(), finished.mean() if len(finished) else np.nan
        errors.append(np.array(means) - np.mean(tally.gains))
        admitted.append([axis_effect(one, parents, 0).status == "admitted" for one in (ours, tally.gains)])
    (bias, as_seen, left_out), (gate, full_gate) = np.nanmean(errors, axis=0), np.sum(admitted, axis=0)
    return Row(
        f"The race's effect under stopping, {repeats} simulated branches around {mean_pp:+} points",
        f"{gate} admitted",
        f"{full_gate} admitted on full scores; "
        f"bias {as_seen:+.2f} with partial scores as they are, {left_out:+.2f} with them left out",
        f"bias {bias:+.2f}, error {np.std(errors, axis=0)[0]:.2f} points",
    )


def rows():
    return [
        *map(simulated, (0.005, 0.02, 0.05)),
        *map(real, (450, 36)),
        *map(race, (-3, 0, 1)),
    ]


if __name__ == "__main__":
    show(rows())
