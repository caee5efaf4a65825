"""The real evaluator and scorer, asked in parts."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from harness.runtime import Outcome
from harness.usage import Usage
from stages.engine.loop import Round, Search
from stages.protocols import Brief
from stages.records import Proposal
from stages.settings import SearchSettings
from tests.support.scripted import harness
from toolkit.data.questions import Question
from toolkit.evaluation.scoring import Scorer
from toolkit.progress import Progress
from toolkit.search.feedback import ValidationEvaluator

QUESTIONS = [
    Question(f"{n:03}", "", video, Path(video), str(n), ("x", "y"), "A", "validation", unit=video)
    for n in range(100)
    for video in [f"v{n % 50}"]
]


@pytest.mark.parametrize(("n_empty", "failure"), [(5, None), (6, "6 of its 100 answers were empty")])
def test_empty_answers_count_against_all_questions_though_one_part_holds_them(n_empty, failure):
    asked = []

    def answer(job):
        if "patchy" in job.source:
            asked.append(job.task)
        is_empty = "patchy" in job.source and len(asked) <= n_empty
        return job, Outcome(None if is_empty or "wrong" in job.source else "A", Usage(), is_empty)

    scorer = Scorer(SimpleNamespace(answer_all=lambda jobs: map(answer, jobs)), Progress(), False)
    search = Search(None, ValidationEvaluator(scorer, QUESTIONS, "trace"), MagicMock(), SearchSettings())
    search.score_seeds([Proposal("seed", harness("return 'wrong'"))])
    brief = Brief("warm", search.seeds, ["seed"], search.seeds[0])
    for word in ("wrong too", "patchy"):
        (candidate,) = search.try_out([Round(brief, [Proposal(word, harness(f"return {word!r}"), "seed")])])
    assert candidate.evaluation.failure == failure
    assert len(asked) == (24 if failure else 100)
    assert len({task.video for task in asked[:24]}) == 12
