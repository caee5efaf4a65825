"""Searches that are killed with SIGKILL at random moments and resumed, beside one that is not.

The models are scripted servers. After every other kill the cache is deleted too.

Usage: python -m tests.benchmarks.kills [KILLS]
"""

import json
import random
import shutil
import signal
import sys
import tempfile
import time
from bisect import bisect
from collections import Counter
from itertools import accumulate, count
from pathlib import Path

from tests.benchmarks.rows import Row, show
from tests.support.programs import wait_until
from tests.support.scripted import write_dataset
from tests.support.stops import (
    CONCURRENCY,
    RESUME,
    START,
    Command,
    ExecutorServer,
    ProposerServer,
    differences,
    record_of,
    write_config,
)


def rows(kills: int = 50) -> list[Row]:
    rng, hits, repeats, faults = random.Random(0), Counter(), [], []
    with tempfile.TemporaryDirectory() as name, ExecutorServer() as executor, ProposerServer() as proposer:
        (data := Path(name, "data")).mkdir()
        write_dataset(data)
        write_config(data, executor, proposer)
        whole = _Unbroken(shutil.copytree(data, Path(name, "unbroken")))
        calls, turns = executor.asked.copy(), proposer.asked.copy()
        repeated_turns = repeated_proposals = 0
        for number in count():
            if (left := kills - hits.total()) == 0:
                break
            folder = shutil.copytree(data, Path(name, str(number)))
            executor.asked.clear()
            proposer.asked.clear()
            # One moment in each phase, and in those that have had the fewest kills if that is too many.
            phases = sorted(whole.phases, key=lambda phase: hits[phase])[:left]
            seen = 0
            for moment in [*sorted(whole.moment_in(phase, rng) for phase in phases), None]:
                command, before = _start(folder), proposer.asked.copy()
                if moment is not None:
                    whole.kill_at(command, moment, folder)
                status = command.wait()
                repeats.append((executor.asked - calls).total() - seen)
                seen += repeats[-1]
                again = (proposer.asked - turns) - (before - turns)
                repeated_turns += again.total()
                # A conversation's first request may have been in flight; if more comes twice, it began anew.
                repeated_proposals += again.total() > 1 and len(again.keys() & proposer.openings)
                if status != -signal.SIGKILL:
                    break
                hits[whole.phase_of(folder)] += 1
                if hits.total() % 2:
                    shutil.rmtree(folder / "cache", ignore_errors=True)
            if status:
                sys.exit("\n".join(command.lines))
            faults.append(differences(whole.record, record_of(folder, _result(command)["run_id"])))
            print(*faults[-1], dict(hits), sep="\n", file=sys.stderr)
    work = f"{kills} kills of {len(faults)} searches ({', '.join(f'{hits[p]} in {p}' for p in whole.phases)})"
    same = faults.count([])
    return [
        Row(work, "", "one unbroken search", f"{same} records equal to it", "all", same == len(faults)),
        Row(
            "Executor calls that were repeated",
            f"{sum(repeats)}",
            f"{calls.total()} calls a search, {CONCURRENCY} at once",
            f"at most {max(repeats)} after a kill",
            "those in flight",
            max(repeats) <= 3 * CONCURRENCY,  # the questions in flight
        ),
        Row(
            "Proposer calls that were repeated",
            f"{repeated_turns}",
            f"{turns.total()} calls a search",
            f"{repeated_proposals} proposals made twice",
            "0",
            not repeated_proposals,
        ),
    ]


class _Unbroken:
    """A moment is found again from the last line of progress or phase before it, however fast the replay."""

    def __init__(self, folder):
        command = _start(folder)
        marks = [(time.monotonic(), _landmark(line)) for line in command]
        if command.wait():
            sys.exit("\n".join(command.lines))
        result, n_printed = _result(command), Counter(mark for _, mark in marks)
        self._marks = [(at - marks[0][0], mark) for at, mark in marks if n_printed[mark] == 1]
        self._marks = [(at, mark) for at, mark in self._marks if not mark.startswith(("--", "finding"))]
        self.record = record_of(folder, result["run_id"])
        self.phases = [one["phase"] for one in result["spent"]]
        self._ends = [0, *accumulate(one["seconds"] for one in result["spent"])]

    def moment_in(self, phase, rng):
        place = self.phases.index(phase)
        return rng.uniform(*self._ends[place : place + 2])

    def kill_at(self, command, moment, folder):
        at, mark = self._marks[bisect(self._marks, moment, key=lambda one: one[0]) - 1]
        place = bisect(self._ends, moment) - 1
        if any(_landmark(line) == mark for line in command):
            wait_until(lambda: _phases_ended(folder) >= place or not command.is_alive(), "the phase")
            time.sleep(moment - max(at, self._ends[place]))
            command.signal(signal.SIGKILL)

    def phase_of(self, folder):
        return self.phases[min(_phases_ended(folder), len(self.phases) - 1)]


def _phases_ended(folder):
    return sum(len(json.loads(path.read_text())) for path in folder.glob("mlruns/*/*/*/reports/spent.json"))


def _start(folder):
    """As a user would: a search that was killed before `runs` lists it has spent nothing, and starts anew."""
    if any(folder.glob("mlruns/journals")):
        listing = Command(folder, "runs", "--json")
        if listing.wait() == 0 and _result(listing)["runs"]:
            return Command(folder, *RESUME)
    return Command(folder, *START)


def _result(command):
    return json.loads(command.lines[-1])


def _landmark(line):
    return "Search" if line.startswith("Search ") else line


if __name__ == "__main__":
    show(rows(*map(int, sys.argv[1:])))
