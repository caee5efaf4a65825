"""What earlier releases stored still opens.

The archives are in tests/fixtures.
format_1.tar.xz holds the tracking store and race storage of a 15-candidate search on `lay_out`'s project,
made with scripted models by commit b6e63e1, in a folder that no longer exists. format_2.tar.xz is the same
by commit b157d88, with an audit of 3, and a second search that Ctrl-C stopped. format_2_journal.tar.xz
is a whole project by commit c2496a5, without its cache: a finished search, its exported champion, a search
that Ctrl-C stopped after 12 candidates, and in paid.json the calls that this one had made.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import optuna
import pytest

import toolkit
from harness.cache import content_key
from tests.support.scripted import OPTIONS, ScriptedModels, unpack
from toolkit.tracking.records import tracked_config
from toolkit.tracking.store import Tracker

SEARCH = "c150002cef2f4ab8b1afc19ad07bc677"
FINISHED_2, STOPPED_2 = "8607aba549484a81b0bc1b23a9f41bd7", "2fc7cf2bb1684cdab7d2b84c7ee2fb87"
FINISHED, STOPPED = "0a5424c1dd9f473794f0a8d31370ea6e", "04a609d1c39f4d93ad49a2191a510d96"


@pytest.fixture
def format_1(project):
    unpack("format_1")


def test_a_search_of_format_1_gives_the_figures_that_it_gave(format_1):
    result = toolkit.analyze(SEARCH, report="report.html")
    assert (result.questions, result.verdict_noise, result.power, result.gap) == pytest.approx(
        (12, 17.81726, 0.029225, 0), abs=1e-5
    )
    assert [stage.candidates for stage in result.stages] == [6, 5, 4, 3, 3, 1]
    assert "no audit" in result.missing["beta"]
    (found,) = result.searches
    assert (found.champion.name, found.lattice.gate_pick) == ("clip_topk", "001-keep_relevant+count_8")
    assert "class ClipTopK" in toolkit.compare(SEARCH, found.matched[0].against.run_id).diff
    assert sum(study.n_trials for study in optuna.get_all_study_summaries("sqlite:///optuna.db")) == 7


def test_its_champion_runs_and_new_searches_join_it(format_1):
    models = ScriptedModels().models
    assert toolkit.evaluate(SEARCH, split="held-out", models=models).score == 100
    result = toolkit.analyze([SEARCH, toolkit.evolve("config.yaml", models=models).run_id])
    assert vars(result.searches[1].held_out_reuse) == {"searches": 1, "evaluations": 1}
    assert result.beta == result.searches[1].figures.beta


def test_a_later_format_is_refused(format_1):
    mlflow.MlflowClient().set_tag(SEARCH, "vh.format", "99")
    with pytest.raises(toolkit.InputError, match="later release"):
        toolkit.analyze(SEARCH)


def test_a_copied_folder_uses_its_own_artifacts(format_1, tmp_path_factory, monkeypatch):
    toolkit.analyze(SEARCH)
    copy = shutil.copytree(Path(), tmp_path_factory.mktemp("copy") / "a b")
    monkeypatch.chdir(copy)
    assert toolkit.analyze(SEARCH).gap == 0
    with closing(sqlite3.connect("mlflow.db")) as database:
        assert all(uri.startswith(str(copy)) for (uri,) in database.execute("SELECT artifact_uri FROM runs"))


def test_tracked_paths_follow_the_folder_unless_they_are_left_behind(format_1, tmp_path_factory, monkeypatch):
    first, models = Path.cwd(), ScriptedModels().models
    run_id = toolkit.evaluate("uniform", "config.yaml", models=models).run_id
    copy = tmp_path_factory.mktemp("copy") / "a b"
    shutil.copytree(first, copy, ignore=shutil.ignore_patterns("cache"))
    monkeypatch.chdir(copy)
    for one, cache in ((SEARCH, copy), (run_id, first)):
        config = tracked_config(Tracker(create=False), one)
        assert (config.data.path, config.cache.dir) == (copy / "questions.jsonl", cache / "cache")

    monkeypatch.chdir(moved := copy.rename(copy.with_name("moved")))
    assert toolkit.show(run_id, "00-0", models=models).differences == []
    monkeypatch.chdir(first)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{moved}/mlflow.db")
    assert tracked_config(Tracker(create=False), run_id).data.path == moved / "questions.jsonl"


def test_resuming_a_search_of_format_1_points_to_analyze(format_1):
    with pytest.raises(toolkit.InputError, match=f"analyze --run-id {SEARCH}"):
        toolkit.evolve(resume=SEARCH)


def test_searches_of_format_2_open_and_only_the_finished_one_resumes(project):
    unpack("format_2")
    result = toolkit.analyze(FINISHED_2, report="report.html")
    assert (result.questions, result.verdict_noise, result.power, result.gap) == pytest.approx(
        (12, 25, 0.027954, 0), abs=1e-5
    )
    assert [stage.candidates for stage in result.stages] == [6, 5, 4, 3, 3, 1]
    assert sum(study.n_trials for study in optuna.get_all_study_summaries("sqlite:///optuna.db")) == 7
    assert [(one.state, one.resumable) for one in toolkit.runs().runs] == [
        ("killed", False),
        ("finished", False),
    ]

    resumed = toolkit.evolve(resume=FINISHED_2)
    assert (resumed.candidates, resumed.champion.name, resumed.champion.held_out) == (16, "clip_topk", 100)
    with pytest.raises(toolkit.InputError, match="kept no journal"):
        toolkit.evolve(resume=STOPPED_2)


@pytest.fixture
def with_journal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unpack("format_2_journal")
    return ScriptedModels()


def test_a_stopped_search_of_format_2_goes_on_in_its_own_run_and_pays_for_no_call_again(with_journal):
    resumed = toolkit.evolve(resume=STOPPED, models=with_journal.models)
    whole = toolkit.evolve(resume=FINISHED)
    assert (resumed.run_id, resumed.candidates) == (STOPPED, 16)
    assert (resumed.champion.name, resumed.champion.held_out) == (whole.champion.name, 100)
    asked = {content_key(one.prefix, one.prompt, one.max_tokens)[:12] for one in with_journal.requests}
    assert asked and asked.isdisjoint(json.loads(Path("paid.json").read_text()))
    ours, theirs = (toolkit.analyze(one) for one in (STOPPED, FINISHED))
    assert [stage.candidates for stage in ours.stages] == [stage.candidates for stage in theirs.stages]


def test_an_exported_harness_of_format_1_answers_under_its_own_settings(with_journal):
    answer = toolkit.ask("champion.py", "v2.mp4", "Which colour?", OPTIONS, models=with_journal.models)
    assert (answer.option, answer.frames) == ("green", 4)


def test_evaluate_keeps_an_exported_file_s_limits_where_the_config_sets_none(with_journal):
    Path("short.py").write_text(Path("champion.py").read_text().replace("tokens: 16", "tokens: 5"))
    toolkit.evaluate("short.py", "config.yaml", models=with_journal.models)
    assert {one.max_tokens for one in with_journal.requests} == {5}
