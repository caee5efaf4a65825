import numpy as np
import pytest

from analysis.stats.agreement import difference_p


def test_steady_disagreement_has_the_chance_of_its_arrangement():
    """Of the 6 ways to deal AABB to two servers, 2 keep the letters apart."""
    assert difference_p(["AA"], ["BB"]) == pytest.approx(1 / 3, abs=0.03)
    assert difference_p(["AA"] * 3, ["BB"] * 3) == pytest.approx(1 / 27, abs=0.01)
    assert difference_p(["AB", "AA"], ["BA", "AA"]) == 1


def test_one_noisy_server_is_called_two_no_more_often_than_the_level_says():
    rng = np.random.default_rng(0)
    answers = rng.random((100, 2, 6, 4)) < rng.random((100, 1, 6, 1))
    assert sum(difference_p(*pair) < 0.1 for pair in answers.tolist()) <= 15
