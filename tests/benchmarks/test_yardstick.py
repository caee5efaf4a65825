"""The yardstick is frozen, fair to every method, and drives the real stages."""

import json
import random
from collections import Counter
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest
from click.testing import CliRunner

from harness.guard import violations
from stages.protocols import Brief, EvaluationRequest
from stages.records import Evaluation
from stages.slots import Slot
from tests.benchmarks.yardstick.__main__ import main
from tests.benchmarks.yardstick.adapter import search_with
from tests.benchmarks.yardstick.rivals import candidate_of, child_of
from tests.benchmarks.yardstick.trials import RIVALS, Trial, run
from tests.support.world.designs import DOSES, MECHANISMS, N_VARIANTS, SEEDS, Design, Part, parse
from tests.support.world.evaluator import Evaluator, OutOfFramesError
from tests.support.world.proposer import Habits, Proposer
from tests.support.world.world import World
from tests.support.world.worlds import (
    REPORT_SEEDS,
    REPORT_WORLDS,
    TUNE_SEEDS,
    TUNE_WORLDS,
    WORLDS,
    Kind,
)
from toolkit.config.loading import load_config

FROZEN_WORLD = "536ab1bd3ae320fb"
FROZEN_PAPER = "c89a2b6558eb788f"


def digest(content):
    return sha256(repr(content).encode()).hexdigest()[:16]


def lineage(world, steps, feedback="multimodal"):
    """A chain of proposals, each a child of the one before."""
    proposer, evaluator = Proposer(world.seed, feedback), Evaluator(world)
    sources = [SEEDS["clip_topk"].source]
    for _ in range(steps):
        evaluation = evaluator.ask(sources[-1], evaluator.question_ids)
        sources.append(child_of(proposer, candidate_of("parent", sources[-1], evaluation)))
    return list(map(parse, sources))


@pytest.fixture(scope="module")
def paper():
    world = World(Kind(), 0)
    settings, videos = load_config("paper").search, world.videos("validation")
    return search_with(settings, Proposer(0, "blindfolded"), Evaluator(world), videos)[0]


def test_the_worlds_and_the_proposer_are_frozen():
    outcomes = [WORLDS, [kind.budget for kind in WORLDS.values()], Habits(), [o for _, o in RIVALS.values()]]
    for seed, kind in enumerate(WORLDS.values()):
        world = World(kind, seed)
        outcomes.append(f"{world.optimum:.4f}")
        for design in lineage(world, 15):
            answers = [world.answers(design, side).tolist() for side in ("validation", "held_out")]
            outcomes.append((design.source, f"{world.true_score(design):.4f}", answers))
    assert digest(outcomes) == FROZEN_WORLD


def test_the_paper_s_search_is_frozen(paper):
    assert digest([(c.stage, c.proposal.source, f"{c.score:.2f}") for c in paper.evolved]) == FROZEN_PAPER


def test_proposals_pass_the_guard_the_audits_the_axes_and_the_merge(paper):
    warm = [candidate for candidate in paper.evolved if candidate.stage == "warm"]
    assert [c.name for c in paper.evolved if c.failed or c.off_axis] == []
    assert {candidate.slot for candidate in warm[3::5]} == {"removal"}
    assert Counter(candidate.slot for candidate in warm[4::5])["intensity"] >= 0.8 * len(warm[4::5])
    assert len(paper.ledger.reports["compose"]["cells"]) == 7


def test_a_design_survives_its_source():
    for design in lineage(World(Kind(), 1), 30):
        assert parse(design.source) == design
        assert violations(design.source) == []


def test_the_seeds_have_the_published_scores_and_costs():
    world = World(Kind(), 2)
    assert [world.true_score(seed) for seed in SEEDS.values()][:3] == pytest.approx([61.6, 63.4, 60.0])
    assert [seed.usage.frames for seed in SEEDS.values()] == [16, 16, 32, 16, 80, 56]


def test_the_true_score_is_the_mean_over_many_new_questions():
    world = World(Kind(held_out=200_000), 3)
    design = lineage(world, 10)[-1]
    assert world.score(design, "held_out") == pytest.approx(world.true_score(design), abs=0.4)


