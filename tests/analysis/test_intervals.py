import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS

from analysis.findings.figures import PooledSearches
from analysis.stats.intervals import video_errors, video_freedom
from analysis.stats.verdicts import paired_gain
from tests.support.coverage import calibrate
from tests.support.simulated_records import World, simulate

video_sizes = st.lists(st.integers(1, 9), min_size=2, max_size=8)


def test_videos_of_one_size_give_the_usual_clustered_error():
    values, videos = np.random.default_rng(0).random(30), np.repeat(range(10), 3)
    fit = OLS(values, np.ones(30)).fit(cov_type="cluster", cov_kwds={"groups": videos})
    assert (np.linalg.norm(video_errors(values, videos)), video_freedom(videos)) == pytest.approx(
        (fit.bse[0], 9)
    )


@given(video_sizes)
def test_the_degrees_of_freedom_are_satterthwaite_s(sizes):
    videos = np.repeat(range(len(sizes)), sizes)
    errors = video_errors(np.eye(len(sizes))[:, videos], videos)  # a row for each video's own shock
    eigenvalues = np.linalg.eigvalsh(errors.T @ errors)
    assert video_freedom(videos) == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())


@pytest.mark.parametrize("sizes", [[8, 8], [40, 5, 5, 5, 5], [30, 20, 10, 3, 3, 2, 1, 1]])
def test_intervals_cover_with_few_videos_of_unequal_size(sizes):
    rng, videos = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    covered = 0
    for _ in range(500):
        helped = np.clip(rng.normal(0.5, 0.25, len(sizes)), 0, 1)[videos]
        low, high = paired_gain(
            rng.random(len(videos)) < 0.4, rng.random(len(videos)) < helped, videos
        ).interval
        covered += low <= 10 <= high
    assert covered / 500 >= 0.94


def test_a_thousand_searches_give_unbiased_estimates_and_valid_intervals():
    for name, found in calibrate(World(stopping=True)).items():
        assert abs(found.bias) < max(3 * found.bias_stderr, 0.02), name
        assert name == "noise_share" or 0.93 <= found.coverage <= 0.97, name


def test_pooled_searches_find_the_shares_that_the_world_was_built_with():
    world = World(evolving=False, video_sway=0, candidates=40)
    pool = PooledSearches([simulate(world, seed)[0] for seed in range(60)])
    true, fit = (world.redrawn * world.skill_sd) ** 2, (world.redrawn * world.fit_sd) ** 2
    changed = np.array([0.45, 0.55]) * world.redrawn  # for a right answer of the seed, and for a wrong one
    noise = np.dot([0.62, 0.38], changed * (1 - changed)) / world.questions
    low, high = pool.beta.interval
    assert low < true / (true + fit + noise) < high < low + 0.1
    assert pool.noise_share == pytest.approx(noise / (true + fit + noise), abs=0.02)
