"""Stopping, the choice of frames and the forecast, on real per-question results over random splits."""

import numpy as np
import pandas as pd

from analysis.stats.pooling import along_frames
from analysis.stats.verdicts import verdict
from stages.engine.loop import Round, Search
from stages.engine.policy import Policy
from stages.forecast import forecast_held_out
from stages.protocols import Brief
from stages.settings import SearchSettings
from tests.benchmarks.early_stopping import DATA
from tests.benchmarks.rows import Row, show
from tests.support.recorded_scores import Sheets

FRAMES = (16, 32, 64, 128, 256)


def splits(n_videos, repeats):
    """Validation and held-out answers, [question, configuration], which share no video."""
    table = pd.read_csv(DATA / "predictions" / "qwen3vl8b_videomme.csv").query("frames > 0")
    table = table.pivot_table("correct", ["video_id", "question_id"], "config")
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        chosen = np.isin(
            table.index.codes[0], rng.choice(len(table.index.levels[0]), n_videos, replace=False)
        )
        yield rng, table[chosen], table[~chosen]


def contest(rng, validation):
    """Two configurations are the seeds, and the rest come in rounds of three, in random order."""
    sheets, names = Sheets(validation.index.codes[0]), list(rng.permutation(validation.columns))
    search = Search(None, sheets, sheets, SearchSettings(method="brsi", seed=int(rng.integers(2**31))))
    search.score_seeds([sheets.proposal(validation[name]) for name in names[:2]])
    for start in range(2, len(names), 3):
        best = search.objective.ranked(search.candidates)[0]
        proposals = [sheets.proposal(validation[name], best.name) for name in names[start : start + 3]]
        search.try_out(
            [Round(Brief("brsi", [best], [best.name], best), proposals, Policy(rival_may_be_seed=True))]
        )
    return search, dict(zip([*search.seeds, *search.evolved], names, strict=True))


def mean(values):
    return f"{np.mean(values):+.2f} ± {1.96 * np.std(values, ddof=1) / len(values) ** 0.5:.2f}"


def checks(n_videos, repeats=300):
    records = []
    for rng, validation, held_out in splits(n_videos, repeats):
        search, names = contest(rng, validation)
        seen, truth, champion = (
            100 * validation.mean(),
            100 * held_out.mean(),
            search.objective.ranked(names)[0],
        )
        expected, ours = forecast_held_out(search, champion, len(held_out)), truth[names[champion]]
        ladder = [f"q3_{frames}f_151k" for frames in FRAMES]
        noise_pp = np.mean([verdict(validation[ladder[0]], validation[n]).stderr_pp for n in ladder[1:]])
        records.append(
            {
                "ours": ours,
                "full": truth[seen[list(names.values())].round(9).idxmax()],
                "asked": sum(len(candidate.scores) for candidate in names) / validation.size,
                "smoothed": truth[ladder[along_frames(FRAMES, seen[ladder].tolist(), noise_pp).argmax()]],
                "plain": truth[seen[ladder].idxmax()],
                "error": abs(expected.estimate - ours),
                "gap": abs(champion.score - ours),
                "covered": expected.interval[0] <= ours <= expected.interval[1],
            }
        )
    table, where = pd.DataFrame(records), f"real results, {repeats} splits with {3 * n_videos} on validation"
    means = table.mean()
    return [
        Row(
            f"The best of 11 configurations, {where}",
            f"held-out {means.ours:.2f}, with {means.asked:.0%} of the questions",
            f"{means.full:.2f} with all",
            f"{mean(table.ours - table.full)} points",
        ),
        Row(
            f"The best of 5 frame budgets, {where}",
            f"held-out {means.smoothed:.2f}, smoothed",
            f"{means.plain:.2f} by validation score",
            f"{mean(table.smoothed - table.plain)} points",
        ),
        Row(
            f"The forecast, {where}",
            f"off by {means.error:.2f}",
            f"the validation score is off by {means.gap:.2f}",
            f"covers {means.covered:.0%}",
        ),
    ]


def rows():
    return [*checks(150), *checks(33)]


if __name__ == "__main__":
    show(rows())
