"""What differences on validation consist of: true gain (β), fit to those questions, and noise."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.linalg import block_diag

from analysis.stats.intervals import Array, Estimate, Interval, MissingError, Sample, coefficient, video_codes

_HALVINGS = 200
_DRAWS = 10_000
_MIN_SEARCHES = 5


def beta(validation: Sequence[Array], held_out: Sequence[Sample]) -> Estimate:
    """The slope of held-out on validation scores, centred within each search and pooled."""
    centred = np.concatenate([scores - scores.mean() for scores in validation] or [[]])
    if len(centred) < len(validation) + 2 or np.ptp(centred) < 1e-9:
        raise MissingError("it needs three audited candidates with different validation scores")
    searches = block_diag(*(np.ones((len(scores), 1)) for scores in validation))
    return coefficient(held_out, np.column_stack([centred, searches]))


def beta_bootstrap(validation: Sequence[Array], held_out: Sequence[Sample], seed: int = 0) -> Interval:
    """The paper's interval for β, from drawing whole searches. It is about the method, not these runs."""
    moments = np.array(
        [
            ((scores - scores.mean()) @ sample.table.mean(axis=1), len(scores) * scores.var())
            for scores, sample in zip(validation, held_out, strict=True)
            if np.ptp(scores) > 1e-9
        ]
    )
    if len(moments) < _MIN_SEARCHES:
        raise MissingError(f"resampling fewer than {_MIN_SEARCHES} searches gives too narrow an interval")
    drawn = moments[np.random.default_rng(seed).integers(len(moments), size=(_DRAWS, len(moments)))].sum(1)
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
    return float(low), float(high)


def noise_share(
    tables: Sequence[Array],
    weights: Sequence[Array],
    seed: int = 0,
    videos: Sequence[Sequence[Hashable]] | None = None,
) -> float:
    """Var(V_A − V_B) / (4 Var V) within searches, averaged over random halves A, B of the questions.

    Each search has a table, [candidate, question], and a weight for each row: the number of
    candidates that it stands for. With each search's `videos` the halves keep those whole, and since they
    may then differ in size, n_A n_B / n² takes the place of ¼.
    """
    rng, noise, spread = np.random.default_rng(seed), 0.0, 0.0
    for number, (table, weight) in enumerate(zip(tables, weights, strict=True)):
        if len(table) < 3:
            continue
        codes = video_codes(videos[number]) if videos else np.arange(table.shape[1])
        if (n_videos := codes.max() + 1) >= 2:
            halves = np.tile(np.arange(n_videos) < n_videos // 2, (_HALVINGS, 1))
            in_first = rng.permuted(halves, axis=1)[:, codes]
            share = in_first.mean(axis=1, keepdims=True)
            signs = (in_first - share) / (len(codes) * np.sqrt(share * (1 - share)))
            centred = table - np.average(table, axis=0, weights=weight)
            noise += float(weight @ ((centred @ signs.T) ** 2).mean(axis=1))
            spread += float(weight @ centred.mean(axis=1) ** 2)
    if spread < 1e-12:
        raise MissingError(
            "it needs three candidates with different scores within 10 points of the best seed, "
            "and two validation videos or groups"
        )
    return noise / spread


def winner_forecast(mean_validation: float, mean_held_out: float, winner: float, slope: float) -> float:
    """The held-out score to expect of a search's winner, given its validation score and β."""
    return mean_held_out + slope * (winner - mean_validation)


def leaked_information(excess_gap_pp: float, n_questions: int) -> float:
    """The least that a harness must know of the validation questions to have this gap, in nats."""
    return 2 * n_questions * (max(excess_gap_pp, 0) / 100) ** 2
