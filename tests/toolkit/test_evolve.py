"""One whole search with scripted models, through the real sandbox, video, MLflow and Optuna."""

import json
from collections import Counter
from dataclasses import asdict
from statistics import fmean
from types import SimpleNamespace

import mlflow
import numpy as np
import optuna
import pytest

import toolkit
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support.scripted import ScriptedModels
from tests.support.spies import MARKER, Spy
from toolkit.progress import Progress
from toolkit.terminal.show import show


class Watcher(Progress):
    """Looks at MLflow and at the model's requests while the search runs."""

    def __init__(self, models):
        self.models, self.prompts_so_far, self.midway = models, [], None

    def started(self, run_id):
        self.run_id = run_id

    def recorded(self, candidate):
        self.prompts_so_far = [request.prompt for request in self.models.requests]
        if candidate.stage == "probe" and not self.midway:
            self.midway = toolkit.analyze(self.run_id)


@pytest.fixture(scope="module")
def search(lay_out, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    lay_out(folder, MARKER)
    models = ScriptedModels()
    spy, watcher = Spy(), Watcher(models)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = toolkit.evolve("config.yaml", proposer=spy, models=models.models, progress=watcher)
        client = mlflow.MlflowClient()
        runs = {
            run.info.run_id: run
            for run in client.search_runs([client.get_run(result.run_id).info.experiment_id])
        }
        candidates = [run for run in runs.values() if run.data.tags["vh.kind"] == "candidate"]
        yield SimpleNamespace(**locals())


def artifact(run, name):
    return mlflow.artifacts.load_text(f"{run.info.artifact_uri}/{name}")


def table(run, name):
    content = json.loads(artifact(run, name))
    return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def test_no_content_reaches_the_proposer(search):
    told = repr(search.spy.told)
    assert "Exception at line 6" in told
    assert "Usage(frames=" in told
    assert MARKER not in told
    assert "flashes" not in told
    assert any(MARKER in request.prompt for request in search.models.requests)


def test_no_held_out_question_is_asked_before_the_search_ends(search):
    assert any("in validation" in prompt for prompt in search.watcher.prompts_so_far)
    assert not any("in held-out" in prompt for prompt in search.watcher.prompts_so_far)
    assert any("in held-out" in request.prompt for request in search.models.requests)


def test_the_forecast_is_tracked_before_any_held_out_score(search):
    def logged(run_id, metric):
        return search.client.get_metric_history(run_id, metric)[0].timestamp

    scored = [run.info.run_id for run in search.candidates if "held_out_score" in run.data.metrics]
    assert logged(search.result.run_id, "forecast_low") <= min(
        logged(run, "held_out_score") for run in scored
    )


def test_runs_nest_as_search_stage_branch_candidate(search):
    def kinds(run):
        parent = run.data.tags.get("mlflow.parentRunId")
        return [*(kinds(search.runs[parent]) if parent else []), run.data.tags["vh.kind"]]

    for run in search.candidates:
        branch = ["branch"] if run.data.tags["vh.stage"] in ("probe", "race") else []
        assert kinds(run) == ["search", "stage", *branch, "candidate"]
        assert ("vh.axis" in run.data.tags) == bool(branch)
        assert run.data.tags["vh.search"] == search.result.run_id
    stages = Counter(run.data.tags["vh.stage"] for run in search.candidates)
    assert stages == {
        "seed": 6,
        "warm": 5,
        "probe": 4,
        "race": search.result.candidates - 13,
        "compose": 3,
        "merge": 1,
    }
    assert "RUNNING" not in {run.info.status for run in search.runs.values()}


def test_metrics_follow_from_the_tracked_tables(search):
    evolved = [run for run in search.candidates if "verdict" in run.data.metrics]
    assert len(evolved) == search.result.candidates - 1
    for run in evolved:
        rows, metrics = table(run, "traces.json"), run.data.metrics
        reference = {
            row["id"]: row for row in table(search.runs[run.data.tags["vh.reference"]], "traces.json")
        }
        flips = [row["score"] - reference[row["id"]]["score"] for row in rows]
        score = {"scored": "val_score", "stopped": "partial_score"}[run.data.tags["vh.status"]]
        assert (len(rows) == 12) == ("val_score" in metrics)
        assert {"id", "video", "category", "prediction", "probabilities", "frames", "calls"} <= set(rows[0])
        assert metrics[score] == pytest.approx(100 * fmean(row["score"] for row in rows))
        assert metrics["mean_frames"] == pytest.approx(fmean(row["frames"] for row in rows))
        assert (metrics["verdict"], metrics["footprint"]) == pytest.approx(
            (100 * fmean(flips), np.count_nonzero(flips))
        )
        changed = artifact(run, "candidate.py") != artifact(
            search.runs[run.data.tags["vh.parent"]], "candidate.py"
        )
        assert artifact(run, "diff.patch").startswith("--- a/candidate.py") == changed


def test_a_crash_is_a_failed_run_with_no_score(search):
    (failed,) = [run for run in search.candidates if run.data.tags["vh.status"] == "failed"]
    assert (failed.info.run_name, failed.info.status, failed.data.metrics) == ("001-leaker", "FAILED", {})


def test_the_search_keeps_its_config_data_and_reports(search):
    top = search.runs[search.result.run_id]
    reports = {file.path for file in search.client.list_artifacts(top.info.run_id, "reports")}
    assert reports == {
        f"reports/{name}.json"
        for name in ("warm", "nominate", "probe", "race", "compose", "merge", "audit", "spent")
    }
    assert len(table(top, "questions.json")) == 24
    assert json.loads(artifact(top, "data.json"))["fingerprint"] == top.data.tags["vh.data"]
    assert json.loads(artifact(top, "summary.json")) == json.loads(json.dumps(asdict(search.result)))
    assert top.data.tags["vh.format"] == "2"


def test_the_race_is_in_optuna_s_storage(search):
    studies = optuna.get_all_study_summaries("sqlite:///optuna.db")
    assert sum(study.n_trials for study in studies) == sum(
        "vh.axis" in run.data.tags for run in search.candidates
    )
    assert len(studies) == 4


def test_the_champion_is_set_beside_the_simple_seeds_at_its_frames(search, capsys):
    champion = search.result.champion
    matched = [one.against for one in search.result.comparisons if one.matched] + [champion]
    assert {"uniform", "clip_topk"} <= {one.name.partition("@")[0] for one in matched}
    assert {round(one.mean_frames) for one in matched} == {round(champion.mean_frames)}
    for one in search.result.comparisons:
        assert one.held_out.gain_pp == pytest.approx(champion.held_out - one.against.held_out)
    show(search.result)
    summary = " ".join(capsys.readouterr().out.split())
    assert f"vh-toolkit analyze --run-id {search.result.run_id}" in summary
    assert "12 + 12 questions can show very little" in summary


def test_the_champion_s_calls_are_traced(search):
    top = search.runs[search.result.run_id]
    traces = search.client.search_traces(
        locations=[top.info.experiment_id], run_id=search.result.champion.run_id
    )
    assert len(traces) == 10
    whole, call, *_ = sorted(traces[0].data.spans, key=lambda span: span.start_time_ns)
    assert (whole.name, whole.outputs["score"] in (0, 1)) == (search.result.champion.name, True)
    assert "in validation" in whole.inputs["question"]
    assert call.inputs["frames"][0].endswith("seconds>")
    assert call.outputs["reply"]


def test_every_call_is_booked_to_a_phase(search, capsys):
    spent = {phase.phase: phase for phase in search.result.spent}
    assert list(spent)[:6] == ["set-up", "seeds", "warm-up", "branches", "compose", "merge"]
    assert sum(phase.paid_calls for phase in spent.values()) == len(search.models.requests)
    assert sum(phase.seconds for phase in spent.values()) <= search.result.seconds
    assert spent["seeds"].proposing_s == 0 < spent["warm-up"].proposing_s < spent["warm-up"].seconds
    assert search.runs[search.result.run_id].data.metrics["calls"] == sum(one.calls for one in spent.values())


def test_the_blind_control_takes_the_video_away(search):
    run = search.runs[search.result.champion.run_id]
    blind, swapped = table(run, "no_frames.json"), table(run, "other_video.json")
    assert [row["id"] for row in blind] == [row["id"] for row in table(run, "held_out.json")]
    assert ({row["frames"] for row in blind}, {row["prediction"] for row in blind}) == ({0}, {"A"})
    assert all(row["frames"] for row in swapped)
    assert fmean(row["score"] for row in swapped) < search.result.champion.held_out / 100 - 0.3
    assert search.result.warnings == []


def test_analyze_works_while_the_search_runs(search):
    midway = search.watcher.midway
    assert [(stage.stage, stage.candidates) for stage in midway.stages] == [
        ("seed", 6),
        ("warm", 5),
        ("probe", 1),
    ]
    assert midway.beta is None
    assert "held-out" in midway.missing["beta"]


def test_a_search_s_id_stands_for_its_champion_and_its_config(search):
    result = toolkit.evaluate(search.result.run_id, split="held-out", models=search.models.models)
    assert (result.harness, result.score) == (search.result.champion.name, search.result.champion.held_out)


def test_a_proposer_s_own_attributes_are_left_alone_and_the_race_may_stay_in_memory(project):
    class Wrapper:
        def __init__(self):
            self._inner = BuiltinProposer(Constraints(HarnessSettings(frames=4), 256))

        def __getattr__(self, name):
            return getattr(self._inner, name)

        @property
        def best(self):
            raise AssertionError

    settings = {"search.race_storage": "sqlite:///:memory:", "search.audit": 0, "search.seeds": "uniform"}
    result = toolkit.evolve("config.yaml", settings, proposer=Wrapper(), models=ScriptedModels().models)
    assert [phase.phase for phase in result.spent][-4:] == ["merge", "held-out", "report", "tracing"]
