import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.stats.lattice import cells_of, factorial_contrast, interaction
from analysis.stats.race import axis_effect, n_survivors, probe_survivors
from analysis.stats.transfer import Selection, forecast, sibling_noise
from analysis.stats.verdicts import paired_gain, power, score_interval, verdict
from analysis.stats.warmup import Observation, Rung, warm_report

pairs = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=4, max_size=40)


def test_verdict_and_its_noise():
    result = verdict([1] * 20 + [0] * 430, [0] * 20 + [1] * 30 + [0] * 400)
    assert (result.gain_pp, result.stderr_pp, result.footprint) == pytest.approx((2.22, 1.57, 50), abs=0.01)


@pytest.mark.parametrize(
    ("repeats", "noise", "expected"),
    [
        (3.54, 1.03, 0.447),
        (1.73, 1.54, 0.134),
        (1.55, 1.55, 0.124),
        (9.8, 1.61, 0.494),
        (1.68, 1.12, 0.211),
        (2.31, 1.48, 0.175),
    ],
)
def test_power_is_the_paper_s(repeats, noise, expected):
    assert power(1, repeats, noise) == pytest.approx(expected, abs=0.001)


@given(pairs)
def test_a_paired_interval_holds_its_gain_and_mirrors(rows):
    one, other = np.array(rows, float).T
    videos = [position % 3 for position in range(len(rows))]
    forward, backward = paired_gain(one, other, videos), paired_gain(other, one, videos)
    assert forward.interval[0] <= forward.gain_pp <= forward.interval[1]
    assert forward.interval[0] < forward.interval[1]
    assert forward.interval == pytest.approx((-backward.interval[1], -backward.interval[0]))


def test_one_video_gives_no_interval():
    assert paired_gain([0, 0, 1], [1, 1, 1], ["v"] * 3).interval is None
    assert score_interval([0, 1], ["v"] * 2) is None


@pytest.mark.parametrize(("n_videos", "each"), [(3, 8), (8, 3), (100, 3)])
def test_paired_intervals_cover_when_videos_differ(n_videos, each):
    rng, videos = np.random.default_rng(0), np.repeat(range(n_videos), each)
    covered = 0
    for _ in range(400):
        helped = rng.choice([0.35, 0.85], n_videos)[videos]  # 0.6 on average, against 0.5
        low, high = paired_gain(
            1.0 * (rng.random(len(videos)) < 0.5), 1.0 * (rng.random(len(videos)) < helped), videos
        ).interval
        covered += low <= 10 <= high
    assert covered / 400 >= 0.92


def test_the_probe_keeps_half_and_at_most_one_tie():
    assert [n_survivors(k) for k in range(1, 8)] == [1, 2, 2, 2, 3, 3, 4]
    assert probe_survivors({"a": [-9, 1], "b": [0.5, 0.5], "c": [2], "d": [0]}) == ["c", "a"]
    assert probe_survivors({"a": [1], "b": [1], "c": [1], "d": [1]}) == ["a", "b", "c"]
    assert probe_survivors({"a": [], "b": [-5], "c": [], "d": []}) == ["b", "a"]


def test_the_gate():
    def status(verdicts, parents):
        return axis_effect(verdicts, parents, seed=0).status

    assert status([2, 2.2, 1.8], "abc") == "admitted"
    assert status([2, 2.2, 1.8], "aab") == status([], "") == "unjudged"
    assert status([0.4, 0.4, 0.4], "abc") == status([6, -4, 1], "abc") == "not admitted"


def test_the_bootstrap_averages_over_all_candidates_drawn():
    clusters = [[0, 0, 0, 0], [4], [8]]
    draws = [np.mean(a + b + c) for a in clusters for b in clusters for c in clusters]
    result = axis_effect([0, 0, 0, 0, 4, 8], "aaaabc", seed=0)
    assert (result.effect_pp, result.stderr_pp) == pytest.approx((2, np.std(draws)), rel=0.05)


def test_an_interaction_by_hand():
    result = interaction({"": [0, 0, 1, 0], "a": [1, 0, 1, 0], "b": [1, 0, 1, 0], "ab": [1, 0, 1, 0]}, "ab")
    assert (result.effect_pp, result.stderr_pp) == (-25, 25)
    assert interaction({"": [0], "a": [1]}, "ab") is None
    assert factorial_contrast({"": 50, "a": 60}, "ab", "a") is None


@given(st.tuples(*[st.integers(-20, 20)] * 3))
def test_additive_edits_have_their_main_effects_and_no_interaction(effects):
    scores = {cell: 50 + sum(effects["abc".index(edit)] for edit in cell) for cell in cells_of("abc")}
    contrasts = [factorial_contrast(scores, "abc", named) for named in cells_of("abc")[1:]]
    assert contrasts == [*effects, 0, 0, 0, 0]


def test_the_forecast_takes_away_a_winner_s_luck():
    rng, videos = np.random.default_rng(0), np.repeat(range(40), 3)
    covered, centres = 0, []
    for _ in range(60):
        scores = 1.0 * (rng.random((30, 120)) < 0.5)  # no harness is better than another
        winner = scores[scores.mean(axis=1).argmax()]
        foreseen = forecast(
            winner, Selection(winner, scores[:6], 30, sibling_noise([scores], videos)), videos, 240
        )
        low, high = foreseen.interval
        covered += low <= 100 * rng.binomial(240, 0.5) / 240 <= high
        centres.append(foreseen.estimate)
    assert covered / 60 >= 0.85
    assert np.mean(centres) == pytest.approx(50, abs=1.5)  # the winners score about 59 on validation


