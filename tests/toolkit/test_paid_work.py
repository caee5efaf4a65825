"""A stopped `predict`, `evaluate` or `compare` keeps its rows, and going on pays only for the rest."""

import csv
import json
import os
import signal
import time
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest

import toolkit
from harness.errors import DeadEndError
from harness.runtime.services import Models
from tests.support.faulty import FaultyServer
from tests.support.programs import wait_until
from tests.support.scripted import OPTIONS, ScriptedModels, harness
from tests.support.stops import Command, is_check
from toolkit.progress import Progress

QUOTA = (429, json.dumps({"error": {"code": "insufficient_quota", "message": "No credit."}}))
SERVED = "{extends: config.yaml, executor: {base_url: '%s', concurrency: 1}}"


class Metered(FaultyServer):
    """`paid` counts each question's calls. After `quota` of them it gives `refusal`."""

    def __init__(self):
        super().__init__()
        self.paid, self.quota, self.refusal, self.fault = Counter(), None, QUOTA, self._meter

    def _meter(self, body):
        if is_check(body):
            return None
        if self.quota is not None and self.paid.total() >= self.quota:
            return self.refusal
        self.paid[json.dumps(body["messages"])] += 1
        return None


@pytest.fixture
def server(project):
    with Metered() as server:
        Path("served.yaml").write_text(SERVED % server.url)
        yield server


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def predict(**options):
    return toolkit.predict("uniform", "questions.jsonl", "served.yaml", output="out.jsonl", **options)


def evaluate(**options):
    return toolkit.evaluate("uniform", "served.yaml", split="all", predictions="out.jsonl", **options)


@pytest.mark.parametrize("command", [predict, evaluate])
def test_a_spent_quota_keeps_the_finished_rows_and_the_same_command_pays_for_the_rest(
    server, project, command
):
    server.quota = 20
    with pytest.raises(toolkit.ToolkitError, match="quota") as stopped:
        command()
    assert 17 <= len(first := lines("out.jsonl")) <= 20
    assert stopped.value.__notes__[0] == f"{len(first)} finished rows are in out.jsonl."

    server.quota = None
    command()
    assert [row["id"] for row in lines("out.jsonl")] == [row["id"] for row in project]
    assert all(row in lines("out.jsonl") for row in first)
    assert (len(server.paid), server.paid.total()) == (24, 24)
    Path("out.jsonl").unlink()
    command()
    assert server.paid.total() == 48, "a finished command's replies are not reused without a revision"


def test_a_second_stop_leaves_no_fewer_rows_and_an_edited_file_is_not_replaced(server):
    class StopAtOnce(Progress):
        def answered(self, done, total):
            raise KeyboardInterrupt

    server.quota = 12
    with pytest.raises(toolkit.ToolkitError):
        predict()
    kept = lines("out.jsonl")
    with pytest.raises(KeyboardInterrupt):
        predict(progress=StopAtOnce())
    assert lines("out.jsonl") == kept
    Path("out.jsonl").write_text(Path("out.jsonl").read_text() + "my note\n")
    with pytest.raises(toolkit.InputError, match="--force"):
        predict()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_rows_too(server, number):
    def slowly(body):
        time.sleep(0 if is_check(body) or Path("out.jsonl").exists() else 0.15)
        return "hang" if Path("out.jsonl").exists() and not is_check(body) else meter(body)

    meter, server.fault = server.fault, slowly
    command = Command(
        Path.cwd(), "predict", "uniform", "questions.jsonl", "--config", "served.yaml", "-o", "out.jsonl"
    )
    wait_until(lambda: Path("out.jsonl").exists() or not command.is_alive(), "the first rows")
    assert command.signal(number).wait() != 0
    assert Path("out.jsonl").exists(), "\n".join(command.lines)
    assert 0 < len(lines("out.jsonl")) < 24
    server.fault = meter
    assert predict().unanswered == 0
    assert server.paid.total() <= 25


def test_compare_does_not_pay_again_for_the_harness_that_had_finished(server):
    server.quota = 15
    with pytest.raises(toolkit.ToolkitError, match="quota"):
        toolkit.compare("uniform", "block_center", "served.yaml")
    server.quota = None
    assert toolkit.compare("uniform", "block_center", "served.yaml").splits[0].questions == 12
    assert (len(server.paid), server.paid.total()) == (24, 24)


def test_a_harness_that_crashed_pays_only_for_new_calls_once_it_is_mended(server):
    lines = ["answer = ctx.vlm_answer()", "assert ' 8?' not in ctx.question", "return answer"]
    Path("mine.py").write_text(harness(*lines))
    with pytest.raises(toolkit.ToolkitError, match="AssertionError"):
        toolkit.evaluate("mine.py", "served.yaml")
    Path("mine.py").write_text(harness(*lines[::2]))
    toolkit.evaluate("mine.py", "served.yaml")
    assert server.paid.total() == 12


