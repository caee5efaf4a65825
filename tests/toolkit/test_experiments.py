"""The paper's experiments from end to end, on scripted models."""

import json
import re
from collections import Counter
from pathlib import Path

import mlflow
import pytest

import toolkit
from harness.models.executor import Reply
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support.scripted import ScriptedModels, colour_at, harness, write_video


def candidates(run_id):
    query = f"tags.`vh.search` = '{run_id}' and tags.`vh.kind` = 'candidate'"
    return mlflow.search_runs(search_all_experiments=True, filter_string=query, output_format="list")


def test_the_paper_preset_has_the_paper_s_stage_sizes(project):
    Path("few.jsonl").write_text("".join(json.dumps(row) + "\n" for row in project[:12:2]))
    overrides = {"data.path": "few.jsonl", "cache.dir": "cache", "proposer.backend": "builtin"}
    result = toolkit.evolve("paper", overrides, models=ScriptedModels().models)
    runs = [run.data.tags for run in candidates(result.run_id)]
    sizes, branches = (
        Counter(tags["vh.stage"] for tags in runs),
        Counter(tags["vh.axis"] for tags in runs if "vh.axis" in tags),
    )
    assert (sizes["seed"], sizes["compose"], sizes["merge"]) == (6, 7, 30)
    assert sizes["warm"] in (40, 50)
    assert 5 <= len(branches) <= 7
    assert set(branches.values()) <= {3, 15}
    assert Counter(branches.values())[15] - (len(branches) + 1) // 2 in (0, 1)  # one more with a tie
    assert re.match(r"\d{3}-", result.champion.name)  # a seed never stays champion here


@pytest.mark.parametrize("level", ["blindfolded", "trace", "multimodal"])
def test_what_each_feedback_level_shows(project, monkeypatch, level):
    seen = {}

    class Spy(BuiltinProposer):
        def __init__(self, terms):
            super().__init__(terms)
            seen["frames"] = terms.viewer and (terms.viewer("q000000", [0, 1]), terms.viewer("01-0", [0]))

        def propose(self, brief):
            seen["told"] = repr(brief)
            seen["traces"] = brief.archive[0].evaluation.traces
            return super().propose(brief)

    monkeypatch.setattr("stages.proposers.factory.BuiltinProposer", Spy)
    overrides = {"search.method": "brsi", "search.feedback": level, "search.seeds": "uniform"}
    toolkit.evolve("config.yaml", overrides, models=ScriptedModels().models)
    assert ("in validation" in seen["told"], "in held-out" in seen["told"]) == (level != "blindfolded", False)
    if level != "blindfolded":
        trace = seen["traces"]["q000000"]
        assert (trace.gold, trace.exchanges[0].reply, len(trace.exchanges[0].shown)) == (
            "A",
            trace.prediction,
            4,
        )
    pictures = seen["frames"] and [list(map(colour_at, frames)) for frames in seen["frames"]]
    assert pictures == ([["grey", "red"], []] if level == "multimodal" else None)


def test_a_search_starts_from_a_file_and_an_earlier_champion(project):
    models = ScriptedModels().models
    proposer = BuiltinProposer(Constraints(HarnessSettings(frames=4)))
    first = toolkit.evolve("config.yaml", {"search.method": "brsi"}, proposer=proposer, models=models)
    Path("mine.py").write_text(harness("return ctx.vlm_answer(n_frames=3)"))
    second = toolkit.evolve("config.yaml", [f"search.seeds=mine.py,{first.run_id},aks,aks"], models=models)
    seeds = {
        run.info.run_name: run.data.metrics
        for run in candidates(second.run_id)
        if run.data.tags["vh.stage"] == "seed"
    }
    earlier = re.sub(r"^(?=\d)", "seed-", first.champion.name)
    assert set(seeds) == {"mine", earlier, "aks", "aks+"}
    assert (seeds["mine"]["mean_frames"], seeds[earlier]["val_score"]) == (
        3,
        first.champion.validation,
    )


class Timekeeper(ScriptedModels):
    """Answers with the times of the first and the last red frame that it is shown."""

    def complete(self, requests):
        self.requests += requests
        times = (
            [label.split()[0][1:] for label, p in request.shown if colour_at(p) == "red"]
            for request in requests
        )
        return [Reply(f"[{red[0]}, {red[-1]}]" if red else "I do not see it.", {}) for red in times]


@pytest.fixture
def moments(project):
    rows = []
    for number in range(8):
        start = 10 + 7 * number
        write_video(
            Path(f"m{number}.mp4"), ["red" if start <= frame <= start + 12 else "grey" for frame in range(81)]
        )
        spans, split = [[0, 1], [start / 2, start / 2 + 6]], "held-out" if number % 2 else "validation"
        rows.append(
            {
                "video": f"m{number}.mp4",
                "question": "When is it red?",
                "spans": spans,
                "split": split,
                "category": f"c{number // 4}",
            }
        )
    Path("moments.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"data.path": "moments.jsonl", "cache.dir": "cache", "search.candidates": 15}


def test_grounding_is_scored_by_iou_with_its_own_defaults(moments):
    Path("fixed.py").write_text(harness("return (5, 8)"))
    models = Timekeeper()
    fixed = toolkit.evaluate(
        "fixed.py", "default", moments, split="all", predictions="out.jsonl", models=models.models
    )
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [(row["prediction"], row["score"]) for row in rows[:2]] == [([5, 8], 0.5), ([5, 8], 0)]
    assert (fixed.score, fixed.categories["category"]["c0"].score) == (6.25, 12.5)
    assert toolkit.evaluate("uniform", "default", moments, models=models.models).mean_frames == 32
    assert {request.max_tokens for request in models.requests} == {64}


def test_a_search_on_grounding(moments):
    result = toolkit.evolve(
        "default", {**moments, "harness.frames": 8, "search.stop_alpha": None}, models=Timekeeper().models
    )
    runs = candidates(result.run_id)
    assert {run.data.tags["vh.status"] for run in runs} == {"scored"}
    assert 50 < result.champion.held_out <= 100
    assert {run.data.metrics.get("verdict", 0) % 25 for run in runs} == {0}  # verdicts count IoU ≥ 0.5
    assert any(run.data.metrics["val_score"] % 25 for run in runs)  # and selection the mean
