"""Cycles, SCALE and the estimates by which they choose."""

from dataclasses import replace
from itertools import cycle, islice
from unittest.mock import MagicMock

import numpy as np
import pytest

from analysis.stats.pooling import along_frames, pool
from harness.usage import Usage
from stages.engine.loop import Search
from stages.records import Evaluation, Proposal
from stages.settings import SearchSettings
from stages.srsi.crossing import run_cycle
from tests.support.scripted import harness
from tests.support.searches import QUESTIONS, run, stages_of
from tests.support.world.designs import MECHANISMS, SEEDS, Part, parse
from tests.support.world.evaluator import Evaluator, Ledger
from tests.support.world.proposer import Proposer
from tests.support.world.world import World
from tests.support.world.worlds import Kind


@pytest.fixture(scope="module")
def default():
    return run(candidates=100, kind=Kind(questions=450))


def test_a_cross_holds_only_edits_of_its_backbone_s_children_and_is_never_stopped(default):
    search, _ = default
    designs = {c.name: parse(c.proposal.source) for c in search.evolved}
    crosses = [c for c in search.evolved if c.name.endswith("-cross")]
    assert len(crosses) > 10
    assert len({cross.proposal.source for cross in crosses}) == len(crosses)
    for cross in crosses:
        sources = [design for name, design in designs.items() if name in cross.proposal.hypothesis]
        base = designs[cross.proposal.parent]
        assert len(sources) > 1
        assert not cross.stopped
        for ours, before, *theirs in zip(
            *(d.lines for d in (designs[cross.name], base, *sources)), strict=True
        ):
            assert {ours} == (set(theirs) - {before} or {before})


def test_frames_are_bought_last(default):
    search, finalists = default
    assert len(search.evolved) <= 102  # a tie may race one more axis
    assert stages_of(search)["scale"] == 12
    assert "frame_budget" not in {candidate.axis for candidate in search.evolved}
    assert np.median([c.usage.frames for c in search.evolved if c.stage == "merge"]) <= 32
    assert finalists.champion.stage == "scale"
    assert finalists.champion.usage.frames >= 64
    frames = [candidate.usage.frames for candidate in finalists.front]
    assert frames == sorted(set(frames), reverse=True)


def test_frames_that_hurt_are_not_bought():
    _, finalists = run(candidates=45, kind=Kind(questions=450, frames_worth=-12))
    assert finalists.champion.usage.frames <= 32


def test_frames_that_change_no_answer_are_not_bought():
    class Indifferent(Evaluator):
        def ask(self, source, question_ids):
            design = parse(source)
            part = super().ask(design.with_frames(16).source, question_ids)
            return replace(part, usages=dict.fromkeys(part.usages, design.usage))

    search, finalists = run(evaluator=Indifferent, candidates=45)
    assert max(c.usage.frames for c in search.evolved if c.stage == "scale") > 32
    assert finalists.champion.usage.frames <= 16


def test_crosses_that_fail_leave_the_choice_to_the_single_edits(monkeypatch):
    def broken(name, source, *rest):
        return Proposal(name, "import os\n" + source, *rest)

    monkeypatch.setattr("stages.srsi.crossing.Proposal", broken)
    search, finalists = run(candidates=60)
    assert {c.failed for c in search.evolved if c.name.endswith("-cross")} == {True}
    assert finalists.champion in search.objective.ranked(search.evolved)


def test_an_edit_that_rewrites_the_backbone_costs_the_others_no_cross():
    ids = [f"q{number:02}" for number in range(40)]
    lines = [f"setting_{number} = 0\n" for number in range(20)]
    base = "".join(lines) + harness("return 'A'")

    def evaluate(batches):
        right = [20 + batch.source.count("= 1\n") + 5 * ("= 2\n" in batch.source) for batch in batches]
        scores = [{key: float(n < most) for n, key in enumerate(ids)} for most in right]
        return [Evaluation(some, dict.fromkeys(some, Usage(frames=8))) for some in scores]

    rewrite = base.replace("= 0\n", "= 2\n", 14)
    edits = iter([rewrite, *(base.replace(line, line.replace("= 0", "= 1")) for line in lines[14:])])

    def propose(brief):
        return [Proposal("edit", source, "base") for source in islice(edits, len(brief.slots))]

    parts = MagicMock(propose=propose, evaluate=evaluate, question_ids=ids, videos=ids)
    search = Search(parts, parts, parts, SearchSettings(stop_alpha=None))
    search.score_seeds([Proposal("base", base)])
    run_cycle(search, search.seeds[0], 42)
    assert (search.evolved[-1].name[4:], search.evolved[-1].proposal.source.count("= 1\n")) == ("cross", 6)


