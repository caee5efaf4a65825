"""`analyze` and `compare` on tracked searches, with nothing left but the tracking store."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import mlflow
import numpy as np
import pytest
from click.testing import CliRunner
from pydantic_core import to_jsonable_python

import toolkit
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support import puppet
from tests.support.scripted import ScriptedModels, harness
from toolkit.cli import main
from toolkit.data.questions import Question
from toolkit.progress import Progress
from toolkit.search.audit import audit_part, donors_of


def cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def words(result):
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


@pytest.fixture(scope="module")
def searches(lay_out, tmp_path_factory):
    """Two searches by each method, in a folder that has since lost its data and been moved."""
    folder = tmp_path_factory.mktemp("searches")
    lay_out(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        puppet.write_questions(300, 420)
        # In the paper's plan most candidates can be stopped, so the first search's audit draws some.
        plain = {"search.opening": None, "search.cycle": None, "search.scale": 0, "search.stop_alpha": 0.1}
        plans = [("srsi", 0, 45, plain), ("srsi", 1, 45, {}), ("brsi", 0, 15, {}), ("brsi", 1, 15, {})]
        results = [
            puppet.evolve({"search.method": method, "search.seed": seed, "search.candidates": size, **more})
            for method, seed, size, more in plans
        ]
        moved = tmp_path_factory.mktemp("moved")
        for name in ("mlflow.db", "mlruns"):
            shutil.move(name, moved)
        patch.chdir(moved)
        first = toolkit.analyze(results[0].run_id)
        runs = mlflow.search_runs(search_all_experiments=True, output_format="list")
        runs = {run.info.run_id: run for run in runs if run.data.tags.get("vh.search") == first.run_id}
        yield SimpleNamespace(results=results, ids=[one.run_id for one in results], first=first, runs=runs)


def report(run_id, name):
    return json.loads(mlflow.artifacts.load_text(f"runs:/{run_id}/reports/{name}.json"))


def scores(run, *names):
    listed = {file.name for file in Path(run.info.artifact_uri).iterdir()}
    name = next(name for name in names if name in listed)
    table = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/{name}")
    return {row[0]: 100 * row[table["columns"].index("score")] for row in table["data"]}


def test_the_audit_gives_beta_and_inflation_by_their_definitions(searches):
    runs, result = searches.runs, searches.first
    sample = [run for run in runs.values() if "vh.audited" in run.data.tags]
    assert len(sample) == 20
    assert "stopped" in {run.data.tags["vh.status"] for run in sample}
    part = next(scores(run, "audit.json") for run in sample if "audit_score" in run.data.metrics)
    assert len(part) == 300

    def both(run):
        validation, held_out = (
            scores(run, "completed.json", "traces.json"),
            scores(run, "held_out.json", "audit.json"),
        )
        assert len(validation) == 300
        return np.array([list(validation.values()), [held_out[key] for key in part]])

    own = np.array([both(run) for run in sample])
    verdicts = own - [both(runs[run.data.tags["vh.reference"]]) for run in sample]
    sound = own.mean(axis=2)[own[:, 0].mean(axis=1) >= searches.results[0].best_seed.validation - 10]
    assert result.beta == pytest.approx(np.polyfit(*sound.T, 1)[0])
    assert result.inflation == pytest.approx(
        np.diff(verdicts[verdicts[:, 0].any(axis=1)].mean(axis=(0, 2)))[0]
    )
    assert result.beta_interval[0] < result.beta < result.beta_interval[1]
    assert result.beta + result.fit_share + result.noise_share == pytest.approx(1)


def test_it_agrees_with_what_the_search_itself_found(searches):
    result, evolved = searches.first, searches.results[0]
    (found,) = result.searches
    full = [run.data.metrics for run in searches.runs.values() if "val_score" in run.data.metrics]
    assert result.verdict_noise == pytest.approx(fmean(m["verdict_se"] for m in full if m.get("footprint")))
    assert result.gap == pytest.approx(evolved.champion.validation - evolved.champion.held_out)
    assert found.over_best_seed.held_out.interval == pytest.approx(evolved.comparisons[0].held_out.interval)
    assert {one.against.name for one in found.matched} == {
        c.against.name for c in evolved.comparisons if c.matched
    }

    def rounded(content):
        return json.loads(
            json.dumps(to_jsonable_python(content)), parse_float=lambda text: round(float(text), 6)
        )

    race, compose = report(result.run_id, "race")["axes"], report(result.run_id, "compose")
    assert rounded(found.warm_up) == rounded(report(result.run_id, "warm")["evidence"])
    assert rounded({axis.name: axis.effect for axis in found.race if axis.raced}) == rounded(
        {name: axis["effect"] for name, axis in race.items()}
    )
    assert rounded([found.lattice.contrasts, found.lattice.interactions, found.lattice.gate_pick]) == rounded(
        [compose["factorial"], compose["interactions"], compose["gate_pick"]]
    )
    assert found.lattice.main_effects["a"].gain_pp == pytest.approx(compose["factorial"]["a"])


def test_whatever_is_missing_has_its_reason(searches):
    result = toolkit.analyze(searches.ids)
    for part in (result, *result.searches, *result.groups, *result.contrasts):
        absent = {name for name, value in vars(part).items() if value is None} - {
            "report",
            "frame_cap",
            "median_divergence",
        }
        assert absent == set(part.missing)
    assert result.searches[2].missing["race"] == "BRSI has no branches"


def test_the_conclusion_comes_first_and_json_has_the_contract_s_keys(searches):
    gain = searches.results[0].comparisons[0].held_out
    low, high = gain.interval
    opening = (
        f"{gain.gain_pp:+.1f} points over the best seed on held-out, 95% interval {low:z.1f} to {high:z.1f}"
    )
    assert words(cli("analyze", "--run-id", searches.results[0].champion.run_id)).startswith(opening)
    printed = json.loads(cli("analyze", "--run-id", searches.ids[0], "--json", "--gain", "2").stdout)
    assert all(
        printed[key] is not None
        for key in ("power", "beta", "noise_share", "fit_share", "inflation", "stages")
    )
    assert printed["questions_needed"] == pytest.approx(searches.first.questions_needed / 4, abs=1)


def test_searches_are_grouped_and_the_groups_tested(searches):
    result = toolkit.analyze([*searches.ids[::-1], searches.results[0].champion.run_id])
    held_out = [one.champion.held_out for one in searches.results]
    assert [(group.name, len(group.run_ids)) for group in result.groups] == [
        ("srsi blindfolded", 2),
        ("brsi multimodal", 2),
    ]
    (contrast,) = result.contrasts
    assert contrast.held_out.difference == pytest.approx(fmean(held_out[:2]) - fmean(held_out[2:]))
    frames = [one.champion.mean_frames for one in searches.results]
    assert contrast.matched_budget.frames == pytest.approx(min(fmean(frames[:2]), fmean(frames[2:])))
    assert contrast.matched_budget.questions >= 300
    assert [one.held_out_reuse.searches for one in result.searches] == [3, 2, 1, 0]
    assert all(one.winner_forecast for one in result.searches)
    assert "already used by 3 earlier searches" in searches.results[3].warnings[-1]
    printed = words(cli("analyze", *(f"--run-id={one}" for one in searches.ids), "--report", "all.html"))
    assert f"srsi blindfolded is {contrast.held_out.difference:+.1f} points over brsi multimodal" in printed
    assert Path("all.html").read_text().count("<section>") == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--report", "mlflow.db"], ".html"),
        (["--report", "no/such.html"], "folder"),
        (["--gain", "nan"], "--gain"),
    ],
)
def test_bad_options_are_named(searches, arguments, cause):
    result = cli("analyze", "--run-id", searches.ids[0], *arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_parent_runs_hold_best_so_far_curves(searches):
    client = mlflow.MlflowClient()
    for run in searches.runs.values():
        if run.data.tags["vh.kind"] in ("stage", "branch"):
            below = [
                one
                for one in searches.runs.values()
                if one.data.tags["mlflow.parentRunId"] == run.info.run_id
            ]
            curve = [point.value for point in client.get_metric_history(run.info.run_id, "best_val_score")]
            assert curve == sorted(curve)
            assert (
                curve[-1:]
                >= sorted(one.data.metrics["val_score"] for one in below if "val_score" in one.data.metrics)[
                    -1:
                ]
            )


def test_compare_needs_only_the_ledger(searches):
    evolved = searches.results[0]
    result = toolkit.compare(evolved.best_seed.run_id, evolved.run_id)
    held_out, validation = result.splits
    assert (held_out.questions, validation.questions, result.b.name) == (420, 300, evolved.champion.name)
    assert held_out.gain.interval == pytest.approx(evolved.comparisons[0].held_out.interval)
    assert len(held_out.flipped) == held_out.flips.fixed + held_out.flips.broken > 0
    assert all((one.b == "A") == one.fixed and "scene" in one.question for one in held_out.flipped)
    printed = words(cli("compare", evolved.best_seed.run_id, evolved.run_id))
    assert printed.startswith(f"{evolved.champion.name} is {held_out.gain.gain_pp:+.1f} points over")
    assert f"+++ b/{evolved.champion.name}" in printed


class Shortcut(BuiltinProposer):
    """Its first proposal picks an option by its wording, and quotes validation questions."""

    def __init__(self, quoted):
        super().__init__(Constraints(HarnessSettings(frames=4), 256))
        comments = [f"# {question}" for question in quoted]
        self._source = harness(*comments, "return 'ABCDE'[['Unable' in o for o in ctx.options].index(True)]")

    def propose(self, brief):
        return [replace(proposal, source=self._source) for proposal in super().propose(brief)]


def test_a_gain_from_the_text_is_called_a_shortcut(project):
    for row in project:
        row |= {
            "options": [*row["options"], "Unable to answer"],
            "answer": "E",
            "question": f"What is in part {row['id']} here?",
        }
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in project))
    proposer = Shortcut(row["question"] for row in project if row["split"] == "validation")
    result = toolkit.evolve(
        "config.yaml", {"search.method": "brsi"}, proposer=proposer, models=ScriptedModels().models
    )
    floor, shortcut, quoting = result.warnings
    assert "no better than always giving the same answer, which scores 100.0%" in floor
    assert shortcut.startswith(
        "A shortcut in the text: with no frames, the champion still beats the best seed by 100.0"
    )
    assert "quotes validation questions 2.0 times" in quoting
    found = toolkit.analyze(result.run_id)
    assert shortcut in found.conclusions
    assert [(one.shortcut, one.needs_video.gain_pp) for one in found.searches[0].controls.values()] == [
        (True, 0)
    ] * 2


def test_a_search_can_be_analysed_at_every_moment_and_after_ctrl_c(project):
    class Watcher(Progress):
        run_id, openings = None, []

        def started(self, run_id):
            self.run_id = run_id

        def doing(self, activity):
            if self.run_id:
                self.openings.append(toolkit.analyze(self.run_id).conclusions[0])
            if activity.startswith("audit"):
                raise KeyboardInterrupt

        def round(self, status):
            report = "r.html" if status.stage in ("seed", "race") else None
            self.openings.append(toolkit.analyze(self.run_id, report=report).conclusions[0])

    with pytest.raises(KeyboardInterrupt):
        toolkit.evolve("config.yaml", models=ScriptedModels().models, progress=(watcher := Watcher()))
    assert all("still running" in opening for opening in watcher.openings[:-1])
    assert "still running" in Path("r.html").read_text()
    result = toolkit.analyze(watcher.run_id)
    assert (result.searches[0].state, result.beta, result.gap is None) == ("interrupted", None, False)
    assert "no audit" in result.missing["inflation"]
    json.dumps(asdict(result), allow_nan=False)


def test_compare_evaluates_what_is_not_tracked_and_keeps_text_as_text(project, capsys):
    from toolkit.terminal.show import show

    Path("mine.py").write_text(harness("# \x1b[2J[bold]", "return ctx.vlm_answer(range(ctx.n_frames))"))
    models = ScriptedModels()
    result = toolkit.compare("uniform", "mine.py", "config.yaml", models=models.models)
    assert [(one.split, one.b_score, one.b_frames) for one in result.splits] == [("validation", 100, 24)]
    assert not any("held-out" in request.prompt for request in models.requests)
    texts = {row["id"]: row["question"] for row in project}
    assert (flipped := result.splits[0].flipped) and all(one.question == texts[one.id] for one in flipped)
    show(result)
    assert "\ufffd[2J[bold]" in capsys.readouterr().out
    again = toolkit.compare(result.a.run_id, "mine.py", models=models.models)
    assert (again.a, again.splits) == (result.a, result.splits)

    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in project[2:]))
    with pytest.raises(toolkit.InputError, match="different data"):
        toolkit.compare(result.a.run_id, "mine.py", models=models.models)


def question(number, video, group=""):
    return Question(
        str(number), "", video, Path(video), "", (), "", "held-out", group=group, unit=group or video
    )


def test_a_donor_is_another_video_of_another_group():
    rows = [
        question(0, "a", "x"),
        question(1, "a", "x"),
        question(2, "b", "x"),
        question(3, "c"),
        question(4, "c"),
    ]
    assert {key: donor.video for key, donor in donors_of(rows).items()} == dict(
        zip("01234", "cccbb", strict=True)
    )
    assert donors_of(rows[:3]) == {}


def test_the_audit_s_part_is_whole_videos_and_at_least_two():
    rows = [question(number, f"v{number // 5}") for number in range(50)]
    assert [len(audit_part(rows, size)) for size in (1, 11, 99)] == [10, 15, 50]
