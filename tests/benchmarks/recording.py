"""The candidates of a search, round by round, so that different ways of scoring them can be compared.

Usage: python -m tests.benchmarks.recording [KEY=VALUE ...]   (records the quickstart in recording.jsonl)
"""

import json
import sys
import tempfile
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path

import toolkit
from stages.records import Proposal, Stage
from toolkit.progress import Progress

RECORDING = Path(__file__).with_suffix(".jsonl")


@dataclass(frozen=True)
class Round:
    """Candidates that were scored together. The first round holds the seeds."""

    stage: Stage
    reference: str | None  # the candidate that they were judged against
    proposals: list[Proposal]


class _Recorder(Progress):
    def __init__(self):
        self.rounds = []

    def round(self, status):
        self.rounds.append([])

    def recorded(self, candidate):
        self.rounds[-1].append(candidate)


def record(path, config="quickstart", overrides=(), models=None):
    """Run a search and write a line for each round, with every candidate that it made."""
    recorder = _Recorder()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        toolkit.evolve(config, overrides, progress=recorder, models=models)
    rounds = [
        Round(
            made[0].stage,
            made[0].reference,
            [Proposal(c.name, c.proposal.source, c.proposal.parent) for c in made],
        )
        for made in recorder.rounds
        if made
    ]
    path.write_text("".join(json.dumps(asdict(one)) + "\n" for one in rounds), encoding="utf-8")


def read_rounds(path=RECORDING):
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        Round(
            line["stage"],
            line["reference"],
            [Proposal(p["name"], p["source"], p["parent"]) for p in line["proposals"]],
        )
        for line in lines
    ]


if __name__ == "__main__":
    # Without early stopping, these are the candidates that the plain loop would have led to.
    record(RECORDING, overrides=["search.stop_alpha=null", *sys.argv[1:]])