def test_the_forecast_keeps_a_real_gain_and_ignores_a_broken_seed():
    rng, videos = np.random.default_rng(0), np.repeat(range(400), 3)
    brood = 1.0 * (rng.random((30, 1200)) < np.linspace(0.3, 0.8, 30)[:, None])
    brood[:10, 300:] = np.nan  # stopped
    share, seed = sibling_noise([brood], videos), 1.0 * (rng.random(1200) < 0.6)
    foreseen = forecast(brood[-1], Selection(brood[-1], [seed], 30, share), videos, 1200)
    assert foreseen.interval[0] < 80 < foreseen.interval[1]
    assert (
        forecast(brood[-1], Selection(brood[-1], [seed, np.zeros(1200)], 30, share), videos, 1200) == foreseen
    )


def test_a_gain_from_scaling_is_not_taken_for_the_leader_s_luck():
    rng, videos = np.random.default_rng(0), np.repeat(range(400), 3)
    seed = 1.0 * (rng.random(1200) < 0.5)
    champion = np.maximum(seed, rng.random(1200) < 0.3)
    assert forecast(champion, Selection(champion, [seed], 30, 1), videos, 600).estimate == pytest.approx(
        100 * seed.mean()
    )
    scaled = forecast(champion, Selection(seed, [seed], 30, 1), videos, 600)
    assert scaled.estimate == pytest.approx(100 * champion.mean(), abs=0.2)
    assert forecast(champion, Selection(seed, [seed], 30, 1), ["one"] * 1200, 600) is None


def test_a_very_large_gain_is_not_mostly_luck():
    rng, videos = np.random.default_rng(0), range(1200)
    seed = 1.0 * (rng.random(1200) < 0.4)
    champion = np.maximum(seed, rng.random(1200) < 0.7)  # 42 points more, with a standard error of 1.4
    foreseen = forecast(champion, Selection(champion, [seed], 150, 0.3), videos, 1200)
    assert 100 * champion.mean() - foreseen.estimate == pytest.approx(0.09 * 42 + 0.7 * 3.45 * 0.78, abs=0.3)


def test_a_lucky_perfect_score_does_not_narrow_the_forecast():
    perfect, seed = np.ones(100), np.tile([0.0, 1.0], 50)
    low, high = forecast(perfect, Selection(perfect, [seed], 150, 1), range(100), 100).interval
    assert (low + high) / 2 == pytest.approx(50)
    assert high - low > 2 * 1.64 * 100 * (2 * 0.25 / 100) ** 0.5


@pytest.mark.parametrize("seed", range(20))
def test_the_forecast_is_a_score_and_never_above_validation(seed):
    rng = np.random.default_rng(seed)
    champion, leader, *seeds = (rng.random((4, 12)) < rng.choice([0, 0.1, 0.5, 1], (4, 1))) * rng.choice(
        [1, 0.6]
    )
    foreseen = forecast(champion, Selection(leader, seeds, 4, rng.random()), np.repeat(range(4), 3), 12)
    assert 0 <= foreseen.interval[0] <= foreseen.estimate <= 100 * champion.mean() + 1e-9
    assert foreseen.estimate <= foreseen.interval[1] <= 100


def test_the_warm_up_report_by_hand():
    report = warm_report(
        [
            Observation("plain", np.array([1, 0, 0, 0]), {}, 4),
            Observation("search", np.array([1, 1, 0, 0]), {"retrieve": 4}, 4),
            Observation("both", np.array([1, 1, 1, 0]), {"retrieve": 8, "roles": 1}, 12, "search"),
            Observation("less", np.array([0, 0, 0, 0]), {"roles": 1}, 8, "both", "both"),
        ],
        ["retrieve", "memory"],
    )
    retrieve, memory = report.families.values()
    assert (retrieve.importance_pp, retrieve.usage_share, retrieve.oracle_union_gain_pp) == (-75, 0.5, 50)
    assert retrieve.ladder == [Rung("plain", "search", 25)]
    assert retrieve.dose_response == pytest.approx(0.9487, abs=1e-4)
    assert (memory.importance_pp, memory.dose_response, memory.oracle_union_gain_pp) == (None, None, None)
    assert report.frames_range == (4, 12)
    assert report.median_stderr_pp == pytest.approx((25 + 25 * 3**0.5) / 2)


def test_a_stopped_candidate_counts_in_the_warm_up_report_at_its_estimated_score():
    report = warm_report(
        [
            Observation("best", np.array([1, 1, 1, 0]), {}, 4),
            Observation("other", np.array([1, 1, 0, 0]), {"roles": 1}, 4),
            Observation("stopped", np.array([0, 1, np.nan, np.nan]), {"roles": 2}, 4, "best", doubt_pp=30),
        ],
        ["roles"],
    )
    assert report.families["roles"].dose_response == pytest.approx(-1)  # 75, 50 and 75 − 50
    assert report.median_stderr_pp == pytest.approx(50 * 0.5**0.5)
