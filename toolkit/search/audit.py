"""What a search scores after its champion, so that `analyze` can tell how much of the gain is real."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from analysis.records import Control
from harness.cache import content_key
from stages.engine.loop import Search
from stages.records import Candidate
from stages.search import Finalists
from toolkit.data.questions import Question
from toolkit.data.results import Results
from toolkit.search.run import SearchRun
from toolkit.tracking.records import log_answers
from toolkit.tracking.store import AUDIT, COMPLETED

_FEWEST = 4  # in an audit that `search.dollars` has shrunk


def audit(run: SearchRun, search: Search, finalists: Finalists) -> None:
    """It rests on all of the held-out scoring, so it gives way if any of that did."""
    if search.settings.audit and run.funds and run.funds.given_up:
        run.funds.given_up.append("the audit and the controls")
    elif search.settings.audit:
        with run.phase("audit"):
            Audit(run).score_sample(search, finalists)
        with run.phase("blind control"):
            Audit(run).score_controls(finalists)


class Audit:
    """A crash here costs one answer, as on held-out: nothing is selected any more."""

    def __init__(self, run: SearchRun) -> None:
        self._run = run
        self._scorer = run.context.scorer
        self._validation, self._held_out = run.validation, run.held_out
        self._part = audit_part(self._held_out, len(self._validation))

    def score_sample(self, search: Search, finalists: Finalists) -> None:
        """A random sample and its references, on all of validation and on a part of held-out.

        The front of the whole search joins them on held-out, for comparisons under a cap on frames.
        """
        population = [
            candidate
            for candidate in search.evolved
            if not (
                candidate.failed or self._scorer.results(candidate.proposal.source, self._validation).failure
            )
        ]
        size = asked = min(search.settings.audit, len(population))
        while True:
            sample = random.Random(f"audit {search.settings.seed}").sample(population, size)
            wanted, stopped = _wanted(search, finalists, sample), [one for one in sample if one.stopped]
            jobs = [(one.proposal.source, self._validation) for one in stopped]
            jobs += [(one.proposal.source, self._part) for one in wanted]
            if size <= _FEWEST or self._run.seems_affordable(jobs):
                break
            size -= 1
        self._run.journal.reach(f"audit #{content_key([one.name for one in (*sample, *wanted)])[:8]}")

        self._run.progress.doing(f"audit: {size} candidates drawn at random, and their references")
        self._run.progress.expect(len(stopped) * len(self._validation) + (len(wanted) + 4) * len(self._part))
        if not self._run.affords("the audit", jobs):
            return
        if self._run.funds and size < asked:
            self._run.funds.given_up.append(f"{asked - size} of the audit's {asked} candidates")
        self._score(stopped, self._validation, COMPLETED, "completed_score")
        self._score(wanted, self._part, AUDIT, "audit_score")
        run_ids = [self._run.run_ids[candidate.name] for candidate in sample]
        for run_id in run_ids:
            self._run.tracker.log(run_id, tags={"vh.audited": "true"})
        report = {"sample": run_ids, "population": len(population), "held_out_questions": len(self._part)}
        self._run.tracker.log_json(self._run.search_id, "reports/audit.json", report)

    def score_controls(self, finalists: Finalists) -> None:
        """The champion and the best seed without their videos. Text is cheap, so it gets all of held-out."""
        pair = list(dict.fromkeys([finalists.champion, finalists.best_seed]))
        donors = donors_of(sorted(self._held_out, key=lambda one: self._run.context.clip(one).duration_s))
        for control, questions in zip(get_args(Control), (self._held_out, self._part), strict=True):
            if originals := [question for question in questions if question.id in donors]:
                self._run.progress.doing(f"blind control: {control.replace('_', ' ')}")
                self._run.progress.expect(len(pair) * len(originals))
                asked = [_disguised(question, donors[question.id], control) for question in originals]
                jobs = [(candidate.proposal.source, asked) for candidate in pair]
                if self._run.affords(f"the control with {control.replace('_', ' ')}", jobs):
                    self._score(pair, asked, f"{control}.json", f"{control}_score", originals)

    def _score(
        self,
        candidates: Sequence[Candidate],
        questions: Sequence[Question],
        table: str,
        metric: str,
        tracked_as: Sequence[Question] = (),
    ) -> None:
        all_results = self._scorer.score([(c.proposal.source, questions) for c in candidates], forgive=True)
        for candidate, results in zip(candidates, all_results, strict=True):
            pairs = zip(results.answers, tracked_as or questions, strict=True)
            tracked = Results([replace(answer, question=question) for answer, question in pairs], None)
            log_answers(self._run.tracker, self._run.run_ids[candidate.name], tracked, table, metric)


def _wanted(search: Search, finalists: Finalists, sample: Sequence[Candidate]) -> list[Candidate]:
    """Those of the sample, its references and the front that held-out has left out."""
    everyone = {candidate.name: candidate for candidate in search.candidates}
    references = [everyone[str(candidate.reference)] for candidate in sample]
    done = {*search.seeds, *finalists.front, finalists.champion}
    front = search.objective.front(search.candidates)
    return [one for one in dict.fromkeys([*sample, *references, *front]) if one not in done]


def _disguised(question: Question, donor: Question, control: Control) -> Question:
    """Even with no frames shown, tools get another video, or a detector's words would give it away."""
    return replace(
        question,
        id=f"{control}\0{question.id}",  # to the scorer it is a question of its own
        video=donor.video,
        path=donor.path,
        start_s=donor.start_s,
        end_s=donor.end_s,
        blind=control == "no_frames",
    )


def audit_part(held_out: Sequence[Question], size: int) -> list[Question]:
    """Whole videos, until they have `size` questions. Searches on the same data get the same ones."""
    by_video: dict[str, list[Question]] = defaultdict(list)
    for question in held_out:
        by_video[question.video].append(question)
    part: list[Question] = []
    for count, video in enumerate(sorted(by_video, key=content_key)):
        if len(part) < size or count < 2:
            part += by_video[video]
    return part


def donors_of(by_length: Sequence[Question]) -> dict[str, Question]:
    """For each question's id the next question, by its clip's length, of another video and group."""
    donors: dict[str, Question] = {}
    for order in (by_length, by_length[::-1]):  # the longest have no next, and take the one before
        waiting: dict[tuple[str, str], list[str]] = defaultdict(list)
        for question in order:
            for video, unit in list(waiting):
                if video != question.video and not (unit and unit == question.unit):
                    donors |= dict.fromkeys(waiting.pop((video, unit)), question)
            if question.id not in donors:
                waiting[question.video, question.unit].append(question.id)
    return donors