def test_the_last_cross_avoids_two_edits_that_crash_together():
    class Adder(Proposer):
        def propose(self, brief):
            names = [next(self.names) for _ in brief.slots]
            base = parse(brief.reference.proposal.source)
            return [Proposal(name, base.with_parts(**{name: Part()}).source, "seed") for name in names]

    class Additive(Evaluator):
        def ask(self, source, question_ids):
            parts = parse(source).parts.keys()
            if {"analyze_a", "analyze_b"} <= parts:
                return Evaluation(failure="AttributeError")
            right = 20 + 8 * len(parts & helpful)
            scores = {key: float(int(key[1:]) < right) for key in question_ids}
            return Evaluation(scores, dict.fromkeys(scores, Usage(frames=16)))

    helpful = {f"{family}_{letter}" for family in ("analyze", "render", "perceive") for letter in "abc"}
    proposer = Adder(0, "blindfolded")
    proposer.names = cycle(MECHANISMS)
    evaluator = Additive(World(Kind(questions=QUESTIONS), 0))
    search = Search(proposer, evaluator, Ledger(), SearchSettings(stop_alpha=None))
    search.score_seeds([Proposal("seed", SEEDS["uniform"].source)])
    best = run_cycle(search, search.seeds[0], 48)
    assert any(candidate.failed for candidate in search.evolved)
    assert len(parse(best.proposal.source).parts) == 7  # of the 8 that are crossed


def test_pooling_tells_a_true_edit_from_a_lucky_one():
    held = [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    scores = [60, 62, 63, 60, 61, 62, 59, 61]  # the first adds 2; the second takes 1, but was lucky alone
    pooled = pool(held, scores, 3, noise_pp=1)
    assert 0 < pooled.effects[0] < 1  # its plain contrast is 1
    assert pooled.effects[0] > pooled.effects[1]
    assert 0 in held[pooled.scores.argmax()]


def test_pooling_keeps_large_effects_among_few_questions_and_asks_more_of_small_ones():
    held = [tuple(np.flatnonzero(row)) for row in np.random.default_rng(0).random((30, 4)) < 0.5]
    effects = np.array([15, -20, 10, 0])
    pooled = pool(held, [50 + effects[list(edits)].sum() for edits in held], 4, noise_pp=6)
    assert pooled.effects == pytest.approx(effects, abs=1)
    assert (pool(held, [50] * 30, 4, noise_pp=1).effects < 0).all()


def test_costly_crosses_leave_frames_for_scale(monkeypatch):
    crosses = set()

    def noted(name, source, *rest):
        crosses.add(source)
        return Proposal(name, source, *rest)

    class Costly(Evaluator):
        def ask(self, source, question_ids):
            part, usage = super().ask(source, question_ids), Usage(frames=100)
            return replace(part, usages=dict.fromkeys(part.usages, usage)) if source in crosses else part

    monkeypatch.setattr("stages.srsi.crossing.Proposal", noted)
    search, _ = run(evaluator=Costly, total_frames=4000 * QUESTIONS, candidates=1000)
    assert len(crosses) >= 10
    assert sum(c.usage.frames for c in search.objective.ranked(search.evolved) if c.stage == "scale") > 400


def test_smoothing_along_frames_trusts_the_scores_as_far_as_their_noise_allows():
    frames, scores = [16, 32, 64, 128], [70, 70, 69.5, 69]
    assert along_frames(frames, scores, 0.01) == pytest.approx(scores, abs=0.01)
    assert along_frames(frames, scores, 5).argmax() == 3
