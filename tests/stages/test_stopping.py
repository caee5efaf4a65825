"""The stopping rule, and what the stages conclude in spite of it."""

from math import sqrt
from statistics import NormalDist, fmean

import numpy as np
import pytest

from analysis.stats.stopping import completed, outlook
from harness.usage import Usage
from stages.engine.order import QuestionOrder
from stages.srsi.compose import LATTICE
from stages.srsi.warm import WARM_UP, observation_of
from tests.support.recorded_scores import Contest, backbone, child, full_verdicts, in_threes

VIDEOS = in_threes(450)
REFERENCE = backbone(np.random.default_rng(0), VIDEOS)
HOPELESS = np.zeros(450)


def test_the_chance_by_hand():
    seen = outlook([1, 1, 1, 0] + [0] * 12, [0, 0, 0, 1], range(16))
    spread = sqrt(5 * 0.75)
    assert (seen.gain_pp, seen.stderr_pp) == pytest.approx((-50, 25 * spread))
    assert seen.chance == pytest.approx(NormalDist().cdf(-1.5 / spread))


def test_losses_in_one_video_prove_less_than_as_many_in_several():
    rival, scores = [1] * 12 + [0] * 36, [0] * 12
    assert outlook(rival, scores, range(48)).chance < 0.001
    assert outlook(rival, scores, np.arange(48) // 12).chance > 0.1


def test_one_that_cannot_catch_up_has_no_chance_but_one_that_can_tie_has():
    assert outlook([1, 1, 1, 1], [0], range(4)).chance == 0
    assert outlook([1, 1, 1, 0], [0], range(4)).chance > 0.02


def test_only_uncertain_gains_move_and_towards_the_rest():
    assert completed([-9, 1], [0, 0]) == [-9, 1]
    assert completed([-9], [3]) == pytest.approx([-9])
    *exact, moved = completed([-1, 0, 1, -9], [0, 0, 0, 4])
    assert exact == [-1, 0, 1]
    assert -5 < moved < 0


def test_the_order_is_seeded_and_parts_keep_videos_whole():
    ids, videos = [f"q{number}" for number in range(450)], [number % 150 for number in range(450)]
    order = QuestionOrder(ids, videos, 0)
    assert order.ids == QuestionOrder(ids, videos, 0).ids != QuestionOrder(ids, videos, 1).ids
    assert sorted(order.ids) == sorted(ids)
    assert {len({int(key[1:]) % 150 for key in order.ids[at : at + 3]}) for at in range(0, 450, 3)} == {1}
    assert [order.part_end(0, running) for running in (1, 3, 12)] == [111, 63, 27]
    assert QuestionOrder(ids, [0] * 450, 0).part_end(0, 3) == 450


@pytest.mark.parametrize(("n_questions", "most"), [(450, 63), (24, 12)])
def test_the_hopeless_stop_and_the_rest_go_on(n_questions, most):
    reference = REFERENCE[:n_questions]
    contest = Contest(reference, VIDEOS[:n_questions])
    lost, level, better = contest.run([HOPELESS[:n_questions], reference, np.ones(n_questions)])
    assert [(c.stopped, c.failed) for c in (lost, level, better)] == [(True, False), *[(False, False)] * 2]
    assert len(lost.scores) <= most
    assert level.scores == list(reference)
    asked = [contest.reference.evaluation.scores[key] for key in lost.evaluation.scores]
    assert lost.verdict.gain_pp == pytest.approx(-100 * fmean(asked))
    assert contest.search.objective.ranked([lost]) == contest.search.objective.front([lost]) == []


def test_without_stopping_and_in_the_lattice_all_questions_are_asked_at_once():
    for contest, policy in (
        (Contest(REFERENCE, VIDEOS, stop_alpha=None), None),
        (Contest(REFERENCE, VIDEOS), LATTICE),
    ):
        assert len(contest.run([HOPELESS], policy)[0].scores) == 450
        assert len(contest.sheets.parts) == 1


def test_a_removal_gets_its_full_score_and_the_report_counts_the_stopped():
    retrieving = Usage(frames=8, retrieve=8)
    contest = Contest(REFERENCE, VIDEOS, retrieving)
    (removal,), (other,) = contest.run([HOPELESS], WARM_UP), contest.run([HOPELESS], WARM_UP, retrieving)
    assert (removal.slot, removal.stopped, other.slot, other.stopped) == ("removal", False, "free", True)
    observed = observation_of(other, contest.search.order.ids)
    assert np.isnan(observed.scores).sum() == 450 - len(other.scores)
    assert observed.doubt_pp == other.projection.stderr_pp > 0


def test_one_that_can_win_under_the_frame_cap_goes_on():
    contest = Contest(REFERENCE, VIDEOS, Usage(frames=32), select_under_frames=8)
    weak = child(np.random.default_rng(0), REFERENCE, VIDEOS, -20)
    rounds = [(weak, 8), (weak, 4), (HOPELESS, 8), (weak, 16)]
    stopped = [contest.run([scores], usage=Usage(frames))[0].stopped for scores, frames in rounds]
    assert stopped == [False, False, True, True]


def test_stopping_saves_questions_spares_winners_and_leaves_the_mean_verdict_unbiased():
    asked, lost, errors = [], [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        sheets = [child(rng, REFERENCE, VIDEOS, gain) for gain in rng.normal(-2, 2, 12)]
        gains = [100 * (scores - REFERENCE).mean() for scores in sheets]
        candidates = Contest(REFERENCE, VIDEOS, seed=seed).run(sheets)
        asked += [len(candidate.scores) for candidate in candidates]
        lost += [candidate.stopped for candidate, gain in zip(candidates, gains, strict=True) if gain >= 1]
        partial = [candidate.verdict.gain_pp for candidate in candidates]
        errors.append([fmean(full_verdicts(candidates)) - fmean(gains), fmean(partial) - fmean(gains)])
    ours, as_seen = np.mean(errors, axis=0)
    assert fmean(asked) < 0.7 * 450
    assert fmean(lost) < 0.1
    assert as_seen < -0.6
    assert abs(ours) < 0.35
