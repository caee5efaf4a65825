"""The paper's worked values, and the flips in real predictions."""

import csv

import numpy as np
import pytest
from scipy import stats

from analysis.stats import evidence, shares
from analysis.stats.groups import divergence, group_test
from analysis.stats.intervals import MissingError, Sample
from analysis.stats.quotation import quotation_test
from analysis.stats.verdicts import (
    detectable_gain,
    flips,
    paired_gain,
    power,
    questions_needed,
    verdict_noise,
)


def near(value):
    return pytest.approx(value, abs=0.01)


def test_verdict_noise():
    assert (verdict_noise(50, 450), verdict_noise(19.8, 450)) == near((1.57, 0.99))


def test_reliability():
    assert (evidence.reliability(0.49, 1.04), evidence.reliability(0.45, 1.49)) == near((0.18, 0.08))


@pytest.mark.parametrize(
    ("noise", "inflation", "retry", "lost"),
    [(1.65, 1.01, 0.076, 0.54), (1.65, 1.01, 0.5, 0.29), (0.825, 0.505, 0.076, 0.40), (1.65, 0, 0.076, 0.32)],
)
def test_the_chance_to_lose_a_good_direction(noise, inflation, retry, lost):
    assert evidence.lost_direction(0.65, noise, inflation, retry) == near(lost)


@pytest.mark.parametrize(
    ("first", "second", "t"),
    [
        ([71.07, 70.00, 69.16], [66.31, 67.16, 68.40], 3.40),
        ([69.87, 68.40, 68.58], [66.58, 66.62, 68.09], 2.73),
    ],
)
def test_two_groups_of_searches(first, second, t):
    result = group_test(first, second)
    assert (result.welch_t, result.permutation_p) == near((t, 0.05))
    assert group_test(second, first).permutation_p == 1


def test_groups_that_never_vary_have_no_t():
    assert group_test([70, 70], [60, 60]).welch_t is None


def test_the_questions_needed_give_the_power_asked_for():
    needed = questions_needed(1, 1.57, 450)
    assert power(1, 1, 1.57 * (450 / needed) ** 0.5) == pytest.approx(0.8, abs=0.001)
    assert questions_needed(detectable_gain(1.57) + 1e-9, 1.57, 450) == 450


def test_leaked_information_and_the_winner_s_forecast():
    assert (shares.leaked_information(5, 400), shares.leaked_information(-5, 400)) == near((2, 0))
    assert shares.winner_forecast(65, 63, 71, 0.5) == 66


def test_the_chance_that_a_gain_is_true_is_the_share_that_are():
    rng = np.random.default_rng(0)
    true = rng.normal(-0.5, 0.8, 200_000)
    validation, held_out = true - 1 + rng.normal(0, 1.2, len(true)), true + rng.normal(0, 1, len(true))
    model = evidence.VerdictModel.fit(validation, held_out)
    assert (model.inflation, model.true_sd) == near((1, 0.8))
    for verdict in (-2, 0, 1):
        assert model.chance_true(verdict) == pytest.approx(
            (true[abs(validation - verdict) < 0.2] > 0).mean(), abs=0.02
        )


def test_fixes_and_false_losers_by_hand():
    assert evidence.fix_share([np.array([1, -1, 0]), np.array([-1, -1, 0])], [3, 1]) == 3 / 8
    assert evidence.false_losers(np.array([0, -1, -2, 3]), np.array([0, -1, 2, 5])) == pytest.approx(2 / 3)


def test_beta_is_centred_within_searches():
    validation = [np.array([60.0, 62, 70]), np.array([10.0, 14])]
    held_out = [Sample(np.array([[50.0], [51], [55]]), ["v"]), Sample(np.array([[90.0], [92]]), ["v"])]
    assert shares.beta(validation, held_out).value == pytest.approx(0.5)
    with pytest.raises(MissingError, match="three audited"):
        shares.beta([np.array([60.0, 60, 60])], held_out[:1])