def test_answers_do_not_depend_on_the_batch_and_are_charged_once():
    world, source = World(Kind(), 4), SEEDS["reflect_loop"].source
    piecewise, ids = Evaluator(world, limit=450 * 32), Evaluator(world).question_ids
    late, early = piecewise.evaluate(
        [EvaluationRequest(source, ids[:99:-1]), EvaluationRequest(source, ids[:200])]
    )
    assert {**late.scores, **early.scores} == Evaluator(World(Kind(), 4)).ask(source, ids).scores
    assert piecewise.frames == 450 * 32
    with pytest.raises(OutOfFramesError):
        piecewise.ask(SEEDS["uniform"].source, ids[:1])


def test_fit_grows_with_feedback_and_touches_only_wrong_answers_that_were_shown():
    shown = Evaluation({f"q{number:06}": float(number >= 50) for number in range(100)})
    parent, counts = candidate_of("parent", SEEDS["clip_topk"].source, shown), []
    for feedback in ("blindfolded", "multimodal"):
        brief = Brief("brsi", [parent], ["parent"], parent, [Slot()] * 400)
        children = [parse(proposal.source) for proposal in Proposer(0, feedback).propose(brief)]
        fitted = [question for child in children for part in child.parts.values() for question in part.fitted]
        assert max(fitted) < 50
        counts.append(len(fitted))
    assert counts[1] > 1.4 * counts[0]


def test_fit_raises_the_validation_score_alone():
    world = World(Kind(stir_harness=0), 5)
    plain, fitted = SEEDS["clip_topk"], Design().with_parts(retrieve_a=Part(fitted=tuple(range(60))))
    moved = world.answers(fitted, "validation") - world.answers(plain, "validation")
    assert moved[:60].sum() > 10
    assert not moved[60:].any()
    assert np.array_equal(world.answers(fitted, "held_out"), world.answers(plain, "held_out"))


def test_the_optimum_is_what_climbing_reaches_at_best():
    world, rng = World(Kind(interaction_sd=0.2), 6), random.Random(0)
    options = [Part(variant, dose) for variant in range(N_VARIANTS) for dose in DOSES]
    best = {
        name: max(options, key=lambda part: world.true_score(Design().with_parts(**{name: part})))
        for name in MECHANISMS
    }
    design = Design(256)
    for _ in range(1500):
        changes = {name: rng.choice([None, best[name]]) for name in rng.sample(MECHANISMS, 3)}
        design = max(design, design.with_parts(**changes), key=world.true_score)
    assert world.true_score(design) == pytest.approx(world.optimum)


def test_nothing_is_better_or_worse_in_the_world_without_gain():
    world = World(WORLDS["no_gain"], 7)
    assert {world.optimum, *map(world.true_score, lineage(world, 20))} == {world.best_seed_score}


def test_tuning_and_reporting_share_no_world_and_no_seed():
    assert not TUNE_WORLDS.keys() & REPORT_WORLDS.keys()
    assert not set(TUNE_SEEDS) & set(REPORT_SEEDS)


@pytest.mark.parametrize("rival", RIVALS)
def test_a_rival_spends_its_budget_and_no_more(rival):
    if rival in ("gepa", "openevolve"):
        pytest.importorskip(rival)
    trial = Trial(rival, "tune_questions_150", 0, 200_000)
    result = run(trial)
    assert trial.budget - 150 * 256 < result["frames"] <= trial.budget
    assert result["proposals"] > 5
    with pytest.raises(ValueError, match="do not pay for the seeds"):
        run(replace(trial, budget=1000))


def test_the_runner_prints_draws_and_keeps_the_rivals(tmp_path):
    results, picture = tmp_path / "results.jsonl", tmp_path / "gain.png"
    arguments = [
        "best_of_n",
        "default search.feedback=trace",
        "--world",
        "tune_questions_150",
        "--seeds",
        "2",
    ]
    arguments += ["--share", "0.2", "--results", str(results), "--plot", str(picture)]
    first, second = (CliRunner().invoke(main, arguments, catch_exceptions=False) for _ in range(2))
    assert "| default search.feedback=trace |" in first.output
    assert first.output == second.output
    methods = Counter(json.loads(line)["trial"]["method"] for line in results.read_text().splitlines())
    assert methods == {"best_of_n": 2, "default search.feedback=trace": 4}
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["gepa batch=3", "default search.batch=3"])
def test_the_runner_names_a_wrong_setting(method):
    result = CliRunner().invoke(main, [method])
    assert result.exit_code == 2
    assert "batch" in result.output