def test_a_scorer_s_marks_are_not_paid_for_twice(server, project, monkeypatch):
    monkeypatch.syspath_prepend(".")
    rows = [{key: value for key, value in row.items() if key != "options"} for row in project]
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("judge.py").write_text(
        "def score(prediction, answers, question):\n"
        "    print(prediction, answers, question, file=open('marks.txt', 'a'))\n"
        "    return answers[0] in prediction\n"
    )
    server.quota = 9
    with pytest.raises(toolkit.ToolkitError, match="quota"):
        evaluate(overrides={"data.scorer": "judge:score"})
    server.quota = None
    evaluate(overrides={"data.scorer": "judge:score"})
    marked = [line for line in Path("marks.txt").read_text().splitlines() if line.startswith("I see")]
    assert len(marked) == len(set(marked)) == 12


def test_a_bad_row_costs_that_row_and_mending_it_costs_one_call(server, project):
    whole = Path("v3.mp4").read_bytes()
    Path("cut.mp4").write_bytes(whole[: len(whole) // 2])
    rows = [dict(row) for row in project[:6]]
    rows[1]["video"], rows[3]["video"], rows[4]["start"] = "cut.mp4", "absent.mp4", 99
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = predict()
    assert [row["id"] for row in lines("out.jsonl")] == [row["id"] for row in rows]
    assert [bool(one.error) for one in result.predictions] == [False, True, False, True, True, False]
    assert ("broken" in result.predictions[1].error, result.unanswered, server.paid.total()) == (True, 3, 3)

    Path("cut.mp4").write_bytes(whole)
    assert (predict(force=True).unanswered, server.paid.total()) == (2, 4)
    assert (predict(force=True).unanswered, server.paid.total()) == (2, 8)  # nothing was mended


@pytest.mark.parametrize("name", ["/proc/out.jsonl", "/sys/out.csv", "loop.csv"])
def test_a_file_that_cannot_be_written_is_refused_before_the_first_call(server, name):
    Path("loop.csv").symlink_to("loop.csv")
    with pytest.raises(toolkit.InputError, match="cannot be written"):
        toolkit.predict("uniform", "questions.jsonl", "served.yaml", output=name)
    with pytest.raises(toolkit.InputError, match="cannot be written"):
        toolkit.evaluate("uniform", "served.yaml", predictions=name)
    assert server.bodies == []


def test_predictions_are_csv_in_a_csv_file_and_may_go_to_a_pipe(project):
    models = ScriptedModels().models
    for _ in range(2):  # earlier predictions may be replaced
        result = toolkit.evaluate("dense_uniform", "config.yaml", predictions="out.csv", models=models)
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]) == (12, {"id": "00-0", "prediction": "B", "score": "0.0"})
    assert 100 * sum(float(row["score"]) for row in rows) / 12 == result.score

    reading, writing = os.pipe()
    toolkit.evaluate("uniform", "config.yaml", predictions=f"/dev/fd/{writing}", models=models)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert len([json.loads(line) for line in pipe]) == 12


def test_start_and_end_cut_the_clip_and_spans_count_in_the_whole_video(project):
    """In v0.mp4 red flashes at 1 s and green at 11.5 s."""
    row = {"video": "v0.mp4", "question": "Which?", "options": OPTIONS}
    rows = [row, row | {"start": 7, "end": 12}, row | {"start": "0:02", "end": 7}]
    Path("new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    scripted = ScriptedModels()
    found = toolkit.predict("dense_uniform", "new.jsonl", "config.yaml", models=scripted.models).predictions
    assert [(one.option, one.frames) for one in found[1:]] == [("green", 10), ("red", 10)]
    assert found[2].probabilities["A"] == pytest.approx(0.3), "it saw no colour"

    row = {"video": "v0.mp4", "question": "When?", "start": 7, "spans": [7, 12], "split": "validation"}
    Path("questions.jsonl").write_text(json.dumps(row))
    Path("all.py").write_text(harness("return 0, ctx.duration"))
    assert toolkit.evaluate("all.py", "config.yaml", models=scripted.models).score == 100


def test_a_search_whose_proposer_gave_nothing_leaves_its_replies_to_the_next_one_only(server):
    def paid_for_a_search(proposer):
        before, settings = server.paid.total(), {"search.seeds": "uniform", "search.method": "brsi"}
        with pytest.raises((DeadEndError, KeyboardInterrupt)):
            toolkit.evolve(
                "served.yaml", settings, proposer=proposer, models=Models(retriever=ScriptedModels())
            )
        return server.paid.total() - before

    barren, stopped = Mock(["propose"], propose=lambda _: []), Mock(["propose"])
    stopped.propose.side_effect = KeyboardInterrupt
    assert [paid_for_a_search(one) for one in (barren, barren, stopped, stopped)] == [12, 0, 0, 12]


def test_on_another_server_the_rows_are_replaced_and_no_reuse_is_claimed(server, caplog):
    server.quota = 5
    with pytest.raises(toolkit.ToolkitError):
        predict()
    with Metered() as other:
        Path("served.yaml").write_text(SERVED % other.url)
        assert (predict().unanswered, other.paid.total()) == (0, 24)
    assert "used again" not in caplog.text
