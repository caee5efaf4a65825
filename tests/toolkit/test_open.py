"""Open questions through the commands, scored by match or by the user's own function."""

import json
import re
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import toolkit
from harness.cache import DiskStore, Store
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support.scripted import ScriptedModels, harness, write_video
from toolkit.cli import main
from toolkit.config.loading import load_config
from toolkit.data.dataset import read_questions
from toolkit.tracking.store import TRACES, Tracker

COUNTING = """
def score(prediction, answers, question):
    with open("calls.txt", "a") as file:
        print(prediction, question, file=file)
    return 0.75 if answers[0] in prediction else 0
"""


@pytest.fixture
def rows(project, monkeypatch):
    """Every other question has lost its options. The scripted model answers those with "I see red"."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    for row in project[::2]:
        del row["options"]
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in project))
    return project


def evaluate(name="uniform", **data):
    overrides = {"harness.frames": 24} | {f"data.{key}": value for key, value in data.items()}
    return toolkit.evaluate(name, "config.yaml", overrides, models=ScriptedModels().models)


def scorer(body, file="scoring.py"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(body if "def " in body else f"def score(prediction, answers, question):\n {body}")


def test_a_search_on_a_mixed_table_and_its_champion_at_work(rows):
    scorer(COUNTING)
    models, briefs = ScriptedModels().models, []

    class Watched(BuiltinProposer):
        def propose(self, brief):
            briefs.append(repr(brief))
            return super().propose(brief)

    proposer = Watched(Constraints(HarnessSettings(frames=4), 256, kinds=("open", "choice")))
    overrides = ["data.scorer=scoring:score", "search.audit=2"]
    search = toolkit.evolve("config.yaml", overrides, models=models, proposer=proposer)
    tracked = Tracker(create=False).table(search.champion.run_id, TRACES)
    assert {row["score"] for row in tracked} - {0} == {0.75, 1}
    right = next(row for row in tracked if row["score"] == 0.75)
    assert briefs and not re.search("I see|flashes", "".join(briefs))
    calls = Path("calls.txt").read_text().splitlines()
    assert len(calls) == len(set(calls)) > 12

    scorer("raise SystemExit\ndef score(): ...")
    assert toolkit.analyze("latest", report="report.html").questions == 12
    shown = toolkit.show("latest", right["id"], models=models)
    assert (shown.prediction, shown.score) == (f"I see {shown.gold}", 0.75)
    assert shown.differences == []
    assert toolkit.compare("latest", "latest").splits[0].b_score == search.champion.held_out
    assert "scoring" not in Path(toolkit.export("latest").path).read_text()
    write_video(Path("new.mp4"), ["blue"] * 6)
    for name, config in [("champion.py", None), ("champion.py", "config.yaml"), ("latest", "config.yaml")]:
        answer = toolkit.ask(name, "new.mp4", "Colour?", (), config, {"cache.dir": "cache"}, models=models)
        assert (answer.prediction, answer.option) == ("I see blue", None)
    Path("new.csv").write_text("video,question,A,B\nnew.mp4,Colour?,,\nnew.mp4,Colour?,red,blue\n")
    found = toolkit.predict("latest", "new.csv", models=models).predictions
    assert [one.prediction for one in found] == ["I see blue", "B"]


def test_the_match_scores_by_default_and_predictions_stay_text(rows):
    assert evaluate().score == 100
    Path("number.py").write_text(harness("return 7 if ctx.kind == 'open' else 'A'"))
    assert Tracker(create=False).columns(evaluate("number.py").run_id, TRACES, "prediction") == [
        ["7", "A"] * 6
    ]


def test_the_flag_asks_for_words(rows, chat_server):
    settings = ["--config=config.yaml", f"--set=executor.base_url={chat_server.url}"]
    arguments = ["ask", "uniform", str(write_video(Path("new.mp4"), ["red"])), "Colour?", *settings]
    assert CliRunner().invoke(main, [*arguments, "--open"]).stdout == "I see red\n"
    assert CliRunner().invoke(main, arguments).stdout == "no readable answer\n"


def test_the_fingerprint_follows_the_scorer_and_not_its_place(rows):
    def fingerprint(**data):
        return Tracker(create=True).run(evaluate(**data).run_id).data.tags["vh.data"]

    scorer(COUNTING)
    scorer(COUNTING, "moved/scoring.py")
    first = fingerprint(scorer="scoring:score")
    assert first == fingerprint(scorer="moved/scoring.py:score") != fingerprint()
    scorer(COUNTING.replace("0.75", "0.5"))
    assert fingerprint(scorer="scoring:score") != first


@pytest.mark.parametrize("module", ["harness", "analysis.mine", "json", "on_the_path"])
def test_the_scorer_is_found_beside_the_config_or_on_the_path(rows, module, monkeypatch, tmp_path_factory):
    body = "import neighbour\ndef score(*_):\n return neighbour.MARK"
    for file in ("harness.py", "analysis/mine.py", "json.py", "site/on_the_path.py"):
        scorer(body, file)
    for folder in (".", "site"):
        Path(folder, "neighbour.py").write_text("MARK = 0.25")
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    if module == "on_the_path":
        monkeypatch.syspath_prepend(Path("site").absolute())
    (config := Path("own.yaml").absolute()).write_text(
        f"extends: config.yaml\ndata:\n scorer: {module}:score"
    )
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    questions, problems = read_questions(load_config(config))
    assert (problems, questions[0].mark("red"), questions[0].mark(None)) == ([], 0.25, 0)


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("scoring", "return 1", "write it as module:function"),
        ("absent:score", "return 1", "beside the config file"),
        ("scoring:other", "return 1", "has no such function"),
        ("sys:scoring", "return 1", "has no such function"),
        ("scoring:score", "return (", "SyntaxError"),
        ("scoring:score", "def score(prediction, answer): ...", "takes 2 positional"),
        ("scoring:score", "return prediction in answers or float(prediction)", "ValueError.*I cannot tell"),
        ("scoring:score", "raise SystemExit", "raised SystemExit"),
        *[("scoring:score", f"return {one}", "returned") for one in (None, "'1'", 5, -1, "float('nan')")],
    ],
)
def test_a_bad_scorer_is_refused_before_anything_is_spent(rows, name, body, cause):
    scorer(body)
    scripted = ScriptedModels()
    with pytest.raises(toolkit.InputError, match=cause):
        toolkit.check("config.yaml", {"data.scorer": name}, models=scripted.models)
    assert scripted.requests == []


def test_a_scorer_that_fails_later_stops_the_search_and_fails_no_candidate(rows):
    scorer("return 1 / ('nothing' not in prediction) * (answers[0] in prediction)")
    with pytest.raises(toolkit.ToolkitError, match=r"raised ZeroDivisionError.*'I see nothing'"):
        toolkit.evolve("config.yaml", ["data.scorer=scoring:score"], models=ScriptedModels().models)
    tracker = Tracker(create=False)
    assert [run for run in tracker.harnesses(tracker.run("latest")) if "vh.failure" in run.data.tags] == []
    scorer("return 1", "other.py")
    with pytest.raises(toolkit.InputError, match="gave a prediction 0, and now gives it 1"):
        toolkit.evolve(None, ["data.scorer=other:score"], resume="latest", models=ScriptedModels().models)


def test_a_scorer_without_open_questions_is_refused(project):
    with pytest.raises(toolkit.InputError, match="the data has none"):
        evaluate(scorer="operator:eq")


def test_the_scorer_in_the_manual(rows, caplog):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    scorer(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    judge = read_questions(load_config("config.yaml", ["data.scorer=scoring:score"]))[0][0].judge
    assert [judge(one, ("20",), "How many?") for one in ("21.5", "23", "some")] == [1, 0, 0]
    assert "scores the accepted answer 'red' no higher" in caplog.text


def test_kept_marks_stand_though_the_scorer_would_now_give_others(rows, tmp_path):
    scorer("return __import__('random').random()")

    def marks(store):
        question = read_questions(load_config("config.yaml", ["data.scorer=scoring:score"]))[0][0]
        question = replace(question, judge=question.judge.keeping_in(store))
        return [question.mark(prediction) for prediction in (question.answer, "blue")]

    with closing(DiskStore(tmp_path / "marks", 1)) as store:
        assert marks(store) == marks(store) != marks(Store())