def test_resampling_searches_spans_their_slopes():
    validation = [np.array([-1.0, 0, 1])] * 9
    slopes = np.linspace(0.1, 0.9, 9)
    held_out = [Sample(slope * validation[0][:, None], ["v"]) for slope in slopes]
    margin = 1.96 * slopes.std() / 3
    assert shares.beta_bootstrap(validation, held_out) == pytest.approx(
        (0.5 - margin, 0.5 + margin), abs=0.02
    )
    with pytest.raises(MissingError, match="fewer than 5"):
        shares.beta_bootstrap(validation[:4], held_out[:4])


@pytest.mark.parametrize("true_sd", [0, 0.025, 0.1])
def test_the_noise_share_of_a_known_world(true_sd):
    rng = np.random.default_rng(0)
    table = 1.0 * (rng.random((300, 400)) < 0.5 + true_sd * rng.standard_normal((300, 1)))
    expected = 0.025**2 / (0.025**2 + true_sd**2)
    assert shares.noise_share([table], [np.ones(300)]) == pytest.approx(expected, rel=0.2)


def test_independent_searches_diverge_by_one():
    users = [{"roles": count, "retrieve": 100} for count in np.random.default_rng(0).binomial(100, 0.3, 500)]
    assert divergence(users, [100] * 500) == {"roles": pytest.approx(1, abs=0.08)}


def questions(count):
    return [f"Which thing lies beside the number{number} on the table?" for number in range(count)]


def test_quoting_validation_is_found_and_common_wording_is_not():
    sides = [number < 20 for number in range(60)]
    code = [
        "# Which thing lies beside the",
        *(f"# BESIDE the number{n}, on the floor" for n in (0, 1, 2, 3, 4, 59)),
    ]
    result = quotation_test(code, questions(60), sides, ["one video"] * 60)
    assert (result.matched, result.in_validation, result.expected, result.ratio) == near((6, 5, 2, 2.5))
    assert result.p == pytest.approx(stats.hypergeom.sf(4, 60, 6, 20), abs=0.003)
    with pytest.raises(MissingError):
        quotation_test(code[:1], questions(60), sides, range(60))


def test_a_split_by_video_is_redrawn_by_video():
    code = [f"beside the number{number} on the" for number in range(5)]
    result = quotation_test(code, questions(60), [n < 20 for n in range(60)], [n // 5 for n in range(60)])
    assert result.p == pytest.approx(1 / 3, abs=0.015)


@pytest.mark.parametrize(
    ("before", "after", "fixed", "broken"),
    [
        ("q3_textonly", "q3_16f_151k", 273, 71),
        ("q3_16f_151k", "q3_32f_151k", 78, 37),
        ("q3_32f_151k", "q3_64f_151k", 48, 22),
        ("q3_64f_151k", "q3_128f_151k", 23, 11),
        ("q3_128f_151k", "q3_256f_151k", 0, 0),
        ("q25_32f_151k", "q25_32f_302k", 42, 25),
        ("q25_64f_76k", "q25_64f_151k", 31, 29),
        ("q25_64f_151k", "q25_64f_235k", 38, 26),
        ("q25_64f_235k", "q25_64f_360k", 16, 13),
        ("q25_64f_151k", "q3_64f_151k", 91, 48),
    ],
)
def test_the_flips_of_real_predictions(shared_data, before, after, fixed, broken):
    with (shared_data / "predictions" / "qwen3vl8b_videomme.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["question_id"])
    old, new = ([float(row["correct"]) for row in rows if row["config"] == name] for name in (before, after))
    found = flips(old, new)
    assert (found.fixed, found.broken) == (fixed, broken)
    assert found.mcnemar_p == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue if fixed else 1)
    gain = paired_gain(old, new, [row["video_id"] for row in rows if row["config"] == before])
    assert gain.gain_pp == pytest.approx(100 * (fixed - broken) / 786)
    assert gain.interval[0] < gain.gain_pp < gain.interval[1]
