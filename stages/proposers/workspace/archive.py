"""The candidates that an agent may read, as files."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from statistics import median
from typing import Any
from weakref import WeakKeyDictionary

from analysis.stats.verdicts import Verdict, verdict
from harness.usage import Usage
from stages.engine.objective import Objective
from stages.proposers.workspace.files import Files, clipped
from stages.records import Candidate

_COUNTERS = [field.name for field in fields(Usage)]
_COLUMNS = "name score gain noise flips frames calls families stage parent may_be_parent mechanisms remark"
_BEST, _LATEST = 10, 6  # the rows that a brief quotes

# Every round lays the whole archive out again, and formatting its counters is most of the work.
_question_tables: WeakKeyDictionary[Candidate, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Archive:
    candidates: Sequence[Candidate]
    reference: Candidate
    objective: Objective
    parents: Sequence[str] = ()

    @property
    def question_ids(self) -> list[str]:
        return sorted(self.reference.evaluation.scores)

    @property
    def has_stopped(self) -> bool:
        return any(candidate.stopped for candidate in self.candidates)

    @property
    def noise_pp(self) -> float | None:
        """The median σ of the verdicts against the reference, without clones."""
        verdicts = map(self._verdict, self.objective.ranked(self.candidates))
        noises = [one.stderr_pp for one in verdicts if one.footprint]
        return median(noises) if noises else None

    @property
    def excerpt(self) -> str:
        """The leaderboard's best and latest rows: as long for 150 candidates as for 20."""
        best = self.objective.ranked(self.candidates)[:_BEST]
        shown = {self.reference, *best, *self.candidates[-_LATEST:]}
        return self._leaderboard(candidate for candidate in self._in_order() if candidate in shown)

    def lay_out(self, files: Files) -> None:
        files.write("leaderboard.tsv", self._leaderboard(self._in_order()) + "\n")
        for candidate in self._in_order():
            folder = folder_of(candidate.name)
            files.write(f"{folder}/harness.py", candidate.proposal.source)
            files.write(f"{folder}/about.json", self._about(candidate))
            if candidate.evaluation.scores:
                files.write(f"{folder}/questions.tsv", _question_table(candidate))
            if candidate.evaluation.traces:
                files.write(f"{folder}/traces.jsonl", _traces(candidate))

    def _in_order(self) -> list[Candidate]:
        everyone = dict.fromkeys([*self.candidates, self.reference])
        stopped, failed = [c for c in everyone if c.stopped], [c for c in everyone if c.failed]
        return [*self.objective.ranked(everyone), *stopped, *failed]

    def _verdict(self, candidate: Candidate) -> Verdict:
        return verdict(self.reference.scores_beside(candidate), candidate.scores)

    def _leaderboard(self, candidates: Iterable[Candidate]) -> str:
        return "\n".join("\t".join(row) for row in [_COLUMNS.split(), *map(self._row, candidates)])

    def _row(self, candidate: Candidate) -> list[str]:
        measured = ["-"] * 7
        if not candidate.failed:
            against, usage = self._verdict(candidate), candidate.usage
            measured = [
                "-" if candidate.stopped else f"{candidate.score:.2f}",
                f"{against.gain_pp:+.2f}",
                f"{against.stderr_pp:.2f}",
                str(against.footprint),
                f"{usage.frames:.1f}",
                f"{usage.calls:.1f}",
                families_of(usage),
            ]
        failure, off_axis = candidate.evaluation.failure, candidate.off_axis
        remarks = [
            failure and f"failed: {failure}",
            self._stop(candidate),
            off_axis and f"off its axis: {off_axis}",
        ]
        cells = [
            candidate.name,
            *measured,
            "/".join(filter(None, [candidate.stage, candidate.axis, candidate.slot])),
            candidate.proposal.parent or "",
            "yes" if candidate.name in self.parents else "no",
            ",".join(candidate.proposal.mechanisms),
            "; ".join(filter(None, remarks)),
        ]
        return [clipped(" ".join(cell.split()), 160) or "-" for cell in cells]

    def _stop(self, candidate: Candidate) -> str | None:
        if not candidate.stopped:
            return None
        return f"stopped after {len(candidate.scores)} of {len(self.reference.scores)} questions"

    def _about(self, candidate: Candidate) -> str:
        proposal = candidate.proposal
        about: dict[str, object] = {
            "name": candidate.name,
            "parent": proposal.parent,
            "hypothesis": proposal.hypothesis,
            "mechanisms": proposal.mechanisms,
            "failure": candidate.evaluation.failure,
            "off_axis": candidate.off_axis,
            "stopped": self._stop(candidate),
        }
        if not candidate.failed:
            ids, theirs = sorted(candidate.evaluation.scores), self.reference.scores_beside(candidate)
            pairs = list(zip(ids, candidate.scores, theirs, strict=True))
            about |= {
                "score": None if candidate.stopped else round(candidate.score, 2),
                "mean_counters": {name: round(mean, 2) for name, mean in _as_dict(candidate.usage).items()},
                "compared_with": self.reference.name,
                "better_on": [key for key, own, other in pairs if own > other],
                "worse_on": [key for key, own, other in pairs if own < other],
            }
        lines = [f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in about.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"


def folder_of(name: str) -> str:
    return "archive/" + re.sub(r"^\.|[^\w.+-]", "_", name)


def families_of(usage: Usage) -> str:
    return ",".join(f"{name}={amount:.3g}" for name, amount in usage.families.items())


def _question_table(candidate: Candidate) -> str:
    if candidate not in _question_tables:
        evaluation = candidate.evaluation
        row = "%s\t%.3g" + "\t%g" * len(_COUNTERS) + "\n"
        rows = (
            row % (key, score, *_as_dict(evaluation.usages.get(key) or Usage()).values())
            for key, score in sorted(evaluation.scores.items())
        )
        _question_tables[candidate] = "\t".join(["id", "score", *_COUNTERS]) + "\n" + "".join(rows)
    return _question_tables[candidate]


def _as_dict(record: Any) -> dict[str, Any]:
    """A dataclass's fields, without the deep copy that `asdict` makes."""
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def _traces(candidate: Candidate) -> str:
    evaluation = candidate.evaluation
    encode = json.JSONEncoder(ensure_ascii=False, default=_as_dict).encode
    return "".join(
        encode({"id": key, "score": evaluation.scores.get(key), **_as_dict(trace)}) + "\n"
        for key, trace in sorted(evaluation.traces.items())
    )
