"""Floors, intervals by group, failures that must not look like scores, and what a summary has to say."""

import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import toolkit
from analysis.stats.verdicts import paired_gain, score_interval
from harness.models.executor import Reply
from tests.support.scripted import OPTIONS, ScriptedModels, harness
from tests.support.stops import is_check
from toolkit.cli import main
from toolkit.data.majority import Majority, majority
from toolkit.data.questions import Question

SMALL = {"search.method": "brsi", "search.seeds": "uniform", "search.audit": 0}


def write_rows(rows):
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


RETRIEVER = "retriever.backend=tests.support.scripted:ScriptedBackend"


def question(options=(), answer="", **fields):
    return Question("1", "", "v", Path(), "What?", tuple(options), answer, "validation", **fields)


def cli(server, *arguments):
    result = CliRunner().invoke(
        main,
        [
            *arguments,
            "--config",
            "config.yaml",
            "--set",
            f"executor.base_url={server.url}",
            "--set",
            RETRIEVER,
        ],
        catch_exceptions=False,
    )
    return result.exit_code, " ".join(result.output.split())


def test_the_majority_is_the_best_letter_text_or_span():
    shuffled = [question(("Yes", "No"), "B"), question(("No", "Yes"), "A")] * 3 + [
        question(("Yes", "No"), "A")
    ] * 2
    assert majority(shuffled) == Majority(75, "'no'")
    assert majority([question("xy", "A"), question("zw", "A"), question("uv", "B")]).answer == "A"
    counts = [question(is_open=True, accepted=(text,)) for text in ("3", "three", "red", "red car")]
    assert majority(counts).score == 50
    spans = [question(spans=(span,)) for span in ((0, 10), (0, 10), (5, 10), (50, 60))]
    assert majority(spans) == Majority(62.5, "0-10 seconds")


@given(st.lists(st.tuples(st.permutations("wxyz"), st.sampled_from("ABCD")), min_size=1, max_size=30))
def test_no_constant_answer_beats_the_majority_and_one_ties_it(rows):
    questions = [question(*row) for row in rows]
    by_letter = [sum(one.mark(letter) for one in questions) for letter in "ABCD"]
    by_text = [sum(one.mark("ABCD"[one.options.index(text)]) for one in questions) for text in "wxyz"]
    assert majority(questions).score == pytest.approx(100 * max(*by_letter, *by_text) / len(rows))


def test_the_floor_stands_beside_every_score(project, chat_server):
    write_rows(row | {"options": OPTIONS, "answer": "AB"[number > 21]} for number, row in enumerate(project))
    code, text = cli(chat_server, "evaluate", "uniform", "--split", "all")
    assert (code, "The majority answer, A, scores 91.7%. The harness does no better." in text) == (0, True)
    models = ScriptedModels().models
    checked = toolkit.check("config.yaml", models=models)
    assert (checked.majority, "imbalanced" in checked.warnings[0]) == (pytest.approx(100 * 22 / 24), True)
    result = toolkit.evolve("config.yaml", SMALL, models=models)
    assert (result.majority_validation, result.majority) == (100, pytest.approx(100 * 10 / 12))
    assert toolkit.analyze(result.run_id).majority == result.majority
    assert "majority (best constant answer) 0.0 100.0% 83.3%" in " ".join(
        CliRunner().invoke(main, ["evolve", "--resume", "latest"]).output.split()
    )


def test_intervals_are_clustered_by_group(project):
    write_rows(row | {"group": f"{row['split']} {number // 8}"} for number, row in enumerate(project))
    groups, models = [f"{number % 4 // 2} {number // 8}" for number in range(24)], ScriptedModels().models
    scores = {}
    for name in ("uniform", "dense_uniform"):
        result = toolkit.evaluate(name, "config.yaml", split="all", predictions="out.jsonl", models=models)
        scores[name] = [json.loads(line)["score"] for line in Path("out.jsonl").read_text().splitlines()]
        assert result.interval == score_interval(scores[name], groups)
        assert result.interval != score_interval(scores[name], [row["video"] for row in project])
    held_out = [place for place, row in enumerate(project) if row["split"] == "held-out"]
    expected = paired_gain(*([one[place] for place in held_out] for one in (*scores.values(), groups)))
    compared = toolkit.compare(*scores, "config.yaml", split="held-out", models=models)
    assert compared.splits[0].gain == expected


def thinking(body):
    return {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}


@pytest.mark.parametrize(
    "command",
    [
        ["evolve"],
        ["check"],
        ["evaluate", "uniform"],
        ["predict", "uniform", "questions.jsonl"],
        ["ask", "uniform", "v0.mp4", "Which?", "--option", "red", "--option", "blue"],
    ],
)
def test_replies_that_are_all_cut_off_stop_the_command(project, chat_server, command):
    chat_server.complete = thinking
    code, text = cli(chat_server, *command)
    assert (code, "Raise harness.answer_tokens, which is 16" in text, "To go on" in text) == (
        1,
        True,
        False,
    ), text
    assert sum(not is_check(body) for body in chat_server.bodies) <= 24


