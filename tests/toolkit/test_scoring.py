"""The scorer on the real runtime, with a scripted model whose replies come in any order."""

import random
import time
from contextlib import closing, contextmanager

import pytest

from harness.runtime import Runtime
from harness.settings import RuntimeSettings
from harness.video.clip import Clip
from tests.support.scripted import OPTIONS, ScriptedModels, harness, scripted_reply, write_video
from toolkit.data.questions import Question
from toolkit.evaluation.local_runner import LocalRunner
from toolkit.evaluation.scoring import Scorer
from toolkit.progress import Progress

PLAIN = harness("return ctx.vlm_answer()")
CRASHING = harness(
    "letter = ctx.vlm_answer()",
    "if ctx.question == '5': raise KeyError(object())",
    "if ctx.question in '679': raise IndexError",
    "return letter",
)


@pytest.fixture
def questions(tmp_path):
    videos = [write_video(tmp_path / f"{name}.mp4", ["grey", name]) for name in sorted(OPTIONS)]
    return [
        Question(f"{n:02}", "", videos[n // 4].name, videos[n // 4], str(n), OPTIONS, "B", "validation")
        for n in range(16)
    ]


@contextmanager
def open_scorer(cache, reply=scripted_reply):
    settings = RuntimeSettings(cache={"dir": cache}, harness={"cpu_s": 1})
    with (
        Runtime(settings, None, ScriptedModels(reply).models) as runtime,
        closing(LocalRunner(runtime, 16)) as runner,
    ):
        yield Scorer(runner, Progress(), keep_exchanges=True)


def test_sheets_do_not_depend_on_the_order_of_replies(tmp_path, questions):
    def report(seed):
        def reply(pictures, prompt):
            time.sleep(random.Random(f"{seed} {prompt}").random() / 5)
            return scripted_reply(pictures, prompt)

        with open_scorer(tmp_path / str(seed), reply) as scorer:
            all_results = scorer.score([(CRASHING, questions), (PLAIN, questions)])
        return [
            (str(results.failure), [(a.question.id, a.outcome) for a in results.answers])
            for results in all_results
        ]

    crashed, plain = first = report(0)
    assert crashed[0] == "KeyError at line 7: <object object>"
    assert (len(crashed[1]), len(plain[1])) == (6, 16)
    assert all(report(seed) == first for seed in range(1, 5))


def test_a_forgiven_crash_costs_only_its_answer(tmp_path, questions):
    with open_scorer(tmp_path / "cache") as scorer:
        (results,) = scorer.score([(CRASHING, questions)], forgive=True)
    assert results.failure is None
    assert [answer.question.text for answer in results.answers if answer.error] == list("5679")


def test_a_runaway_fails_alone_and_is_not_asked_again(tmp_path, questions):
    runaways = [harness("while True: pass"), harness("raise SystemExit"), harness("return 'x' * 2**21")]
    with open_scorer(tmp_path / "cache") as scorer:
        *failed, plain = scorer.score([*((source, questions[:2]) for source in runaways), (PLAIN, questions)])
        again = scorer.score([(source, questions) for source in runaways])
    assert all(results.failure and len(results.answers) == 1 for results in [*failed, *again])
    assert (plain.failure, plain.score) == (None, 25)


def test_a_cached_call_reads_no_frame(tmp_path, questions, monkeypatch):
    with open_scorer(tmp_path / "cache") as scorer:
        first = scorer.score([(PLAIN, questions)])
    monkeypatch.delattr(Clip, "pictures")
    with open_scorer(tmp_path / "cache") as scorer:
        assert scorer.score([(PLAIN, questions)]) == first
        assert scorer.tally() == {"calls": 16}