def test_a_long_table_stops_at_its_first_cut_off_replies_and_a_mended_server_is_asked_anew(
    project, chat_server
):
    write_rows(project[0] | {"id": str(number), "question": f"Which, {number}?"} for number in range(200))
    chat_server.complete = thinking
    assert cli(chat_server, "predict", "uniform", "questions.jsonl")[0] == 1
    assert len(chat_server.bodies) < 100
    del chat_server.complete
    assert (
        "200 of 200 questions have an answer" in cli(chat_server, "predict", "uniform", "questions.jsonl")[1]
    )


def test_a_model_that_never_answers_is_quoted_but_a_seed_that_gets_answers_may_search(project):
    def reply(pictures, prompt):
        return Reply("A" if "Please" in prompt else "I cannot help with that.", {})

    models = ScriptedModels(reply).models
    with pytest.raises(toolkit.ToolkitError, match=r"One is 'I cannot help with that\.'"):
        toolkit.evolve("config.yaml", SMALL, models=models)
    Path("polite.py").write_text(harness("return ctx.vlm_answer(prompt='Please. ' + ctx.mc_prompt())"))
    assert toolkit.evolve("config.yaml", SMALL | {"search.seeds": "polite.py"}, models=models).candidates


def test_the_summary_says_what_a_budget_emptied_and_that_subtitles_go_unused(project):
    Path("v0.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nRed!\n")
    Path("eight.py").write_text(
        harness("return [ctx.vlm_answer(prompt=f'{n} ' + ctx.mc_prompt()) for n in range(8)][0]")
    )
    settings, models = SMALL | {"search.max_frames": 8, "search.seeds": "eight.py"}, ScriptedModels().models
    emptied = "search.max_frames emptied 6 of the calls of eight on an average question."
    assert toolkit.predict(
        "eight.py", "questions.jsonl", "config.yaml", settings, models=models
    ).warnings == [emptied]
    searched = toolkit.evolve("config.yaml", settings, models=models)
    for said in (
        toolkit.evaluate("eight.py", "config.yaml", settings, models=models).warnings,
        searched.warnings,
        toolkit.analyze(searched.run_id).conclusions,
    ):
        assert "search.max_frames emptied 6 of" in " ".join(said)
        assert "subtitles beside them" in " ".join(said)


def answering(server, letter_for):
    def complete(body):
        text = body["messages"][0]["content"][-1]["text"]
        return {"choices": [{"message": {"content": "red" if is_check(body) else letter_for(text)}}]}

    server.complete = complete


def many_rows(project):
    write_rows(
        project[0]
        | {
            "id": str(number),
            "question": f"Number {number} ?",
            "answer": "A",
            "split": None,
            "video": f"v{number % 12}.mp4",
        }
        for number in range(150)
    )


@pytest.mark.parametrize(
    ("shares", "is_random", "disagree"),
    [
        ((0.8, 0.5), False, True),
        ((0.8, 0.5), True, True),
        ((0.8, 0.8), True, False),
        ((0.8, 0.8), False, False),
    ],
)
def test_replicas_that_disagree_are_refused_and_noisy_twins_are_not(
    project, chat_server, shares, is_random, disagree
):
    many_rows(project)
    with type(chat_server)() as other:
        for server, share in zip((chat_server, other), shares, strict=True):
            rng = random.Random(repr((share, server is other)))
            answering(
                server,
                lambda text, share=share, rng=rng: "AB"[
                    (rng if is_random else random.Random(text)).random() > share
                ],
            )
        settings = {
            "executor.base_url": f"{chat_server.url},{other.url}",
            "executor.concurrency": 1,
            "harness.frames": 1,
        }
        if disagree:
            with pytest.raises(toolkit.InputError, match=f"{other.url} disagree on"):
                toolkit.evaluate("uniform", "config.yaml", settings)
            assert toolkit.runs().runs == [] and not Path("mlruns").exists()
        else:
            assert 60 < toolkit.evaluate("uniform", "config.yaml", settings).score < 95


def test_check_measures_how_often_an_answer_changes(project, chat_server):
    seen, repeats = set(), iter(range(10**6))

    def letter_for(text):
        is_changed = text in seen and next(repeats) % 32 == 0
        seen.add(text)
        return "AB"[is_changed]

    answering(chat_server, letter_for)
    result = json.loads(
        CliRunner()
        .invoke(
            main,
            [
                "check",
                "--json",
                "--config",
                "config.yaml",
                "--set",
                f"executor.base_url={chat_server.url}",
                "--set",
                RETRIEVER,
            ],
        )
        .stdout
    )
    assert (result["repeats"], result["changed_share"]) == ({"calls": 192, "changed": 6}, 1 / 32)
    assert result["noise_floor"] == pytest.approx(100 * (1 / 32 / 12) ** 0.5)
    assert "That is the noise floor" in cli(chat_server, "check")[1]
